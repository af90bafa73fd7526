"""What the benchmarks share: one environment with flavorman and its peers, and runs that take turns."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "native"), str(ROOT / "tests")]


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    output: str


class Bench:
    def __init__(self, folder, peers):
        self.folder, self.bin = folder, folder / "env/bin"
        self.python, self.flavorman = self.bin / "python", self.bin / "flavorman"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("FLAVORMAN_", "PYTHON"))}
        self.env |= {"FLAVORMAN_CACHE_DIR": str(folder / "cache"), "no_proxy": "127.0.0.1"}
        (folder / "tmp").mkdir()
        self.env["TMPDIR"] = str(folder / "tmp")
        self.run(sys.executable, "-m", "venv", folder / "env")
        self.run(self.python, "-m", "pip", "install", "--quiet", "--upgrade", "pip", ROOT, *peers)

    def run(self, *command, may_fail=False, **variables):
        environment = self.env | {name: str(value) for name, value in variables.items()}
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, status
            output.seek(0), errors.seek(0)
            if status and not may_fail:
                sys.exit(f"{command} failed:\n{errors.read()[-2000:]}")
            return Run(seconds, usage.ru_maxrss / 1024, output.read())


@contextmanager
def bench(*peers):
    with tempfile.TemporaryDirectory() as folder:
        yield Bench(Path(folder), peers)


def in_turns(rounds, **contestants):
    """Each contestant's results. They take turns in shuffled order, so that a busy moment costs them all alike."""
    results, order = {name: [] for name in contestants}, random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(contestants), len(contestants)):
            results[name].append(contestants[name]())
    return results


def medians(results, measure=lambda run: run.seconds):
    return {name: statistics.median(map(measure, runs)) for name, runs in results.items()}
