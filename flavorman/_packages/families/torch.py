"""Holds the rules for torch, its companions torchvision and torchaudio, and extensions compiled against it."""

import ast
import re

from flavorman._ground.base import words
from flavorman._ground.base.versions import is_dotted
from flavorman._ground.binary.symbols import DllSymbols
from flavorman._ground.model.releases import as_version
from flavorman._packages.families.package import Package
from flavorman._packages.families.rules import read_data
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.findings import Effect, Finding, ForAnotherTorch, TorchAbsent
from flavorman._packages.model.inventory import Markers, requirements_of

NAME = "torch"
COMPANIONS = ("torchvision", "torchaudio")
LIBRARIES = ("c10", "torch", "torch_cpu", "torch_python")
GPU_LIBRARIES = {"cuda": ("c10_cuda", "torch_cuda"), "rocm": ("c10_hip", "torch_hip"), "xpu": ("c10_xpu", "torch_xpu")}

_TORCH_LIBRARY = re.compile(r"(lib)?(torch(_cpu|_cuda|_hip|_xpu|_python)?|c10(_cuda|_hip|_xpu)?)\.(so|dll|dylib)")
_TORCH_SYMBOL = re.compile(rb"_Z(T[ISV])?N?K?(3c10|2at|5torch|4c10d|6caffe2)|aoti_torch_|THP")
# How std::string is mangled in the new C++ ABI and in the old one.
_NEW_ABI_STRING = b"__cxx11"
_OLD_ABI_STRING = re.compile(rb"(RK|E)Ss")


def is_torch_library(file_name: str) -> bool:
    return _TORCH_LIBRARY.fullmatch(file_name) is not None


def version_file_of(distribution: str) -> str | None:
    """Returns the path of the module that names a torch package's variant, which its metadata on PyPI does not."""
    return f"{distribution}/version.py" if distribution.startswith(NAME) else None


def variant_in(version_module: bytes, version: str) -> tuple[str, str | None]:
    """Returns the variant (such as cu126) and the CUDA version that the source of a version.py gives."""
    values = _constants_in(version_module)
    variant = (values.get("__version__") or version).partition("+")[2]
    named = re.fullmatch(r"cu([0-9]{2})([0-9])", variant)
    cuda = values.get("cuda")
    if not cuda and named:
        cuda = f"{named[1]}.{named[2]}"
    return variant, cuda if cuda and is_dotted(cuda) else None


def companion_versions(torch_version: str) -> dict[str, str]:
    """Returns, by name, the versions of torchvision and torchaudio that go with a version of torch."""
    known: dict[str, dict[str, str]] = read_data("pytorch")["companions"]
    return known.get(torch_version) or known.get(torch_version.partition("+")[0], {})


def requires_no_torch(companion: Distribution) -> bool:
    """Returns whether a companion's metadata leaves out which torch it needs."""
    releases = read_data("pytorch")["requires_no_torch"].get(companion.name)
    return bool(releases and companion.is_among(releases))


def linked_to_torch(package: Package) -> list[Binary]:
    """Lists the package's libraries that link to one of torch's."""
    libraries = ((each, each.library) for each in package.libraries if each.library)
    return [each for each, library in libraries if any(map(is_torch_library, [*library.needed, *library.delayed]))]


def _deciding_binaries(package: Package) -> list[Binary]:
    """Lists the primary libraries that link to torch, or else the extension modules over them that link to it."""
    linked = linked_to_torch(package)
    if primaries := [each for each in package.primary_libraries if each in linked]:
        return primaries
    return [
        each for primary in package.primary_libraries for each in package.modules_linking_to(primary) if each in linked
    ]


def is_torch_extension(package: Package, markers: Markers) -> bool:
    """Returns whether the package needs torch to run.

    A package that only ships an optional torch plugin beside its own library does not count.
    """
    linked = linked_to_torch(package)
    if package.name == NAME or package.project.uses_torch or not linked:
        return package.project.uses_torch
    if package.primary_libraries:
        return bool(_deciding_binaries(package))
    is_required = any(each.name == NAME for each in requirements_of(package.distribution, markers))
    return is_required or len(linked) == len(package.libraries)


def mismatch(package: Package, torch: Package | None, markers: Markers) -> Finding | None:
    """Returns a finding if torch is missing, or if the package may be built for a different torch."""
    linked = linked_to_torch(package)
    is_companion = package.name in COMPANIONS
    bundles_torch = any(is_torch_library(each.name) for each in package.binaries)
    follows_a_missing_torch = package.project.chosen_by and not torch
    if bundles_torch or not (linked or is_companion or follows_a_missing_torch):
        return None
    if not torch:
        if package.name in package.inventory.awaiting_dependencies:
            return None
        return Finding("missing-library", "It needs torch, which is not installed.", Effect.DAMAGED, TorchAbsent())

    # A package without GPU code has no primary library. Some packages ship a module for each of several torch releases,
    # so one module that loads is enough.
    deciding = _deciding_binaries(package) if package.primary_libraries else linked
    reasons = [_why_not_loadable(package, each, torch) for each in deciding]
    unmet_pin = _unmet_pin(package, torch, markers)
    why = reasons[0] if reasons and all(reasons) else None
    if is_companion and unmet_pin:
        why = f"It requires {unmet_pin}, and this is {torch}."
    elif is_companion:
        why = _cuda_mismatch(package, torch) or why
    if not why:
        return _untested_finding(package, deciding, torch, unmet_pin)
    if not is_companion and not unmet_pin and not package.distribution.was_built_here:
        why += " Install the release that its publisher lists for that torch."
    return Finding("companion-mismatch", why, Effect.DAMAGED, ForAnotherTorch(has_another_release=bool(unmet_pin)))


def about_another_cuda(ours: int, torch: Package, theirs: int, lacks_its_own: bool) -> Finding:
    """Returns the finding for an extension whose CUDA major (`ours`) differs from torch's (`theirs`)."""
    problem = f"It is built with CUDA {ours}, and {torch} with CUDA {theirs}."
    if not lacks_its_own:
        return Finding("not-tested", f"{problem} Whether the two work in one process was not tested.", Effect.UNTESTED)
    advice = f"Install its build for CUDA {theirs}, or torch's for CUDA {ours}."
    return Finding(
        "companion-mismatch",
        f"{problem} It does not find its own CUDA's libraries. {advice}",
        Effect.DAMAGED,
        ForAnotherTorch(),
    )


def _untested_finding(
    package: Package, deciding: list[Binary], torch: Package, unmet_pin: str | None
) -> Finding | None:
    """Returns a finding if the package's symbols could not be compared with torch's.

    A release that is only planned gets none: it has no symbols yet, and is judged again once it is downloaded.
    """
    torch_libraries = [each for each in torch.libraries if is_torch_library(each.name)]
    is_planned = package.distribution.is_declared or torch.distribution.is_declared
    if is_planned and package.inventory.is_a_forecast and not package.distribution.is_declared:
        pins = [each for each in package.distribution.requirements if each.name == NAME and "==" in str(each.specifier)]
        is_planned = bool(pins) and not unmet_pin  # Its authors have then tested it with this exact release.
    is_compared = torch_libraries and all(each.symbols for each in (*torch_libraries, *deciding))
    if is_planned or is_compared or not package.primary_libraries or (package.name in COMPANIONS and not unmet_pin):
        return None
    problem = (
        f"The functions that it calls could not be compared with those of {torch}, so it may be for another torch."
    )
    return Finding("not-tested", problem, Effect.UNTESTED)


def _cuda_mismatch(package: Package, torch: Package) -> str | None:
    """Returns a sentence if a companion would refuse to import because its CUDA differs from torch's."""
    ours, theirs = package.distribution.cuda, torch.distribution.cuda
    compares_the_minor = package.distribution.is_among(read_data("pytorch")["same_cuda_minor"].get(package.name, ""))
    compared = 2 if compares_the_minor else 1
    if ours and theirs and ours.split(".")[:compared] != theirs.split(".")[:compared]:
        return f"It is built with CUDA {ours} and {torch} with CUDA {theirs}, so its import fails."
    return None


def _unmet_pin(package: Package, torch: Package, markers: Markers) -> str | None:
    """Returns the package's requirement on torch if the installed torch does not meet it."""
    version = as_version(torch.version)
    for requirement in requirements_of(package.distribution, markers):
        if requirement.name == NAME and version and not requirement.specifier.contains(version, prereleases=True):
            return f"{NAME}{requirement.specifier}"
    return None


def _why_not_loadable(package: Package, binary: Binary, torch: Package) -> str | None:
    """Returns a sentence on why a binary cannot be loaded with this torch, or None if no reason is found."""
    torch_libraries = {each.name: each for each in torch.libraries if is_torch_library(each.name)}
    if not torch_libraries or not binary.library:  # conda keeps torch's libraries elsewhere.
        return None
    if absent := [
        soname for soname in binary.library.needed if is_torch_library(soname) and soname not in torch_libraries
    ]:
        return f"It is built for a torch with GPU code: it needs {words.join(absent)}, which {torch} lacks."
    lacking = _calls_into_torch(binary)
    if not all(each.symbols for each in torch_libraries.values()):
        # torch's C++ interface changes with every minor release, and only its C interface is stable.
        before, now = as_version(torch.distribution.replaces), as_version(torch.version)
        has_moved = before and now and before.release[:2] != now.release[:2]
        uses_cpp = any(name.startswith((b"_Z", b"?")) for name in lacking)
        return f"It is built for torch {before}, and this is {torch}." if has_moved and uses_cpp else None
    for provider in (*torch.libraries, *package.libraries):
        if lacking:
            lacking = lacking - provider.defines
    if not lacking:
        return None
    calls = f"{binary.inner} calls {words.count(len(lacking), 'function')} that {torch} lacks"
    uses_new_abi = any(_NEW_ABI_STRING in name for name in binary.calls)
    offers_new_abi = any(_NEW_ABI_STRING in name for each in torch_libraries.values() for name in each.defines)
    has_old_strings = any(_OLD_ABI_STRING.search(name) for name in lacking)
    if (uses_new_abi and not offers_new_abi) or (offers_new_abi and has_old_strings and not uses_new_abi):
        wanted = f"cxx11abi{'TRUE' if offers_new_abi else 'FALSE'}"
        return f"It is built for another C++ ABI than torch's, which wheels name {wanted}: {calls}."
    return f"It is built for another torch: {calls}."


def _calls_into_torch(binary: Binary) -> set[bytes]:
    if isinstance(binary.symbols, DllSymbols):
        return {name for dll, names in binary.symbols.called_in.items() if is_torch_library(dll) for name in names}
    return set(filter(_TORCH_SYMBOL.match, binary.calls))


def _constants_in(source: bytes) -> dict[str, str]:
    """Returns the strings that a module assigns at its top level."""
    try:
        statements = ast.parse(source).body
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
