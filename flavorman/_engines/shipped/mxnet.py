"""Defines the hooks for Apache MXNet."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._engines import Engine
    from flavorman._ground.fit.judge import Compatibility
    from flavorman._ground.model.host import Host

package = "mxnet"
package_reads_variable = True

_CPU, _GPU, _FLOAT32 = 1, 2, 0


def version(engine: "Engine") -> str:
    number = engine.ffi.new("int *")
    engine.check(engine.lib.MXGetVersion(number))
    return f"{number[0] // 10000}.{number[0] // 100 % 100}.{number[0] % 100}"


def start_device(engine: "Engine", gpu: int) -> None:
    """Checks that MXNet counts this GPU. The GPU is not used, since MXNet's first use of one takes many seconds."""
    count = engine.ffi.new("int *")
    engine.check(engine.lib.MXGetGPUCount(count))
    if engine.accelerator == "cuda" and gpu >= count[0]:
        raise RuntimeError(f"MXGetGPUCount gives {count[0]}")


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Runs a matrix product (cuBLAS), a kernel of MXNet's own, and a convolution (cuDNN)."""
    ffi, lib, check = engine.ffi, engine.lib, engine.check

    def call(name: str, parameters: str, *arguments: "Any") -> None:
        # In 2.0, the plain names take the parameters of 1.x's ...Ex functions. The cast makes the call right whichever
        # version was declared.
        function = getattr(lib, name + "Ex" if version(engine).startswith("1.") else name)
        check(ffi.cast(f"int(*)({parameters})", function)(*arguments))

    device = (_CPU, 0) if gpu is None else (_GPU, gpu)

    def one_to_four(*shape: int) -> "Any":
        array, parameters = ffi.new("void **"), "uint32_t *, int, int, int, int, int, void **"
        call("MXNDArrayCreate", parameters, shape, len(shape), *device, 0, _FLOAT32, array)
        check(lib.MXNDArraySyncCopyFromCPU(array[0], ffi.new("float[]", [1, 2, 3, 4]), 4))
        return array[0]

    def expect(expected: "list[int]", name: str, *inputs: "Any", **settings: str) -> None:
        operator, count, outputs = ffi.new("void **"), ffi.new("int *"), ffi.new("void ***")
        check(lib.NNGetOpHandle(name.encode(), operator))
        keys, values = ([ffi.new("char[]", text.encode()) for text in texts] for texts in (settings, settings.values()))
        call(
            "MXImperativeInvoke",
            "void *, int, void **, int *, void ***, int, char **, char **, int **",
            *(operator[0], len(inputs), inputs, count, outputs, len(settings), keys, values, ffi.new("int **")),
        )
        result, kind, ordinal = ffi.new("float[]", len(expected)), ffi.new("int *"), ffi.new("int *")
        check(lib.MXNDArraySyncCopyToCPU(outputs[0][0], result, len(result)))
        check(lib.MXNDArrayGetContext(outputs[0][0], kind, ordinal))
        if [round(value, 2) for value in result] != expected or (kind[0], ordinal[0]) != device:
            raise RuntimeError(f"{name} gave {list(result)} on device {kind[0]}:{ordinal[0]}")

    matrix, image = one_to_four(2, 2), one_to_four(1, 1, 2, 2)
    expect([7, 10, 15, 22], "dot", matrix, matrix)
    expect([1, 4, 9, 16], "square", matrix)
    expect([30], "Convolution", image, one_to_four(1, 1, 2, 2), kernel="(2, 2)", num_filter="1", no_bias="True")


def _settings(compatibility: "Compatibility", host: "Host") -> "dict[str, tuple[str, str]]":
    """Turns operator fusion off if NVRTC is newer than the driver.

    MXNet fuses operators through NVRTC's PTX, which a driver older than NVRTC cannot read.
    """
    from flavorman._ground.accelerators.cuda import libraries, rules
    from flavorman._ground.fit.supply import code_of

    copies = [copy for soname, copy in compatibility.supply.providers.items() if libraries.stem(soname) == "nvrtc"]
    nvrtc = code_of(copies[0], compatibility.gpu_code) if copies and compatibility.gpu_code else None
    if not (nvrtc and host.gpus and rules.is_newer_than_driver(nvrtc, host)):
        return {}
    why = (
        f"MXNET_USE_FUSION=0 is set: operator fusion compiles with NVRTC {nvrtc.toolkit}, whose output {host.driver} "
        f"cannot read. Some models run slower without it; a driver for CUDA {nvrtc.toolkit} brings it back. Set the "
        "variable yourself to silence this."
    )
    return {"MXNET_USE_FUSION": ("0", why)}
