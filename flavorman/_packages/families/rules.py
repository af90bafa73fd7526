"""Reads manifests/packages/rules.toml, which holds the facts about packages that their binaries do not show."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache, lru_cache
from typing import Any

import tomli

from flavorman._ground.base import documents
from flavorman._ground.manifests.shipped import SHIPPED


@dataclass(frozen=True, eq=False)
class Project:
    """One import package, under all the names that it is distributed as.

    The fields are the keys of rules.toml. Names and paths are shell patterns, and "the releases that" means a version
    specifier.
    """

    name: str
    distributions: Sequence[str] = ()  # its variants, which own the same files
    parts: Sequence[str] = ()  # distributions that hold its native code, and that must be of one version
    cpu_distributions: Sequence[str] = ()  # the variants that have no code for any GPU
    main: Sequence[str] = ()  # the primary library, which decides the verdict; by default, the one with most GPU code
    chosen_by: str = ""  # it loads the library for torch's CUDA version, unless this variable names another
    needs_exact_cuda: str = ""  # the releases that refuse a library for another minor version of CUDA
    plugins: Sequence[str] = ()  # distributions that may put it on a GPU, in ways that flavorman does not judge
    optional: Sequence[str] = ()  # libraries that it can run without
    has_optional_code: bool = False  # it runs without its GPU code where that code does not fit
    compiles: bool = False  # most of its kernels are compiled at run time
    comes_with_torch: bool = False  # each variant of torch requires the matching variant of this project
    uses_torch: bool = False  # it imports torch first, even if it does not link to it
    opens: Sequence[str] = ()  # CUDA libraries that it opens at run time, and needs
    may_open: Sequence[str] = ()  # CUDA libraries that it opens only for some operations
    opened_from: str = ""  # the library whose search path finds those libraries; by default, the primary library
    extras: Sequence[str] = ()  # the extras that install its CUDA libraries
    extra_without_wheels: str = ""  # the extra that installs its GPU plugin without NVIDIA's libraries
    extras_fail: str = ""  # the releases whose extras ask for wheels that cannot be installed
    does_without_wheels: bool = False  # it loads without the NVIDIA wheels that its metadata requires
    pins_wheels: str = ""  # the releases that pin NVIDIA's wheels, to versions that suit all their GPUs
    uses_cudnn_8: str = ""  # the releases that use cuDNN 8 whatever their CUDA version; later releases use cuDNN 9
    preloads_wheels: str = ""  # the releases that open NVIDIA's wheels before the loader is asked
    ignores_wheels: str = ""  # the releases that never look in NVIDIA's wheels
    searches_toolkit: bool = False  # it also looks under CUDA_HOME and the like
    # By table of toolkit_files.toml, the releases that need that file.
    needs_files: Mapping[str, str] = field(default_factory=dict)
    names_its_macos: str = ""  # the text in its primary library that precedes the oldest macOS on which it uses the GPU
    checks_versions: bool = False  # it refuses CUDA libraries that are older than its metadata says
    cpu_features: Sequence[str] = ()  # the CPU features that it needs on x86-64
    # By specifier, a requirement that those releases' metadata should have had.
    also_requires: Mapping[str, str] = field(default_factory=dict)
    conda_libraries: Sequence[str] = ()  # its libraries that conda keeps in the prefix, outside the package
    conda: Sequence[str] = ()  # the packages of its GPU build on conda-forge


@cache
def project_of(distribution: str) -> Project:
    """Returns the project that a distribution's name belongs to, or a project with default rules."""
    for project in projects().values():
        if matches(distribution, [project.name, *project.distributions, *project.parts]):
            return project
    return Project(distribution, [glob.escape(distribution)])


def project_for(distribution: str, binaries: Iterable[str]) -> Project:
    """Returns the project that a distribution belongs to, going by its binaries' paths as well as its name.

    Third parties publish GPU builds of a project too, such as onnxruntime-rocm, so no list of names is complete.
    """
    claimed = projects().get(distribution.partition("-")[0])
    has_variants = claimed is not None and len(claimed.distributions) > 1
    if claimed and has_variants and any(inner.startswith(f"{claimed.name}/") for inner in binaries):
        return claimed
    return project_of(distribution)


@cache
def projects() -> dict[str, Project]:
    return {name: Project(name, **{"distributions": [name], **keys}) for name, keys in read_data("rules").items()}


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Returns whether a name matches any of these shell patterns."""
    return _any_of(tuple(patterns)).match(name) is not None


@lru_cache(maxsize=1024)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns or [""])))


@cache
def read_data(name: str) -> dict[str, Any]:
    """Returns the contents of manifests/packages/NAME.toml."""
    return tomli.loads(documents.read_text(os.path.join(SHIPPED, "packages", f"{name}.toml"), "bad-manifest"))
