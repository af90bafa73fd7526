"""Picks the module that reads detection's facts on this operating system, and exports it as `facts`.

linux.py, macos.py and windows.py define the same names, so add a new fact to each.
"""

import sys

if sys.platform == "win32":
    from flavorman._ground.host.systems import windows as facts
elif sys.platform == "darwin":
    from flavorman._ground.host.systems import macos as facts
else:
    from flavorman._ground.host.systems import linux as facts

__all__ = ["facts"]
