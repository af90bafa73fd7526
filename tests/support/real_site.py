"""A virtual environment with real packages. They come from uv's cache, as hard links."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from support.site import Site

UV = Path(sysconfig.get_path("scripts")) / "uv"


class RealSite(Site):
    def __init__(self, machine, work, *requirements, installer="uv", python=sys.executable):
        self.machine, self.work, self.prefix = machine, work, machine.folder / "env"
        machine.set(UV_CACHE_DIR=work / "uv", FLAVORMAN_TORCH_INDEX=machine.folder / "no such index")
        machine.set(PATH=f"{UV.parent}:/usr/bin:/bin", VIRTUAL_ENV=None, FLAVORMAN_CACHE_DIR=work / "cache")
        without_pip = ["--without-pip"] if installer == "none" else []
        making = [UV, "venv", "-p", python] if installer == "uv" else [python, "-m", "venv", *without_pip]
        machine.execute(*making, self.prefix)
        self.python, self.folder = self.prefix / "bin/python", next(self.prefix.glob("lib/python*/site-packages"))
        if requirements:
            self.uv("install", *requirements)

    def uv(self, action, *words):
        self.machine.execute(UV, "pip", action, "--python", self.python, *words)

    def imports(self, source, **variables):
        command = [self.python, "-c", source]
        return subprocess.run(command, env=self.machine.environment(variables), capture_output=True).returncode == 0
