"""Defines the catalogue's record of a release."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import major
from flavorman._ground.model.host import API_NAMES, Host
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.families import indexes, toolkit_files
from flavorman._packages.families.rules import projects


@dataclass(frozen=True)
class Release:
    """One release of a package, in one variant and for one platform."""

    project: str
    distribution: str
    version: Version
    flavor: str
    python: str  # a specifier of the Pythons that it supports
    # The next two are not compared, so a release that is narrowed to some GPUs equals the original.
    requirements: Requirements = field(compare=False)
    # The extras that install its CUDA libraries or its kernels.
    extras: tuple[str, ...] = field(default=(), compare=False)
    # The families of the NVIDIA wheels that it requires, where their names have a CUDA suffix.
    vendor_wheels: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # the sonames that it needs, where its metadata asks for no wheel
    index: str = ""  # the name of its vendor's index, if it is not on the user's index
    was_read: bool = True  # its GPU code was read from a wheel, and not only declared

    @property
    def code(self) -> GpuCode | None:
        return next(iter(self.requirements.gpu_code), None)

    @property
    def api(self) -> str | None:
        return self.code.accelerator if self.code else None

    @property
    def cuda_major(self) -> int | None:
        code = self.requirements.code_for("cuda")
        return major(code.toolkit) if code and code.toolkit else None

    @property
    def full_version(self) -> str:
        return f"{self.version}+{self.flavor}" if self.index else str(self.version)

    @property
    def has_a_wheel_for_each_gpu(self) -> bool:
        return self.index == indexes.AMD

    @property
    def runs_on_the_cpu(self) -> bool:
        """Whether the release is a sensible choice for a machine with no GPU.

        The plain distribution is, whatever GPU code it has. A GPU plugin or a GPU variant is wasted there.
        """
        is_plain = self.distribution == self.project and not self.index and not projects()[self.project].parts
        return not self.code or is_plain

    @property
    def series(self) -> str:
        """A name shared by the releases of about the same download size, such as `torch cuda12`."""
        return f"{self.distribution} {f'cuda{self.cuda_major}' if self.cuda_major else 'cpu'}"

    @property
    def kind(self) -> Hashable:
        """A key shared by the releases that have the same needs of an environment."""
        return self.distribution, self.index, self.flavor, self.cudnn_major, self.extras, self.needs

    @property
    def cudnn_major(self) -> str:
        if releases := projects()[self.project].uses_cudnn_8:
            return "8" if self.version in SpecifierSet(releases) else "9"
        return wheels.usual_cudnn(self.cuda_major or 0)

    def for_only(self, targets: Collection[str]) -> "Release":
        """Returns the release with the kernels for only these GPU architectures."""
        assert self.code
        code = self.code._replace(machine_code=tuple(sorted(targets)))
        extras = tuple(f"device-{target}" for target in code.machine_code)
        return replace(self, requirements=self.requirements._replace(gpu_code=(code,)), extras=extras)

    def wheels(self, host: Host) -> dict[str, list[str]]:
        """Returns the NVIDIA wheels that come with the release or with its extras, each with its sonames."""
        cuda, project = self.cuda_major, projects()[self.project]
        if not cuda or not (self.vendor_wheels or self.extras):
            return {}
        opened = wheels.toolkit_sonames(cuda, host.os) if not project.does_without_wheels else []
        opened += filter(None, (wheels.soname_for(name, cuda, host.os) for name in project.opens))
        toolkit_wheels = [wheels.wheel_with(soname, cuda) for soname in opened]
        toolkit_wheels += [file.wheel.get(str(cuda)) for file in toolkit_files.needed_by(project, str(self.version))]
        names = [*(wheels.name_in_major(family, cuda) for family in self.vendor_wheels), *filter(None, toolkit_wheels)]
        return {name: wheels.sonames_in(name, cuda, host.os, self.cudnn_major) for name in names}

    @property
    def in_words(self) -> str:
        """Its name for a user, such as `xgboost 3.1.3 (CUDA 12.8)`."""
        api = API_NAMES.get(self.api or "", "CPU")
        toolkit = self.code.toolkit if self.code and self.api in ("cuda", "rocm") else None
        return f"{self.distribution} {self.version} ({' '.join(filter(None, [api, toolkit]))})"

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} {self.flavor}"
