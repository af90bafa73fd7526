"""Random changes to a machine. After each, a start with the receipts of all before it must equal one with none."""

import json
import os
import random
import shutil
import sys

import pytest
from make import ACME, build_driver
from support.shop import Shop, at_load, gpu_code

START = """
import ctypes, json, os, sys
for path in filter(None, os.environ.get("FIRST", "").split(":")):
    ctypes.CDLL(path)
if late := os.environ.get("LATE"):
    os.environ["LD_LIBRARY_PATH"] = late
import flavorman
try:
    e = flavorman.load("acme")
    mapped = sorted({line.split()[-1] for line in open("/proc/self/maps") if os.environ["WORLD"] in line})
    warnings = [[warning.code, warning.message] for warning in e.warnings]
    seen = [e.version, e.flavor, e.source, e.path, e.gpus, warnings, dir(e.lib), os.environ.get("ACME_MODE"), mapped]
except flavorman.FlavormanError as error:
    seen = [error.code, error.message]
steps = ["flavorman._ground.starts." + step in sys.modules for step in ("helper", "portable_start")]
kind = "cold" if steps[0] else "portable" if steps[1] else "warm"
print(json.dumps([seen, kind]))
"""
STEPS = int(os.environ.get("STEPS", 18))
SEEDS = range(int(os.environ.get("SEEDS", 2)))


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Compiles, once, the forms that each kind of file can take."""
    shop = Shop(tmp_path_factory.mktemp("parts") / "shop")
    dependency, cudnn = shop.library("libdep.so.1"), shop.library("libcudnn.so.9")
    hosts = ("cu124/sm_80", "cu124/sm_80,sm_61", "cu118/sm_80")
    own_path = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../first:$ORIGIN/../second"]
    return {
        "driver": [
            *(build_driver(shop.scratch(), host) / "libcuda.so.1" for host in hosts),
            build_driver(shop.scratch(), INIT_STATUS=34) / "libcuda.so.1",
        ],
        "cudnn": [cudnn, *(shop.library(cudnn.name, gpu_code(sass=[target])) for target in (80, 90))],
        "dependency": [
            dependency,
            shop.library(dependency.name, "int other;"),
            shop.library(dependency.name, at_load("abort()")),
        ],
        "custom": [
            shop.engine(version="5", links=[dependency], flags=own_path, source="int acme_more(void) { return 1; }"),
            shop.engine(version="6", links=[cudnn], source=gpu_code(sass=[80], ptx=[80])),
        ],
    }


class World:
    def __init__(self, machine, shop, parts, seed):
        self.machine, self.shop, self.parts, self.random = machine, shop, parts, random.Random(seed)
        self.root = machine.folder / "world"
        cudnn, dependency = parts["cudnn"][0], parts["dependency"][0]
        shop.build("cpu", "1.0")
        shop.build("cpu", "2.0", links=[dependency], needs=[dependency.name])
        shop.build(
            "cu124", "2.0", links=[cudnn], needs=[f"{cudnn.name}>=9.3"], sass=["sm_80"], env={"ACME_MODE": "gpu"}
        )
        shop.runtime("cudnn.zip", cudnn, version="9.10", cuda="12.9")
        shop.runtime("dep.zip", dependency)
        machine.set(WORLD=machine.folder, LD_LIBRARY_PATH=f"{self.root}/a:{self.root}/b", PYTHONPATH=self.root / "site")
        machine.set(CUDA_HOME=self.root / "cuda", FLAVORMAN_MANIFEST_PATH=f"{self.root}/site-manifests:{shop.folder}")
        machine.set(LIBRARY_PATH=self.root / "compilers", CUDA_VISIBLE_DEVICES=None)
        self.put("b/libcuda.so.1", parts["driver"][0])
        self.put("tree/build/libacme.so", parts["custom"][0])
        self.put("tree/second/libdep.so.1", dependency)
        if seed % 2:
            machine.set(ACME_LIBRARY_PATH=self.root / "tree")

    def put(self, inner, content):
        """Writes a file in place with its old times, or by a rename; None removes it."""
        path = self.root / inner
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.stat() if path.exists() else None
        if content is None or self.random.random() < 0.5:
            path.unlink(missing_ok=True)
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
            if before:
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return inner, content

    def put_one(self, kind, *places):
        place = self.random.choice(places)
        is_removed = (self.root / place).exists() and self.random.random() < 0.5
        return self.put(place, None if is_removed else self.random.choice(self.parts[kind]))

    def toggle(self, variable, *values):
        value = None if variable in self.machine.env else self.random.choice(values)
        self.machine.set(**{variable: value})
        return variable, value

    def wheel_version(self):
        for old in self.root.glob("site/*.dist-info"):
            old.rmdir()
        (new := self.root / f"site/nvidia_cudnn_cu12-{self.random.choice(['9.1', '9.5'])}.dist-info").mkdir(
            parents=True
        )
        return new.name

    def edit_manifest(self):
        build = self.random.choice(self.shop.document["build"])
        build["yanked"] = not build.get("yanked")
        self.shop.save()
        return build["file"], build["yanked"]

    def shadow_manifest(self):
        text = (
            self.shop.manifest.read_text().replace('url = "', f'url = "{self.shop.folder}/').replace("sm_80", "sm_90")
        )
        return self.put(
            "site-manifests/acme.toml", None if (self.root / "site-manifests/acme.toml").exists() else text.encode()
        )[0]

    def header(self):
        extra = self.random.choice([b"", b"int acme_more(void);"])
        return self.put("tree/include/acme.h", self.random.choice([None, (ACME / "acme.h").read_bytes() + extra]))[0]

    def lose_an_entry(self):
        for library in sorted(self.machine.cache.glob("v1/entries/*/files/lib/*"))[:1]:
            library.unlink()
        return "damage"

    def change(self):
        loadable = [*self.parts["cudnn"], *self.parts["dependency"][:2]]
        changes = [
            lambda: self.put_one("driver", "a/libcuda.so.1", "b/libcuda.so.1", "late/libcuda.so.1"),
            lambda: self.put_one("dependency", "a/libdep.so.1", "b/libdep.so.1", "late/libdep.so.1"),
            lambda: self.toggle("FIRST", *loadable),
            lambda: self.toggle(*self.random.choice([("LATE", self.root / "late"), ("CUDA_VISIBLE_DEVICES", "1", "")])),
            lambda: self.toggle(*self.random.choice([("ACME_MODE", "mine"), ("ACME_FLAVOR", "cpu")])),
            self.lose_an_entry,
        ]
        if "ACME_LIBRARY_PATH" in self.machine.env:
            changes += 2 * [
                lambda: self.put_one("custom", "tree/build/libacme.so", "tree/lib/libacme.so"),
                lambda: self.put_one("dependency", "tree/first/libdep.so.1", "tree/second/libdep.so.1"),
                self.header,
            ]
        else:
            cudnn = [f"{place}/libcudnn.so.9" for place in ("a", "cuda/lib64", "site/nvidia/cudnn/lib")]
            changes += [*2 * [lambda: self.put_one("cudnn", *cudnn)], self.wheel_version, self.edit_manifest]
            changes += [self.shadow_manifest, lambda: self.put_one("custom", "compilers/libacme.so")]
        return self.random.choice(changes)()

    def start(self):
        return json.loads(self.machine.execute(sys.executable, "-W", "ignore", "-c", START).stdout)

    def start_without(self, *patterns):
        """Starts with these receipts hidden, and puts all of them back as they were."""
        folders = [self.machine.cache / "v1/receipts", self.machine.folder / f"tmp/flavorman-{os.geteuid()}"]
        for folder in folders:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            shutil.copytree(folder, f"{folder}.kept")
        for path in [path for pattern in patterns for path in self.machine.folder.glob(pattern)]:
            shutil.rmtree(path)
        started = self.start()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            os.rename(f"{folder}.kept", folder)
        return started


OF_THE_NODE = ("tmp/flavorman-*[0-9]", "cache/v1/receipts/*-[!_]*")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warm_or_portable_start_gives_what_a_cold_one_would(machine, shop, parts, no_real_driver, seed):
    world, history, kinds = World(machine, shop, parts, seed), [], []
    world.start()
    for _ in range(STEPS):
        kinds.append(world.start()[1])
        history.append(world.change())
        on_an_identical_machine, kind = world.start_without(*OF_THE_NODE)
        with_receipts, _ = world.start()
        with_none, last_kind = world.start_without(*OF_THE_NODE, "cache/v1/receipts")
        assert (on_an_identical_machine, with_receipts, last_kind) == (with_none, with_none, "cold"), history
        kinds.append(kind)
    assert kinds.count("warm") >= 3 and "portable" in kinds, "receipts were hardly ever in play"
