"""What a manifest says."""

import posixpath
from dataclasses import dataclass, field

from packaging.version import Version

from flavorman._base.system_libraries import comparable, soname_by_convention
from flavorman._model.requirements import Requirements


@dataclass(frozen=True)
class Api:
    declarations: str = ""
    headers: tuple[str, ...] = ()
    check: str | None = None
    last_error: str | None = None
    version: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Artifact:
    """What builds and runtimes share: a file to fetch, and what it asks of a machine."""

    file: str
    sha256: str
    size: int
    requirements: Requirements
    url: str | None = None  # absolute: a URL, or a path on this machine
    keep: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    env_append: dict[str, str] = field(default_factory=dict)
    channel: str | None = None  # of conda, that has the file

    @property
    def required_files(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class Build(Artifact):
    version: Version
    flavor: str
    library: str
    api: Api = Api()
    yanked: str | None = None
    more_libraries: tuple[str, ...] = ()  # whose functions are bound too
    programs: tuple[str, ...] = ()  # patterns

    @property
    def required_files(self) -> tuple[str, ...]:
        return self.library, *self.more_libraries

    @property
    def accelerators(self) -> list[str]:
        """The names of those that it can use; none for a CPU build."""
        return [code.accelerator for code in self.requirements.gpu_code]

    def __str__(self) -> str:
        return f"{self.version} {self.flavor}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Runtime(Artifact):
    provides: tuple[str, ...]
    version: str | None = None

    @property
    def required_files(self) -> tuple[str, ...]:
        return self.provides

    @property
    def sonames(self) -> list[str]:
        return [
            soname_by_convention(posixpath.basename(path)) if self.channel else comparable(posixpath.basename(path))
            for path in self.provides
        ]


@dataclass(frozen=True)
class FutureEntry:
    """An entry that `requires` a feature that this flavorman lacks. The rest is only what could be made out."""

    features: tuple[str, ...]
    version: str
    flavor: str
    file: str
    sonames: tuple[str, ...]  # that a runtime provides

    def __str__(self) -> str:
        return f"{self.version} {self.flavor}".strip() or self.file or "an entry"


@dataclass(frozen=True)
class Manifest:
    name: str
    path: str
    api: Api
    builds: tuple[Build, ...]
    runtimes: tuple[Runtime, ...]
    future_builds: tuple[FutureEntry, ...] = ()
    future_runtimes: tuple[FutureEntry, ...] = ()

    @property
    def accelerators(self) -> set[str]:
        return {name for build in self.builds for name in build.accelerators}
