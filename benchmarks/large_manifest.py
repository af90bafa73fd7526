"""`resolve` on 2,000 builds, beside 200. The manifest is read each time."""

import gc
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

from bench import in_turns, medians

import flavorman
from flavorman._ground.host.profile import host_from

HOST = host_from("cu124/sm_61,sm_86")
TOOLKITS = ["10.2", "11.2", "11.8", "12.4", "12.9", "13.0"]
BUILD = """
[[build]]
version = "1.{version}"
flavor = "cu{flavor}"
cuda = "{cuda}"
platform = "manylinux_2_17_x86_64"
library = "libacme.so"
file = "{number}.zip"
url = "{number}.zip"
sha256 = "{number:064x}"
size = 1000
sass = ["sm_{low}0", "sm_90"]
needs = ["libcudnn.so.9>=9.3", "libgomp.so.1"]
"""


def manifest(folder, count):
    builds = (
        BUILD.format(
            number=n, version=n // 6, cuda=TOOLKITS[n % 6], flavor=TOOLKITS[n % 6].replace(".", ""), low=5 + n % 4
        )
        for n in range(count)
    )
    (path := Path(folder) / f"{count}.toml").write_text('schema = 1\nname = "acme"\n' + "".join(builds))
    return path


def seconds(path):
    gc.collect()
    started = time.perf_counter()
    assert flavorman.resolve("acme", host=HOST, manifest=path).chosen
    return time.perf_counter() - started


def peak_memory(path):
    tracemalloc.start()
    seconds(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


with tempfile.TemporaryDirectory() as folder:
    small, large = manifest(folder, 200), manifest(folder, 2000)
    times = medians(in_turns(15, small=partial(seconds, small), large=partial(seconds, large)), float)
    print(
        f"time: {times['large'] * 1e3:.0f} ms and {times['small'] * 1e3:.0f} ms: "
        f"{times['large'] / times['small']:.1f} times"
    )
    most, least = peak_memory(large), peak_memory(small)
    print(f"memory: {most / 1e6:.1f} MB and {least / 1e6:.2f} MB: {most / least:.1f} times")
