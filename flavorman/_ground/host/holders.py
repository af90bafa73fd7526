"""Tells who brought a library into the caller's process, as far as the files that are loaded show it."""

import os
import re
from collections.abc import Sequence

from flavorman._ground.base import recorded, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import comparable
from flavorman._ground.binary.library import read_library

_IN_A_PACKAGE = re.compile(r"[/\\](?:site|dist)-packages[/\\]\.?([A-Za-z0-9_-]+)(?:\.libs)?[/\\]")


def who_loaded(path: str, mapped: Sequence[str]) -> str:
    """Returns a clause such as "which libwhisper.so.1 of the package pywhispercpp loaded"."""
    with recorded.recording(None):
        links = {each: _links_of(each) for each in mapped}
    reached = [path]
    for each in reached:  # which grows
        name = links.get(each, ("", []))[0]
        reached += [user for user in links if name in links[user][1] and user not in reached]
    needed = {name for each in reached[1:] for name in links[each][1]}
    first = [each for each in reached[1:] if links[each][0] not in needed] or reached[1:2]
    recorded.watch([("libraries", os.path.basename(each).lower()) for each in first])
    if first:
        return f"which {words.join(map(_named, first[:3]))} loaded"
    package = _IN_A_PACKAGE.search(path)
    return f"which the package {package[1]} loaded" if package else "which the program loaded itself"


def _links_of(path: str) -> tuple[str, list[str]]:
    """Returns the name that a library answers to, and the names of those that it links to."""
    try:
        library = read_library(path)
    except FlavormanError:  # its file has gone since it was loaded
        return comparable(os.path.basename(path)), []
    return comparable(library.soname or os.path.basename(path)), list(map(comparable, library.needed))


def _named(path: str) -> str:
    package = _IN_A_PACKAGE.search(path)
    return f"{os.path.basename(path)} of the package {package[1]}" if package else path
