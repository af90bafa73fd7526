"""What a start asks of Linux."""

import os
import sys
import time

import _cffi_backend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

assert sys.platform != "win32"

NAME = "linux"
LOADER_PATH = "LD_LIBRARY_PATH"
LOADER_VARIABLES: "tuple[str, ...]" = ("LD_", "GLIBC_TUNABLES")  # how those start that the loader reads only at start

# Anything else has crashed real engines: at exit without NODELETE, and side by side with GLOBAL.
OPEN_FLAGS = OPEN_BY_NAME_FLAGS = os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_NODELETE
READ_OWN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

_SHARED, _EXCLUSIVE, _WITHOUT_WAITING = 1, 2, 4
_SET_PARENT_DEATH_SIGNAL, _SIGKILL = 1, 9
_DELETED = " (deleted)"
_PROCESSOR_FIELDS = (b"vendor_id", b"cpu family", b"model", b"flags", b"Features", b"CPU ", b"cpu\t", b"isa")


def home() -> "str | None":
    folder = os.path.expanduser("~")
    return folder if os.path.isabs(folder) else None


def working_folder() -> "str | None":
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return None


def default_cache_dir() -> "str | None":
    base = os.environ.get("XDG_CACHE_HOME", "").strip()
    if os.path.isabs(base):
        return os.path.join(base, "flavorman")
    return (folder := home()) and os.path.join(folder, ".cache", "flavorman")


def private_dir() -> str:
    return os.path.join(os.environ.get("TMPDIR") or "/tmp", f"flavorman-{user_id()}")


def node_name() -> str:
    return os.uname().nodename


def user_id() -> int:
    return os.geteuid()


def process_space() -> str:
    """Processes with the same value can see each other's process numbers."""
    return _read("/proc/sys/kernel/random/boot_id").decode().strip() + _link("/proc/self/ns/pid")


def boot_and_container() -> object:
    return _read("/proc/sys/kernel/random/boot_id"), _link("/proc/self/ns/mnt")


def kind_of_machine() -> object:
    """Returns what like machines share beside files and drivers: the kernel, the processor and the cards' makers."""
    first, _, _ = _read("/proc/cpuinfo", most=1 << 14).partition(b"\n\n")
    kernel = os.uname()
    processor = [line for line in first.splitlines() if line.startswith(_PROCESSOR_FIELDS)]
    devices = [f"/sys/bus/pci/devices/{name}" for name in _names("/sys/bus/pci/devices")]
    makers = {_read(f"{device}/vendor") for device in devices if _read(f"{device}/class").startswith(b"0x03")}
    return kernel.release, kernel.machine, processor, sorted(makers)


def time_asleep() -> float:
    """Returns the seconds that the machine has spent suspended since it was booted."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
    return 0


def kernel_fact(path: str) -> object:
    """Reads a file of /proc or /sys, whose stamp tells nothing."""
    return _read(path)


def device_nodes(starts: "tuple[str, ...]") -> "list[tuple[str, bool]]":
    """Lists the nodes whose paths start so, and whether this process may open each."""
    paths = []
    for folder in {start.rpartition("/")[0] + "/" for start in starts}:
        name_starts = tuple([start.removeprefix(folder) for start in starts if start.startswith(folder)])
        paths += [folder + name for name in _names(folder) if name.startswith(name_starts)]
    # access() obeys Slurm's device cgroups as open() does, but does not wake the GPU.
    return [(path, os.access(path, os.R_OK | os.W_OK)) for path in sorted(paths)]


def loader_variables_at_start() -> "dict[str, str]":
    """What the loader read. Setting one through os.environ later reaches children, but not this process."""
    return variables_at_start(LOADER_VARIABLES)


def variables_at_start(starts: "tuple[str, ...]") -> "dict[str, str]":
    """Returns the variables whose names start so, as this process was given them."""
    block = os.fsdecode(_read("/proc/self/environ"))
    # A program that sets its own title overwrites the block. Then, as without /proc, os.environ is all there is.
    if block:
        is_intact = "=" in block.partition("\0")[0] and "\0\0" not in block
    else:
        is_intact = os.access("/proc/self/environ", os.R_OK)
    entries = block.split("\0") if is_intact else [f"{name}={value}" for name, value in os.environ.items()]
    pairs = [entry.partition("=") for entry in entries if entry.startswith(starts)]
    return {name: value for name, _, value in pairs}


def mapped_libraries() -> "list[str]":
    """Lists the files whose code is mapped. Of two copies of a library, the first loaded comes first."""
    maps = _read("/proc/self/maps")
    paths = list(dict.fromkeys([path.removesuffix(_DELETED) for path in _code_files(maps)]))
    names = [path.rpartition("/")[2] for path in paths]
    stems = [name.partition(".")[0] for name in names if name.startswith("lib")]
    if len(set(stems)) == len(stems):
        return paths

    from flavorman._ground import link_map

    program = _from_libc("dlopen", "uintptr_t (*)(char *, int)")(_cffi_backend.FFI().NULL, os.RTLD_LAZY)
    return link_map.in_load_order(paths, os.fsdecode(maps), program)


def deleted_libraries() -> "list[str]":
    """Lists the mapped files that have been deleted or replaced since."""
    return [path.removesuffix(_DELETED) for path in _code_files(_read("/proc/self/maps")) if path.endswith(_DELETED)]


def _code_files(maps: bytes) -> "list[str]":
    """The highest address comes first, since the kernel mostly fills memory downwards."""
    lines = [rest[: rest.find("\n")] for rest in os.fsdecode(maps).split(" r-xp ")[:0:-1]]
    return [line[line.index("/") :] for line in lines if "/" in line]


def for_cffi(path: str) -> "Any":
    """cffi takes only a path that is UTF-8, so any other is opened here, and it gets the handle."""
    if path.isascii() or path == path.encode(errors="replace").decode():
        return path
    last_error = _from_libc("dlerror", "char *(*)(void)")  # first, since looking it up clears the error
    handle = _from_libc("dlopen", "void *(*)(char *, int)")(os.fsencode(path), OPEN_FLAGS)
    if not handle:
        cause = last_error()
        raise OSError(os.fsdecode(_cffi_backend.string(cause, -1)) if cause else f"cannot open {path}")
    return handle


def is_loaded(soname: str) -> bool:
    """Asks the loader, which knows a library by its soname whatever its file is called."""
    # Not through cffi's own dlopen, which crashes on a miss that comes with no error message.
    handle = _from_libc("dlopen", "void *(*)(char *, int)")(os.fsencode(soname), os.RTLD_LAZY | os.RTLD_NOLOAD)
    if handle:
        _from_libc("dlclose", "int (*)(void *)")(handle)
    return bool(handle)


def libraries_in_any_process() -> "set[str]":
    all_maps = [_read(f"/proc/{name}/maps") for name in _names("/proc") if name.isdigit()]
    return {path.removesuffix(_DELETED) for maps in all_maps for path in _code_files(maps)}


def try_lock(descriptor: int, exclusive: bool) -> "bool | None":
    """False if another process has the lock; None if this file system has no locks."""
    flock = _from_libc("flock", "int (*)(int, int)")
    if flock(descriptor, (_EXCLUSIVE if exclusive else _SHARED) | _WITHOUT_WAITING) == 0:
        return True
    return False if isinstance(OSError(_cffi_backend.get_errno(), ""), BlockingIOError) else None


def is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent ends, even while native code holds Python's lock."""
    _from_libc("prctl", "int (*)(int, unsigned long)")(_SET_PARENT_DEATH_SIGNAL, _SIGKILL)


def allow_dependencies_from(folder: str) -> None:
    """Nothing to do: a library that is already loaded is found by its soname."""


def _from_libc(function: str, signature: str) -> "Any":
    """Goes through cffi, which is loaded anyway: importing fcntl or ctypes would slow every start."""
    cffi: Any = _cffi_backend
    return cffi.load_library(None).load_function(cffi.FFI().typeof(signature), function)


def _read(path: str, most: int = sys.maxsize) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = bytearray()
            while len(data) < most and (chunk := os.read(descriptor, 1 << 14)):
                data += chunk
        finally:
            os.close(descriptor)
    except OSError:
        return b""
    return bytes(data)


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _names(folder: str) -> "list[str]":
    try:
        return os.listdir(folder)
    except OSError:
        return []
