"""A user's machine in a folder: its own cache and environment, and flavorman run in real processes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "flavorman"]

_NOT_INHERITED = (
    *("FLAVORMAN_", "CUDA_", "CONDA_", "LD_", "MXNET_", "XGBOOST_", "LIBRARY_PATH", "NO_COLOR", "XDG_"),
    *("PYTHONDONTWRITEBYTECODE", "VK_", "GGML_", "HIP_", "HSA_", "ROCR_", "ROCM_", "LLAMA_", "VIRTUAL_ENV"),
)


class Machine:
    def __init__(self, folder, executable=sys.executable):
        self.folder, self.executable = Path(folder), executable
        self.prefix = []  # a command that starts flavorman on another machine
        self.cache = self.folder / "cache"
        self.work = self.folder / "work"
        for made in (self.work, self.folder / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.set(FLAVORMAN_CACHE_DIR=self.cache, TMPDIR=self.folder / "tmp", no_proxy="127.0.0.1,localhost")
        self.set(VK_DRIVER_FILES=self.folder / "no-vulkan.json", FLAVORMAN_TORCH_INDEX=self.folder / "no such index")
        self.set(FLAVORMAN_AMD_INDEX=self.folder / "no such index")

    def set(self, **variables):
        self.env = self.environment(variables)
        return self

    def environment(self, variables):
        return {name: str(value) for name, value in (self.env | variables).items() if value is not None}

    def start(self, *command, **variables):
        return subprocess.Popen(
            [str(word) for word in command],
            env=self.environment(variables),
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def execute(self, *command, status=0, timeout=900, **variables):
        with self.start(*command, **variables) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert "Traceback" not in errors, errors
        assert process.returncode == status, f"exit {process.returncode}\n{output}\n{errors}"
        return subprocess.CompletedProcess(command, status, output, errors)

    def run(self, *words, **options):
        return self.execute(*self.prefix, self.executable, "-m", "flavorman", *words, **options)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def error(self, *words, code, **options):
        """The message of a command that must fail with this code."""
        error = self.json(*words, status=1, **options)["error"]
        assert error["code"] == code, error
        return error["message"]

    def python(self, source, prefix=(), **options):
        return self.execute(*self.prefix, *prefix, self.executable, "-c", textwrap.dedent(source), **options)

    def value(self, source, **options):
        """What a script, which has flavorman imported, passes to `show`."""
        prelude = "import flavorman\ndef show(value):\n    import json; print(json.dumps(value))\n"
        return json.loads(self.python(prelude + textwrap.dedent(source), **options).stdout.splitlines()[-1])

    def install_for(self, python, platforms, *more):
        """Installs flavorman for another platform's Python, and returns the folder."""
        self.execute(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        target = [*(f"--platform={tag}" for tag in platforms), f"--python-version={python}", "--only-binary=:all:"]
        self.execute(sys.executable, "-m", "pip", "install", *target, "--target=site", *self.work.glob("*.whl"), *more)
        return self.work / "site"

    def entries(self):
        """The cache's artifacts, without its bindings."""
        return sorted(path for path in self.cache.glob("v1/entries/*") if not path.name.endswith("-api"))


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def warning(document, code):
    return next(each["message"] for each in document["warnings"] if each["code"] == code)


def squeezed(text):
    return " ".join(text.split())


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
