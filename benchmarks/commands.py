"""`detect`, `resolve` and `doctor` with the simulated driver, beside a commit's: by default, the last release's."""

import sys

from bench import ROOT, bench, in_turns, medians
from make import build_driver

COMMIT = sys.argv[1] if sys.argv[1:] else "12c9b27"
COMMANDS = ("detect", "resolve xgboost", "resolve onnxruntime", "resolve tensorflow", "doctor")

with bench() as b:
    b.run("git", "clone", "--quiet", ROOT, "source")
    b.run("git", "-C", "source", "checkout", "--quiet", COMMIT)
    b.run(sys.executable, "-m", "venv", "earlier")
    b.run("earlier/bin/pip", "install", "--quiet", "./source")
    b.env["LD_LIBRARY_PATH"] = str(build_driver(b.folder / "driver", "cu129/sm_90"))
    b.env["VK_DRIVER_FILES"] = str(b.folder / "no-vulkan.json")

    def runner(program, command):
        return lambda: b.run(program, *command.split(), may_fail=command == "doctor")  # where it finds a problem

    for command in COMMANDS:
        seconds = medians(in_turns(51, now=runner(b.flavorman, command), then=runner("earlier/bin/flavorman", command)))
        now, then = seconds["now"], seconds["then"]
        print(f"{command}: {now * 1e3:.0f} ms, at {COMMIT} {then * 1e3:.0f} ms: {now / then:.2f} times")
