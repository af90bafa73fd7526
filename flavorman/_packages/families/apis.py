"""The signs by which a library shows that it may use a GPU, from manifests/packages/apis.toml."""

from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._packages.families.rules import matches, read_data


class GpuApi(NamedTuple):
    name: str
    title: str
    accelerator: str | None = None  # as the JSON names it
    libraries: Iterable[str] = ()  # shell patterns, in lower case
    texts: Iterable[str] = ()
    words: Iterable[str] = ()  # shell patterns for a word in the name or the variant of a build for it
    files: Iterable[str] = ()  # endings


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
    """Lists them in the order of the table, whatever order they come in."""
    return [api.title for api in apis().values() if api.name in names]
