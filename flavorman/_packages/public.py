"""What `check_packages` returns. A warm check imports only this, so it imports little itself."""

from dataclasses import dataclass, field

from flavorman._ground.model.reasons import Reason


@dataclass(frozen=True)
class PackageFix:
    uninstall: list[str]
    install: list[str]  # one that is installed already is to be installed again
    preload: bool
    command: str
    note: str = ""  # what to know before the command
    steps: list[list[str]] = field(default_factory=list)  # for a launcher that runs the installer itself
    download_size: int | None = None  # an estimate in bytes; None where it is not known
    _is_flavormans: bool = field(default=False, repr=False)  # `command` is flavorman's own
    # These are the parts of `command` that only a shell can do, and that last only as long as it does.
    _before: tuple[str, ...] = field(default=(), repr=False)
    _after: tuple[str, ...] = field(default=(), repr=False)
    _preloaded_in_the_shell: tuple[str, ...] = field(default=(), repr=False)  # packages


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
    host: str | None = None  # as it was given; None for this machine
    accelerator: str | None = None  # None where that is not known
    devices: list[int] = field(default_factory=list)  # in that accelerator's API
    _leaves_a_gpu_idle: bool = field(default=False, repr=False)
    _file: str | None = field(default=None, repr=False)  # the name of the wheel that it was read from
    _is_a_problem: bool = field(default=False, repr=False)
    _has_advice: bool = field(default=False, repr=False)  # on how to get a GPU build
    _gain: str = field(default="", repr=False, compare=False)  # the release that the fix brings, and what it runs on
    _index: str = field(default="", repr=False, compare=False)  # the title of the maker's own that has that release
