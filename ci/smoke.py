"""Tries flavorman on this machine, and prints a short report that you can paste into an issue.

    python ci/smoke.py

It installs flavorman's wheel in a temporary environment, and loads each engine that has a build for this platform.
Then it installs a real package there, checks it, and undoes that install. Each engine and the package run a small
operation on every GPU that they can use. Nothing is left behind.

It needs only Python 3.10 or later and pip's package index. Engines for a GPU can take several gigabytes, so name some
with --engine if that is too much. The exit status is 1 if any step fails.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
PACKAGE = "xgboost"  # It has wheels for every platform, and GPU code where there can be any.
LONGEST_DETAIL = 400  # characters


class StepFailed(Exception):
    pass


class Skipped(Exception):
    pass


class Trial:
    """A temporary environment with its own cache, and the steps that are run in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.engines: list[str] = []
        self.python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self.variables = os.environ | {"FLAVORMAN_CACHE_DIR": str(folder / "cache"), "PYTHONUTF8": "1"}
        self.variables.pop("PYTHONPATH", None)

    def execute(self, *command: object) -> "subprocess.CompletedProcess[str]":
        words = [str(word) for word in command]
        return subprocess.run(
            words, cwd=self.folder, env=self.variables, capture_output=True, encoding="utf-8", errors="replace"
        )

    def require_success(self, *command: object) -> str:
        result = self.execute(*command)
        if result.returncode:
            raise StepFailed(result.stderr.strip()[-LONGEST_DETAIL:] or f"exit status {result.returncode}")
        return result.stdout.strip()

    def flavorman(self, *arguments: str) -> Any:
        """Returns the JSON that a command prints. An error in it fails the step."""
        result = self.execute(self.python, "-m", "flavorman", *arguments, "--json")
        if not result.stdout.startswith("{"):
            raise StepFailed(result.stderr.strip()[-LONGEST_DETAIL:] or f"exit status {result.returncode}")
        document = json.loads(result.stdout)
        if "error" in document:
            raise StepFailed(f"[{document['error']['code']}] {document['error']['message']}")
        return document

    def install_flavorman(self, wheel: Path | None) -> str:
        self.require_success(sys.executable, "-m", "venv", self.folder / "venv")
        if not wheel:
            self.require_success(self.python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", CHECKOUT)
            (wheel,) = (self.folder / "dist").glob("*.whl")
        self.require_success(self.python, "-m", "pip", "install", f"{wheel.resolve()}[conda]")
        return self.require_success(self.python, "-m", "flavorman", "--version")

    def detect(self) -> str:
        host = self.flavorman("detect")
        found = [f"{host['os']} {host['arch']}"]
        if host["driver"]:
            found.append(f"driver {host['driver']['version']} (CUDA {host['driver']['cuda']})")
        found += [f"{gpu['name']} ({gpu['sm']})" for gpu in host["gpus"]]
        found += [f"{device['name']} ({device['api']})" for device in host.get("devices", [])]
        found += [f"[{problem['code']}] {problem['message']}" for problem in host["problems"]]
        return ", ".join(found)

    def list_engines(self) -> str:
        self.engines = [each["name"] for each in self.flavorman("list")["engines"]]
        return ", ".join(self.engines)

    def states_of_builds(self, engine: str) -> set[str]:
        """Returns `chosen`, `runs` or the reason against it, for each build for this platform."""
        (listed,) = self.flavorman("list", engine)["engines"]
        return {build["here"] for build in listed["builds"]} - {"platform"}

    def load(self, engine: str) -> str:
        if engine == "llama" and not self.states_of_builds(engine):
            self.flavorman("update", engine)  # The catalogue has its builds only for x86-64 Linux.
        states = self.states_of_builds(engine)
        if "chosen" not in states:
            raise Skipped(f"no build fits this machine ({', '.join(sorted(states)) or 'platform'})")
        loaded = self.flavorman("load", engine)
        (tested,) = self.flavorman("doctor", engine)["engines"]
        parts = [f"{loaded['version']} {loaded['flavor']} on {loaded['accelerator']}"]
        parts += [f"{device} {result}" for device, result in tested["tests"].items()]
        parts += [f"[{warning['code']}]" for warning in loaded["warnings"]]
        if "failed" in tested["tests"].values():
            raise StepFailed(", ".join(parts))
        return ", ".join(parts)

    def install_and_check(self) -> str:
        self.flavorman("install", PACKAGE, "--yes")
        (report,) = self.flavorman("check", PACKAGE, "--run")["packages"]
        parts = [f"{report['name']} {report['version']} has the verdict {report['verdict']}"]
        parts += [f"{device} {result}" for device, result in report["tests"].items()]
        parts += [f"[{reason['code']}]" for reason in report["reasons"]]
        if report["verdict"] == "broken" or "failed" in report["tests"].values():
            raise StepFailed(", ".join(parts))
        self.require_success(self.python, "-c", f"import {PACKAGE}")
        return ", ".join(parts)

    def undo(self) -> str:
        removed = self.flavorman("install", "--undo", "--yes")["removed"]
        if self.execute(self.python, "-c", f"import {PACKAGE}").returncode == 0:
            raise StepFailed(f"{PACKAGE} can still be imported")
        return f"{len(removed)} packages removed"


def passes(title: str, step: Callable[[], str], trial: Trial) -> bool:
    """Runs a step, and prints its row of the report with no path of this machine in it."""
    started = time.monotonic()
    try:
        result, detail = "ok", step()
    except Skipped as why:
        result, detail = "skipped", str(why)
    except StepFailed as why:
        result, detail = "FAILED", str(why)
    except Exception as error:  # The report is most useful on a machine where something unforeseen happens.
        result, detail = "FAILED", f"{type(error).__name__}: {error}".replace("\\\\", "\\")
    detail = " ".join(detail.replace(str(trial.folder), "TEMP").replace(str(Path.home()), "~").split())
    detail = detail[:LONGEST_DETAIL].replace("|", "/").encode("ascii", "replace").decode()
    print(f"| {title} | {result} | {time.monotonic() - started:.0f} | {detail} |", flush=True)
    return result != "FAILED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--wheel", type=Path, help="flavorman's wheel; by default it is built from this checkout")
    parser.add_argument("--engine", action="append", metavar="NAME", help="load only this engine; may be repeated")
    arguments = parser.parse_args()
    print(f"Smoke test on {platform.platform()} with Python {platform.python_version()}\n")
    print("| Step | Result | Seconds | Details |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="smoke-", ignore_cleanup_errors=True) as folder:
        trial = Trial(Path(folder).resolve())
        if not passes("install flavorman", partial(trial.install_flavorman, arguments.wheel), trial):
            return 1
        results = [passes("detect", trial.detect, trial), passes("list", trial.list_engines, trial)]
        for engine in arguments.engine or trial.engines:
            results.append(passes(f"load {engine}", partial(trial.load, engine), trial))
        results.append(passes(f"install and check {PACKAGE}", trial.install_and_check, trial))
        results.append(passes("undo", trial.undo, trial))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
