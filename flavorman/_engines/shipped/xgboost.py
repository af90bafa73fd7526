"""Defines the hooks for XGBoost."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._engines import Engine

package = "xgboost"
_functions_without_status = ("XGCommunicatorGetRank", "XGCommunicatorGetWorldSize", "XGCommunicatorIsDistributed")


def version(engine: "Engine") -> str:
    numbers = engine.ffi.new("int[3]")
    engine.lib.XGBoostVersion(numbers, numbers + 1, numbers + 2)
    return ".".join(map(str, numbers))


def _inputs_without_const(function: str) -> "list[int]":
    """Lists the positions of the parameters that are only read, although they are not declared const."""
    return [2, 3] if function == "XGBoosterBoostOneIter" else []


def start_device(engine: "Engine", gpu: int) -> None:
    """Starts a GPU by running the self-test on it.

    XGBoost has no call that lists its devices, and picks a device only when it trains.
    """
    if engine.accelerator == "cuda":
        self_test(engine, gpu)


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Trains one small tree, and checks its predictions and the device that trained it."""
    ffi, lib, check = engine.ffi, engine.lib, engine.check
    data, booster = ffi.new("void **"), ffi.new("void **")
    check(lib.XGDMatrixCreateFromMat([0.0, 1.0] * 4, 8, 1, float("nan"), data))
    check(lib.XGDMatrixSetFloatInfo(data[0], b"label", [0.0, 1.0] * 4, 8))
    check(lib.XGBoosterCreate(data, 1, booster))
    parameters = {"eta": "1", "lambda": "0"}
    if gpu is not None:
        before_2 = version(engine).startswith("1.")
        parameters |= {"tree_method": "gpu_hist", "gpu_id": str(gpu)} if before_2 else {"device": f"cuda:{gpu}"}
    for name, value in parameters.items():
        check(lib.XGBoosterSetParam(booster[0], name.encode(), value.encode()))
    check(lib.XGBoosterUpdateOneIter(booster[0], 0, data[0]))

    length, result = ffi.new("uint64_t *"), ffi.new("float **")
    check(lib.XGBoosterPredict(booster[0], data[0], 0, 0, 0, length, result))
    if abs(result[0][0]) + abs(result[0][1] - 1) > 1e-3:
        raise RuntimeError(f"a tree that should predict 0 and 1 gave {result[0][0]} and {result[0][1]}")
    # XGBoost moves to the CPU with only a warning; its configuration shows where it ran.
    config = ffi.new("char **")
    check(lib.XGBoosterSaveJsonConfig(booster[0], length, config))
    places = (f'"device":"cuda:{gpu}"', f'"gpu_id":"{gpu}"')
    if gpu is not None and not any(place in ffi.string(config[0]).decode() for place in places):
        raise RuntimeError(f"it was asked for GPU {gpu}, and trained on the CPU")
