"""Finds other copies of an engine, or of its CUDA libraries, that a program could load in place of the right ones."""

import glob
import os
import site
from collections.abc import Iterator

from flavorman._doctor.findings import DoctorFinding, note
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom import plugins_beside
from flavorman._engines.loader.custom_search import find_directly_in, find_in_entries
from flavorman._engines.loader.request import is_under
from flavorman._ground.accelerators import registry
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.systems import facts
from flavorman._ground.libraries.survey import survey
from flavorman._ground.system import system

_IN_ANOTHER_PYTHON = "in another Python's packages"
_SITE_FOLDERS = (
    "lib/python3*/site-packages",
    "lib/python3*/dist-packages",
    "local/lib/python3*/dist-packages",
    "Lib/site-packages",
)


def other_copies(context: LoadContext) -> Iterator[DoctorFinding]:
    """Yields a note for each stray copy of an engine, and for a module in the working folder that hides its package."""
    name, manifest, here = context.name, context.known_engine.manifest, system.working_folder()
    own_sites = [folder for folder in context.process.import_folders if folder != here and os.path.isdir(folder)]
    places = [
        *((find_in_entries([folder], manifest), _IN_ANOTHER_PYTHON) for folder in _other_site_folders()),
        *((find_directly_in([folder], manifest), "on the loader path") for folder in _loaders_folders()),
        (here and find_in_entries([here], manifest), "in the working folder"),
    ]
    # This Python's own package is not a stray copy, and is checked and reported separately.
    seen = {os.path.realpath(path) for folder in own_sites if (path := find_in_entries([folder], manifest))}
    for path, where in places:
        if path and os.path.realpath(path) not in seen and not is_under(path, context.request.override):
            seen.add(os.path.realpath(path))
            if where == _IN_ANOTHER_PYTHON:
                fix = "`flavorman check --python EXE` tells whether that Python's packages can use the GPU."
            else:
                fix = f"A program may get that one, unless it uses flavorman or is started by `flavorman run {name}`."
            kind = _kind_of(path, context.known_engine.registration.plugins)
            yield note("other-copy", f"Another copy of {name}, {kind}, is {where}: {path}. {fix}")
    for package in (os.path.join(here, name + ending) for ending in (".py", f"{os.sep}__init__.py") if here):
        if os.path.isfile(package):
            yield note("other-copy", f"{package} hides any installed {name} from programs started here. Rename it.")


def shadowed_libraries(context: LoadContext) -> Iterator[DoctorFinding]:
    """Yields notes about libraries on the loader path that flavorman supplies to the engine from elsewhere."""
    best = next(iter(context.ranked_builds.ranked), None)
    providers = best.supply.providers if best else {}
    on_path = set(map(os.path.realpath, _loaders_folders()))
    rivals: dict[str, list[str]] = {}
    for copy in context.host.libraries:
        if providers.get(copy.soname, copy) != copy and os.path.dirname(copy.path) in on_path:
            rivals.setdefault(registry.installation(copy.soname, copy.path), []).append(copy.soname)
    for place, sonames in rivals.items():
        name = context.name
        yield note(
            "other-cuda-copy",
            f"{', '.join(sonames)} under {place} is not the same copy that {name} gets, but the loader finds it, and "
            f"the first one loaded wins. Load {name} before other packages that use CUDA, or take that folder off "
            f"{system.LOADER_PATH}.",
        )


def _loaders_folders() -> list[str]:
    return facts.loader_path() + facts.standard_folders()


def _other_site_folders() -> list[str]:
    """Lists the package folders of the Pythons that PATH, conda, a virtual environment or the user base lead to."""
    prefixes = [os.path.dirname(folder) for folder in settings.paths("PATH")]
    prefixes += filter(None, [settings.path("CONDA_PREFIX"), settings.path("VIRTUAL_ENV"), site.getuserbase()])
    return [
        os.path.join(prefix, match)
        for prefix in dict.fromkeys(prefixes)
        for pattern in _SITE_FOLDERS
        for match in sorted(glob.glob(pattern, root_dir=prefix))
    ]


def _kind_of(path: str, plugins: tuple[str, ...]) -> str:
    """Returns a phrase that says what kind of build a library is."""
    try:
        found = survey([path, *plugins_beside(path, plugins)])
    except FlavormanError:
        return "which is damaged"
    if not found.gpu_code:
        return "a CPU-only build"
    code = found.gpu_code[0]
    return f"built for {registry.accelerator_of(code).title} {code.toolkit}" if code.toolkit else "with GPU code"
