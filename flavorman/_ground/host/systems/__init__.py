"""Where each operating system keeps the facts that detection needs: one file a system, with the same names."""

import sys

if sys.platform == "win32":
    from flavorman._ground.host.systems import windows as facts
elif sys.platform == "darwin":
    from flavorman._ground.host.systems import macos as facts
else:
    from flavorman._ground.host.systems import linux as facts

__all__ = ["facts"]
