"""The facts about one distribution, whether it is installed, is a wheel, or is a row of the catalogue."""

import os
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from flavorman._ground.binary.reader import Library
from flavorman._ground.binary.symbols import Symbols
from flavorman._ground.model.releases import as_version
from flavorman._ground.model.requirements import GpuCode

# A file that is whole may still be no library, as a linker script is not. An overwritten one is another package's now.
FileState = Literal["whole", "gone", "damaged", "overwritten"]


@dataclass(frozen=True, eq=False)
class Binary:
    """A library or an extension module."""

    path: str
    inner: str  # its path from the import folder, with `/`
    digest: str = ""  # as RECORD has it
    recorded_size: int | None = None
    state: FileState = "whole"
    library: Library | None = None  # None if it cannot be read as one
    code_size: int = 0  # about how many bytes of GPU code it has
    code: GpuCode | None = None  # read only for the libraries that can decide a package's verdict
    symbols: Symbols | None = None  # read only if it is one of a GPU maker's or torch's, or uses one
    version: str | None = None  # of a copy outside any distribution, as far as its names tell
    # These come from its constants, which are searched only where a verdict can depend on them.
    names: frozenset[str] = frozenset()  # the GPU makers' libraries that it may open as it runs
    apis: frozenset[str] = frozenset()  # that it shows signs of using

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def calls(self) -> frozenset[bytes]:
        return self.symbols.called if self.symbols else frozenset()

    @property
    def defines(self) -> frozenset[bytes]:
        return self.symbols.defined if self.symbols else frozenset()


@dataclass(frozen=True, eq=False)
class Distribution:
    name: str
    version: str
    site: str  # the import folder that it is in
    binaries: tuple[Binary, ...] = ()
    requires: tuple[str, ...] = ()  # whatever their markers
    extras: tuple[str, ...] = ()
    import_names: tuple[str, ...] = ()
    variant: str = ""  # such as cu126, cpu or rocm6.3, which an index's metadata may not show
    cuda: str | None = None  # that it says it was built with
    kernel_files: tuple[str, ...] = ()  # the endings of those of its files that hold GPU code, or the source of some
    kernel_packs: tuple[str, ...] = ()  # the files that hold another distribution's kernels for one GPU
    has_lost_a_kernel_pack: bool = False
    is_condas: bool = False
    metadata_path: str = ""  # its .dist-info or .egg-info
    was_built_here: bool = False  # as far as its wheel's tag and its origin tell
    is_from_an_index: bool = True
    hidden_by: str | None = None  # a copy that is no distribution, and that Python imports in its place
    archive_url: str | None = None  # that it was installed from, if that was no index
    # These are for one that is not installed yet.
    is_declared: bool = False  # its files are inferred from the catalogue, and are not listed from a wheel
    is_unread: bool = False  # nothing is known of its files
    is_version_guessed: bool = False  # the installer will choose it
    brought_by: str | None = None  # a package whose requirements lead to it
    replaces: str | None = None  # the version that is installed now

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}" if as_version(self.version) and not self.is_version_guessed else self.name

    @property
    def may_be_rebuilt(self) -> bool:
        """Returns whether it was compiled to order. Many a published build has no source to be had."""
        return self.was_built_here or "cpu" in self.version.partition("+")[2]

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Leaves out those that cannot be parsed."""
        return list(filter(None, map(_parsed, self.requires)))

    def is_among(self, releases: str) -> bool:
        """Returns whether its version meets a specifier. None meets an empty one."""
        version = as_version(self.version)
        return bool(releases and version and SpecifierSet(releases).contains(version, prereleases=True))

    def moved_to(self, site: str) -> "Distribution":
        """Returns it as it would be in another import folder."""
        binaries = (replace(each, path=os.path.normpath(os.path.join(site, each.inner))) for each in self.binaries)
        metadata_path = self.metadata_path and os.path.join(site, os.path.basename(self.metadata_path))
        return replace(self, site=site, binaries=tuple(binaries), metadata_path=metadata_path)


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Requirement | None:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    requirement.name = canonicalize_name(requirement.name)
    return requirement
