"""Records what a release writes and prints, for tests/front/test_released.py. Once for each release, from tests/:

    python -m support.released PYTHON released/COMMIT

PYTHON is an interpreter that has that release installed.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from make import ACME, build_driver

from support.machine import Machine
from support.shop import Shop, gpu_code
from support.site import Wheels

HOST = "cu124/sm_80,sm_61"
SMALL = ["-s", "-Wl,-z,noseparate-code,-z,norelro"]  # flags that keep the recorded libraries small

# Each command, and its exit status. Their order matters, as they share a cache.
COMMANDS = {
    "detect": 0,
    "list": 0,
    "list acme": 0,
    "resolve acme": 0,
    "resolve acme>9": 1,
    "resolve nothing": 1,
    "load acme": 0,
    "load acme>9": 1,
    "fetch acme --all": 0,
    "inspect mirror/acme-1.0-cu124.zip": 0,
    "manifest add new.toml mirror/acme-1.0-cpu.tar.gz --name acme": 0,
    "manifest check new.toml": 0,
    "env acme": 0,
    "lock acme --host cpu": 0,
    "fetch --lock flavorman.lock": 0,
    "check mirror": 0,
    "doctor": 1,
    "doctor acme": 1,
    "cache list": 0,
    "cache verify": 0,
    "cache prune --all --dry-run": 0,
}

SIGNATURES = """
import dataclasses, inspect
def parameters(function):
    return [f"{p.kind.name} {p.name}" + ("" if p.default is p.empty else f"={p.default!r}")
            for p in inspect.signature(function).parameters.values()]
public = {name: getattr(flavorman, name) for name in flavorman.__all__ if name != "Engine"}
public |= {f"Engine.{name}": getattr(flavorman.Engine, name) for name in ("call", "check", "require_gpus")}
show({name: parameters(value.__init__ if isinstance(value, type) else value) for name, value in public.items()
      if callable(value)})
"""


def shapes(value, path=""):
    """The path and type of each value in a JSON document, such as `.gpus[].sm: str`."""
    if isinstance(value, dict):
        return {shape for key, inner in value.items() for shape in shapes(inner, f"{path}.{key}")} | {path}
    if isinstance(value, list):
        return {shape for inner in value for shape in shapes(inner, f"{path}[]")} | {path}
    return {path} if value is None else {path, f"{path}: {type(value).__name__}"}


def json_shapes(machine, mirror):
    """The shapes of every command's --json, on a machine that gives most keys something to hold."""
    shutil.copytree(mirror, machine.work / "mirror")
    driver = build_driver(machine.folder / "driver", HOST)
    stub = build_driver(machine.folder / "stubs", INIT_STATUS=34)
    shop = Shop(machine.folder / "shop")
    shutil.copy(shop.library("libcudnn.so.9", gpu_code(sass=[80], ptx=[80])), driver)
    machine.set(FLAVORMAN_MANIFEST_PATH=machine.work / "mirror", LD_LIBRARY_PATH=f"{stub}:{driver}")
    machine.set(CUDA_VISIBLE_DEVICES="0,1")
    documents = {words: machine.json(*words.split(), status=status) for words, status in COMMANDS.items()}
    documents["resolve with an override"] = machine.json("resolve", "acme", ACME_LIBRARY_PATH=shop.engine())
    next(machine.cache.glob("v1/entries/*/files/include/acme.h")).unlink()
    documents["cache verify with damage"] = machine.json("cache", "verify", status=1)
    return {words: sorted(shapes(document) - {""}) for words, document in documents.items()}


def _publish(shop):
    """A build with a link, one with a file to keep, and a runtime: each is another form of cache entry."""
    real = shop.engine("lib/libacme.so.1", flags=SMALL)
    (real.parent / "libacme.so").symlink_to(real.name)
    shop.build(archive=shop.pack("acme-1.0-cpu.tar.gz", {"lib": real.parent, "include/acme.h": ACME / "acme.h"}))
    cudart = shop.library("libcudart.so.12", flags=SMALL)
    gpu = shop.engine(flavor="cu124", source=gpu_code(sass=[80], ptx=[80]), links=[cudart], flags=SMALL)
    members = {"lib/libacme.so": gpu, "include/acme.h": ACME / "acme.h", "share/data.bin": b"data"}
    shop.build(
        "cu124",
        archive=shop.pack("acme-1.0-cu124.zip", members),
        **{"sass": ["sm_80"], "ptx": ["compute_80"], "min_driver": "525", "glibcxx": "3.4.19"},
        **{"needs": ["libcudart.so.12>=12.4"], "keep": ["share/*"], "ignore": ["*.a"], "cpu_features": ["sse2"]},
        env={"ACME_DATA": "{root}/share"},
    )
    shop.build(version="0.9", yanked="it miscounts", api={"headers": [], "declarations": "int acme_check(void);"})
    shop.runtime("cudart-12.9.zip", cudart, cuda="12.9", version="12.9.79")


def _record_lock(machine, folder):
    """One lock holds a shipped engine, and one whose header lay beside its manifest and whose files are in a mirror."""
    shop = Shop(machine.folder / "shop")
    (shop.folder / "include").mkdir()
    shutil.copy(ACME / "acme.h", shop.folder / "include")
    cudart = shop.library("libcudart.so.12", flags=SMALL)
    shop.runtime("cudart-12.9.zip", cudart, cuda="12.9", url="https://example.org/cudart-12.9.zip")
    for flavor, keys in {"cpu": {}, "cu124": {"sass": ["sm_80"], "needs": ["libcudart.so.12"]}}.items():
        archive = shop.pack(f"acme-1.0-{flavor}.zip", {"lib/libacme.so": shop.engine(flavor=flavor, flags=SMALL)})
        shop.build(flavor, archive=archive, url=f"https://example.org/{archive.name}", **keys)
    machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder, FLAVORMAN_MIRROR=shop.folder)
    folder.mkdir()
    machine.run("lock", "acme", "xgboost", "--host", HOST, "-o", folder / "flavorman.lock")
    machine.run("fetch", "acme", "--lock", folder / "flavorman.lock", "--host", HOST, "--all", "--to", folder)


def _record_update(machine, folder):
    """The manifest lists version 1.0, and `update` adds 2.0 to the catalogue in the cache."""
    shop, wheels = Shop(folder), Wheels(Shop(machine.folder / "index"))
    shop.document |= {"packages": ["acme"], "api": {"declarations": "const char *acme_version(void);"}}
    listed, _ = (
        wheels.wheel("acme", version, {"acme/libacme.so": wheels.shop.engine(version=version, flags=SMALL)})
        for version in ("1.0", "2.0")
    )
    shop.build(archive=listed, url=None, library="acme/libacme.so")
    machine.set(FLAVORMAN_MANIFEST_PATH=folder, PIP_NO_INDEX=1, PIP_FIND_LINKS=wheels.folder, PIP_INDEX_URL=None)
    machine.run("update", "acme")
    for part in ("catalogue", "entries"):
        shutil.copytree(machine.cache / "v1" / part, folder / "cache/v1" / part)


def record(python, folder):
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(f"{scratch}/writer", python)
        _publish(shop := Shop(f"{scratch}/shop"))
        machine.set(FLAVORMAN_MANIFEST_PATH=shop.folder)
        machine.run("fetch", "acme", "--host", HOST, "--all", "--to", folder / "mirror")
        machine.run("fetch", "acme", "--host", HOST, "--all")
        shutil.copytree(machine.cache / "v1/entries", folder / "cache/v1/entries", symlinks=True)
        machine.run("manifest", "add", folder / "acme.toml", *sorted(folder.glob("mirror/acme-*")))
        _record_lock(Machine(f"{scratch}/locker", python), folder / "locked")
        _record_update(Machine(f"{scratch}/updater", python), folder / "updated")

        driver = build_driver(f"{scratch}/driver", HOST)
        (folder / "host.json").write_text(machine.run("detect", "--json", LD_LIBRARY_PATH=driver).stdout)
        printed = {
            "json": json_shapes(Machine(f"{scratch}/reader", python), folder / "mirror"),
            "signatures": machine.value(SIGNATURES),
            "catalogue": [b["file"] for e in Machine(scratch, python).json("list")["engines"] for b in e["builds"]],
        }
        (folder / "printed.json").write_text(json.dumps(printed, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]).absolute())
