"""Starts of GPU builds in a new container, beside a warm start; and the files that each touches. Needs strace."""

import itertools
import os
import re

from bench import bench, in_turns, medians
from make import build_driver

HOST = "cu129/sm_90"
UNSHARE = ["unshare", "--mount", "--uts", *([] if os.geteuid() == 0 else ["--map-root-user"])]

with bench() as b:
    numbers = itertools.count()
    b.env["LD_LIBRARY_PATH"] = str(build_driver(b.folder / "driver", HOST))

    def new_node():
        return [*UNSHARE, "sh", "-c", f'hostname node-{next(numbers)}; exec "$@"', "-"]

    def starts_of(engine, *tracer):
        """The cache serves as the image's too, where no receipt of it is read."""
        load = [*tracer, b.python, "-W", "ignore", "-c", f"import flavorman; flavorman.load({engine!r})"]
        b.run(b.flavorman, "fetch", engine, "--host", HOST)
        b.run(*load)

        def from_an_image():
            own_cache = b.folder / f"own-{next(numbers)}"
            return b.run(*new_node(), *load, FLAVORMAN_SHARED_CACHE=b.folder / "cache", FLAVORMAN_CACHE_DIR=own_cache)

        return {"warm": lambda: b.run(*load), "portable": lambda: b.run(*new_node(), *load), "image": from_an_image}

    for engine, rounds in (("xgboost", 101), ("tensorflow", 11)):
        seconds = medians(in_turns(rounds, **starts_of(engine)))
        trace = b.folder / "trace"
        for kind, start in starts_of(engine, "strace", "-f", "-e", "trace=%file", "-o", trace).items():
            start()
            # All in this folder would be on a file server: the environment and the caches.
            paths = re.findall(rf'(?m)^[^"]*"({re.escape(str(b.folder))}/(?!driver|tmp)[^"]*)"', trace.read_text())
            print(
                f"{engine}, {kind}: {seconds[kind] * 1e3:.0f} ms, {seconds[kind] / seconds['warm']:.2f} times a warm "
                f"start; {len(paths)} calls on {len(set(paths))} paths"
            )
