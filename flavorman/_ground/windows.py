"""The calls to the operating system that a start makes on Windows. linux.py documents what each function is for."""

import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

NAME = "windows"
LOADER_PATH = "PATH"
LOADER_VARIABLES: "tuple[str, ...]" = ()  # Windows reads PATH anew each time

# These flags search the DLL's own folder, the system's folders and those from add_dll_directory, but never PATH or the
# working folder.
OPEN_FLAGS = 0x100 | 0x1000
OPEN_BY_NAME_FLAGS = 0x1000  # Windows refuses to search the DLL's own folder without a full path
READ_OWN_FILE = os.O_RDONLY | os.O_BINARY

_LOCKED_BYTE = 1 << 30  # past any content, since a lock on Windows also blocks reading
_WITHOUT_WAITING, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_added_folders: "dict[str, object]" = {}


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", wintypes.DWORD),
        ("offset_high", wintypes.DWORD),
        ("event", wintypes.HANDLE),
    )


def loader_variables_at_start() -> "dict[str, str]":
    return {}


def die_with_parent() -> None:
    """Does nothing on Windows, where a child watches its parent's handle instead."""


def working_folder() -> "str | None":
    return os.getcwd()  # Windows lets nobody delete a working folder


def default_cache_dir() -> "str | None":
    base = os.environ.get("LOCALAPPDATA")
    return os.path.join(base, "flavorman", "Cache") if base else None


def node_name() -> str:
    return os.environ.get("COMPUTERNAME", "")


def user_id() -> int:
    return 0  # what os.stat reports as every file's owner; the folders are the user's own


def private_dir() -> str:
    return os.path.join(os.environ.get("TEMP") or os.path.expanduser("~"), "flavorman-receipts")


def process_space() -> str:
    return node_name()


def boot_and_container() -> object:
    """Returns the time of the last shutdown, which identifies this boot."""
    return _registry_values(r"Control\Windows").get("ShutdownTime")


def kind_of_machine() -> object:
    """Returns a value that only this machine has, so that its portable receipts serve it after a boot or sleep."""
    return node_name(), os.environ.get("PROCESSOR_IDENTIFIER"), tuple(sys.getwindowsversion())


def time_asleep() -> float:
    awake = ctypes.c_uint64()  # in tenths of a microsecond
    _kernel.QueryUnbiasedInterruptTime(ctypes.byref(awake))
    _kernel.GetTickCount64.restype = ctypes.c_uint64
    return float(_kernel.GetTickCount64() / 1e3 - awake.value / 1e7)


def kernel_fact(key: str) -> object:
    """Reads a key of the registry's current control set."""
    return _registry_values(key)


def _registry_values(path: str) -> "dict[str, object]":
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, rf"SYSTEM\CurrentControlSet\{path}") as key:
            found = [winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1])]
    except OSError:
        return {}
    return {name: value for name, value, _ in found}


def device_nodes(prefixes: "tuple[str, ...]") -> "list[tuple[str, bool]]":
    return []


def for_cffi(path: str) -> str:
    return path


def is_loaded(soname: str) -> bool:
    _kernel.GetModuleHandleW.restype = wintypes.HMODULE
    return bool(_kernel.GetModuleHandleW(soname))


def mapped_libraries() -> "list[str]":
    modules, used = (wintypes.HMODULE * 4096)(), wintypes.DWORD()
    _kernel.K32EnumProcessModules(wintypes.HANDLE(-1), modules, ctypes.sizeof(modules), ctypes.byref(used))
    name = ctypes.create_unicode_buffer(32768)
    handles = modules[: used.value // ctypes.sizeof(wintypes.HMODULE)]
    paths = []
    for handle in handles:
        if _kernel.GetModuleFileNameW(wintypes.HMODULE(handle), name, len(name)):
            paths.append(name.value)
    return paths


def deleted_libraries() -> "list[str]":
    """Returns an empty list, since Windows lets no loaded file be deleted."""
    return []


def libraries_in_any_process() -> "set[str]":
    """Returns only this process's libraries.

    Other processes need no check, since Windows refuses to move a folder while a file in it is open.
    """
    return set(mapped_libraries())


def try_lock(descriptor: int, exclusive: bool) -> "bool | None":
    """Tries to lock a file without waiting.

    Returns True on success, False if another process has the lock, and None if this file system has no locks.
    """
    # msvcrt.locking has no shared locks.
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
    flags = (_EXCLUSIVE if exclusive else 0) | _WITHOUT_WAITING
    if _kernel.LockFileEx(handle, flags, 0, 1, 0, ctypes.byref(_Overlapped(offset=_LOCKED_BYTE))):
        return True
    return False if ctypes.get_last_error() == _LOCK_VIOLATION else None


def is_running(process: int) -> bool:
    import _winapi

    try:
        handle = _winapi.OpenProcess(0x1000, False, process)
    except OSError as error:
        return isinstance(error, PermissionError)
    try:
        return _winapi.GetExitCodeProcess(handle) == _winapi.STILL_ACTIVE
    finally:
        _winapi.CloseHandle(handle)


def allow_dependencies_from(folder: str) -> None:
    if folder not in _added_folders:
        _added_folders[folder] = os.add_dll_directory(folder)
