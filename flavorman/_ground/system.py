"""Picks the module with this operating system's calls: linux.py, macos.py or windows.py.

The three define the same names, so add a new function to each. They lie beside this file, since a package of their own
would make every start search another folder.
"""

import sys

if sys.platform == "win32":
    from flavorman._ground import windows as system
elif sys.platform == "darwin":
    from flavorman._ground import macos as system
else:
    from flavorman._ground import linux as system

__all__ = ["system"]
