"""Runs the command for `python -m flavorman`."""

import os
import sys

# `python -m` puts the working folder first on the path, where a stray json.py or pip.py would be imported.
if not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
    first = sys.path.pop(0)
    if first == os.path.dirname(os.path.dirname(__file__)):
        sys.path.append(first)

from flavorman._cli.main import main

sys.exit(main())
