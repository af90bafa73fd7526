"""A warm start: find the receipt of an earlier start, check that it still holds, and open what it names.

It is one module that imports nothing dear, because each further one would add a fifteenth to its time.

A receipt's name is a hash of the request, the settings and the machine's state, so no setting (a mirror's
password, say) is stored. Its content is a checksum, then the recipe and its grounds in marshal format.
"""

import _imp
import _thread
import marshal
import os
import sys
import time

import _cffi_backend

from flavorman import Engine, __version__
from flavorman._system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._loader.recipe import Grounds, Recipe, Wishes


NO_WISHES = (None, None, False, None)
CACHE_FORMAT, USED = "v1", "used"  # _store/layout.py has the rest of the layout

_HASH_SIZE = 8
_BEAR_ON_THE_CHOICE = ("FLAVORMAN_", "CUDA_", "NVIDIA_", "LD_", "DYLD_", "CONDA_PREFIX", "LIBRARY_PATH")
_NAMES_THAT_MATTER = (".so", ".dll", ".dylib", ".toml", "-info", ".egg", ".pth", "nvidia")
_NVIDIAS = ("libcu", "libnv", "libnccl", "cu", "nv")
_NAME_PLACES = ("PATH", "DIR", "HOME", "CACHE", "PREFIX")

engines: "dict[str, Engine]" = {}  # a process holds one build of each
on_trial: "dict[str, Engine]" = {}  # in a trial's child, where an engine's hooks may call `load` themselves
held: "dict[str, int]" = {}  # cache entries, and the descriptors that lock them
lock = _thread.RLock()
_answered: "dict[object, Engine]" = {}
_kept_open: "list[object]" = []


def _renew_lock() -> None:
    global lock
    lock = _thread.RLock()  # a fork may copy it while another thread holds it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def start(
    name: str,
    arguments: "Wishes",
    flags: "Wishes" = NO_WISHES,
    declarations: "str | None" = None,
    download: bool = True,
) -> Engine:
    name = str(name).strip().lower()
    request = (_plain(arguments), _plain(flags))
    engine = _answered.get((name, request, _of_the_request(name))) if name in engines else on_trial.get(name)
    if not engine:
        with lock:
            is_new = name not in engines and _open_from_receipt(name, request)
        if not is_new:
            from flavorman._loader import cold_start

            is_new = cold_start.start(name, arguments, flags, request, download)
        engine = _answered[name, request, _of_the_request(name)] = engines[name]
        for warning in engine.warnings if is_new else ():
            import warnings

            warnings.warn(warning, stacklevel=3)
    return _extended(engine, declarations) if declarations else engine


def _plain(wishes: "Wishes") -> "tuple[object, ...]":
    version, flavor, require_gpu, manifest = wishes
    is_path = manifest and isinstance(manifest, (str, os.PathLike))
    return (repr(version), repr(flavor), bool(require_gpu), os.path.abspath(manifest) if is_path else repr(manifest))


def engine_prefix(name: str) -> str:
    return name.upper().replace("-", "_")


def variable_names(name: str) -> "dict[str, str]":
    """The variables that a user can set for this one engine, by what each sets."""
    engine = engine_prefix(name)
    return {
        "override": f"{engine}_LIBRARY_PATH",
        "flavor": f"{engine}_FLAVOR",
        "version": f"FLAVORMAN_{engine}_VERSION",
    }


def _of_the_request(name: str) -> "tuple[str | None, ...]":
    return tuple(map(os.environ.get, (*variable_names(name).values(), "FLAVORMAN_FLAVOR", "FLAVORMAN_REQUIRE_GPU")))


def _open_from_receipt(name: str, request: object) -> bool:
    mapped = system.mapped_libraries()
    try:
        if recipe := _read(key_for(name, request, mapped), mapped):
            engines[name] = open_engine(recipe)
    except OSError:
        pass  # a cold start will find the cause
    return name in engines


def _extended(engine: Engine, declarations: str) -> Engine:
    with lock:
        if (engine, str(declarations)) not in _answered:
            key = _key_of(engine.path, engine._recipe["tables"], declarations)
            if not (tables := _read(key, [])):
                from flavorman._loader import cold_start

                tables = cold_start.extend(engine, declarations, key)
            _answered[engine, declarations] = bind(engine._recipe, tables)
        return _answered[engine, declarations]


def open_engine(recipe: "Recipe") -> Engine:
    """Raises OSError if the loader refuses."""
    set_variables(recipe["variables"])
    for path in recipe["by_name"] + recipe["preload"]:
        open_library(path)
    engine = bind(recipe, recipe["tables"])
    set_variables(recipe["exports"])
    return engine


def set_variables(variables: "dict[str, str | None]") -> None:
    for variable, value in variables.items():
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def open_library(path: str) -> None:
    if folder := os.path.dirname(path):
        system.allow_dependencies_from(folder)
    _kept_open.append(_cffi_backend.load_library(path, system.OPEN_FLAGS))


def bind(recipe: "Recipe", tables: "dict[str, Any]") -> Engine:
    ffi: Any = _cffi_backend.FFI(recipe["name"], **tables)
    return Engine(recipe, ffi, ffi.dlopen(recipe["path"], system.OPEN_FLAGS))


def checksum(data: bytes) -> bytes:
    """The SipHash behind importlib.util.source_hash. Unlike hashlib, it costs no import."""
    return _imp.source_hash(0, data)


def _key_of(*facts: object) -> bytes:
    return checksum(ascii((__version__, sys.version, facts)).encode())


def variables_in_effect(name: str) -> "list[tuple[str, str]]":
    """Those that can change which build of this engine is chosen."""
    wanted = (*_BEAR_ON_THE_CHOICE, *variable_names(name).values(), system.LOADER_PATH)
    return sorted([(variable, os.environ[variable]) for variable in os.environ if variable.startswith(wanted)])


def key_for(name: str, request: object, mapped: "list[str]") -> bytes:
    variables = variables_in_effect(name)
    places = [value for variable, value in variables if value and variable.endswith(_NAME_PLACES)]
    is_relative = not all(map(os.path.isabs, os.pathsep.join([*map(str, sys.path), *places]).split(os.pathsep)))
    return _key_of(
        name,
        request,
        variables,
        is_relative and (working_folder(), os.path.expanduser("~")),
        sys.executable,
        sys.path,
        __file__,
        system.machine_state(),
        [path for path in mapped if path.rpartition(os.sep)[2].startswith(_NVIDIAS)],
    )


def working_folder() -> "str | None":
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return None


def receipt_folders() -> "list[str]":
    """Where this user's receipts for this node are; the last is for when the cache cannot be written."""
    cache = os.environ.get("FLAVORMAN_CACHE_DIR") or system.default_cache_dir()
    if cache and not (os.path.isabs(cache) and cache == cache.strip()):  # quoted, relative or with `~`
        from flavorman._base.settings import cache_dir

        cache = cache_dir()
    node = "".join([letter if letter.isalnum() else "_" for letter in system.node_name()])
    in_cache = [os.sep.join((cache, CACHE_FORMAT, "receipts", f"{system.user_id()}-{node}"))] if cache else []
    return [*in_cache, system.private_dir()]


def is_ours(status: os.stat_result) -> bool:
    return status.st_uid == system.user_id() and (system.NAME == "windows" or not status.st_mode & 0o022)


def _read(key: bytes, mapped: "list[str]") -> "Any":
    for folder in receipt_folders():
        try:
            with open(os.open(folder + os.sep + key.hex(), system.READ_OWN_FILE), "rb", buffering=0) as file:
                data = file.read() if is_ours(os.fstat(file.fileno())) and is_ours(os.lstat(folder)) else b""
        except OSError:
            continue
        if data and data[:_HASH_SIZE] == checksum(key + (body := data[_HASH_SIZE:])):
            content, entries, grounds = marshal.loads(body)
            for entry, is_own in entries:
                hold(entry, is_own)  # first, so that a prune cannot come between
            if _still_hold(grounds, mapped):
                return content
            for entry, _ in entries:
                release(entry)
    return None


def _still_hold(grounds: "Grounds", mapped: "list[str]") -> bool:
    for path, expected, names in grounds["witnesses"]:
        if expected is None and not os.access(path, os.F_OK):  # cheaper than the exception from stat
            continue
        if signature(path) != expected and (names is None or names_in(path) != names):
            return False
    for variable, value in grounds["variables"].items():
        if os.environ.get(variable) != value:
            return False
    return copies_among(mapped, grounds["library_stems"]) == grounds["loaded_copies"]


def copies_among(mapped: "list[str]", library_stems: "list[str]") -> "list[str]":
    return [path for path in mapped if path.rpartition(os.sep)[2].partition(".")[0] in library_stems]


def signature(path: str) -> "tuple[int, ...] | None":
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def names_in(folder: str) -> "bytes | None":
    try:
        with os.scandir(folder) as entries:
            names = [(e.name, e.inode()) for e in entries if any(part in e.name.lower() for part in _NAMES_THAT_MATTER)]
    except OSError:
        return None
    return _key_of(sorted(names))


def hold(entry: str, mark_used: bool = True) -> None:
    """Keeps `cache prune` away from the entry until this process ends. Never fails."""
    if entry in held:
        return
    try:
        descriptor = held[entry] = os.open(marker := entry + os.sep + USED, os.O_RDONLY)
        system.try_lock(descriptor, False)
        if mark_used and time.time() - os.fstat(descriptor).st_mtime > 600:  # so that a thousand ranks write once
            os.utime(marker)
    except OSError:
        pass


def release(entry: str) -> None:
    if entry in held:
        os.close(held.pop(entry))
