"""Other copies of an engine, or of its CUDA libraries, that a program could load in place of the right ones."""

import glob
import os
import site
from collections.abc import Iterator

from flavorman._accelerators.cuda.libraries import installation
from flavorman._base import settings
from flavorman._base.errors import FlavormanError
from flavorman._doctor.findings import Finding, note
from flavorman._host.systems import facts
from flavorman._loader.custom import is_the_override
from flavorman._loader.custom_search import Search
from flavorman._loader.situation import Situation
from flavorman._model.manifest import Runtime
from flavorman._survey import survey
from flavorman._system import system
from flavorman._warm import working_folder

_SITE_FOLDERS = (
    "lib/python3*/site-packages",
    "lib/python3*/dist-packages",
    "local/lib/python3*/dist-packages",
    "Lib/site-packages",
)


def other_copies(situation: Situation) -> Iterator[Finding]:
    name, search = situation.ask.name, Search(situation.offer.manifest)
    here = working_folder()
    own = [folder for folder in settings.import_folders() if folder != here]
    places = [
        *((search.in_entries([folder]), "in this Python's packages") for folder in own if os.path.isdir(folder)),
        *((search.in_entries([folder]), "in another Python's packages") for folder in _other_site_folders()),
        *(
            (search.directly_in([folder]), "on the loader path")
            for folder in facts.loader_path() + facts.standard_folders()
        ),
        (here and search.in_entries([here]), "in the working folder"),
    ]
    seen = set()
    for path, where in places:
        if path and os.path.realpath(path) not in seen and not is_the_override(path, situation.ask.override):
            seen.add(os.path.realpath(path))
            yield note(
                "other-copy",
                f"Another copy of {name}, {_kind_of(path)}, is {where}: {path}. A program that does not load it "
                f"through flavorman may get that one. Remove it, or start the program with `flavorman run {name}`.",
            )
    for package in (os.path.join(here, name + ending) for ending in (".py", f"{os.sep}__init__.py") if here):
        if os.path.isfile(package):
            yield note("other-copy", f"{package} hides any installed {name} from programs started here. Rename it.")


def shadowed_cuda_libraries(situation: Situation) -> Iterator[Finding]:
    """Copies that the loader would take for a soname that flavorman supplies from elsewhere."""
    best = next(iter(situation.outcome.ranked), None)
    on_path = {os.path.realpath(folder) for folder in facts.loader_path() + facts.standard_folders()}
    rivals: dict[str, list[str]] = {}
    for copy in situation.host.libraries if best else ():
        source = best.supply.sources.get(copy.soname) if best else None
        if source and (isinstance(source, Runtime) or source != copy) and os.path.dirname(copy.path) in on_path:
            rivals.setdefault(installation(copy.path), []).append(copy.soname)
    for place, sonames in rivals.items():
        name = situation.ask.name
        yield note(
            "other-cuda-copy",
            f"{', '.join(sonames)} under {place} is not the copy that {name} gets, but the loader finds it, and the "
            f"first one loaded wins. Load {name} before other CUDA users, "
            f"or take that folder off {system.LOADER_PATH}.",
        )


def _other_site_folders() -> list[str]:
    prefixes = [os.path.dirname(folder) for folder in settings.paths("PATH")]
    prefixes += filter(None, [settings.path("CONDA_PREFIX"), settings.path("VIRTUAL_ENV"), site.getuserbase()])
    return [
        os.path.join(prefix, match)
        for prefix in dict.fromkeys(prefixes)
        for pattern in _SITE_FOLDERS
        for match in sorted(glob.glob(pattern, root_dir=prefix))
    ]


def _kind_of(path: str) -> str:
    try:
        found = survey([path])
    except FlavormanError:
        return "which is damaged"
    return f"built for CUDA {found.cuda}" if found.cuda else "with GPU code" if found.sass else "a CPU-only build"
