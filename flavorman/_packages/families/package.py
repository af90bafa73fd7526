"""A package as its family's rules see it: its distributions, and which of their libraries decide its verdict."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.system_libraries import comparable, is_python_extension, original_name
from flavorman._ground.base.versions import major
from flavorman._packages.families import apis
from flavorman._packages.families.rules import Project, matches, project_for
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory, Markers, requirements_of

# The runtime's name stands in whatever links that statically, and the others serve only several GPUs, or a profiler.
_NAMED_BUT_RARELY_NEEDED = (
    "cudart",
    "nccl",
    "nvshmem_host",
    "cufile",
    "nvtoolsext",
    "nvtx3interop",
    "nvjitlink",
    "nvfatbin",
)
_BACKEND_IN_A_NAME = re.compile("cuda|hip|rocm")


class Package:
    def __init__(self, distribution: Distribution, inventory: Inventory) -> None:
        self.distribution, self.inventory = distribution, inventory
        self.name, self.version = distribution.name, distribution.version
        self.project = project_for(distribution.name, (each.inner for each in distribution.binaries))
        self.parts = [each for each in parts_of(self.project, inventory) if each is not distribution]
        self.binaries = [binary for each in (distribution, *self.parts) for binary in each.binaries]

    def __str__(self) -> str:
        return str(self.distribution)

    @cached_property
    def libraries(self) -> list[Binary]:
        return own_libraries(self.binaries)

    @cached_property
    def primary_libraries(self) -> list[Binary]:
        """The libraries that decide. Where none has kernels, they are those through which it reaches a GPU."""
        return main_libraries(self.libraries, self.project) or [each for each in self.libraries if each.code]

    def modules_over(self, main: Binary) -> list[Binary]:
        """Returns the module through which Python reaches a library; nothing if there are several to choose from."""
        names = {comparable(main.name), main.library.soname if main.library else None}
        modules = [
            each
            for each in self.libraries
            if is_a_module(each) and each.library and names.intersection(each.library.needed)
        ]
        return modules[:1] if len({each.inner.partition(".")[0] for each in modules}) == 1 else []

    @property
    def plugins(self) -> list[str]:
        patterns = self.project.plugins
        return [each.name for each in self.inventory if matches(each.name, patterns)] if patterns else []

    @cached_property
    def gpu_api(self) -> str | None:
        """Returns the API that it is built for, by its code or else by its names; None for a CPU build."""
        if codes := [main.code for main in self.primary_libraries if main.code]:
            return codes[0].accelerator
        return apis.named_by([self.distribution.variant, self.name, *(part.name for part in self.parts)])

    @cached_property
    def flavor(self) -> str:
        """Returns a name such as cu126 or cpu."""
        code = next((main.code for main in self.primary_libraries if main.code), None)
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

    def perhaps_opened(self, main: Binary) -> list[str]:
        """Returns the CUDA libraries that its strings name, where no rule says which it opens."""
        code, library = main.code, main.library
        if self.project.opens or not code or not library or not code.toolkit:
            return []
        cuda, wanted = major(code.toolkit), set()
        known = {*_NAMED_BUT_RARELY_NEEDED, *map(cuda_libraries.stem, [*library.needed, *library.delayed])}
        for name in main.names:
            stem = cuda_libraries.stem(name)
            spelt = name.removeprefix("lib").partition(".")[0] if library.os == "linux" else stem
            usual = wheels.soname_for(
                spelt, cuda, library.os, self._cudnn_major(code.toolkit) if stem == "cudnn" else None
            )
            has_a_version = bool(cuda_libraries.soname_number(name))
            if stem not in known and has_a_version and (name == usual or cuda_libraries.kind_of(name) == "standalone"):
                wanted.add(name)
            elif stem not in known and usual and not has_a_version:
                wanted.add(usual)
        return sorted(wanted)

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


def other_backends(main: Binary, libraries: Iterable[Binary]) -> list[Binary]:
    """Lists the libraries that are named as it is, with another API's name in place of its own."""
    start, *rest = _BACKEND_IN_A_NAME.split(main.inner)
    is_alike = (each for each in libraries if rest and each.inner.startswith(start))
    return [
        each for each in is_alike if _BACKEND_IN_A_NAME.findall(each.inner) != _BACKEND_IN_A_NAME.findall(main.inner)
    ]


def apis_linked_by(binary: Binary) -> set[str]:
    library = binary.library
    names = [*map(original_name, library.needed), *library.delayed, *library.frameworks] if library else []
    return set(filter(None, map(apis.api_of, names)))


def is_a_runtime_wheel(distribution: Distribution) -> bool:
    """Returns whether it only holds libraries of NVIDIA's. A product of NVIDIA's, such as DALI, has modules too."""
    return wheels.is_nvidias(distribution.name) and not any(map(is_a_module, distribution.binaries))


def is_a_module(binary: Binary) -> bool:
    return is_python_extension(binary.inner) or binary.inner.endswith(".pyd")


def _without_digits(binary: Binary) -> str:
    return re.sub("[0-9]+", "", original_name(binary.name))
