"""Reads the facts that a distribution's binaries hold."""

import base64
import os
import re
from dataclasses import replace

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import installed, wheels
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import mentions, read_library
from flavorman._ground.binary.symbols import symbols_of
from flavorman._ground.model.requirements import GpuCode
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._packages.families import torch
from flavorman._packages.families.package import main_libraries, original_name, own_libraries
from flavorman._packages.families.rules import project_for, project_of
from flavorman._packages.model.distribution import Binary, Distribution

_NAMES_OF_DRIVERS = (b"libcuda.so", b"nvcuda.dll", b"libOpenCL.so", b"libvulkan.so", b"libamdhip64.so")


def with_binaries_read(distribution: Distribution, is_named: bool = False) -> Distribution:
    """A distribution that the user has named is also searched for what takes too long to find in all of them."""
    binaries = [_read(binary) for binary in distribution.binaries]
    own = own_libraries(binaries)
    project = project_for(distribution.name, (each.inner for each in own if each.code_size))
    mains = main_libraries(own, project) if is_named or not wheels.is_nvidias(distribution.name) else []
    binaries = [_with_its_code(each, distribution) if each in mains else each for each in binaries]
    opens_a_driver = is_named and not mains and any(map(_names_a_driver, own))
    return replace(distribution, binaries=tuple(binaries), opens_a_driver=opens_a_driver)


def binary_of_the_machine(path: str) -> Binary | None:
    """Reads a file that no distribution owns; None if there is none."""
    if not recorded.is_file(path):
        return None
    is_plain = os.path.realpath(os.path.normpath(path)) == os.path.realpath(path)
    path = os.path.normpath(path) if is_plain else os.path.realpath(path)
    try:
        read_library(path)
    except FlavormanError as error:
        if "32-bit" in error.message:  # the loader passes over such a file, but stops at a damaged one
            return None
    named = installed.name_library(path)
    return replace(_read(Binary(path, os.path.basename(path))), version=named.version if named else None)


def is_on_disk(binary: Binary, rival: Binary) -> bool:
    """Returns whether a file that two distributions own is this one's. The size tells; only a tie takes a hash."""
    if binary.recorded_size != rival.recorded_size:
        return _size_of(binary) == binary.recorded_size
    return _has_its_digest(binary)


def is_of_its_size(binary: Binary) -> bool:
    return _size_of(binary) == binary.recorded_size


def _read(binary: Binary) -> Binary:
    try:
        library = read_library(binary.path)
        read = replace(binary, library=library, code_size=registry.code_size(library))
        names = map(original_name, [binary.name, *library.needed])
        if any(registry.is_vendors(name) or torch.is_its_library(name) for name in names):
            return replace(read, symbols=symbols_of(binary.path, library))
        return read
    except FlavormanError:
        return _unreadable(binary)


def _unreadable(binary: Binary) -> Binary:
    if _size_of(binary) is None:
        return replace(binary, state="gone", library=None)
    has_changed = binary.recorded_size is not None and not (is_of_its_size(binary) and _has_its_digest(binary))
    return replace(binary, state="damaged" if has_changed else "whole", library=None)


def _with_its_code(binary: Binary, distribution: Distribution) -> Binary:
    assert binary.library
    try:
        codes = (each.reader.read_gpu_code({binary.path: binary.library}) for each in registry.ACCELERATORS)
        code = next((code for code in codes if code and code.targets), None)
    except FlavormanError:
        return _unreadable(binary)
    return replace(binary, code=code and _completed(code, distribution))


def _completed(code: GpuCode, distribution: Distribution) -> GpuCode:
    """Its name may tell the toolkit, where its bytes do not. A compiler adds the targets that it knows."""
    named = re.search(r"[-+]cu(?:da)?(1[0-9])", f"{distribution.name}-{distribution.version}")
    if named and code.accelerator == "cuda" and not code.toolkit:
        code = code._replace(toolkit=named[1])
    return registry.accelerator_of(code).rules.with_a_compiler(code) if project_of(distribution.name).compiles else code


def _names_a_driver(binary: Binary) -> bool:
    try:
        return bool(binary.library and mentions(binary.path, binary.library, _NAMES_OF_DRIVERS))
    except FlavormanError:
        return False


def _has_its_digest(binary: Binary) -> bool:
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
