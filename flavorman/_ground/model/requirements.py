"""What native code asks of a machine, wherever it comes from: a manifest's entry or a library's own bytes."""

from typing import NamedTuple


class Need(NamedTuple):
    """A library that must be there."""

    soname: str
    specifier: str = ""
    is_linked: bool = False  # known to be needed even to load, as only the build's own bytes can show

    def accepts(self, version: str | None) -> bool:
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
    partial_code: tuple[str, ...] = ()  # targets that too few of its kernels have to count

    @property
    def targets(self) -> tuple[str, ...]:
        return self.machine_code + self.portable_code


class Requirements(NamedTuple):
    platform: str  # wheel platform tags
    glibcxx: str | None = None
    executable_stack: bool = False
    cpu_features: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()  # one for each accelerator; none in a CPU build
    runs_on_cpu: bool = False  # though it has GPU code

    def code_for(self, accelerator: str) -> GpuCode | None:
        return next((code for code in self.gpu_code if code.accelerator == accelerator), None)
