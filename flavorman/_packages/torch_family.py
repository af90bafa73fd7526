"""torch, its companions torchvision and torchaudio, and the extensions that are compiled against it."""

import ast
import os
import re
from typing import NamedTuple

from flavorman._ground.base import recorded, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import is_dotted
from flavorman._ground.binary import symbols
from flavorman._ground.model.releases import as_version
from flavorman._packages.change import Change, Effect, Fault
from flavorman._packages.distribution import Binary, Distribution
from flavorman._packages.package import Package
from flavorman._packages.rules import read_data

COMPANIONS = ("torchvision", "torchaudio")

_ITS_LIBRARY = re.compile(r"(lib)?(torch(_cpu|_cuda|_hip|_python)?|c10(_cuda|_hip)?)\.(so|dll)")
_ITS_SYMBOL = re.compile(rb"_Z(T[ISV])?N?K?(3c10|2at|5torch|4c10d|6caffe2)|aoti_torch_|THP")


class Variant(NamedTuple):
    """What version.py says, which PyPI's metadata does not."""

    local: str = ""  # such as cu126, cpu or rocm6.3
    cuda: str | None = None


def variant_of(distribution: Distribution) -> Variant:
    values = _constants(os.path.join(distribution.site, distribution.name, "version.py"))
    local = (values.get("__version__") or distribution.version).partition("+")[2]
    named = re.fullmatch(r"cu([0-9]{2})([0-9])", local)
    cuda = values.get("cuda") or (named and f"{named[1]}.{named[2]}")
    return Variant(local, cuda if cuda and is_dotted(cuda) else None)


def companion_versions(torch_version: str) -> dict[str, str]:
    found: dict[str, str] = read_data("pytorch")["companions"].get(torch_version.partition("+")[0], {})
    return found


def linked_to_torch(package: Package) -> list[Binary]:
    return [each for each, library in package.libraries.items() if any(map(_ITS_LIBRARY.fullmatch, library.needed))]


def works_through_torch(package: Package) -> bool:
    """An optional module for torch's users does not make it so."""
    linked = linked_to_torch(package)
    if package.name == "torch" or package.project.uses_torch or not linked:
        return package.project.uses_torch
    if package.mains:
        return any(each in linked for each in package.mains)
    is_required = any(each.name == "torch" for each in package.inventory.requirements_of(package.distribution))
    return is_required or len(linked) == len(package.libraries)


def mismatch(package: Package, torch: Package | None) -> Fault | None:
    """Tells whether a package was built for another torch than the one that is installed."""
    linked = linked_to_torch(package)
    brings_its_own = any(_ITS_LIBRARY.fullmatch(os.path.basename(each.path)) for each in package.binaries)
    if brings_its_own or not (linked or package.name in COMPANIONS):
        return None
    if not torch:
        cure = Change(install=(package.distribution.pin, "torch"))
        return Fault("missing-library", "It needs torch, which is not installed.", Effect.DAMAGED, cure)

    # Without GPU code it has no main library, and some packages bring a module for each of several torches.
    deciding = [each for each in package.mains if each in linked] or ([] if package.mains else linked)
    reasons = [_why_not_loadable(package, each, torch) for each in deciding]
    why = _by_its_metadata(package, torch) if package.name in COMPANIONS else None
    why = why or (reasons[0] if reasons and all(reasons) else None)
    if not why:
        return None
    if package.name in COMPANIONS:
        return Fault("companion-mismatch", why, Effect.DAMAGED, wants_another_release=True)
    if _unmet_pin(package, torch):  # the installer then looks for a release of it that takes this torch
        cure = Change(install=(package.name, torch.distribution.pin))
    elif package.distribution.was_built_here:
        cure = Change(rebuild=(package.distribution.pin.partition("+")[0],))
    else:
        cure, why = Change(), f"{why} Install the release that its makers list for that torch."
    return Fault("companion-mismatch", why, Effect.DAMAGED, cure)


def _by_its_metadata(package: Package, torch: Package) -> str | None:
    if pin := _unmet_pin(package, torch):
        return f"It is made for {pin}, and this is {torch}."
    ours, theirs = variant_of(package.distribution).cuda, variant_of(torch.distribution).cuda
    compared = 2 if package.distribution.is_among(read_data("pytorch")["same_cuda_minor"].get(package.name, "")) else 1
    if ours and theirs and ours.split(".")[:compared] != theirs.split(".")[:compared]:
        return f"It is built with CUDA {ours} and {torch} with CUDA {theirs}, so its import fails."
    return None


def _unmet_pin(package: Package, torch: Package) -> str | None:
    version = as_version(torch.version)
    for requirement in package.inventory.requirements_of(package.distribution):
        if requirement.name == "torch" and version and not requirement.specifier.contains(version, prereleases=True):
            return f"torch{requirement.specifier}"
    return None


def _why_not_loadable(package: Package, binary: Binary, torch: Package) -> str | None:
    library = package.libraries[binary]
    of_torch = {os.path.basename(each.path): each for each in torch.libraries}
    if not any(map(_ITS_LIBRARY.fullmatch, of_torch)):  # conda keeps them elsewhere
        return None
    if absent := [soname for soname in library.needed if _ITS_LIBRARY.fullmatch(soname) and soname not in of_torch]:
        return f"It is built for a torch with GPU code: it needs {words.join(absent)}, which {torch} lacks."
    providers = [(each.path, torch.libraries[each]) for name, each in of_torch.items() if _ITS_LIBRARY.fullmatch(name)]
    providers += [(each.path, other) for each, other in (torch.libraries | package.libraries).items()]
    try:
        lacking = set(filter(_ITS_SYMBOL.match, package.inventory.undefined_symbols(binary.path, library)))
        for path, provider in dict(providers).items():
            lacking = symbols.lacking(lacking, path, provider)
    except FlavormanError:
        return None
    if not lacking:
        return None
    count = words.count(len(lacking), "function")
    return f"It is built for another torch: {binary.inner} calls {count} that {torch} lacks."


def _constants(path: str) -> dict[str, str]:
    """Returns the strings that a module assigns at its top level."""
    try:
        statements = ast.parse(recorded.read_bytes(path, 1 << 16)).body
    except (SyntaxError, ValueError, RecursionError):
        return {}
    found = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            value = statement.value.value if isinstance(statement.value, ast.Constant) else None
            if isinstance(target, ast.Name) and isinstance(value, str):
                found[target.id] = value
    return found
