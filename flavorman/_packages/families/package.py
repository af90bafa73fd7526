"""A package as its family's rules see it: its distributions, and which of their libraries decide its verdict."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import major
from flavorman._packages.families.rules import Project, matches, project_for
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory, Markers, requirements_of

_ADDED_BY_AUDITWHEEL = re.compile(r"-[0-9a-f]{8,32}(?=\.)")
# How a distribution's name or variant shows the API that it is built for.
_NAMED_APIS = {"cuda": r"gpu|cuda[0-9x]*|cu[0-9]{2,3}", "rocm": r"rocm[0-9.]*", "xpu": r"xpu"}


class Package:
    def __init__(self, distribution: Distribution, inventory: Inventory) -> None:
        self.distribution, self.inventory = distribution, inventory
        self.name, self.version = distribution.name, distribution.version
        self.project = project_for(distribution.name, (each.inner for each in distribution.binaries if each.code_size))
        self.parts = [each for each in parts_of(self.project, inventory) if each is not distribution]
        self.binaries = [binary for each in (distribution, *self.parts) for binary in each.binaries]

    def __str__(self) -> str:
        return str(self.distribution)

    @cached_property
    def libraries(self) -> list[Binary]:
        return own_libraries(self.binaries)

    @cached_property
    def mains(self) -> list[Binary]:
        return main_libraries(self.libraries, self.project)

    @cached_property
    def gpu_api(self) -> str | None:
        """Returns the API that it is built for, by its code or else by its names; None for a CPU build."""
        if codes := [main.code for main in self.mains if main.code]:
            return codes[0].accelerator
        names = [self.distribution.variant, self.name, *(part.name for part in self.parts)]
        words = [word for name in names for word in name.split("-")]
        return next((api for api, named in _NAMED_APIS.items() if any(re.fullmatch(named, w) for w in words)), None)

    @cached_property
    def flavor(self) -> str:
        """Returns a name such as cu126 or cpu."""
        code = next((main.code for main in self.mains if main.code), None)
        by_its_code = registry.accelerator_of(code).entries.flavor_name(code) if code else None
        return self.distribution.variant or by_its_code or self.gpu_api or "cpu"

    def extras_for(self, toolkit: str | None) -> list[str]:
        """Lists those of its extras that install the CUDA libraries for that toolkit."""
        if self.distribution.is_among(self.project.extras_fail):
            return []
        wanted = [extra.format(major=major(toolkit or "0")) for extra in self.project.extras]
        return [extra for extra in wanted if extra in self.distribution.extras]

    def opened_later(self, names: Sequence[str], main: Binary) -> list[str]:
        """Returns the sonames of CUDA libraries that it opens as it runs, unless it links to another release."""
        code, library = main.code, main.library
        if not code or not library or not code.toolkit or code.accelerator != "cuda":
            return []
        linked = set(map(cuda_libraries.stem, library.needed))
        cuda, cudnn = major(code.toolkit), self._cudnn_major(code.toolkit)
        sonames = [wheels.soname_for(name, cuda, library.os, cudnn if name == "cudnn" else None) for name in names]
        return [soname for soname in sonames if soname and cuda_libraries.stem(soname) not in linked]

    def sound_wheels(self, markers: Markers) -> set[str]:
        """Names the wheels of NVIDIA's that it or its extras require, and whose files are there and theirs alone."""
        inventory, parts = self.inventory, () if self.project.does_without_wheels else (self.distribution, *self.parts)
        required = {each.name for part in parts for each in requirements_of(part, markers, part.extras)}
        return {name for name in required if wheels.is_nvidias(name) and inventory.is_sound(name)}

    def least_version_of(self, wheel: str | None) -> str | None:
        """Returns the lower bound that its metadata puts on a distribution."""
        requirements = (each for part in (self.distribution, *self.parts) for each in part.requirements)
        clauses = (clause for each in requirements if each.name == wheel for clause in each.specifier)
        return next((clause.version for clause in clauses if clause.operator in ("==", ">=", "~=")), None)

    def _cudnn_major(self, toolkit: str) -> str:
        least = self.least_version_of(f"nvidia-cudnn-cu{major(toolkit)}")
        return least.partition(".")[0] if least else wheels.usual_cudnn(major(toolkit))


def parts_of(project: Project, inventory: Inventory) -> list[Distribution]:
    return [each for each in inventory if matches(each.name, project.parts)] if project.parts else []


def variants_of(project: Project, inventory: Inventory) -> list[Distribution]:
    """Lists those that own the project's files. Others publish variants too, so no list of names has them all."""
    has_variants = len(project.distributions) > 1
    return [
        each
        for each in inventory
        if matches(each.name, project.distributions)
        or (has_variants and any(binary.inner.startswith(f"{project.name}/") for binary in each.binaries))
    ]


def own_libraries(binaries: Iterable[Binary]) -> list[Binary]:
    """Leaves out what cannot be read, and the vendors' libraries, which say nothing of a package's own code."""
    return [each for each in binaries if each.library and not registry.kind_of(original_name(each.name))]


def main_libraries(libraries: Iterable[Binary], project: Project) -> list[Binary]:
    """Returns the library that decides, and its like for other toolkits or GPUs, among which the package chooses."""
    largest_first = sorted((each for each in libraries if each.code_size), key=lambda each: -each.code_size)
    named = [each for each in largest_first if matches(each.inner, [*project.main, *project.conda_libraries])]
    ranked = named or largest_first
    return [each for each in ranked if _without_digits(each) == _without_digits(ranked[0])]


def original_name(file_name: str) -> str:
    """Takes away the hash that auditwheel adds to the name of a library that a wheel brings."""
    return _ADDED_BY_AUDITWHEEL.sub("", file_name)


def _without_digits(binary: Binary) -> str:
    return re.sub("[0-9]+", "", original_name(binary.name))
