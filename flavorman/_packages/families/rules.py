"""What a package's bytes do not tell about it, from manifests/packages/rules.toml."""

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
    """One import package, under all the names that it is distributed as. Names and paths are shell patterns."""

    name: str
    distributions: Sequence[str] = ()  # its variants, which own the same files
    parts: Sequence[str] = ()  # distributions that hold its native code, and that must be of one version
    cpu_distributions: Sequence[str] = ()  # those of its variants that have no code for any GPU
    main: Sequence[str] = ()  # the library that decides; by default, the one with the most GPU code
    chosen_by: str = ""  # it has a library for each CUDA, and takes the one that this variable or torch names
    needs_exact_cuda: str = ""  # the releases that take no library for another minor of CUDA
    plugins: Sequence[str] = ()  # distributions that may bring it onto a GPU, in ways that flavorman does not judge
    optional: Sequence[str] = ()  # libraries that it does without
    has_optional_code: bool = False  # it does without its GPU code, where that does not fit
    compiles: bool = False  # most of its kernels are compiled as it runs
    comes_with_torch: bool = False  # each variant of torch requires the variant of it that it needs
    uses_torch: bool = False  # it imports torch first, even if it does not link to it
    opens: Sequence[str] = ()  # CUDA libraries that it opens as it runs, and needs
    may_open: Sequence[str] = ()  # those that only some operations need
    opened_from: str = ""  # the library whose search path finds those; by default, the main one
    extras: Sequence[str] = ()  # that install them
    extra_without_wheels: str = ""  # that installs its GPU plugin, and leaves NVIDIA's libraries to the machine
    extras_fail: str = ""  # the releases whose extras ask for wheels that cannot be installed
    does_without_wheels: bool = False  # it requires one of NVIDIA's that only few of its users need
    pins_wheels: str = ""  # the releases that ask for exact versions of NVIDIA's, which suit all their GPUs
    uses_cudnn_8: str = ""  # the releases that do, if that does not go by their CUDA; later ones use cuDNN 9
    preloads_wheels: str = ""  # the releases that open NVIDIA's wheels before the loader is asked
    ignores_wheels: str = ""  # the releases that never look in them
    searches_toolkit: bool = False  # it also looks under CUDA_HOME and the like
    needs_files: Mapping[str, str] = field(default_factory=dict)  # of toolkit_files.toml, and the releases that do
    names_its_macos: str = ""  # the text before the oldest macOS on which it uses the GPU, in its main library
    checks_versions: bool = False  # it refuses CUDA libraries that are older than its metadata says
    cpu_features: Sequence[str] = ()  # on x86-64
    also_requires: Mapping[str, str] = field(default_factory=dict)  # what these releases' metadata should have said
    conda_libraries: Sequence[str] = ()  # that conda keeps in the prefix, outside the package
    conda: Sequence[str] = ()  # the packages of its GPU build on conda-forge


@cache
def project_of(distribution: str) -> Project:
    for project in projects().values():
        if matches(distribution, [project.name, *project.distributions, *project.parts]):
            return project
    return Project(distribution, [glob.escape(distribution)])


def project_for(distribution: str, binaries: Iterable[str]) -> Project:
    """Others publish GPU builds of a project too, such as onnxruntime-rocm, so no list of names has them all."""
    claimed = projects().get(distribution.partition("-")[0])
    has_variants = claimed is not None and len(claimed.distributions) > 1
    if claimed and has_variants and any(inner.startswith(f"{claimed.name}/") for inner in binaries):
        return claimed
    return project_of(distribution)


@cache
def projects() -> dict[str, Project]:
    return {name: Project(name, **{"distributions": [name], **keys}) for name, keys in read_data("rules").items()}


def matches(name: str, patterns: Iterable[str]) -> bool:
    return _any_of(tuple(patterns)).match(name) is not None


@lru_cache(maxsize=1024)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns or [""])))


@cache
def read_data(name: str) -> dict[str, Any]:
    return tomli.loads(documents.read_text(os.path.join(SHIPPED, "packages", f"{name}.toml"), "bad-manifest"))
