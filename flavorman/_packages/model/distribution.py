"""Holds the facts about one distribution: an installed one, a wheel, or a row of the catalogue.

The fields of `Binary` and `Distribution` are also the keys of the cache's files; see projects/saved_facts.py.
"""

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

# "whole" means intact; such a file may still not be a library, as a linker script is not. "overwritten" means that the
# file on disk now comes from another package.
FileState = Literal["whole", "gone", "damaged", "overwritten"]


@dataclass(frozen=True, eq=False)
class Binary:
    """A library or an extension module."""

    path: str
    inner: str  # the path relative to the import folder, with `/` separators
    digest: str = ""  # as RECORD has it
    recorded_size: int | None = None
    state: FileState = "whole"
    library: Library | None = None  # None if the file cannot be read as a library
    code_size: int = 0  # the approximate size of its GPU code, in bytes
    code: GpuCode | None = None  # read only for the libraries that can decide a package's verdict
    symbols: Symbols | None = None  # read only for GPU vendors' and torch's libraries, and their users
    version: str | None = None  # for a file that no distribution owns: the version, as far as its file names show it
    # The next two come from the file's constants, which are searched only where a verdict can depend on them.
    names: frozenset[str] = frozenset()  # the GPU vendors' libraries that it may open at run time
    apis: frozenset[str] = frozenset()  # the GPU APIs that it shows signs of using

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
    """A Python distribution, with its metadata and its binaries."""

    name: str
    version: str
    site: str  # the import folder that it is in
    binaries: tuple[Binary, ...] = ()
    requires: tuple[str, ...] = ()  # all its requirements, whether or not their markers apply
    extras: tuple[str, ...] = ()
    import_names: tuple[str, ...] = ()
    variant: str = ""  # such as cu126, cpu or rocm6.3, which an index's metadata may not show
    cuda: str | None = None  # the CUDA version that it says it was built with
    kernel_files: tuple[str, ...] = ()  # the suffixes of its files that hold GPU code or GPU source code
    kernel_packs: tuple[str, ...] = ()  # the files that hold another distribution's kernels for one GPU
    has_lost_a_kernel_pack: bool = False
    is_condas: bool = False  # whether conda installed it
    metadata_path: str = ""  # its .dist-info or .egg-info
    was_built_here: bool = False  # whether it was built locally, going by its wheel's tag and its origin
    is_from_an_index: bool = True
    hidden_by: str | None = None  # the path of a copy that Python imports instead, and that is not a distribution
    archive_url: str | None = None  # the URL that it was installed from, if it did not come from an index
    # The remaining fields describe a distribution that is not installed yet.
    is_declared: bool = False  # its files are inferred from the catalogue, and are not listed from a wheel
    is_unread: bool = False  # nothing is known of its files
    is_version_guessed: bool = False  # the installer will choose the real version
    brought_by: str | None = None  # the package whose requirements pull it in
    replaces: str | None = None  # the version that is installed now

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def pin(self) -> str:
        """A requirement for exactly this version, or only the name if the version is invalid or guessed."""
        return f"{self.name}=={self.version}" if as_version(self.version) and not self.is_version_guessed else self.name

    @property
    def may_be_rebuilt(self) -> bool:
        """Whether it was built locally or is tagged as a CPU build, so that building it again is worth suggesting.

        Many published builds have no source available.
        """
        return self.was_built_here or "cpu" in self.version.partition("+")[2]

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Its parsed requirements, without any that cannot be parsed."""
        return list(filter(None, map(_parsed, self.requires)))

    def is_among(self, specifier: str) -> bool:
        """Returns whether its version meets a specifier. An empty specifier matches no version."""
        version = as_version(self.version)
        return bool(specifier and version and SpecifierSet(specifier).contains(version, prereleases=True))

    def moved_to(self, site: str) -> "Distribution":
        """Returns a copy with the paths that it would have in another import folder."""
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
