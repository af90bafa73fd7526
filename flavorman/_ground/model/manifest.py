"""What a manifest says."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from flavorman._ground.base.system_libraries import comparable, soname_by_convention
from flavorman._ground.model.conda import subdir_of, with_windows_spellings
from flavorman._ground.model.requirements import Requirements
from flavorman._ground.model.wheel_names import project_name


@dataclass(frozen=True)
class CApi:
    declarations: str = ""
    headers: tuple[str, ...] = ()
    check: str | None = None
    last_error: str | None = None
    version: str | None = None
    required: tuple[str, ...] = ()  # if there are any, a build may lack the other declared functions
    since: tuple[tuple[str, str], ...] = ()  # a function, or Struct.member and all after it; and its first version
    folder: str | None = field(default=None, compare=False)  # where the headers may lie too; most often the manifest's

    @property
    def names_some_c(self) -> bool:
        return bool(self.headers or self.declarations.strip())

    def required_among(self, lacking: set[str], has_headers: bool) -> list[str]:
        """Returns those of these functions that a build must have. Headers promise more than libraries export."""
        may_lack_some = has_headers or self.required
        return sorted(lacking.intersection([self.last_error, *self.required]) if may_lack_some else lacking)

    def as_of(self, version: Version) -> "CApi":
        """Cuts each table of functions where that version's ends: a call past its end would crash."""
        text = self.declarations
        for place, added_in in self.since:
            struct, _, member = place.partition(".")
            if version.release < Version(added_in).release:
                rest = rf"(\bstruct {struct} *\{{[^}}]*?)^[^\n}}]*\(\*{member}\)[^}}]*"
                text = re.sub(rest if member else rf"()^.*\b{place}\(.*\n", r"\1", text, count=1, flags=re.MULTILINE)
        return replace(self, declarations=text, since=())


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
    in_package: str | None = None  # in a lock: its path in the Python package that ships it, with that package's name
    keys: dict[str, Any] = field(default_factory=dict, repr=False)  # the entry, as it was written

    @property
    def package(self) -> str | None:
        """Its name as a manifest's `packages` has it."""
        if self.channel:
            return f"{self.channel}::{self.file.rsplit('-', 2)[0]}"
        return project_name(self.file.partition("-")[0]) if self.file.endswith(".whl") else None

    @property
    def required_files(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class Build(Artifact):
    version: Version
    flavor: str
    library: str
    api: CApi = CApi()
    yanked: str | None = None
    more_libraries: tuple[str, ...] = ()  # whose functions are bound too
    programs: tuple[str, ...] = ()  # patterns

    @property
    def required_files(self) -> tuple[str, ...]:
        return self.library, *self.more_libraries

    def spellings_of(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """Returns where to look for these headers or programs, so that one manifest can name them for every system."""
        is_for_windows = self.channel and subdir_of(self.requirements.platform).startswith("win")
        return with_windows_spellings(paths) if is_for_windows else paths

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
    is_from_update: bool = False

    @property
    def required_files(self) -> tuple[str, ...]:
        return self.provides

    @cached_property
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
    keys: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.version} {self.flavor}".strip() or self.file or "an entry"


class Manifest(NamedTuple):
    name: str
    path: str
    api: CApi
    builds: tuple[Build, ...]
    runtimes: tuple[Runtime, ...]
    future_builds: tuple[FutureEntry, ...] = ()
    future_runtimes: tuple[FutureEntry, ...] = ()
    packages: tuple[str, ...] = ()  # that `update` looks at
    extends: bool = False
    is_one_file: bool = True  # all its entries are in the file at `path`
    is_lock: bool = False
    hides: "Manifest | None" = None  # the one that would be used without it

    def over(self, lower: "Manifest") -> "Manifest":
        """Returns this with the other's entries after its own. Its own entry for a file wins."""
        own = {artifact.file for artifact in (*self.builds, *self.runtimes)}
        return self._replace(
            builds=self.builds + tuple(build for build in lower.builds if build.file not in own),
            runtimes=self.runtimes + tuple(runtime for runtime in lower.runtimes if runtime.file not in own),
            future_builds=self.future_builds + lower.future_builds,
            future_runtimes=self.future_runtimes + lower.future_runtimes,
            packages=tuple(dict.fromkeys(self.packages + lower.packages)),
            is_one_file=False,
        )

    @property
    def accelerators(self) -> set[str]:
        return {name for build in self.builds for name in build.accelerators}

    @property
    def supplied(self) -> list[str]:
        """The sonames that its runtimes provide."""
        return [soname for runtime in self.runtimes for soname in runtime.sonames]
