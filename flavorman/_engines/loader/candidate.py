"""A library that might be used. An attempt treats a manifest's build and a custom one alike, through this."""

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
    accelerator: str
    devices: list[int]
    unusable: dict[int, str]  # each CUDA ordinal that it cannot use, and why
    warnings: list[FallbackWarning]


class Headers(NamedTuple):
    paths: list[str]
    identity: str = ""  # the hash of the artifact that holds them, and all that they include
    include_folders: Sequence[str] = ()  # beyond those above them


class Candidate(ABC):
    source: str  # as `Engine.source` gives it
    label: str  # in a line of progress
    flavor: str
    build: Build | None  # None for a custom build
    like: Build | None  # the published build that tells what its bytes cannot
    key: object  # what `Machine.refusals` knows it by
    ways: AcceleratorOptions
    apis: list[CApi]  # each that may suit it, the likeliest first
    judge: CompatibilityChecker
    waivers: frozenset[ReasonCode]
    verdict: Compatibility

    @abstractmethod
    def artifacts(self, verdict: Compatibility) -> list[Artifact]:
        """Lists what must be fetched for it."""

    @abstractmethod
    def home(self, entries: Entries) -> Entry | None:
        """Returns the cache entry that the library itself is in."""

    @abstractmethod
    def library(self, entries: Entries) -> str: ...

    @abstractmethod
    def more_libraries(self, entries: Entries) -> list[str]: ...

    @abstractmethod
    def programs(self, entries: Entries) -> list[str]: ...

    @abstractmethod
    def headers(self, api: CApi, entries: Entries) -> Headers: ...

    @abstractmethod
    def version(self, reported: str | None) -> str:
        """Returns its version, given the one that it told in its trial. Raises `load-failed` if that rules it out."""

    @abstractmethod
    def api_for(self, version: str) -> CApi: ...

    @abstractmethod
    def gpu_use(self, verdict: Compatibility) -> GpuUse: ...
