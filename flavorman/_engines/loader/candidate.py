"""Defines the interface through which an attempt treats published builds and custom builds alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.fit.judge import AcceleratorOptions, Compatibility, CompatibilityChecker
from flavorman._ground.model.manifest import Artifact, Build, CApi
from flavorman._ground.store.cache.entry import Entry

Entries = dict[Artifact, Entry]


class GpuUse(NamedTuple):
    """The devices that a candidate will use, and why it leaves any others idle."""

    accelerator: str
    devices: list[int]
    unusable: dict[int, str]  # the reason for each CUDA ordinal that the candidate cannot use
    warnings: list[FallbackWarning]


class Headers(NamedTuple):
    """The header files that a candidate's API is bound from."""

    paths: list[str]
    identity: str = ""  # the hash of the artifact that holds the headers and everything that they include
    include_folders: Sequence[str] = ()  # folders to search in addition to the headers' parent folders


class Candidate(ABC):
    """A library that might be used for a request."""

    source: str  # the value for `Engine.source`
    label: str  # the candidate's name in progress lines and messages
    flavor: str
    build: Build | None  # None for a custom build
    similar_build: Build | None  # a similar published build, which supplies what the library's bytes cannot show
    key: object  # the candidate's key in `Machine.refusals`
    ways: AcceleratorOptions
    apis: list[CApi]  # each API that may suit the library, the likeliest first
    checker: CompatibilityChecker
    waivers: frozenset[ReasonCode]
    compatibility: Compatibility

    @abstractmethod
    def artifacts(self, compatibility: Compatibility) -> list[Artifact]:
        """Lists the artifacts that must be fetched for this candidate."""

    @abstractmethod
    def own_entry(self, entries: Entries) -> Entry | None:
        """Returns the cache entry that the library itself is in."""

    @abstractmethod
    def library(self, entries: Entries) -> str:
        """Returns the path of the main library."""

    @abstractmethod
    def more_libraries(self, entries: Entries) -> list[str]:
        """Lists the paths of further libraries whose functions are bound too."""

    @abstractmethod
    def programs(self, entries: Entries) -> list[str]:
        """Lists the paths of the executables that come with the library."""

    @abstractmethod
    def headers(self, api: CApi, entries: Entries) -> Headers: ...

    @abstractmethod
    def version(self, reported: str | None) -> str:
        """Returns the library's version, given the one that it reported in its trial.

        Raises `load-failed` if the reported version rules the library out.
        """

    @abstractmethod
    def api_for(self, version: str) -> CApi: ...

    @abstractmethod
    def gpu_use(self, compatibility: Compatibility) -> GpuUse: ...
