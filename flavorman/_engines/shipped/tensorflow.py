"""Defines the hooks for TensorFlow."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._engines import Engine
    from flavorman._engines.hooks.reading import VariableSetting
    from flavorman._ground.fit.judge import Compatibility
    from flavorman._ground.model.host import Host

package = "tensorflow"
opens_cuda_on_demand = True
_status_type = "TF_Status *"

_FLOAT = 1


def version(engine: "Engine") -> str:
    return str(engine.ffi.string(engine.lib.TF_Version()).decode())


def error(engine: "Engine", status: "Any") -> "str | None":
    """Returns the message in the `TF_Status *` that a call was given, or None if the call succeeded."""
    failed = engine.lib.TF_GetCode(status)
    return str(engine.ffi.string(engine.lib.TF_Message(status)).decode(errors="replace")) if failed else None


def _settings(compatibility: "Compatibility", host: "Host") -> "dict[str, VariableSetting]":
    """Returns the variable that makes TensorFlow keep every GPU.

    Left alone, it would drop a small GPU that has a larger one beside it, and renumber the rest.
    """
    return {"TF_MIN_GPU_MULTIPROCESSOR_COUNT": ("1", None)} if len(compatibility.devices) > 1 else {}


def _inputs_without_const(function: str) -> "list[int]":
    """Lists the positions of the parameters that are only read, although they are not declared const."""
    return [3] if function == "TF_NewTensor" else []


def _new_status(engine: "Engine") -> "Any":
    return engine.ffi.gc(engine.lib.TF_NewStatus(), engine.lib.TF_DeleteStatus)


def _status_number(engine: "Engine", status: "Any") -> int:
    return int(engine.lib.TF_GetCode(status))


def start_device(engine: "Engine", gpu: int) -> None:
    """Runs one operation on the GPU.

    If TensorFlow lacks a library or ignores the GPU, it only says so in its log, and then has no such device.
    """
    if engine.accelerator == "cuda":
        _run(engine, gpu, ["Softmax"])


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Runs a matrix product (cuBLAS), a generated kernel, one that nvcc compiled, and a convolution (cuDNN)."""
    _run(engine, gpu, ["MatMul", "Exp", "Softmax", "Conv2D"])


def _run(engine: "Engine", gpu: "int | None", operations: list[str]) -> None:
    """Runs these operations, and checks each result and the device that produced it."""
    ffi, lib = engine.ffi, engine.lib
    status = lib.TF_NewStatus()

    def call(function: "Any", *arguments: "Any") -> "Any":
        result = function(*arguments, status)
        engine.check(status)
        return result

    options = lib.TFE_NewContextOptions()
    if gpu is not None:
        config = _config_for(gpu)
        call(lib.TFE_ContextOptionsSetConfig, options, config, len(config))
    context = call(lib.TFE_NewContext, options)
    device = "device:CPU:0" if gpu is None else "device:GPU:0"

    def one_to_four(*shape: int) -> "Any":
        tensor = lib.TF_AllocateTensor(_FLOAT, shape, len(shape), 16)
        ffi.cast("float *", lib.TF_TensorData(tensor))[0:4] = [1, 2, 3, 4]
        return call(lib.TFE_NewTensorHandle, tensor)

    def expect(expected: "list[float]", name: str, *inputs: "Any") -> None:
        operation = call(lib.TFE_NewOp, context, name.encode())
        call(lib.TFE_OpSetDevice, operation, f"/{device}".encode())
        for handle in inputs:
            call(lib.TFE_OpAddInput, operation, handle)
        if name == "Conv2D":
            lib.TFE_OpSetAttrIntList(operation, b"strides", [1, 1, 1, 1], 4)
            lib.TFE_OpSetAttrString(operation, b"padding", b"VALID", 5)
        result = ffi.new("TFE_TensorHandle **")
        call(lib.TFE_Execute, operation, result, ffi.new("int *", 1))
        ran_on = ffi.string(call(lib.TFE_TensorHandleBackingDeviceName, result[0])).decode()
        data = ffi.cast("float *", lib.TF_TensorData(call(lib.TFE_TensorHandleResolve, result[0])))
        values = [round(value, 1) for value in data[0 : len(expected)]]
        if values != expected or not ran_on.endswith(device):
            raise RuntimeError(f"{name}, meant for {device}, gave {values} on {ran_on}")

    matrix = one_to_four(2, 2)
    results_and_inputs: dict[str, tuple[list[float], list[Any]]] = {
        "MatMul": ([7, 10, 15, 22], [matrix, matrix]),
        "Exp": ([2.7, 7.4, 20.1, 54.6], [matrix]),
        "Softmax": ([0.3, 0.7, 0.3, 0.7], [matrix]),
        "Conv2D": ([30], [one_to_four(1, 2, 2, 1), one_to_four(2, 2, 1, 1)]),
    }
    for name in operations:
        result, inputs = results_and_inputs[name]
        expect(result, name, *inputs)


def _config_for(gpu: int) -> bytes:
    """Returns a serialised ConfigProto that sets allow_growth, and makes only this GPU visible.

    Left alone, TensorFlow takes nearly all of each GPU's memory, drops a small GPU that has a larger one beside it, and
    renumbers the rest. A GPU that is the only visible one is always kept, as GPU:0.
    """
    ordinal = str(gpu).encode()
    gpu_options = bytes([4 << 3, 1, 5 << 3 | 2, len(ordinal)]) + ordinal
    return bytes([6 << 3 | 2, len(gpu_options)]) + gpu_options
