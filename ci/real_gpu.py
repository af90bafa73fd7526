"""The check for a machine with a real NVIDIA GPU. It needs no network, only flavorman installed.

python ci/real_gpu.py [--acme MANIFEST] [--mirror DIR] [--python EXE]

It holds `detect` against nvidia-smi, runs acme's kernel on each GPU, starts it as a new node would, holds `check`
against `check --run`, and runs the self-test of each engine in the mirror.
A step that fails does not stop the rest.
With no nvcc on that machine, prepare the inputs elsewhere:

    python native/make.py acme dist/acme                                 a few megabytes, and all that it needs
    flavorman fetch xgboost --host cu130/sm_90 --to dist/mirror          optional; any engines will do
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import flavorman

ROOT = Path(__file__).resolve().parent.parent


def require(holds, fault):
    if not holds:
        raise RuntimeError(fault)


def check_detection(host):
    """nvidia-smi lists the physical GPUs and the kernel's driver, which a process need not see as they are."""
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version,mig.mode.current", "--format=csv,noheader"]
    rows = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
    require(host.gpus and not host.problems, f"flavorman sees {host}, with the problems {host.problems}")
    cards = [(name, f"sm_{capability.replace('.', '')}") for name, capability, _, _ in rows]
    seen = [(gpu.name.partition(" MIG ")[0], gpu.sm) for gpu in host.gpus]
    sees_a_part = "CUDA_VISIBLE_DEVICES" in os.environ or any(mig == "Enabled" for *_, mig in rows)
    agrees = set(seen) <= set(cards) if sees_a_part else sorted(seen) == sorted(cards)
    require(agrees, f"flavorman sees {seen}, and nvidia-smi {cards}")
    ours, kernels = ([int(part) for part in version.split(".")] for version in (host.driver.version or "0", rows[0][2]))
    require(ours >= kernels, f"flavorman sees {host.driver}, and nvidia-smi {rows[0][2]}")  # cuda-compat's is newer
    return f"{host}, {host.driver}"


def check_kernel(manifest, gpus, scratch):
    if not manifest:
        subprocess.run([sys.executable, ROOT / "native/make.py", "acme", scratch], check=True)
    acme = flavorman.load("acme", manifest=manifest or f"{scratch}/acme.toml", require_gpu=True)
    require(acme.gpus == gpus, f"acme {acme.flavor} covers the GPUs {acme.gpus} of {gpus}")
    values, result = [float(number) for number in range(1000)], acme.ffi.new("double *")
    for gpu in gpus:
        acme.check(acme.lib.acme_dot(values, values, len(values), gpu, result))
        require(result[0] == sum(value * value for value in values), f"GPU {gpu} gave {result[0]}")
    return f"{acme.flavor} on the GPUs {gpus}"


def check_portable_start(manifest, gpus, scratch):
    """The real driver must answer a second time as it did the first."""
    load = f"flavorman.load('acme', manifest={manifest or f'{scratch}/acme.toml'!r})"
    script = f"import flavorman, sys; print(({load}.gpus, 'flavorman._engines.starts.cold' in sys.modules))"
    for _ in range(2):
        for folder in Path(scratch).glob("cache/v1/receipts/*-[!_]*"):
            shutil.rmtree(folder)
        started = time.monotonic()
        told = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"TMPDIR": scratch}, text=True)
    require(told.strip() == str((gpus, False)), f"its GPUs, and whether it needed a helper: {told}")
    return f"{time.monotonic() - started:.2f} s, with no helper"


def check_engine(manifest, gpus):
    """An engine's self-test checks its result, and where it ran."""
    command = [sys.executable, "-m", "flavorman", "doctor", manifest.stem, "--manifest", manifest, "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    engine = report.get("engines", [{}])[0]
    expected = {"cpu": "passed"} | {f"gpu {gpu}": "passed" for gpu in gpus}
    findings = [finding["message"] for finding in report.get("findings", [])]
    require(gpus and engine.get("tests") == expected, f"{engine.get('tests')} {findings or report.get('error', '')}")
    return f"{engine['choice']} on the GPUs {gpus}"


def check_packages(python):
    """A verdict from the bytes must say what an operation on each GPU then shows."""
    command = [sys.executable, "-m", "flavorman", "check", "--json", *(["--python", python] if python else [])]
    read, run = (json.loads(subprocess.run(command + more, stdout=subprocess.PIPE).stdout) for more in ([], ["--run"]))
    require("packages" in read and "packages" in run, read.get("error") or run.get("error"))
    foretold, told, wrong = {each["name"]: each for each in read["packages"]}, [], []
    for report in run["packages"]:
        verdict = foretold[report["name"]]
        for gpu, result in report["tests"].items():
            if result != "not run":
                told.append(f"{report['name']} {report['version']} ({verdict['verdict']}) {result} on {gpu}")
                if (result == "passed") != (int(gpu.split()[1]) in verdict["gpus"]):
                    wrong.append(f"{told[-1]}: {[reason['message'] for reason in report['reasons']]}")
    require(not wrong, "; ".join(wrong))
    require(told, "no installed package has an operation to run; name a Python that has one with --python")
    return "; ".join(told)


def passes(title, check, *arguments):
    try:
        print(f"ok: {title}: {check(*arguments)}", flush=True)
    except Exception as error:
        print(f"FAILED: {title}: {error}", flush=True)
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--acme", metavar="MANIFEST")
    parser.add_argument("--mirror", metavar="DIR", type=Path)
    parser.add_argument("--python", metavar="EXE", help="the one that has torch, JAX or the like")
    arguments = parser.parse_args()
    manifests = sorted(arguments.mirror.resolve().glob("*.toml")) if arguments.mirror else []
    if arguments.mirror and not manifests:
        parser.error(f"{arguments.mirror} holds no manifest; make it with `flavorman fetch --to`")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FLAVORMAN_CACHE_DIR": f"{scratch}/cache", "FLAVORMAN_OFFLINE": "1"}
        host = flavorman.detect()
        gpus = [gpu.index for gpu in host.gpus]
        results = [
            passes("detection", check_detection, host),
            passes("acme's kernel", check_kernel, arguments.acme, gpus, scratch),
            passes("a portable start", check_portable_start, arguments.acme, gpus, scratch),
            passes("packages", check_packages, arguments.python),
        ]
        if arguments.mirror:
            os.environ["FLAVORMAN_MIRROR"] = str(arguments.mirror.resolve())
        results += [passes(manifest.stem, check_engine, manifest, gpus) for manifest in manifests]
    print(f"{sum(results)} of {len(results)} steps passed.")
    return not all(results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except flavorman.FlavormanError as error:
        sys.exit(f"FAILED: {error}")
