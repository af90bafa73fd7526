"""Defines the target that packages are judged against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from packaging.markers import Marker

from flavorman._ground.accelerators import registry
from flavorman._ground.model.host import Device, Host
from flavorman._ground.model.machine import Machine
from flavorman._packages.model.distribution import Binary

_SYSTEMS = {"linux": ("linux", "Linux"), "macos": ("darwin", "Darwin"), "windows": ("win32", "Windows")}
_PROCESSORS = {("windows", "x86_64"): "AMD64", ("windows", "aarch64"): "ARM64", ("macos", "aarch64"): "arm64"}


def _no_binary(path: str) -> Binary | None:
    return None


@dataclass(frozen=True, eq=False)
class Target:
    """A machine, a Python, and the places where that Python's loader looks for libraries."""

    machine: Machine
    python: str  # the Python's version
    name: str | None = None  # the machine's name as the user gave it; None for this machine
    pythons_folders: Sequence[str] = ()  # where conda's Python, or any Python on Windows, finds libraries
    loader_path: Sequence[str] = ()
    system_folders: Sequence[str] = ()  # empty if the system's libraries are known only from a profile
    toolkit_folders: Sequence[str] = ()  # under CUDA_HOME and the like
    binary_at: Callable[[str], Binary | None] = _no_binary  # the facts about a file that no distribution owns
    # Takes a shell pattern, relative to a toolkit's root.
    has_toolkit_file: Callable[[str], bool] = lambda pattern: False
    loaded: Mapping[str, str] = field(default_factory=dict)  # by soname, the libraries that the process already has
    variables: Mapping[str, str] = field(default_factory=dict)  # the environment variables that some package reads

    def __str__(self) -> str:
        return self.name or "this machine"

    @property
    def host(self) -> Host:
        return self.machine.host

    @cached_property
    def cards(self) -> list[Device]:
        """The GPUs of any vendor that are worth using, each listed once."""
        return registry.devices(self.host, with_integrated=self.machine.allows_integrated)

    def meets(self, marker: Marker) -> bool:
        return marker.evaluate(self.markers)

    @cached_property
    def markers(self) -> dict[str, str]:
        """The values against which environment markers (PEP 508) are evaluated."""
        platform, system = _SYSTEMS[self.host.os]
        return {
            "python_version": ".".join(self.python.split(".")[:2]),
            "python_full_version": self.python,
            "implementation_name": "cpython",
            "implementation_version": self.python,
            "platform_python_implementation": "CPython",
            "os_name": "nt" if self.host.os == "windows" else "posix",
            "sys_platform": platform,
            "platform_system": system,
            "platform_machine": _PROCESSORS.get((self.host.os, self.host.arch), self.host.arch),
            "platform_release": "",
            "platform_version": "",
        }
