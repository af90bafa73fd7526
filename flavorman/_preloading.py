"""`preload`: opens the libraries that an installed package lacks, from a receipt where one holds."""

from flavorman import _receipt, _stamps
from flavorman._forks import defer_forks
from flavorman._opening import open_library, opening_lock, set_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._model.plan import Preloading

_done: "dict[str, list[str]]" = {}  # by package


def preload(package: str, download: bool) -> "tuple[list[str], Preloading | None]":
    """Returns the paths, and what was done if this call did it."""
    if package in _done:
        return list(_done[package]), None
    with defer_forks, opening_lock():
        keys, process = _receipt.keys_for(("preload", package)), _stamps.view_of_process()
        preloading: Preloading | None = _receipt.find(keys, process)
    if preloading is None:
        with defer_forks:
            from flavorman._cold.like_start import LikeStart
        like = LikeStart(keys, process)
        if (preloading := like.content()) is None:
            with defer_forks:
                from flavorman._cold import start as cold
            preloading = cold.plan_preloading(package, download, like)
    with defer_forks, opening_lock():
        set_variables(preloading["variables"])
        for path in preloading["paths"]:
            try:
                open_library(path)
            except OSError as error:
                from flavorman._base.errors import FlavormanError

                message = f"{path} loads in a fresh process, but not in this one: {error}. Call preload earlier."
                raise FlavormanError("load-failed", message) from None
    return list(_done.setdefault(package, preloading["paths"])), preloading
