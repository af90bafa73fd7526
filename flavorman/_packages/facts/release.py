"""One release of a package in one variant, as the catalogue knows it."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import major
from flavorman._ground.model.host import Host
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.families import indexes, toolkit_files
from flavorman._packages.families.rules import projects


@dataclass(frozen=True)
class Release:
    project: str
    distribution: str
    version: Version
    flavor: str
    python: str  # a specifier
    # It stays the same release when these two are narrowed to some GPUs.
    requirements: Requirements = field(compare=False)
    extras: tuple[str, ...] = field(default=(), compare=False)  # that install its CUDA libraries, or its kernels
    brings: tuple[str, ...] = ()  # the families of NVIDIA's wheels that come with it, where those have a CUDA suffix
    needs: tuple[str, ...] = ()  # sonames, where its metadata asks for no wheel
    index: str = ""  # the name of its maker's own, if it is not on the user's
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
        """The plain distribution does, whatever GPU code it has. A GPU plugin, or a variant, is a waste there."""
        is_plain = self.distribution == self.project and not self.index and not projects()[self.project].parts
        return not self.code or is_plain

    @property
    def series(self) -> str:
        """Names the releases that are of about its size, as in `torch cuda12`."""
        return f"{self.distribution} {f'cuda{self.cuda_major}' if self.cuda_major else 'cpu'}"

    @property
    def kind(self) -> Hashable:
        """What it has in common with the releases that ask the same of an environment."""
        return self.distribution, self.index, self.flavor, self.cudnn_major, self.extras, self.needs

    @property
    def cudnn_major(self) -> str:
        if releases := projects()[self.project].uses_cudnn_8:
            return "8" if self.version in SpecifierSet(releases) else "9"
        return wheels.usual_cudnn(self.cuda_major or 0)

    def for_only(self, targets: Collection[str]) -> "Release":
        """Returns it with the kernels for these GPUs alone."""
        assert self.code
        code = self.code._replace(machine_code=tuple(sorted(targets)))
        extras = tuple(f"device-{target}" for target in code.machine_code)
        return replace(self, requirements=self.requirements._replace(gpu_code=(code,)), extras=extras)

    def wheels(self, host: Host) -> dict[str, list[str]]:
        """Returns the wheels of NVIDIA's that come with it or with its extras, each with its libraries."""
        cuda, project = self.cuda_major, projects()[self.project]
        if not cuda or not (self.brings or self.extras):
            return {}
        opened = wheels.toolkit_sonames(cuda, host.os) if not project.does_without_wheels else []
        opened += filter(None, (wheels.soname_for(name, cuda, host.os) for name in project.opens))
        of_the_toolkit = [wheels.holding(soname, cuda) for soname in opened]
        of_the_toolkit += [file.wheel.get(str(cuda)) for file in toolkit_files.needed_by(project, str(self.version))]
        names = [*(wheels.name_in_major(family, cuda) for family in self.brings), *filter(None, of_the_toolkit)]
        return {name: wheels.sonames_in(name, cuda, host.os, self.cudnn_major) for name in names}

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} {self.flavor}"
