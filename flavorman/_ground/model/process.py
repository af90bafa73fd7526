"""The caller's process, as far as it bears on the choice of a build."""

from typing import NamedTuple


class ProcessState(NamedTuple):
    import_folders: list[str]
    python_prefix: str
    mapped: list[str]  # the libraries that it has loaded
    deleted: list[str]  # those of them whose files have been deleted or replaced since
    engine_paths: tuple[str, ...] = ()  # those of them that flavorman opened as engines
    global_libraries: tuple[str, ...] = ()  # those of them that are known to have been opened with RTLD_GLOBAL
