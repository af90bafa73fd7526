"""What a manifest says."""

import posixpath
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._base.system_libraries import comparable


@dataclass(frozen=True)
class Api:
    declarations: str = ""
    headers: tuple[str, ...] = ()
    check: str | None = None
    last_error: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Need:
    soname: str
    specifier: str = ""

    def accepts(self, version: str | None) -> bool:
        return not (version and self.specifier) or SpecifierSet(self.specifier).contains(version, prereleases=True)

    def __str__(self) -> str:
        return self.soname + self.specifier


@dataclass(frozen=True, kw_only=True, eq=False)
class Artifact:
    """What builds and runtimes share: a file to fetch, and what it asks of a machine."""

    platform: str
    file: str
    sha256: str
    size: int
    url: str | None = None  # absolute: a URL, or a path on this machine
    cuda: str | None = None
    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    min_driver: str | None = None
    glibcxx: str | None = None
    needs: tuple[Need, ...] = ()
    keep: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)

    @property
    def required_files(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class Build(Artifact):
    version: Version
    flavor: str
    library: str
    api: Api = Api()
    cpu_features: tuple[str, ...] = ()
    yanked: str | None = None

    @property
    def required_files(self) -> tuple[str, ...]:
        return (self.library,)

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
        return [comparable(posixpath.basename(path)) for path in self.provides]


@dataclass(frozen=True)
class Manifest:
    name: str
    path: str
    api: Api
    builds: tuple[Build, ...]
    runtimes: tuple[Runtime, ...]
