"""What a warm start asks of the operating system: one file a system, all with the same names."""

import sys

if sys.platform == "win32":
    from flavorman._os import windows as system
elif sys.platform == "darwin":
    from flavorman._os import macos as system
else:
    from flavorman._os import linux as system

__all__ = ["system"]
