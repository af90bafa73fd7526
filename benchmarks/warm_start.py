"""A warm start of XGBoost, beside a bare cffi script and cuda-pathfinder."""

from bench import bench, in_turns, medians
from make import build_driver

PRECOMPILE = """
import cffi
from flavorman._catalogue import read, shipped
(ffi := cffi.FFI()).cdef(read.read_manifest(f"{shipped.SHIPPED}/xgboost.toml").api.declarations)
ffi.set_source("bare", None)
ffi.emit_python_code("bare.py")
import bare
"""
BARE = "import os, bare; bare.ffi.dlopen({path!r}, os.RTLD_NOW | os.RTLD_NODELETE)"
OURS = "import flavorman; flavorman.load('xgboost')"
PEER = "import cuda.pathfinder; cuda.pathfinder.load_nvidia_dynamic_lib('cudart')"
TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"

# The engine's own dlopen is timed where it happens, and taken off; so is setting that timer up.
LESS_DLOPEN = """
import time
start = time.perf_counter()
import _cffi_backend
before = time.perf_counter()
class FFI(_cffi_backend.FFI):
    def dlopen(self, *arguments):
        global start
        before = time.perf_counter()
        library = super().dlopen(*arguments)
        start += time.perf_counter() - before
        return library
_cffi_backend.FFI = FFI
start += time.perf_counter() - before
import flavorman; flavorman.load('xgboost')
print(time.perf_counter() - start)
"""

with bench("cuda-pathfinder", "nvidia-cuda-runtime-cu12") as b:
    path = b.run(b.python, "-c", "import flavorman; print(flavorman.load('xgboost').path)").output.strip()
    b.run(b.python, "-c", PRECOMPILE)
    quick = {"LD_LIBRARY_PATH": build_driver(b.folder / "quick", "cu129/sm_90")}
    slow = {"LD_LIBRARY_PATH": build_driver(b.folder / "slow", "cu129/sm_90", INIT_MILLISECONDS=2000)}

    def script(source, **variables):
        b.run(b.python, "-c", source, **variables)
        return lambda: b.run(b.python, "-c", source, **variables)

    whole = medians(in_turns(200, ours=script(OURS), bare=script(BARE.format(path=path))))
    print(
        f"whole process: {whole['ours'] * 1e3:.1f} ms, bare script {whole['bare'] * 1e3:.1f} ms: "
        f"{whole['ours'] / whole['bare']:.2f} times"
    )

    runs = in_turns(
        100,
        peer=script(TIMED.format(PEER)),
        plain=script(LESS_DLOPEN),
        driver=script(LESS_DLOPEN, **quick),
        slow_driver=script(LESS_DLOPEN, **slow),
        override=script(LESS_DLOPEN, XGBOOST_LIBRARY_PATH=path),
    )
    inside = medians(runs, lambda run: float(run.output))
    peer = inside.pop("peer")
    for name, seconds in inside.items():
        print(
            f"in process, {name}: {seconds * 1e3:.2f} ms, cuda-pathfinder {peer * 1e3:.0f} ms: "
            f"{peer / seconds:.0f} times less"
        )
