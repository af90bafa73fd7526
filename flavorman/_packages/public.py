"""Defines what `check_packages` returns. A warm check imports only this module, so it must import little itself."""

from dataclasses import dataclass, field

from flavorman._ground.model.reasons import Reason


@dataclass(frozen=True)
class PackageFix:
    """A change that would fix one or more packages, and the command that makes it."""

    uninstall: list[str]
    install: list[str]  # requirements; one that is already installed is to be reinstalled
    preload: bool
    command: str
    note: str = ""  # what the user should know before running the command
    steps: list[list[str]] = field(default_factory=list)  # for a launcher that runs the installer itself
    download_size: int | None = None  # an estimate in bytes; None where it is not known
    _is_flavorman_command: bool = field(default=False, repr=False)  # `command` is flavorman's own
    # The next two are the parts of `command` that only a shell can do, and that last only as long as that shell.
    _before: tuple[str, ...] = field(default=(), repr=False)
    _after: tuple[str, ...] = field(default=(), repr=False)
    _preloaded_in_the_shell: tuple[str, ...] = field(default=(), repr=False)  # the packages that `_after` preloads


@dataclass(frozen=True)
class PackageReport:
    """Whether one package can use the GPUs, why not, and what would make it."""

    name: str
    version: str
    verdict: str
    gpus: list[int]
    reasons: list[Reason]
    fix: PackageFix | None
    tests: dict[str, str] | None = None  # by GPU, with `--run`
    host: str | None = None  # the machine's name as the user gave it; None for this machine
    accelerator: str | None = None  # None where that is not known
    devices: list[int] = field(default_factory=list)  # device indexes in that accelerator's API
    _leaves_a_gpu_idle: bool = field(default=False, repr=False)
    _file: str | None = field(default=None, repr=False)  # the name of the wheel that it was read from
    _is_a_problem: bool = field(default=False, repr=False)
    _has_advice: bool = field(default=False, repr=False)  # its reasons say how to get a GPU build
    _gain: str = field(default="", repr=False, compare=False)  # the fix's release, and what it runs on
    _index: str = field(default="", repr=False, compare=False)  # the title of the vendor's index for that release
