"""The looks at a machine that a cold start records and a warm start repeats. Both use these, so they cannot drift."""

import _imp
import os
import sys

# A warm start takes `system` from here. On Linux that spares it one module, which costs as much as reading its receipt.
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

    # Something other than a file that a choice depends on: a kind and a name. For a kind in the plural,
    # the name is how many start: ("variables", "CUDA_"), ("devices", "/dev/nvidia"), ("libraries", "libcudnn").
    WatchKind = Literal["variable", "variables", "libraries", "devices", "kernel fact", "working folder"]
    Watch = tuple[WatchKind, str]
    Watches = dict[WatchKind, tuple[str, ...]]  # many, by kind

    # The watched device nodes, each with whether it may be opened; and the kernel's facts.
    Hardware = tuple[list[tuple[str, bool]], list[tuple[str, object]]]

    # A question to a driver is the module that asks it in a child, and that module's order.
    ProbeRequest = tuple[str, tuple[Any, ...]]
    Facts = dict[str, Any]

    # A process's variables, the libraries that it has mapped, and its working folder.
    ProcessView = tuple[Mapping[str, str], list[str], str | None]

IDENTITY_LENGTH = 3
CHECKSUM_SIZE = 8

_FILE_TYPE = 0o170000
_START_TIME = 19  # among the fields that follow a process's name


def checksum(data: "bytes | memoryview", key: bytes = b"") -> bytes:
    """Hashes with the SipHash behind importlib.util.source_hash. Unlike hashlib, it costs no import."""
    return _imp.source_hash(int.from_bytes(key[:3], "big"), data)


def digest_of(*facts: object) -> bytes:
    return checksum(ascii(facts).encode())


def stamp_of(path: str) -> "FileStamp":
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    identity = status.st_mode & _FILE_TYPE, status.st_dev, status.st_ino
    return *identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def listing_of(folder: str, starting: "tuple[str, ...]", ending: "tuple[str, ...]") -> "Listing":
    """Lists the names that start or end so, in lower case, each with what tells that it has been replaced."""
    try:
        names = os.listdir(folder)
    except NotADirectoryError:  # such as a zip file on the import path
        stamp = stamp_of(folder)
        return {"": (stamp[2], stamp[5])} if stamp else {}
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
    """Returns when a Linux process started, which tells it from a later one of that number. Empty if it has ended."""
    status: Any = system.kernel_fact(f"/proc/{process}/stat")
    return b"".join(status.rpartition(b")")[2].split()[_START_TIME : _START_TIME + 1])


def watched_libraries(watches: "Watches", mapped: "list[str]") -> "list[str]":
    """Lists them by name. Copies of one library stay in the order of their loading, since the first wins."""
    starts = watches.get("libraries", ())
    watched = [path for path in mapped if path.rpartition(os.sep)[2].lower().startswith(starts)]
    return sorted(watched, key=lambda path: path.rpartition(os.sep)[2].lower().partition(".")[0])


def view_of_process() -> "ProcessView":
    return os.environ, system.mapped_libraries(), system.working_folder()


def process_state(watches: "Watches", process: "ProcessView") -> object:
    """Returns what is watched of a process. What is absent leaves no trace, so more watches need not change it."""
    variables, mapped, working_folder = process
    names, starts = watches.get("variable", ()), watches.get("variables", ())
    return (
        sorted([(name, variables[name]) for name in variables if name.startswith(starts) or name in names]),
        watched_libraries(watches, mapped),
        working_folder if "working folder" in watches else None,
    )


def hardware_state(watches: "Watches") -> "Hardware":
    facts = [(name, system.kernel_fact(name)) for name in watches.get("kernel fact", ())]
    return system.device_nodes(watches.get("devices", ())), [(name, value) for name, value in facts if value]
