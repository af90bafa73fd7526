"""Describes the current process. This module imports little, since the caller imports it on a cold start."""

import os
import sys

from flavorman._ground.model.process import ProcessState
from flavorman._ground.system import system


def this_process(mapped: list[str] | None = None) -> ProcessState:
    here = system.working_folder()
    entries = [entry for entry in sys.path if isinstance(entry, str) and (here or os.path.isabs(entry))]
    return ProcessState(
        import_folders=list(dict.fromkeys(map(os.path.abspath, entries))),
        python_prefix=sys.prefix,
        mapped=system.mapped_libraries() if mapped is None else mapped,
        deleted=system.deleted_libraries(),
    )
