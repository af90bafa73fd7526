"""Everything that opening an engine takes, as plain data that a receipt stores and a child is sent."""

from typing import Any, NamedTuple, TypedDict

# A caller's version, flavor, require_gpu and manifest.
Wishes = tuple[Any, Any, Any, Any]


class Recipe(TypedDict):
    name: str
    version: str
    flavor: str
    cuda: str | None
    path: str
    source: str
    gpus: list[int]
    unusable: dict[int, str]  # each visible GPU that is not in `gpus`, and why
    visible: str  # a sentence on the GPUs that this process sees
    warnings: list[tuple[str, str]]
    rejected: str  # JSON, which a warm start need not unpack
    by_name: list[str]  # sonames that are opened first, as Python finds them
    preload: list[str]
    variables: dict[str, str | None]  # set before anything is opened; None unsets
    exports: dict[str, str | None]  # set once it is open, for its own Python package
    tables: dict[str, Any]
    c_source: tuple[Any, ...]  # what `tables` came from
    last_error: str | None
    hooks: str | None
    entries: list[tuple[str, bool]]  # cache entries in use, and whether each is in the user's own cache


# A path, its stat signature (None if absent) and, for a folder, the names in it that matter.
Witness = tuple[str, Any, Any]


class Grounds(TypedDict):
    """What must still hold for a receipt to be believed."""

    witnesses: list[Witness]
    variables: dict[str, str | None]
    library_stems: list[str]
    loaded_copies: list[str]


class Prepared(NamedTuple):
    recipe: Recipe
    grounds: Grounds | None  # None where a failure shaped the outcome, which is then not remembered
