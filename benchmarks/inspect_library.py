"""`flavorman inspect` on MXNet's 891 MB library, beside cuobjdump. It needs micromamba."""

from bench import bench, in_turns, medians

FETCH = """
from flavorman._ground.base.stderr import own_display
from flavorman._ground.manifests import read, shipped
from flavorman._ground.store.cache import cache
from flavorman._ground.store import fetcher
build = next(build for build in read.read_manifest(f"{shipped.SHIPPED}/mxnet.toml").builds if build.flavor == "cu112")
print(fetcher.Fetcher(cache.Cache(), own_display()).into_cache("mxnet", "mxnet", [build])[build].path(build.library))
"""

with bench() as b:
    b.run(
        "micromamba", "create", "-qy", "--no-deps", "-p", b.folder / "tools", "-c", "conda-forge", "cuda-cuobjdump=12"
    )
    library, cuobjdump = b.run(b.python, "-c", FETCH).output.strip(), b.folder / "tools/bin/cuobjdump"
    print(b.run(cuobjdump, "--version").output.splitlines()[-2])
    runs = in_turns(
        7, ours=lambda: b.run(b.flavorman, "inspect", library), theirs=lambda: b.run(cuobjdump, "--list-elf", library)
    )
    seconds, memory = medians(runs), medians(runs, lambda run: run.mebibytes)
    print(
        f"inspect: {seconds['ours']:.2f} s, {memory['ours']:.0f} MiB; cuobjdump: {seconds['theirs']:.2f} s, "
        f"{memory['theirs']:.0f} MiB: {seconds['theirs'] / seconds['ours']:.0f} times faster"
    )
