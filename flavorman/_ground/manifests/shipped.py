"""Locates the manifests that flavorman ships, and lists the manifests in a folder."""

import os

from flavorman._ground import PACKAGE_FOLDER
from flavorman._ground.base import recorded

_IN_A_WHEEL = os.path.join(PACKAGE_FOLDER, "manifests")
_IN_A_CHECKOUT = os.path.join(os.path.dirname(PACKAGE_FOLDER), "manifests")

SHIPPED = _IN_A_WHEEL if os.path.isdir(_IN_A_WHEEL) else _IN_A_CHECKOUT
SHIPPED_RUNTIMES = os.path.join(SHIPPED, "runtimes", "nvidia.toml")


def manifests_in(folder: str) -> dict[str, str]:
    """Maps each engine's name to its manifest."""
    names = recorded.names_in(folder, ending=[".toml"])
    return {os.path.splitext(name)[0].lower(): os.path.join(folder, name) for name in names}
