"""Describes the Python that runs this file. Other Pythons run it as a script, so it imports nothing from flavorman."""

import glob
import json
import os
import site
import sys
import sysconfig


def describe() -> "dict[str, object]":
    """Returns the fields of an `Environment` for this Python."""
    is_virtual, library = sys.prefix != sys.base_prefix, sysconfig.get_path("stdlib")
    in_a_prefix = sysconfig.get_path("purelib", "nt" if os.name == "nt" else "posix_prefix", {"base": sys.prefix})
    # Fedora and Debian keep ensurepip's wheels outside the standard library.
    wheel_folders = [os.path.join(library, "ensurepip", "_bundled"), "/usr/share/python-wheels"]
    pips = [path for folder in wheel_folders for path in glob.glob(os.path.join(glob.escape(folder), "pip-*.whl"))]
    return {
        "executable": sys.executable or "python",
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefix": sys.prefix,
        "base_prefix": sys.base_prefix,
        "import_folders": [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)],
        "site": sysconfig.get_path("platlib"),
        "pure_site": sysconfig.get_path("purelib"),
        "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE and not is_virtual else "",
        "site_in_a_prefix": os.path.relpath(in_a_prefix, sys.prefix),
        "bundled_pip": pips[0] if pips else "",
        "platform_tag": sysconfig.get_platform(),
        "is_virtual": is_virtual,
        "is_externally_managed": not is_virtual and os.path.isfile(os.path.join(library, "EXTERNALLY-MANAGED")),
    }


if __name__ == "__main__":
    print("\nflavorman:" + json.dumps(describe()))
