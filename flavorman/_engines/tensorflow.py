"""TensorFlow."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._opening import Engine

package = "tensorflow"
opens_cuda_on_demand = True

_FLOAT = 1


def version(engine: "Engine") -> str:
    return str(engine.ffi.string(engine.lib.TF_Version()).decode())


def error(engine: "Engine", status: "Any") -> "str | None":
    """`status` is the TF_Status * that the call was given."""
    failed = engine.lib.TF_GetCode(status)
    return str(engine.ffi.string(engine.lib.TF_Message(status)).decode(errors="replace")) if failed else None


def self_test(engine: "Engine", gpu: "int | None") -> None:
    ffi, lib = engine.ffi, engine.lib
    status = lib.TF_NewStatus()

    def call(function: "Any", *arguments: "Any") -> "Any":
        result = function(*arguments, status)
        engine.check(status)
        return result

    device = "device:CPU:0" if gpu is None else f"device:GPU:{gpu}"
    tensor = lib.TF_AllocateTensor(_FLOAT, [2, 2], 2, 16)
    ffi.cast("float *", lib.TF_TensorData(tensor))[0:4] = [1, 2, 3, 4]
    matrix = call(lib.TFE_NewTensorHandle, tensor)
    operation = call(lib.TFE_NewOp, call(lib.TFE_NewContext, lib.TFE_NewContextOptions()), b"MatMul")
    call(lib.TFE_OpSetDevice, operation, f"/{device}".encode())
    call(lib.TFE_OpAddInput, operation, matrix)
    call(lib.TFE_OpAddInput, operation, matrix)
    call(lib.TFE_Execute, operation, result := ffi.new("TFE_TensorHandle **"), ffi.new("int *", 1))
    ran_on = ffi.string(call(lib.TFE_TensorHandleBackingDeviceName, result[0])).decode()
    product = list(ffi.cast("float *", lib.TF_TensorData(call(lib.TFE_TensorHandleResolve, result[0])))[0:4])
    if product != [7, 10, 15, 22] or not ran_on.endswith(device):
        raise RuntimeError(f"a matrix product meant for {device} gave {product} on {ran_on}")
