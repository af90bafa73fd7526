"""The calls to the operating system that a start makes on Linux. macos.py and windows.py define the same names."""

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
# Prefixes of the variables that the loader reads only when a process starts.
LOADER_VARIABLES: "tuple[str, ...]" = ("LD_", "GLIBC_TUNABLES")

# Any other flags have crashed real engines: at exit without NODELETE, and side by side with GLOBAL.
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
    except OSError:  # the folder has been deleted
        return None


def default_cache_dir() -> "str | None":
    base = os.environ.get("XDG_CACHE_HOME", "").strip()
    if os.path.isabs(base):
        return os.path.join(base, "flavorman")
    folder = home()
    return os.path.join(folder, ".cache", "flavorman") if folder else None


def private_dir() -> str:
    """Returns this user's folder for receipts that cannot be kept in the cache."""
    return os.path.join(os.environ.get("TMPDIR") or "/tmp", f"flavorman-{user_id()}")


def node_name() -> str:
    return os.uname().nodename


def user_id() -> int:
    return os.geteuid()


def process_space() -> str:
    """Identifies the PID namespace. Processes that get the same value can see each other's process numbers."""
    return _read("/proc/sys/kernel/random/boot_id").decode().strip() + _link("/proc/self/ns/pid")


def boot_and_container() -> object:
    """Returns a value that changes with each boot, and differs between containers that run at the same time."""
    return _read("/proc/sys/kernel/random/boot_id"), _link("/proc/self/ns/mnt")


def kind_of_machine() -> object:
    """Returns what identical machines share, apart from files and drivers: the kernel, processor and GPU vendors."""
    first_processor, _, _ = _read("/proc/cpuinfo", most=1 << 14).partition(b"\n\n")
    kernel = os.uname()
    processor = [line for line in first_processor.splitlines() if line.startswith(_PROCESSOR_FIELDS)]
    devices = [f"/sys/bus/pci/devices/{name}" for name in _names("/sys/bus/pci/devices")]
    makers = {_read(f"{device}/vendor") for device in devices if _read(f"{device}/class").startswith(b"0x03")}
    return kernel.release, kernel.machine, processor, sorted(makers)


def time_asleep() -> float:
    """Returns the seconds that the machine has spent suspended since it was booted."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
    return 0


def kernel_fact(path: str) -> object:
    """Reads a file of /proc or /sys. Such a file is compared by its content, since its stamp shows no change."""
    return _read(path)


def device_nodes(prefixes: "tuple[str, ...]") -> "list[tuple[str, bool]]":
    """Lists the device nodes whose paths have one of these prefixes, and whether this process may open each."""
    paths = []
    for folder in {prefix.rpartition("/")[0] + "/" for prefix in prefixes}:
        name_prefixes = tuple([prefix.removeprefix(folder) for prefix in prefixes if prefix.startswith(folder)])
        paths += [folder + name for name in _names(folder) if name.startswith(name_prefixes)]
    # access() obeys Slurm's device cgroups as open() does, but does not wake the GPU.
    return [(path, os.access(path, os.R_OK | os.W_OK)) for path in sorted(paths)]


def loader_variables_at_start() -> "dict[str, str]":
    """Returns the loader's variables as they were when this process started, which is when the loader read them.

    A variable that is set later through os.environ reaches children, but not this process's loader.
    """
    return variables_at_start(LOADER_VARIABLES)


def variables_at_start(prefixes: "tuple[str, ...]") -> "dict[str, str]":
    """Returns the variables whose names have one of these prefixes, as they were when this process started."""
    block = os.fsdecode(_read("/proc/self/environ"))
    # A program that sets its own title overwrites the block. Then, as without /proc, os.environ is all there is.
    if block:
        is_intact = "=" in block.partition("\0")[0] and "\0\0" not in block
    else:
        is_intact = os.access("/proc/self/environ", os.R_OK)
    entries = block.split("\0") if is_intact else [f"{name}={value}" for name, value in os.environ.items()]
    pairs = [entry.partition("=") for entry in entries if entry.startswith(prefixes)]
    return {name: value for name, _, value in pairs}


def mapped_libraries() -> "list[str]":
    """Lists the files whose code is mapped in this process.

    Of two copies of a library, the first loaded comes first.
    """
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
    """Lists the mapped files that have been deleted or replaced since they were loaded."""
    return [path.removesuffix(_DELETED) for path in _code_files(_read("/proc/self/maps")) if path.endswith(_DELETED)]


def _code_files(maps: bytes) -> "list[str]":
    """Lists the files of the executable mappings in the text of a /proc/PID/maps.

    The highest address comes first. That is roughly the order of loading, since the kernel mostly fills memory
    downwards.
    """
    _, *after_permissions = os.fsdecode(maps).split(" r-xp ")
    lines = [rest[: rest.find("\n")] for rest in reversed(after_permissions)]
    return [line[line.index("/") :] for line in lines if "/" in line]


def for_cffi(path: str) -> "Any":
    """Returns what to pass to cffi's `load_library` for this path.

    cffi takes only a path that is UTF-8, so any other path is opened here, and its handle is returned.
    """
    if path.isascii() or path == path.encode(errors="replace").decode():
        return path
    # Looked up before dlopen, since a lookup clears the last error.
    last_error = _from_libc("dlerror", "char *(*)(void)")
    handle = _from_libc("dlopen", "void *(*)(char *, int)")(os.fsencode(path), OPEN_FLAGS)
    if not handle:
        cause = last_error()
        raise OSError(os.fsdecode(_cffi_backend.string(cause, -1)) if cause else f"cannot open {path}")
    return handle


def is_loaded(soname: str) -> bool:
    """Returns whether this process has loaded a library with this soname, whatever its file is called."""
    # cffi's own dlopen is avoided, since it crashes on a failure that comes with no error message.
    handle = _from_libc("dlopen", "void *(*)(char *, int)")(os.fsencode(soname), os.RTLD_LAZY | os.RTLD_NOLOAD)
    if handle:
        _from_libc("dlclose", "int (*)(void *)")(handle)
    return bool(handle)


def libraries_in_any_process() -> "set[str]":
    """Returns the files whose code is mapped in any process that this one may inspect."""
    all_maps = [_read(f"/proc/{name}/maps") for name in _names("/proc") if name.isdigit()]
    return {path.removesuffix(_DELETED) for maps in all_maps for path in _code_files(maps)}


def try_lock(descriptor: int, exclusive: bool) -> "bool | None":
    """Tries to lock a file without waiting.

    Returns True on success, False if another process has the lock, and None if this file system has no locks.
    """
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
    """Has the kernel kill this process when its parent ends, even while native code holds the GIL."""
    _from_libc("prctl", "int (*)(int, unsigned long)")(_SET_PARENT_DEATH_SIGNAL, _SIGKILL)


def allow_dependencies_from(folder: str) -> None:
    """Does nothing on Linux, where a library that is already loaded is found by its soname."""


def _from_libc(function: str, signature: str) -> "Any":
    """Returns a function of libc.

    It goes through cffi, which is loaded anyway. Importing fcntl or ctypes would slow every start.
    """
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
