"""Defines the hooks for LightGBM."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._engines import Engine

package = "lightgbm"

_FLOAT32 = 0


def start_device(engine: "Engine", gpu: int) -> None:
    """Starts a GPU by running the self-test on it, since LightGBM has no call that lists its devices."""
    if engine.accelerator == "cuda":
        self_test(engine, gpu)


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Trains one small tree, and checks its predictions.

    The device needs no check, since LightGBM fails, and does not move to the CPU, if it cannot use the GPU.
    """
    ffi, lib, check = engine.ffi, engine.lib, engine.check
    where = "" if gpu is None else f" device_type=cuda gpu_device_id={gpu}"
    settings = f"verbosity=-1 learning_rate=1 min_data_in_leaf=1 min_data_in_bin=1{where}".encode()
    values, data, booster = ffi.new("float[]", [0, 1] * 4), ffi.new("void **"), ffi.new("void **")
    check(lib.LGBM_DatasetCreateFromMat(values, _FLOAT32, 8, 1, 1, settings, ffi.NULL, data))
    check(lib.LGBM_DatasetSetField(data[0], b"label", values, 8, _FLOAT32))
    check(lib.LGBM_BoosterCreate(data[0], settings, booster))
    check(lib.LGBM_BoosterUpdateOneIter(booster[0], ffi.new("int *")))
    result = ffi.new("double[2]")
    check(
        lib.LGBM_BoosterPredictForMat(
            booster[0], values, _FLOAT32, 2, 1, 1, 0, 0, -1, b"", ffi.new("int64_t *"), result
        )
    )
    if abs(result[0]) + abs(result[1] - 1) > 1e-3:
        raise RuntimeError(f"a tree that should predict 0 and 1 gave {result[0]} and {result[1]}")
