"""A package as it is judged: its distributions, its rules, and the libraries and GPU code in its files."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import major
from flavorman._ground.binary.library import read_library
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.distribution import Binary, Distribution
from flavorman._packages.inventory import Inventory
from flavorman._packages.rules import matches, project_of

_ADDED_BY_AUDITWHEEL = re.compile(r"-[0-9a-f]{8,32}(?=\.)")


class Package:
    def __init__(self, distribution: Distribution, inventory: Inventory, files: Sequence[Binary] | None = None) -> None:
        """`files` stands in for the record of a folder or a library that has none."""
        self.distribution, self.inventory, self._files = distribution, inventory, files
        self.name, self.version = distribution.name, distribution.version
        self.project = project_of(distribution.name)
        self.parts = [each for each in inventory if matches(each.name, self.project.parts) and each is not distribution]
        self.unreadable: dict[str, FlavormanError] = {}  # by path
        self._code: dict[str, GpuCode | None] = {}

    def __str__(self) -> str:
        return str(self.distribution)

    @cached_property
    def binaries(self) -> list[Binary]:
        if self._files is not None:
            return list(self._files)
        found = [binary for each in (self.distribution, *self.parts) for binary in each.binaries]
        for inner in self.project.conda_libraries if self.distribution.is_condas else ():
            if recorded.is_file(path := os.path.join(self.inventory.environment.prefix, inner)):
                found.append(Binary(path, inner))
        return found

    @cached_property
    def libraries(self) -> dict[Binary, Library]:
        """Those that can be read, less the vendors' libraries that it brings: their targets say nothing of its own."""
        found = {}
        for binary in self.binaries:
            try:
                library = read_library(binary.path)
            except FlavormanError as error:
                self.unreadable[binary.path] = error
                continue
            if not registry.kind_of(_ADDED_BY_AUDITWHEEL.sub("", os.path.basename(binary.path))):
                found[binary] = library
        return found

    @cached_property
    def with_gpu_code(self) -> list[Binary]:
        """Its libraries that have any, the one with the most first."""
        sizes = {binary: registry.code_size(library) for binary, library in self.libraries.items()}
        return sorted(filter(sizes.__getitem__, sizes), key=lambda binary: -sizes[binary])

    @cached_property
    def mains(self) -> list[Binary]:
        """The library that decides, and its like for other toolkits or GPUs, among which the package must choose."""
        named = [*self.project.main, *self.project.conda_libraries]
        ranked = [binary for binary in self.with_gpu_code if matches(binary.inner, named)] or self.with_gpu_code
        return [binary for binary in ranked if _without_digits(binary) == _without_digits(ranked[0])]

    def code_of(self, binary: Binary) -> GpuCode | None:
        if binary.path not in self._code:
            try:
                codes = (
                    each.reader.read_gpu_code({binary.path: self.libraries[binary]}) for each in registry.ACCELERATORS
                )
                code = next((code for code in codes if code and code.targets), None)
            except FlavormanError as error:
                self.unreadable[binary.path], code = error, None
            self._code[binary.path] = code and self._completed(code)
        return self._code[binary.path]

    def extras_for(self, toolkit: str | None) -> list[str]:
        """Lists those of its extras that install the CUDA libraries for that toolkit."""
        if self.distribution.is_among(self.project.extras_fail):
            return []
        wanted = [extra.format(major=major(toolkit or "0")) for extra in self.project.extras]
        return [extra for extra in wanted if extra in self.distribution.fields("provides-extra")]

    def opened_later(self, names: Sequence[str], main: Binary) -> list[str]:
        """Returns the sonames of CUDA libraries that it opens as it runs, unless it links to another release."""
        code, library = self.code_of(main), self.libraries[main]
        if not code or not code.toolkit or code.accelerator != "cuda":
            return []
        linked = set(map(cuda_libraries.stem, library.needed))
        cuda, cudnn = major(code.toolkit), self._cudnn_major(code.toolkit)
        sonames = [wheels.soname_for(name, cuda, library.os, cudnn if name == "cudnn" else None) for name in names]
        return [soname for soname in sonames if soname and cuda_libraries.stem(soname) not in linked]

    def _cudnn_major(self, toolkit: str) -> str:
        for distribution in (self.distribution, *self.parts):
            for requirement in distribution.requirements:
                bounds = [clause.version for clause in requirement.specifier if clause.operator in ("==", ">=", "~=")]
                if requirement.name == f"nvidia-cudnn-cu{major(toolkit)}" and bounds:
                    return bounds[0].partition(".")[0]
        return "9" if major(toolkit) > 11 else "8"

    def _completed(self, code: GpuCode) -> GpuCode:
        """Its name may tell the toolkit, where its bytes do not. A compiler adds the targets that it knows."""
        named = re.search(r"[-+]cu(?:da)?(1[0-9])", f"{self.name}-{self.version}")
        code = code._replace(toolkit=code.toolkit or (named[1] if named and code.accelerator == "cuda" else None))
        return registry.accelerator_of(code).rules.with_a_compiler(code) if self.project.compiles else code


def _without_digits(binary: Binary) -> str:
    return re.sub("[0-9]+", "", _ADDED_BY_AUDITWHEEL.sub("", os.path.basename(binary.inner)))
