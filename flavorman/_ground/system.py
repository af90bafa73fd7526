"""What a warm start asks of the operating system: one file a system, with the same names in each.

They lie beside this file, as a package of their own would cost every start the search of another folder.
"""

import sys

if sys.platform == "win32":
    from flavorman._ground import windows as system
elif sys.platform == "darwin":
    from flavorman._ground import macos as system
else:
    from flavorman._ground import linux as system

__all__ = ["system"]
