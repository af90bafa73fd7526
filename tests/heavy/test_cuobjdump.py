"""Every shipped GPU build for x86-64 Linux: `inspect`, the manifest and NVIDIA's cuobjdump agree."""

import re
import shutil
import subprocess

import pytest
from support.shop import shipped

from flavorman._engines.catalogue.find import engine_names
from flavorman._ground.base.stderr import own_display
from flavorman._ground.libraries.survey import survey
from flavorman._ground.store.archives.selection import is_library
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.fetcher import Fetcher

BUILDS = [
    (name, build)
    for name in engine_names()
    for build in shipped(name).builds
    if build.requirements.code_for("cuda") and re.search("linux.*x86_64", build.requirements.platform)
]


@pytest.mark.parametrize(("name", "build"), BUILDS, ids=[build.file for _, build in BUILDS])
def test_targets(machine, conda, name, build):
    code = build.requirements.code_for("cuda")
    # CUDA 13's stops at targets that it has dropped, and 12's knows none that came later.
    release = "12.2" if max(int(re.sub(r"\D", "", target)) for target in code.machine_code) < 100 else "13"
    cuobjdump = conda(f"cuobjdump{release}", "--no-deps", f"cuda-cuobjdump={release}") / "bin/cuobjdump"
    entry = Fetcher(Cache(), own_display()).into_cache(name, name, [build])[build]
    ours, theirs = {"sass": set(), "ptx": set()}, {"sass": set(), "ptx": set()}
    for library in (entry.path(inner) for inner in entry.files if ".so" in inner):
        found = machine.json("inspect", library)
        for kind, prefix, flag in (("sass", "sm", "--list-elf"), ("ptx", "compute", "--list-ptx")):
            listing = subprocess.run([cuobjdump, flag, library], capture_output=True, text=True).stdout
            theirs[kind] |= {f"{prefix}_{number}" for number in re.findall(r"\.sm_(\d+a?)\.", listing)}
            ours[kind] |= {target for target in found[kind] + found["partly"] if target.startswith(prefix)}
    whole = survey([entry.path(inner) for inner in entry.files if is_library(inner)])
    shutil.rmtree(entry.folder)
    assert ours == theirs and set(code.targets) <= theirs["sass"] | theirs["ptx"]
    assert code.targets == whole.gpu_code[0].targets
