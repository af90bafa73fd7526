"""mxnet-cu112 from nginx on loopback, through pip and by URL, beside its peers; and with its runtimes."""

import os
import re
import shutil

from bench import bench, in_turns, medians
from support.nginx import nginx

from flavorman._ground.store.transfer import sha256_of_file

ROUNDS = 21
RATE = 25_000_000
FETCH = ["fetch", "mxnet==1.9.1", "--host", "cu112/sm_61"]
LARGEST = ["fetch", "tensorflow", "--host", "cu129/sm_90"]

# Fetches the given artifacts one call at a time, with no file split in two.
ONE_AFTER_ANOTHER = """
from flavorman._ground.base.stderr import own_display
from flavorman._engines.loader.context import context_for_this_process
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.fetcher import Fetcher
from flavorman._ground.store.transports import web
web._SPLIT_ABOVE = float("inf")
best = context_for_this_process("mxnet", host="cu112/sm_61").ranked_builds.ranked[0]
for artifact in (best.build, *best.supply.runtimes):
    Fetcher(Cache(), own_display()).into_cache("mxnet", "mxnet", [artifact])
"""

with bench("uv", "pooch") as b:
    mirror, target = b.folder / "mirror", b.folder / "target"
    for fetch in (FETCH, LARGEST):
        b.run(b.flavorman, *fetch, "--to", mirror)
    wheel = next(mirror.glob("mxnet_cu112*"))

    # The same manifest with no needs, so that only the engine's wheel is fetched. Its headers are bound as usual.
    alone = b.folder / "alone.toml"
    alone.write_text((mirror / "mxnet.toml").read_text().replace('"libcu', '#"libcu').replace('"libn', '#"libn'))

    # An index with that wheel, and a manifest that names no place for it, as the shipped ones do not.
    (page := mirror / "simple/mxnet-cu112/index.html").parent.mkdir(parents=True)
    page.write_text(f'<a href="/{wheel.name}#sha256={sha256_of_file(wheel)}">{wheel.name}</a>')
    by_name = b.folder / "by-name.toml"
    by_name.write_text(re.sub(r"(?m)^url = .*\n", "", alone.read_text()))

    def afresh(*command, **variables):
        def run():
            shutil.rmtree(target, ignore_errors=True)
            os.sync()
            return b.run(*command, FLAVORMAN_CACHE_DIR=target, **variables)

        return run

    with nginx(mirror, b.folder / "open") as (url, _):
        link = f"{url}/{wheel.name}"
        install = ["install", "--no-deps", "--target", target]
        uv = [b.bin / "uv", "pip", *install, "--no-cache", "--no-config", "--python", b.python]
        from_index = ["--index-url", f"{url}/simple", "mxnet-cu112==1.9.1"]
        only_that_index = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{url}/simple"}
        b.env = {name: value for name, value in b.env.items() if not name.startswith(("PIP_", "UV_"))} | only_that_index
        pooch = (
            f"import pooch; pooch.retrieve({link!r}, {sha256_of_file(wheel)!r}, path={str(target)!r}, "
            "processor=pooch.Unzip())"
        )
        runs = in_turns(
            ROUNDS,
            flavorman=afresh(b.flavorman, *FETCH, "--manifest", by_name),
            uv=afresh(*uv, *from_index),
            flavorman_by_url=afresh(b.flavorman, *FETCH, "--manifest", alone, FLAVORMAN_MIRROR=url),
            uv_by_url=afresh(*uv, "--no-index", link),
        ) | in_turns(
            3,
            pip=afresh(b.python, "-m", "pip", *install, "--no-cache-dir", *from_index),
            pooch_by_url=afresh(b.python, "-c", pooch),
        )
        seconds = medians(runs)
        for name, results in runs.items():
            beside = "uv_by_url" if name.endswith("by_url") else "uv"
            print(
                f"{name}: {seconds[name]:.2f} s ({min(results).seconds:.2f} to {max(results).seconds:.2f}), "
                f"{seconds[name] / seconds[beside]:.2f} times {beside}, "
                f"{max(run.mebibytes for run in results):.0f} MiB"
            )
        for fetch in (FETCH, LARGEST):
            everything = afresh(b.flavorman, *fetch, FLAVORMAN_MIRROR=url)()
            print(f"{fetch[1]} with its runtimes: {everything.seconds:.1f} s, {everything.mebibytes:.0f} MiB")

    with nginx(mirror, b.folder / "limited", RATE) as (url, _):
        together = afresh(b.flavorman, *FETCH, FLAVORMAN_MIRROR=url)()
        in_order = afresh(b.python, "-c", ONE_AFTER_ANOTHER, FLAVORMAN_MIRROR=url)()
        print(
            f"at {RATE // 10**6} MB/s a connection: {together.seconds:.1f} s ({together.mebibytes:.0f} "
            "MiB), one after another "
            f"{in_order.seconds:.1f} s: {in_order.seconds / together.seconds:.1f} times faster"
        )
