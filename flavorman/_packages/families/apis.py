"""Recognises the signs that a library may use a GPU, from manifests/packages/apis.toml."""

from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._packages.families.rules import matches, read_data


class GpuApi(NamedTuple):
    """A GPU API, and the signs that a package uses it. The fields are the keys of apis.toml."""

    name: str
    title: str
    accelerator: str | None = None  # the API's name in JSON output
    libraries: Iterable[str] = ()  # shell patterns for the API's libraries, in lower case
    texts: Iterable[str] = ()  # strings in a binary that uses the API
    words: Iterable[str] = ()  # shell patterns for a word in the name or variant of a build for the API
    files: Iterable[str] = ()  # suffixes of the files that hold the API's kernels


@cache
def apis() -> dict[str, GpuApi]:
    return {name: GpuApi(name, **keys) for name, keys in read_data("apis").items()}


@lru_cache(maxsize=4096)
def api_of(library_name: str) -> str | None:
    """Returns the API that a library or a framework belongs to."""
    if owner := registry.owner_of(library_name):
        return owner.name
    return next((api.name for api in apis().values() if matches(library_name.lower(), api.libraries)), None)


def named_by(names: Iterable[str]) -> str | None:
    """Returns the API that a distribution's name or variant says it is built for."""
    words = [word for name in names for word in name.replace("+", "-").split("-")]
    return next((api.name for api in apis().values() if any(matches(word, api.words) for word in words if word)), None)


def titles_of(names: Collection[str]) -> list[str]:
    """Lists the titles of these APIs in the order of apis.toml, whatever the order of `names`."""
    return [api.title for api in apis().values() if api.name in names]
