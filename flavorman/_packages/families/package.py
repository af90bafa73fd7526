"""Applies a family's rules to a package, to find its distributions and the libraries that decide its verdict."""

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

# Libraries whose name in a binary does not show that the binary needs them. The runtime's name appears in everything
# that links it statically, and the others serve only multi-GPU work or a profiler.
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
    """A distribution together with its project's rules, and the other distributions that are parts of it."""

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
        """The package's own readable binaries, without the GPU vendors' libraries that it bundles."""
        return own_libraries(self.binaries)

    @cached_property
    def primary_libraries(self) -> list[Binary]:
        """The libraries that decide the verdict.

        If no library has kernels, they are the libraries through which the package reaches a GPU.
        """
        return primary_libraries_among(self.libraries, self.project) or [each for each in self.libraries if each.code]

    def modules_linking_to(self, primary: Binary) -> list[Binary]:
        """Lists the one extension module through which Python reaches a library; nothing if several could be used."""
        names = {comparable(primary.name), primary.library.soname if primary.library else None}
        modules = [
            each
            for each in self.libraries
            if is_a_module(each) and each.library and names.intersection(each.library.needed)
        ]
        return modules[:1] if len({each.inner.partition(".")[0] for each in modules}) == 1 else []

    @property
    def plugins(self) -> list[str]:
        """The installed distributions that may put the package on a GPU in ways that flavorman does not judge."""
        patterns = self.project.plugins
        return [each.name for each in self.inventory if matches(each.name, patterns)] if patterns else []

    @cached_property
    def gpu_api(self) -> str | None:
        """The API that the package is built for, going by its code or else by its names; None for a CPU build."""
        if codes := [primary.code for primary in self.primary_libraries if primary.code]:
            return codes[0].accelerator
        return apis.named_by([self.distribution.variant, self.name, *(part.name for part in self.parts)])

    @cached_property
    def flavor(self) -> str:
        """The name of the package's flavor, such as cu126 or cpu."""
        code = next((primary.code for primary in self.primary_libraries if primary.code), None)
        from_code = registry.accelerator_of(code).entries.flavor_name(code) if code else None
        return self.distribution.variant or from_code or self.gpu_api or "cpu"

    def extras_for(self, toolkit: str | None) -> list[str]:
        """Lists the package's extras that install the CUDA libraries for a toolkit version."""
        if self.distribution.is_among(self.project.extras_fail):
            return []
        wanted = [extra.format(major=major(toolkit or "0")) for extra in self.project.extras]
        return [extra for extra in wanted if extra in self.distribution.extras]

    def opened_later(self, names: Sequence[str], primary: Binary) -> list[str]:
        """Returns the sonames of the named CUDA libraries, which the package opens at run time.

        A library that `primary` already links to, in any release, is left out.
        """
        code, library = primary.code, primary.library
        if not code or not library or not code.toolkit or code.accelerator != "cuda":
            return []
        linked = set(map(cuda_libraries.stem, library.needed))
        cuda, cudnn = major(code.toolkit), self._cudnn_major(code.toolkit)
        sonames = [wheels.soname_for(name, cuda, library.os, cudnn if name == "cudnn" else None) for name in names]
        return [soname for soname in sonames if soname and cuda_libraries.stem(soname) not in linked]

    def perhaps_opened(self, primary: Binary) -> list[str]:
        """Lists the CUDA libraries that a library's strings name, if no rule says which ones the package opens."""
        code, library = primary.code, primary.library
        if self.project.opens or not code or not library or not code.toolkit:
            return []
        cuda = major(code.toolkit)
        ignored = {*_NAMED_BUT_RARELY_NEEDED, *map(cuda_libraries.stem, [*library.needed, *library.delayed])}
        wanted = set()
        for name in primary.names:
            stem = cuda_libraries.stem(name)
            spelling = name.removeprefix("lib").partition(".")[0] if library.os == "linux" else stem
            cudnn = self._cudnn_major(code.toolkit) if stem == "cudnn" else None
            usual_soname = wheels.soname_for(spelling, cuda, library.os, cudnn)
            if stem in ignored:
                continue
            if cuda_libraries.soname_number(name):
                if name == usual_soname or cuda_libraries.kind_of(name) == "standalone":
                    wanted.add(name)
            elif usual_soname:
                wanted.add(usual_soname)
        return sorted(wanted)

    def intact_wheels(self, markers: Markers) -> set[str]:
        """Names the NVIDIA wheels that the package or its extras require, and that are intact and share no file."""
        inventory = self.inventory
        parts = () if self.project.does_without_wheels else (self.distribution, *self.parts)
        required = {each.name for part in parts for each in requirements_of(part, markers, part.extras)}
        return {name for name in required if wheels.is_nvidia_wheel(name) and inventory.is_intact(name)}

    def least_version_of(self, wheel: str | None) -> str | None:
        """Returns the lower bound that the package's metadata puts on a wheel's version."""
        requirements = (each for part in (self.distribution, *self.parts) for each in part.requirements)
        clauses = (clause for each in requirements if each.name == wheel for clause in each.specifier)
        return next((clause.version for clause in clauses if clause.operator in ("==", ">=", "~=")), None)

    def _cudnn_major(self, toolkit: str) -> str:
        least = self.least_version_of(f"nvidia-cudnn-cu{major(toolkit)}")
        return least.partition(".")[0] if least else wheels.usual_cudnn(major(toolkit))


def parts_of(project: Project, inventory: Inventory) -> list[Distribution]:
    """Lists the installed distributions that hold a project's native code, as jaxlib does for jax."""
    return [each for each in inventory if matches(each.name, project.parts)] if project.parts else []


def variants_of(project: Project, inventory: Inventory) -> list[Distribution]:
    """Lists the installed distributions that own a project's files.

    Third parties publish variants too, so their files are checked as well as their names.
    """
    has_variants = len(project.distributions) > 1
    return [
        each
        for each in inventory
        if matches(each.name, project.distributions)
        or (has_variants and any(binary.inner.startswith(f"{project.name}/") for binary in each.binaries))
    ]


def own_libraries(binaries: Iterable[Binary]) -> list[Binary]:
    """Lists the readable binaries, without the vendors' libraries, which say nothing of a package's own code."""
    return [each for each in binaries if each.library and not registry.kind_of(original_name(each.name))]


def primary_libraries_among(libraries: Iterable[Binary], project: Project) -> list[Binary]:
    """Lists the library that decides a verdict, and its siblings for other toolkits or GPUs.

    The package chooses among them at run time.
    """
    largest_first = sorted((each for each in libraries if each.code_size), key=lambda each: -each.code_size)
    named = [each for each in largest_first if matches(each.inner, [*project.main, *project.conda_libraries])]
    ranked = named or largest_first
    return [each for each in ranked if _without_digits(each) == _without_digits(ranked[0])]


def other_backends(primary: Binary, libraries: Iterable[Binary]) -> list[Binary]:
    """Lists the libraries that are named like `primary`, but with another API's name in place of its own."""
    start, *rest = _BACKEND_IN_A_NAME.split(primary.inner)
    same_start = (each for each in libraries if rest and each.inner.startswith(start))
    return [
        each
        for each in same_start
        if _BACKEND_IN_A_NAME.findall(each.inner) != _BACKEND_IN_A_NAME.findall(primary.inner)
    ]


def apis_linked_by(binary: Binary) -> set[str]:
    library = binary.library
    names = [*map(original_name, library.needed), *library.delayed, *library.frameworks] if library else []
    return set(filter(None, map(apis.api_of, names)))


def is_a_runtime_wheel(distribution: Distribution) -> bool:
    """Returns whether a distribution holds only NVIDIA's libraries.

    An NVIDIA product such as DALI is not one, since it has extension modules too.
    """
    return wheels.is_nvidia_wheel(distribution.name) and not any(map(is_a_module, distribution.binaries))


def is_a_module(binary: Binary) -> bool:
    return is_python_extension(binary.inner) or binary.inner.endswith(".pyd")


def _without_digits(binary: Binary) -> str:
    return re.sub("[0-9]+", "", original_name(binary.name))
