"""Implements `preload`: opens the libraries that an installed package lacks, from a receipt if one is valid."""

from flavorman._ground import defer_forks, open_library, opening_lock, set_variables
from flavorman._ground.starts.cached_jobs import answer_to

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._ground.starts.portable_start import PortableStart
    from flavorman._packages.apply.preload_steps import PreloadSteps

_done: "dict[str, list[str]]" = {}  # by package, the paths that have been opened


def preload(package: str, download: bool) -> "tuple[list[str], PreloadSteps | None]":
    """Opens a package's libraries. Returns their paths, and the steps unless an earlier call has taken them."""

    def start_cold(portable_start: "PortableStart") -> object:
        with defer_forks:
            from flavorman._packages.apply.preload_job import plan_preloading
        return plan_preloading(package, download, portable_start)

    if package in _done:
        return list(_done[package]), None
    preloading: PreloadSteps = answer_to(("preload", package), start_cold)
    with defer_forks, opening_lock():
        set_variables(preloading["variables"])
        for path in preloading["paths"]:
            try:
                open_library(path)
            except OSError as error:
                from flavorman._ground.base.errors import FlavormanError

                message = f"{path} loads in a new process, but not in this one: {error}. Call preload earlier."
                raise FlavormanError("load-failed", message) from None
    return list(_done.setdefault(package, preloading["paths"])), preloading
