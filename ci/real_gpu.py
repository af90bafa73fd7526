"""The check for a machine with a real NVIDIA GPU. It needs no network, only flavorman installed.

python ci/real_gpu.py [--acme MANIFEST] [--mirror DIR]

It holds `detect` against nvidia-smi, runs acme's kernel on each GPU and, given a mirror, trains XGBoost there.
With no nvcc on that machine, prepare both elsewhere:

    python native/make.py acme dist/acme
    flavorman fetch xgboost --host cu130/sm_90 --to dist/mirror
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import flavorman

ROOT = Path(__file__).resolve().parent.parent


def require(what, found, expected):
    print(f"{'ok' if found == expected else 'FAILED'}: {what}: {found}")
    if found != expected:
        sys.exit(f"expected {expected}")


def check_detection():
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    rows = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
    host = flavorman.detect()
    require("problems", host.problems, [])
    require("driver", host.driver and host.driver.version, rows[0][2])
    require(
        "GPUs",
        sorted((gpu.name, gpu.sm) for gpu in host.gpus),
        sorted((name, f"sm_{sm.replace('.', '')}") for name, sm, _ in rows),
    )
    return [gpu.index for gpu in host.gpus]


def check_kernel(manifest, gpus):
    acme = flavorman.load("acme", manifest=manifest, require_gpu=True)
    require(f"GPUs that acme {acme.flavor} covers", acme.gpus, gpus)
    values, result = [float(number) for number in range(1000)], acme.ffi.new("double *")
    for gpu in gpus:
        acme.check(acme.lib.acme_dot(values, values, len(values), gpu, result))
        require(f"the kernel on GPU {gpu}", result[0], sum(value * value for value in values))


def check_xgboost(mirror, gpus):
    os.environ["FLAVORMAN_MIRROR"] = mirror
    doctor = subprocess.run([sys.executable, "-m", "flavorman", "doctor", "xgboost", "--json"], stdout=subprocess.PIPE)
    expected = {"cpu": "passed"} | {f"gpu {gpu}": "passed" for gpu in gpus}
    require(
        "XGBoost's training, by the device in its saved configuration",
        json.loads(doctor.stdout)["engines"][0].get("tests"),
        expected,
    )
    example = subprocess.check_output([sys.executable, ROOT / "examples/xgboost_train.py"], text=True)
    require(example.partition(":")[0], example.partition(": ")[2].strip(), "[1.0, 20.0, 33.0]")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--acme", metavar="MANIFEST")
    parser.add_argument("--mirror", metavar="DIR")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FLAVORMAN_CACHE_DIR": f"{scratch}/cache", "FLAVORMAN_OFFLINE": "1"}
        gpus = check_detection()
        if not arguments.acme:
            subprocess.run([sys.executable, ROOT / "native/make.py", "acme", scratch], check=True)
        check_kernel(arguments.acme or f"{scratch}/acme.toml", gpus)
        if arguments.mirror:
            check_xgboost(os.path.abspath(arguments.mirror), gpus)
        else:
            print("not run: XGBoost, which needs --mirror")


if __name__ == "__main__":
    try:
        main()
    except (flavorman.FlavormanError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"FAILED: {error}")
