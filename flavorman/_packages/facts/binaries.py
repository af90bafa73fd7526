"""Reads the facts that a distribution's binaries hold."""

import base64
import os
import re
from dataclasses import replace

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import installed
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import original_name
from flavorman._ground.binary import constants
from flavorman._ground.binary.library import read_library
from flavorman._ground.binary.symbols import symbols_of
from flavorman._ground.model.requirements import GpuCode
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._packages.families import advice, apis, torch
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.families.package import (
    apis_linked_by,
    is_a_module,
    is_a_runtime_wheel,
    other_backends,
    own_libraries,
    primary_libraries_among,
)
from flavorman._packages.families.rules import Project, matches, project_for, project_of
from flavorman._packages.model.distribution import Binary, Distribution

_HAS_A_VERSION = re.compile(r"\D*([0-9]+\.[0-9]+).*", re.DOTALL)
_INTEL_TARGET_LIST = re.compile(r"(pvc|bmg|dg2|ats|arl|mtl|lnl|ptl|xe)[\w-]*([, ][a-z][\w-]+)+")


def with_binaries_read(distribution: Distribution, is_named: bool = False) -> Distribution:
    """Returns the distribution with the facts from its binaries filled in.

    A distribution that the user has named also gets the searches that are too slow to make in every distribution.
    """
    binaries = [_read(binary) for binary in distribution.binaries]
    if is_a_runtime_wheel(distribution) and not is_named:
        return replace(distribution, binaries=tuple(binaries))
    own = own_libraries(binaries)
    project = project_for(distribution.name, (each.inner for each in binaries))
    primaries = primary_libraries_among(own, project) or _primary_without_kernels(own, distribution, project)
    if primaries:
        to_search = [*primaries, *(other for primary in primaries for other in other_backends(primary, own))]
    elif _may_be_called_a_cpu_build(own, distribution, project, is_named):
        to_search = own
    else:
        to_search = []
    binaries = [_with_gpu_code(each, distribution, project) if each in primaries else each for each in binaries]
    paths = {each.path for each in to_search}
    read = (
        _with_constants_searched(each) if each.path in paths or _opens_its_parts(each) else each for each in binaries
    )
    return replace(distribution, binaries=tuple(read))


def _primary_without_kernels(own: list[Binary], distribution: Distribution, project: Project) -> list[Binary]:
    """Finds the primary library of a package that has no kernels, if the package is meant for a GPU.

    Many CPU packages have one plugin that links to a GPU runtime, and work well without that plugin.
    """
    judged_apis = {accelerator.name for accelerator in registry.ACCELERATORS}
    gpu_users = [each for each in own if apis_linked_by(each) & judged_apis]
    modules = [each for each in own if is_a_module(each)]
    if project.main or project.compiles:
        for_a_gpu = [each for each in own if each in gpu_users or apis.api_of(each.name)]
        return [each for each in for_a_gpu if matches(each.inner, project.main)][:1]
    if apis.named_by([distribution.name, distribution.version]) or advice.recipe_for(distribution):
        return sorted(gpu_users, key=lambda each: each not in modules)[:1]
    needs_a_runtime = all(each in gpu_users and apis_linked_by(each) & {"cuda", "rocm"} for each in modules)
    return modules[:1] if needs_a_runtime else []


def _may_be_called_a_cpu_build(own: list[Binary], distribution: Distribution, project: Project, is_named: bool) -> bool:
    """Returns whether the package's verdict will be shown, and only its constants can tell if it is a CPU build."""
    if not own or (
        project.name in INSTALLABLE and matches(distribution.name, [*project.distributions, *project.parts])
    ):
        return False
    is_an_extension = any(torch.is_torch_library(name) for each in own if each.library for name in each.library.needed)
    return is_named or is_an_extension or project.name in INSTALLABLE or bool(advice.recipe_for(distribution))


def _opens_its_parts(binary: Binary) -> bool:
    """Returns whether a binary is an NVIDIA library that opens its own sub-libraries at run time, as cuDNN does."""
    record = cuda_libraries.record_of(original_name(binary.name))
    return bool(record and record.parts and record.kind == "standalone")


def read_unowned_binary(path: str) -> Binary | None:
    """Reads a library that no distribution owns. Returns None if there is no such file, or it is a 32-bit one."""
    if not recorded.is_file(path):
        return None
    is_plain = os.path.realpath(os.path.normpath(path)) == os.path.realpath(path)
    path = os.path.normpath(path) if is_plain else os.path.realpath(path)
    try:
        read_library(path)
    except FlavormanError as error:
        if "32-bit" in error.message:  # The loader skips such a file, but stops at a damaged one.
            return None
    named = installed.name_library(path)
    binary = replace(_read(Binary(path, os.path.basename(path))), version=named.version if named else None)
    return _with_constants_searched(binary) if _opens_its_parts(binary) else binary


def is_on_disk(binary: Binary, other: Binary) -> bool:
    """Returns whether a path that two distributions own holds `binary`, and not the other owner's file.

    The size usually tells. The file is hashed only if both recorded the same size.
    """
    if binary.recorded_size != other.recorded_size:
        return _size_of(binary) == binary.recorded_size
    return _has_recorded_digest(binary)


def has_recorded_size(binary: Binary) -> bool:
    return _size_of(binary) == binary.recorded_size


def _read(binary: Binary) -> Binary:
    try:
        library = read_library(binary.path)
        read = replace(binary, library=library, code_size=registry.code_size(library))
        names = map(original_name, [binary.name, *library.needed, *library.delayed])
        if any(registry.is_vendor_library(name) or torch.is_torch_library(name) for name in names):
            return replace(read, symbols=symbols_of(binary.path, library))
        return read
    except FlavormanError:
        return _unreadable(binary)


def _unreadable(binary: Binary) -> Binary:
    """Returns a binary that could not be read, with its state set to gone, damaged or intact."""
    if _size_of(binary) is None:
        return replace(binary, state="gone", library=None)
    has_changed = binary.recorded_size is not None and not (has_recorded_size(binary) and _has_recorded_digest(binary))
    return replace(binary, state="damaged" if has_changed else "whole", library=None)


def _with_gpu_code(binary: Binary, distribution: Distribution, project: Project) -> Binary:
    """Returns a primary library with its GPU code read."""
    assert binary.library
    library = binary.library._replace(needed=[*map(original_name, binary.library.needed), *binary.library.delayed])
    try:
        codes = list(
            filter(None, (each.reader.read_gpu_code({binary.path: library}) for each in registry.ACCELERATORS))
        )
        code = max(codes, key=lambda each: bool(each.targets), default=None)
        if not code and (api := _api_with_unreadable_code(binary)):
            code = GpuCode(api, machine_code=_intel_targets(distribution) if api == "xpu" else ())
        if code and code.accelerator == "metal" and project.names_its_macos:
            text = constants.string_like(_HAS_A_VERSION, project.names_its_macos, binary.path, library)
            oldest = _HAS_A_VERSION.fullmatch(text or "")
            code = code._replace(min_driver=oldest[1] if oldest else None)
    except FlavormanError:
        return _unreadable(binary)
    # A damaged file, such as one full of zeros.
    if binary.code_size and not (code and code.targets) and not _has_recorded_digest(binary):
        return _unreadable(binary)
    return replace(binary, code=code and _with_inferred_facts(code, distribution))


def _api_with_unreadable_code(binary: Binary) -> str | None:
    """Returns the API that a library belongs or links to, for the APIs whose code the readers cannot find.

    They find none of XPU's code, and none of ROCm's where that is kept in separate files.
    """
    return next((api for api in ("rocm", "xpu") if api in {apis.api_of(binary.name), *apis_linked_by(binary)}), None)


def _intel_targets(distribution: Distribution) -> tuple[str, ...]:
    """Returns the Intel GPU families that torch is built for. It keeps them in one string, for get_arch_list."""
    for binary in distribution.binaries:
        if torch.is_torch_library(binary.name) and re.search("python|xpu", binary.name):
            listed = constants.string_like(_INTEL_TARGET_LIST, "mtl", binary.path, read_library(binary.path))
            if listed:
                return tuple(re.split("[, ]", listed))
    return ()


def _with_inferred_facts(code: GpuCode, distribution: Distribution) -> GpuCode:
    """Adds to GPU code what its bytes do not show.

    The distribution's name may give the toolkit, and a package that compiles at run time also supports the targets that
    its compiler knows.
    """
    named = re.search(r"[-+]cu(?:da)?(1[0-9])", f"{distribution.name}-{distribution.version}")
    if named and code.accelerator == "cuda" and not code.toolkit:
        code = code._replace(toolkit=named[1])
    return (
        registry.accelerator_of(code).rules.with_compilable_targets(code)
        if project_of(distribution.name).compiles
        else code
    )


def _with_constants_searched(binary: Binary) -> Binary:
    """Returns a binary with the library names and the signs of GPU APIs from its constants.

    A binary with kernels is already known to use a GPU, so it is searched only for library names.
    """
    if not binary.library:
        return binary
    by_text = {} if binary.code else {text: api.name for api in apis.apis().values() for text in api.texts}
    try:
        names = constants.library_names_in(binary.path, binary.library)
        texts = constants.texts_among(by_text, binary.path, binary.library) if by_text else set()
    except FlavormanError:
        return _unreadable(binary)
    shown = {*filter(None, map(apis.api_of, names)), *map(by_text.__getitem__, texts)}
    return replace(binary, names=frozenset(filter(registry.is_vendor_library, names)), apis=frozenset(shown))


def _has_recorded_digest(binary: Binary) -> bool:
    if not binary.digest.startswith("sha256="):
        return True
    try:
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of_file(binary.path))).rstrip(b"=")
    except OSError:
        return False
    return binary.digest == f"sha256={digest.decode()}"


def _size_of(binary: Binary) -> int | None:
    try:
        return os.path.getsize(binary.path)
    except OSError:
        return None
