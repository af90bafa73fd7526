"""Reads files, folders and variables, and records each read for the receipt.

Everything that affects the choice of a build is read through this module. A path is stamped before it is read, and a
missing file is recorded like a present one, so nobody has to keep a list of what a receipt depends on. Outside
`recording`, these functions are plain reads.
"""

import os
import time
from contextvars import ContextVar
from stat import S_ISREG

from flavorman._ground import stamping
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from flavorman._ground.stamping import Facts, FileStamp, Hardware, Listing, ProbeRequest, Watch, Watches

    NameFilter = tuple[tuple[str, ...], tuple[str, ...]]

_SECOND = 10**9
_KERNEL_TICK = 10**7


class Observations:
    """Everything that a start has read, and whether its outcome may be saved in a receipt."""

    def __init__(self) -> None:
        self.stamps: dict[str, FileStamp] = {}  # a full stamp, or only the file's identity
        self.folders: dict[str, FileStamp] = {}  # the folders that were listed
        self.listings: dict[str, dict[NameFilter, Listing]] = {}
        self.watches: set[Watch] = set()
        self.hardware: list[tuple[Watches, Hardware]] = []  # the state of each when it was first watched
        self.not_loaded: set[str] = set()  # sonames that the caller's process did not have
        self.time_asleep = system.time_asleep()
        self.answers: dict[ProbeRequest, Facts] = {}  # the drivers' answers
        self.answered: set[Watch] = set()  # device nodes and variables that need no watch if a driver is asked again
        self.maybe_misread: list[str] = []  # files that changed at about the time when a child read them
        self.is_lasting = True  # False once something temporary has affected the outcome
        self.is_portable = True  # False once the outcome depends on something that an identical machine would not share

    def has_hardware_changed(self, but_for: "Iterable[Watch]" = ()) -> bool:
        """Returns whether a watched device node or kernel fact has changed, other than the nodes in `but_for`."""
        ignored = tuple([prefix for kind, prefix in but_for if kind == "devices"])
        for watches, (nodes, facts) in self.hardware:
            nodes_now, facts_now = stamping.hardware_state(watches)
            if facts != facts_now or any(not path.startswith(ignored) for path, _ in set(nodes) ^ set(nodes_now)):
                return True
        return False

    def changed_files(self) -> list[str]:
        """Lists the files that were read and have been written to, replaced or removed since."""
        return [
            path
            for path, found in self.stamps.items()
            if found
            and len(found) > stamping.IDENTITY_LENGTH
            and S_ISREG(found[0])
            and stamping.stamp_of(path) != found
        ]

    def forget_files(self) -> None:
        """Forgets all stamps and listings, so that the files can be read again.

        A file that is not read again goes unwatched, so this also forbids a receipt.
        """
        self.stamps, self.folders, self.listings, self.is_lasting = {}, {}, {}, False

    def drop_repeated_stamps(self) -> None:
        """Drops the stamp of each file that also has one through a link, since a link's stamp is that of its target."""
        for path, found in list(self.stamps.items()):
            target = os.path.realpath(path)
            if found and target != path and self.stamps.get(target) == found:
                del self.stamps[target]


_current: "ContextVar[Observations | None]" = ContextVar("flavorman", default=None)
_name_filters: "dict[NameFilter, NameFilter]" = {}


class recording:
    """A context manager that records this thread's reads in `into`. Passing None pauses the recording."""

    def __init__(self, into: Observations | None) -> None:
        self._into = into

    def __enter__(self) -> None:
        self._token = _current.set(self._into)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)


def current() -> Observations | None:
    return _current.get()


def is_on() -> bool:
    return _current.get() is not None


def forbid_receipt() -> None:
    """Keeps this outcome out of a receipt, so that the next start tries again."""
    if seen := _current.get():
        seen.is_lasting = False


def forbid_portable_receipt() -> None:
    """Keeps this outcome out of a portable receipt, so that other machines do not reuse it."""
    if seen := _current.get():
        seen.is_portable = False


def answer(request: "ProbeRequest", facts: "Facts", in_place_of: "Iterable[Watch]") -> None:
    """Records a driver's answer, and the watches that are needless for a start that repeats the request."""
    if seen := _current.get():
        seen.answers[request] = facts
        seen.answered.update(in_place_of)


def by_kind(watches: "Iterable[Watch]") -> "Watches":
    grouped: Watches = {}
    for kind, name in sorted(set(watches)):
        grouped[kind] = (*grouped.get(kind, ()), name)
    return grouped


def one_by_one(watches: "Watches") -> "list[Watch]":
    """Lists the watches that `by_kind` has grouped."""
    return [(kind, name) for kind in watches for name in watches[kind]]


def watch(watches: "Iterable[Watch]") -> None:
    """Records that the outcome depends on these watches."""
    if seen := _current.get():
        new = set(watches) - seen.watches
        seen.watches |= new
        if any(kind in ("devices", "kernel fact") for kind, _ in new):
            grouped = by_kind(new)
            seen.hardware.append((grouped, stamping.hardware_state(grouped)))


def not_loaded(soname: str) -> None:
    """Records that the caller's process has not loaded this library."""
    if seen := _current.get():
        seen.not_loaded.add(soname)


def variable(name: str) -> str | None:
    watch([("variable", name.upper() if system.NAME == "windows" else name)])
    return os.environ.get(name)


def selector(name: str) -> str | None:
    """Reads a variable that selects GPUs, for a caller that only asks whether it is set or hides every GPU.

    Only a driver interprets the rest of the value. Unlike `variable`, this lets a portable receipt serve other values.
    """
    watch([("variables", name)])
    return os.environ.get(name)


def kernel_file(path: str) -> bytes:
    """Reads a file of Linux's /proc or /sys."""
    watch([("kernel fact", path)])
    content = system.kernel_fact(path)
    assert isinstance(content, bytes)
    return content


def absolute(path: str) -> str:
    """Expands `~`, and makes the path absolute."""
    if path.startswith("~"):
        watch([("variable", "HOME"), ("variable", "USERPROFILE")])
    path = os.path.expanduser(path)
    if not os.path.isabs(path):
        watch([("working folder", "")])
    return os.path.abspath(path)


def stamp(path: str) -> None:
    """Records a file's stamp. Call this before the file is read."""
    seen = _current.get()
    if seen and _has_no_final_stamp(seen, path):
        _record_stamp(seen, path, settled_stamp(path))


def stamp_as_it_was(path: str, found: "FileStamp") -> None:
    """Records a stamp that was taken before the file was read."""
    seen = _current.get()
    if seen and _has_no_final_stamp(seen, path):
        _record_stamp(seen, path, found)


def stamp_after_reading(paths: "Iterable[str]", since_ns: int) -> None:
    """Stamps files that a child or a library has already read, at some time after `since_ns`.

    This is for files whose paths could not be known in advance. A file that changed at about that time may have been
    misread, and forbids a receipt.
    """
    seen = _current.get()
    for path in paths:
        if seen and _has_no_final_stamp(seen, path):
            found = stamping.stamp_of(path)
            _record_stamp(seen, path, found)
            if found and since_ns - _tick_of(found) <= _changed_at(found) <= time.time_ns():
                seen.maybe_misread.append(path)
                seen.is_lasting = False


def exists(path: str) -> bool:
    note_identity(path)
    return os.path.exists(path)


def is_file(path: str) -> bool:
    note_identity(path)
    return os.path.isfile(path)


def is_folder(path: str) -> bool:
    note_identity(path)
    return os.path.isdir(path)


def read_bytes(path: str, most: int) -> bytes:
    """Returns at most `most` bytes from the start of a file; none if it cannot be read."""
    stamp(path)
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            return b""
        with open(path, "rb") as file:
            return file.read(most)
    except OSError:
        return b""


def stamp_folder(folder: str) -> "FileStamp":
    """Records and returns a folder's stamp. Call this before the folder is listed."""
    seen = _current.get()
    if seen and folder not in seen.folders:
        seen.folders[folder], seen.listings[folder] = settled_stamp(folder), {}
    return seen.folders[folder] if seen else None


def names_in(folder: str, starting: "Iterable[str]" = (), ending: "Iterable[str]" = ()) -> list[str]:
    """Lists the names in a folder that have one of these prefixes or suffixes, ignoring case.

    Only those names are watched, so other files, such as a job's log, may come and go.
    """
    name_filter = _name_filter(tuple(starting), tuple(ending))
    stamp_folder(folder)
    seen = _current.get()
    listing = _earlier_listing(seen, folder, name_filter) if seen else None
    if listing is None:
        listing = stamping.listing_of(folder, *name_filter)
    if seen:
        seen.listings[folder].setdefault(name_filter, listing)
    return [name for name in listing if name]


def glob(root: str, pattern: str) -> list[str]:
    """Lists the paths under `root` that match. Each component of the pattern is a literal name, or `*`."""
    paths = [root]
    for step in filter(None, pattern.split("/")):
        start = "" if step == "*" else step
        paths = [
            os.path.join(folder, name)
            for folder in paths
            for name in names_in(folder, starting=[start])
            if step == "*" or os.path.normcase(name) == os.path.normcase(step)
        ]
    return paths


def _earlier_listing(seen: Observations, folder: str, name_filter: "NameFilter") -> "Listing | None":
    """Returns a listing that was already made of the same folder, under any of its paths.

    A large folder often has several paths, such as /lib and /usr/lib.
    """
    found = seen.folders[folder]
    has_inode = found and found[stamping.INODE]  # on some file systems every inode is 0
    for other, listings in seen.listings.items():
        if has_inode and name_filter in listings and seen.folders[other] == found == stamping.stamp_of(folder):
            return listings[name_filter]
    return None


def _name_filter(starting: tuple[str, ...], ending: tuple[str, ...]) -> "NameFilter":
    """Returns the filter for these prefixes and suffixes.

    Equal arguments give the same object each time, so that a receipt stores it once.
    """
    if (starting, ending) not in _name_filters:
        prefixes, suffixes = {prefix.lower() for prefix in starting}, {suffix.lower() for suffix in ending}
        _name_filters[starting, ending] = tuple(sorted(prefixes)), tuple(sorted(suffixes))
    return _name_filters[starting, ending]


def note_identity(path: str) -> None:
    """Records which file a path leads to, if any, but not its size or times."""
    seen = _current.get()
    if seen and path not in seen.stamps:
        found = stamping.stamp_of(path)
        seen.stamps[path] = _identity_in(found)


def _identity_in(found: "FileStamp") -> "FileStamp":
    return found[: stamping.IDENTITY_LENGTH] if found else None


def _has_no_final_stamp(seen: Observations, path: str) -> bool:
    """Returns whether a path has no stamp yet, or only an identity. Any other stamp is never replaced."""
    return path not in seen.stamps or len(seen.stamps[path] or ()) == stamping.IDENTITY_LENGTH


def _record_stamp(seen: Observations, path: str, found: "FileStamp") -> None:
    identity = _identity_in(found)
    if seen.stamps.get(path, identity) == identity:
        seen.stamps[path] = found
    else:  # the file has been replaced since it was first observed, and a later change would now go unseen
        seen.maybe_misread.append(path)


def settled_stamp(path: str) -> "FileStamp":
    """Returns a file's stamp, after waiting for the end of the clock tick in which the file last changed.

    A second change within the same tick would not alter the stamp.
    """
    found = stamping.stamp_of(path)
    if found and 0 <= (age := time.time_ns() - _changed_at(found)) < _tick_of(found):
        time.sleep((_tick_of(found) - age) / _SECOND)
        return stamping.stamp_of(path)
    return found


def _changed_at(found: tuple[int, ...]) -> int:
    *_, modified, changed = found
    return max(modified, changed) if system.NAME == "windows" else changed  # on Windows, ctime is the creation


def _tick_of(found: tuple[int, ...]) -> int:
    """Returns the resolution of a file's times, in nanoseconds.

    Some file systems, such as Lustre, keep whole seconds.
    """
    return _KERNEL_TICK if _changed_at(found) % _SECOND else _SECOND
