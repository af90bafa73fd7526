"""Describes the caller's process, as far as it affects the choice of a build."""

from typing import NamedTuple


class ProcessState(NamedTuple):
    import_folders: list[str]
    python_prefix: str
    mapped: list[str]  # the libraries that the process has loaded
    deleted: list[str]  # the loaded libraries whose files have since been deleted or replaced
    engine_paths: tuple[str, ...] = ()  # the loaded libraries that flavorman opened as engines
    global_libraries: tuple[str, ...] = ()  # the loaded libraries that are known to have been opened with RTLD_GLOBAL
