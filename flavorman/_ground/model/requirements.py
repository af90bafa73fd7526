"""Values that say what native code requires of a machine. They come from a manifest or from a library's bytes."""

from typing import NamedTuple


class Need(NamedTuple):
    """A library that the code needs, with an optional specifier of its version."""

    soname: str
    specifier: str = ""
    is_linked: bool = False  # True if the build's own bytes show that it cannot even load without the library

    def accepts(self, version: str | None) -> bool:
        """Returns whether a version meets the specifier. An unknown version does."""
        if not version or not self.specifier:
            return True
        from packaging.specifiers import SpecifierSet

        return SpecifierSet(self.specifier).contains(version, prereleases=True)

    def __str__(self) -> str:
        return self.soname + self.specifier


class GpuCode(NamedTuple):
    """The code that a library has for one accelerator. With no targets, it fits every GPU."""

    accelerator: str
    toolkit: str | None = None  # the release that it was built with
    machine_code: tuple[str, ...] = ()  # targets that run as they are, such as CUDA's SASS
    portable_code: tuple[str, ...] = ()  # targets that the driver compiles, such as CUDA's PTX
    min_driver: str | None = None
    partial_code: tuple[str, ...] = ()  # targets for which too few of the kernels are compiled to count as supported

    @property
    def targets(self) -> tuple[str, ...]:
        return self.machine_code + self.portable_code


class Requirements(NamedTuple):
    """Everything that a build or a library requires of a machine."""

    platform: str  # wheel platform tags
    glibcxx: str | None = None
    executable_stack: bool = False
    cpu_features: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()  # one for each accelerator; none in a CPU build
    runs_on_cpu: bool = False  # True if the code also runs on the CPU, although it has GPU code

    def code_for(self, accelerator: str) -> GpuCode | None:
        return next((code for code in self.gpu_code if code.accelerator == accelerator), None)
