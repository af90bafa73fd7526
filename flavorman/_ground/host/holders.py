"""Works out who loaded a library into the caller's process, as far as the loaded files show it."""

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
    sonames: dict[str, str] = {}
    dependencies: dict[str, list[str]] = {}
    with recorded.recording(None):
        for each in mapped:
            sonames[each], dependencies[each] = _links_of(each)
    reached = [path]
    for each in reached:  # the list grows as the loop finds more users
        soname = sonames.get(each, "")
        reached += [user for user in dependencies if soname in dependencies[user] and user not in reached]
    users = reached[1:]
    needed = {soname for user in users for soname in dependencies[user]}
    roots = [user for user in users if sonames[user] not in needed] or users[:1]
    recorded.watch([("libraries", os.path.basename(each).lower()) for each in roots])
    if roots:
        return f"which {words.join(map(_named, roots[:3]))} loaded"
    package = _IN_A_PACKAGE.search(path)
    return f"which the package {package[1]} loaded" if package else "which the program loaded itself"


def _links_of(path: str) -> tuple[str, list[str]]:
    """Returns a library's soname, and the sonames of the libraries that it links to."""
    try:
        library = read_library(path)
    except FlavormanError:  # the file has been removed since it was loaded
        return comparable(os.path.basename(path)), []
    return comparable(library.soname or os.path.basename(path)), list(map(comparable, library.needed))


def _named(path: str) -> str:
    package = _IN_A_PACKAGE.search(path)
    return f"{os.path.basename(path)} of the package {package[1]}" if package else path
