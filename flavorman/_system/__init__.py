"""What a warm start asks of the operating system: one file a system, with the same names in each."""

import sys

if sys.platform == "win32":
    from flavorman._system import windows as system
elif sys.platform == "darwin":
    from flavorman._system import macos as system
else:
    from flavorman._system import linux as system

__all__ = ["system"]
