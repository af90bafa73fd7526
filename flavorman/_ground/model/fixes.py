"""The fixes that a user can apply when a build is incompatible with the machine.

Each fix is a value, and its `__str__` is the only place that words it. To add a fix, subclass `Fix`.
"""

from dataclasses import dataclass

from flavorman._ground.base import system_libraries, words


class Fix:
    """The base of all fixes. Two fixes are equal if they have the same class and the same fields.

    Equality is written here once, since a dataclass would compile it again for each fix, at every start.
    """

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(vars(self).values())}"


@dataclass(eq=False, repr=False)
class UpgradeDriver(Fix):
    vendor: str
    version: str | None  # the oldest version that works, if that is known
    toolkit: str  # such as "CUDA 12.4"
    last_series: str | None = None  # the last series of drivers that supports this GPU

    def __str__(self) -> str:
        target = f"{self.version} or newer" if self.version else f"one for {self.toolkit}"
        limit = f" (but not past the {self.last_series} series, the last for this GPU)" if self.last_series else ""
        return f"Upgrade the {self.vendor} driver to {target}{limit}."


class InstallDriver(Fix):
    def __str__(self) -> str:
        return "If it has such a GPU, install the driver."


@dataclass(eq=False, repr=False)
class UseSkippedDevice(Fix):
    """Advises how to use an integrated or software device, which is skipped by default."""

    kind: str  # integrated or software
    accelerator: str

    def __str__(self) -> str:
        how = "set FLAVORMAN_INTEGRATED_GPU=1" if self.kind == "integrated" else f"force the flavor {self.accelerator}"
        return f"That is often slower than the CPU, or gives wrong results; to use it anyway, {how}."


class RunWithGpu(Fix):
    def __str__(self) -> str:
        return "Run it on a machine that has one."


@dataclass(eq=False, repr=False)
class UpgradeSystem(Fix):
    os: str

    def __str__(self) -> str:
        if self.os == "macos":
            return "Upgrade macOS."
        return "Run in a container (Apptainer needs no root) or on a newer system."


class UpgradeCppLibrary(Fix):
    def __str__(self) -> str:
        return "Load a newer GCC module, or install conda-forge's libstdcxx and put its lib folder on LD_LIBRARY_PATH."


class AllowExecutableStack(Fix):
    def __str__(self) -> str:
        return "Set GLIBC_TUNABLES=glibc.rtld.execstack=2 before Python starts, which lifts that protection."


class UpgradeFlavorman(Fix):
    def __str__(self) -> str:
        return "Upgrade flavorman."


@dataclass(eq=False, repr=False)
class InstallPackage(Fix):
    """Advises installing the system package that holds a library."""

    soname: str

    def __str__(self) -> str:
        return f"For {self.soname}, {system_libraries.how_to_get(self.soname) or 'install its package'}."


@dataclass(eq=False, repr=False)
class InstallToolkit(Fix):
    variable: str  # the environment variable that names the installation
    prefix: str = ""
    conda_packages: tuple[str, ...] = ()  # empty if conda-forge cannot help
    also_in: str = ""

    def __str__(self) -> str:
        if not self.conda_packages:
            return f"Install them ({self.also_in}), and set {self.variable} if the loader does not find them."
        command = f"micromamba create -p {self.prefix} -c conda-forge {' '.join(self.conda_packages)}"
        return f"With no root, run `{command}` (conda works too) and set {self.variable}={self.prefix}."


@dataclass(eq=False, repr=False)
class SetVariable(Fix):
    variable: str
    value: str
    purpose: str

    def __str__(self) -> str:
        return f"Set {self.variable}={self.value} so that {self.purpose}."


class LoadFirst(Fix):
    """Advises loading the engine earlier, when the process already has a library that the loader will not replace."""

    def __str__(self) -> str:
        return "Load this engine before whatever loaded that copy, or in a process of its own."


class WidenSpecifier(Fix):
    def __str__(self) -> str:
        return "Allow a wider range of versions."


@dataclass(eq=False, repr=False)
class PinVersion(Fix):
    engine: str
    version: str

    def __str__(self) -> str:
        return f"Ask for it by its version, as in '{self.engine}=={self.version}'."


@dataclass(eq=False, repr=False)
class ForceFlavor(Fix):
    flavor: str

    def __str__(self) -> str:
        return f"Remove that setting, or choose the flavor {self.flavor}."


class AllowCpu(Fix):
    def __str__(self) -> str:
        return "To run on the CPU, remove that requirement."


@dataclass(eq=False, repr=False)
class UseBuild(Fix):
    build: str

    def __str__(self) -> str:
        return f"Use {self.build} instead."


@dataclass(eq=False, repr=False)
class BuildFromSource(Fix):
    engine: str
    targets: tuple[str, ...]
    variable: str

    def __str__(self) -> str:
        target = words.join(self.targets) or "this machine"
        return f"Build {self.engine} from source for {target} and set {self.variable} to it."
