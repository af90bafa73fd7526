"""Takes the observations of a machine that a cold start records and a warm start repeats.

Both kinds of start call these functions, so their observations cannot drift apart.
"""

import _imp
import os
import sys

# A warm start takes `system` from here. On Linux that saves importing a module, which costs as much as reading the
# receipt.
if sys.platform == "linux":
    from flavorman._ground import linux as system
else:
    from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal

    # A file's identity (type, device, inode), then its size and two times. None where there is no such file.
    FileStamp = tuple[int, ...] | None

    # For each name, its inode and the time of its last change.
    Listing = dict[str, tuple[int, int]]

    # Something other than a file that a choice depends on: a kind and a name. For a kind in the plural, the name is a
    # prefix: ("variables", "CUDA_"), ("devices", "/dev/nvidia"), ("libraries", "libcudnn").
    WatchKind = Literal["variable", "variables", "libraries", "devices", "kernel fact", "working folder"]
    Watch = tuple[WatchKind, str]
    Watches = dict[WatchKind, tuple[str, ...]]  # the names of several watches, by kind

    # The watched device nodes, each with whether it may be opened; and the watched kernel facts, each with its value.
    Hardware = tuple[list[tuple[str, bool]], list[tuple[str, object]]]

    # A probe request names the module that asks a driver in a child, and the arguments for that module's `main`.
    ProbeRequest = tuple[str, tuple[Any, ...]]
    Facts = dict[str, Any]

    # A process's variables, the libraries that it has mapped, and its working folder.
    ProcessView = tuple[Mapping[str, str], list[str], str | None]

DEVICE, INODE, SIZE = 1, 2, 3  # indexes into a FileStamp
IDENTITY_LENGTH = 3
CHECKSUM_SIZE = 8

_FILE_TYPE = 0o170000
_START_TIME = 19  # the index of the start time in /proc/PID/stat, among the fields that follow the process's name


def checksum(data: "bytes | memoryview", key: bytes = b"") -> bytes:
    """Returns a hash of the data.

    It uses the SipHash behind importlib.util.source_hash, which costs no import, unlike hashlib.
    """
    return _imp.source_hash(int.from_bytes(key[:3], "big"), data)


def digest_of(*facts: object) -> bytes:
    return checksum(ascii(facts).encode())


def stamp_of(path: str) -> "FileStamp":
    """Returns a file's stamp, following links; None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    identity = status.st_mode & _FILE_TYPE, status.st_dev, status.st_ino
    return *identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def listing_of(folder: str, starting: "tuple[str, ...]", ending: "tuple[str, ...]") -> "Listing":
    """Lists the names in a folder that have one of these prefixes or suffixes, which must be in lower case.

    Each name comes with its inode and time of change, which show whether the file has been replaced.
    """
    try:
        names = os.listdir(folder)
    except NotADirectoryError:  # such as a zip file on the import path
        stamp = stamp_of(folder)
        if not stamp:
            return {}
        _, _, inode, _, _, changed = stamp
        return {"": (inode, changed)}
    except (OSError, ValueError):
        return {}
    listing: Listing = {}
    lowered = zip(names, map(str.lower, names), strict=True)
    for name in sorted([name for name, lower in lowered if lower.startswith(starting) or lower.endswith(ending)]):
        try:
            status = os.lstat(os.path.join(folder, name))
        except OSError:
            continue
        listing[name] = status.st_ino, status.st_ctime_ns
    return listing


def start_time_of(process: int) -> bytes:
    """Returns when a Linux process started, or empty bytes if it has ended.

    The time distinguishes the process from a later one with the same number.
    """
    status: Any = system.kernel_fact(f"/proc/{process}/stat")
    return b"".join(status.rpartition(b")")[2].split()[_START_TIME : _START_TIME + 1])


def watched_libraries(watches: "Watches", mapped: "list[str]") -> "list[str]":
    """Lists the mapped libraries that are watched, sorted by name.

    Copies of one library stay in the order in which they were loaded, since the loader uses the first.
    """
    prefixes = watches.get("libraries", ())
    watched = [path for path in mapped if path.rpartition(os.sep)[2].lower().startswith(prefixes)]
    return sorted(watched, key=lambda path: path.rpartition(os.sep)[2].lower().partition(".")[0])


def view_of_process() -> "ProcessView":
    return os.environ, system.mapped_libraries(), system.working_folder()


def process_state(watches: "Watches", process: "ProcessView") -> object:
    """Returns the watched variables, libraries and working folder of a process.

    A watched thing that is absent adds nothing to the result, so adding watches need not change the result.
    """
    variables, mapped, working_folder = process
    names, prefixes = watches.get("variable", ()), watches.get("variables", ())
    return (
        sorted([(name, variables[name]) for name in variables if name.startswith(prefixes) or name in names]),
        watched_libraries(watches, mapped),
        working_folder if "working folder" in watches else None,
    )


def hardware_state(watches: "Watches") -> "Hardware":
    """Returns the present state of the watched device nodes and kernel facts."""
    facts = [(name, system.kernel_fact(name)) for name in watches.get("kernel fact", ())]
    return system.device_nodes(watches.get("devices", ())), [(name, value) for name, value in facts if value]
