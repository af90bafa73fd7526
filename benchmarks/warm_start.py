"""A warm start of XGBoost, beside a bare cffi script."""

from bench import bench, in_turns, medians
from make import build_driver

PRECOMPILE = """
import cffi
from flavorman._ground.manifests import read, shipped
(ffi := cffi.FFI()).cdef(read.read_manifest(f"{shipped.SHIPPED}/xgboost.toml").api.declarations)
ffi.set_source("bare", None)
ffi.emit_python_code("bare.py")
import bare
"""
BARE = "import os, bare; bare.ffi.dlopen({path!r}, os.RTLD_NOW | os.RTLD_NODELETE)"
OURS = "import flavorman; flavorman.load('xgboost')"
PRINT_PATH = "import flavorman; print(flavorman.load('xgboost').path)"

with bench() as b:
    b.run(b.python, "-c", PRECOMPILE)
    slow_driver = build_driver(b.folder / "slow", "cu129/sm_90", INIT_MILLISECONDS=2000)

    def script(source, **variables):
        b.run(b.python, "-c", source, **variables)
        return lambda: b.run(b.python, "-c", source, **variables)

    def path_under(**variables):
        return b.run(b.python, "-c", PRINT_PATH, **variables).output.strip()

    for label, variables in {
        "the CPU build": {},
        "the GPU build, with a driver whose cuInit takes 2 s": {"LD_LIBRARY_PATH": slow_driver},
        "XGBOOST_LIBRARY_PATH": {"XGBOOST_LIBRARY_PATH": path_under()},
    }.items():
        bare = BARE.format(path=path_under(**variables))
        seconds = medians(in_turns(200, ours=script(OURS, **variables), bare=script(bare, **variables)))
        ours, theirs = seconds["ours"], seconds["bare"]
        print(f"{label}: {ours * 1e3:.1f} ms, bare script {theirs * 1e3:.1f} ms: {ours / theirs:.2f} times")
