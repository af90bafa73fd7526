"""Says which driver goes with which toolkit and which GPU. The figures are from NVIDIA's release notes."""

from flavorman._ground.base.versions import major, older

# By toolkit: the first driver released with it, on Linux and on Windows. A bare number is a branch.
_RELEASED_WITH = {
    "8.0": ("367.48", "369.30"),
    "9.0": ("384.81", "385.54"),
    "9.1": ("390.46", "391.29"),
    "9.2": ("396.26", "397.44"),
    "10.0": ("410.48", "411.31"),
    "10.1": ("418.39", "418.96"),
    "10.2": ("440.33", "441.22"),
    "11.0": ("450.51.05", "451.48"),
    "11.1": ("455.23", "456.38"),
    "11.2": ("460.27.03", "460.82"),
    "11.3": ("465.19.01", "465.89"),
    "11.4": ("470.42.01", "471.11"),
    "11.5": ("495.29.05", "496.04"),
    "11.6": ("510.39.01", "511.23"),
    "11.7": ("515.43.04", "516.01"),
    "11.8": ("520.61.05", "520.06"),
    "12.0": ("525.60.13", "527.41"),
    "12.1": ("530.30.02", "531.14"),
    "12.2": ("535.54.03", "536.25"),
    "12.3": ("545.23.06", "545.84"),
    "12.4": ("550.54.14", "551.61"),
    "12.5": ("555.42.02", "555.85"),
    "12.6": ("560.28.03", "560.76"),
    "12.7": ("565", "565"),
    "12.8": ("570.26", "570.65"),
    "12.9": ("575.51.03", "576.02"),
    "13.0": ("580.65.06", "580"),
    "13.1": ("590.44.01", "590"),
    "13.2": ("595.45.04", "595"),
    "13.3": ("610.43.02", "610"),
    "13.4": ("615", "615"),
    "13.5": ("620", "620"),
}

# By CUDA major: the oldest driver that runs all its minor versions, on Linux and on Windows.
_MINOR_COMPATIBILITY_FLOOR = {11: ("450.80.02", "452.39"), 12: ("525.60.13", "527.41"), 13: ("580", "580")}
FIRST_MINOR_COMPATIBLE = 11

# Pairs of a capability and the last driver branch for the GPUs below it: Fermi, Kepler, and Maxwell to Volta.
_LAST_BRANCH = ((30, "390"), (50, "470"), (75, "580"))

# By capability: the first toolkit that supported it.
_FIRST_TOOLKIT = {
    60: "8.0",
    70: "9.0",
    75: "10.0",
    80: "11.0",
    86: "11.1",
    89: "11.8",
    100: "12.8",
    103: "12.9",
    120: "12.8",
    121: "13.0",
}

STUB_LIBRARY = 34
NO_DEVICE = 100
SYSTEM_DRIVER_MISMATCH = 803
COMPAT_NOT_SUPPORTED = 804

# A library that returns one of these errors may be hiding a driver that works.
WRONG_LIBRARY = (STUB_LIBRARY, SYSTEM_DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED)

# By error code: its name, and what usually fixes it. The names are kept here because a stub's cuGetErrorName fails too.
ERRORS = {
    2: ("OUT_OF_MEMORY", "Free some memory, or raise the limit on address space (ulimit -v)."),
    3: ("NOT_INITIALIZED", ""),
    46: ("DEVICE_UNAVAILABLE", "The GPU is busy in exclusive mode, or prohibited; see nvidia-smi."),
    101: ("INVALID_DEVICE", "Check CUDA_VISIBLE_DEVICES for a GPU that is named twice."),
    802: ("SYSTEM_NOT_READY", "Start NVIDIA's Fabric Manager (systemctl start nvidia-fabricmanager)."),
    999: ("UNKNOWN", "Reloading the nvidia_uvm kernel module, or a reboot, usually fixes it."),
}

HIDES_ALL_GPUS = ("", "-1", "NoDevFiles")


def released_with(cuda: str, os: str) -> str | None:
    """Returns the driver that was released with this toolkit, if that is known."""
    drivers = _RELEASED_WITH.get(cuda if "." in cuda else f"{cuda}.0")
    return _for_system(drivers, os) if drivers else None


def minor_compatibility_floor(cuda: str, os: str) -> str | None:
    """Returns the oldest driver that runs every minor version of this CUDA major, if there is one."""
    drivers = _MINOR_COMPATIBILITY_FLOOR.get(major(cuda))
    return _for_system(drivers, os) if drivers else None


def _for_system(drivers: tuple[str, str], os: str) -> str:
    on_linux, on_windows = drivers
    return on_windows if os == "windows" else on_linux


def runs_every_major(cuda: str | None) -> bool:
    """Returns whether a driver for this CUDA runs machine code from any toolkit that is known."""
    return bool(cuda and major(cuda) >= max(_MINOR_COMPATIBILITY_FLOOR))


def toolkit_of(driver: str, os: str) -> str | None:
    """Returns the newest toolkit that was released no later than this driver."""
    reached = [cuda for cuda in _RELEASED_WITH if not older(driver, released_with(cuda, os))]
    return reached[-1] if reached else None


def last_branch(capability: int) -> str | None:
    """Returns the last driver branch that supports such a GPU; None if the newest drivers still do."""
    return next((branch for below, branch in _LAST_BRANCH if capability < below), None)


def first_for(capability: int, os: str) -> str | None:
    """Returns the oldest driver that supports such a GPU; None if that is older than every known driver."""
    cuda = first_toolkit_for(capability)
    return released_with(cuda, os) if cuda else None


def first_toolkit_for(capability: int) -> str | None:
    reached = [cuda for lowest, cuda in _FIRST_TOOLKIT.items() if capability >= lowest]
    return reached[-1] if reached else None


def newest_for(capability: int, os: str) -> str:
    """Returns the newest driver that supports such a GPU."""
    *_, latest = _RELEASED_WITH.values()
    return last_branch(capability) or _for_system(latest, os)


def cuda_of_ptx(isa_major: int, isa_minor: int) -> str | None:
    """Returns the oldest CUDA whose driver can compile this version of PTX."""
    if not 5 <= isa_major <= 20:
        return None
    if isa_major == 6 and isa_minor >= 3:
        return f"10.{isa_minor - 3}"
    if isa_major == 8 and isa_minor >= 6:
        return f"12.{isa_minor + 1}"
    return f"{isa_major + (3 if isa_major < 7 else 4)}.{isa_minor}"
