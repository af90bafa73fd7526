"""Describes the Python that runs this. It is also run as a script by other Pythons, so it stands alone."""

import importlib.util
import json
import os
import sys
import sysconfig


def describe() -> "dict[str, object]":
    is_virtual = sys.prefix != sys.base_prefix
    return {
        "executable": sys.executable or "python",
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefix": sys.prefix,
        "import_folders": [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)],
        "site": sysconfig.get_path("platlib"),
        "has_pip": importlib.util.find_spec("pip") is not None,
        "is_virtual": is_virtual,
        "is_externally_managed": not is_virtual
        and os.path.isfile(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")),
    }


if __name__ == "__main__":
    print("\nflavorman:" + json.dumps(describe()))
