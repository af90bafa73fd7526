"""The values that a manifest is read into: its builds, its runtimes and the engine's C API."""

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
    """An engine's C API, as a manifest's `[api]` table describes it."""

    declarations: str = ""
    headers: tuple[str, ...] = ()
    check: str | None = None
    last_error: str | None = None
    version: str | None = None
    required: tuple[str, ...] = ()  # if there are any, a build may lack the other declared functions
    # Pairs of a name and the first version that has it. The name is a function, or Struct.member for that member and
    # all after it.
    since: tuple[tuple[str, str], ...] = ()
    # Another place to look for the headers, most often the manifest's folder.
    folder: str | None = field(default=None, compare=False)

    @property
    def has_declarations(self) -> bool:
        """Whether there are any headers or declarations to bind."""
        return bool(self.headers or self.declarations.strip())

    def required_among(self, lacking: set[str], has_headers: bool) -> list[str]:
        """Returns the functions in `lacking` that a build must have.

        With headers, only the required ones count, since headers declare more than libraries export.
        """
        may_lack_some = has_headers or self.required
        return sorted(lacking.intersection([self.last_error, *self.required]) if may_lack_some else lacking)

    def as_of(self, version: Version) -> "CApi":
        """Returns the API as it was in a version, without the functions and struct members that were added later.

        A table of function pointers must end where that version's table ends, since a call past the end would crash.
        """
        text = self.declarations
        for place, added_in in self.since:
            struct, _, member = place.partition(".")
            if version.release < Version(added_in).release:
                if member:
                    pattern = rf"(\bstruct {struct} *\{{[^}}]*?)^[^\n}}]*\(\*{member}\)[^}}]*"
                else:
                    pattern = rf"()^.*\b{place}\(.*\n"
                text = re.sub(pattern, r"\1", text, count=1, flags=re.MULTILINE)
        return replace(self, declarations=text, since=())


@dataclass(frozen=True, kw_only=True, eq=False)
class Artifact:
    """The base of builds and runtimes: a file to fetch, and what its code requires of a machine."""

    file: str
    sha256: str
    size: int
    requirements: Requirements
    url: str | None = None  # absolute: a URL, or a path on this machine
    keep: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    env_append: dict[str, str] = field(default_factory=dict)
    channel: str | None = None  # the conda channel that has the file
    # In a lock: the name of the Python package that ships the file, and the path inside it.
    in_package: str | None = None
    keys: dict[str, Any] = field(default_factory=dict, repr=False)  # the entry, as it was written

    @property
    def package(self) -> str | None:
        """The name of the package that this file belongs to, as a manifest's `packages` spells it."""
        if self.channel:
            return f"{self.channel}::{self.file.rsplit('-', 2)[0]}"
        return project_name(self.file.partition("-")[0]) if self.file.endswith(".whl") else None

    @property
    def required_files(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class Build(Artifact):
    """One version and flavor of an engine, for one platform."""

    version: Version
    flavor: str
    library: str
    api: CApi = CApi()
    yanked: str | None = None
    more_libraries: tuple[str, ...] = ()  # further libraries whose functions are bound too
    programs: tuple[str, ...] = ()  # patterns for the paths of its executables

    @property
    def required_files(self) -> tuple[str, ...]:
        return self.library, *self.more_libraries

    def spellings_of(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """Returns where to look for these headers or programs, so that one manifest can name them for every system."""
        is_for_windows = self.channel and subdir_of(self.requirements.platform).startswith("win")
        return with_windows_spellings(paths) if is_for_windows else paths

    @property
    def accelerators(self) -> list[str]:
        """The names of the accelerators that it can use; none for a CPU build."""
        return [code.accelerator for code in self.requirements.gpu_code]

    def __str__(self) -> str:
        return f"{self.version} {self.flavor}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Runtime(Artifact):
    """An artifact of libraries that builds need, such as cuDNN."""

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
    """An entry that `requires` a feature that this flavorman lacks. Its other fields are read as far as possible."""

    features: tuple[str, ...]
    version: str
    flavor: str
    file: str
    sonames: tuple[str, ...]  # the libraries that it provides, if it is a runtime
    keys: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.version} {self.flavor}".strip() or self.file or "an entry"


class Manifest(NamedTuple):
    """An engine's builds, runtimes and C API, from one manifest file or several."""

    name: str
    path: str
    api: CApi
    builds: tuple[Build, ...]
    runtimes: tuple[Runtime, ...]
    future_builds: tuple[FutureEntry, ...] = ()
    future_runtimes: tuple[FutureEntry, ...] = ()
    packages: tuple[str, ...] = ()  # the packages in which `update` looks for new releases
    extends: bool = False
    is_one_file: bool = True  # all its entries are in the file at `path`
    is_lock: bool = False
    hides: "Manifest | None" = None  # the manifest that would be used without this one

    def over(self, lower: "Manifest") -> "Manifest":
        """Returns this manifest with the entries of `lower` after its own. If both list a file, its own entry wins."""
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
