"""Runs before a frozen program's own code, and lets the program stand in for Python as flavorman's child."""

import os
import sys

vars(sys)["_flavorman_serves"] = True

if os.environ.get("_FLAVORMAN_CHILD"):
    from flavorman._ground.base.children.serve import serve

    serve()
