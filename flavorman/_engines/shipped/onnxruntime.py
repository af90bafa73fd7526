"""Defines the hooks for ONNX Runtime."""

from flavorman._ground.base.onnx_model import small_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._engines import Engine

package = "onnxruntime"
plugins = ("*onnxruntime_providers_cuda.*",)
opens_cuda_on_demand = True
_status_type = "OrtStatus *"

_FLOAT = 1


def _api(engine: "Engine") -> "Any":
    return engine.lib.OrtGetApiBase().GetApi(engine.lib.ORT_API_VERSION)


def _function_tables(engine: "Engine") -> "list[Any]":
    """Lists the structs of function pointers in which `Engine.call` looks up names."""
    api = _api(engine)
    getters = [getattr(api, name, None) for name in ("GetCompileApi", "GetModelEditorApi", "GetInteropApi")]
    return [api, engine.lib.OrtGetApiBase(), *filter(None, (getter() for getter in getters if getter))]


def _macros(pasted: str) -> str:
    """Returns the #defines that ONNX Runtime declares its functions with, for C that was pasted without them."""
    macros = [
        "ORT_API_STATUS(name, ...) OrtStatus *name(__VA_ARGS__)",
        "ORT_API(result, name, ...) result name(__VA_ARGS__)",
        "ORTCHAR_T char",
    ]
    return "".join(f"#define {macro}\n" for macro in macros) if "ORT_API" in pasted else ""


def _status_number(engine: "Engine", status: "Any") -> int:
    return int(_api(engine).GetErrorCode(status))


def _inputs_without_const(function: str) -> "list[int]":
    """Lists the positions of the parameters that are only read, although they are not declared const."""
    return [1] if function in ("CreateTensorWithDataAsOrtValue", "CreateTensorWithDataAndDeleterAsOrtValue") else []


def _wide_paths(function: str) -> "list[int]":
    """Lists the positions of the parameters that are UTF-16 paths on Windows."""
    from flavorman._engines.shipped.onnxruntime_paths import WIDE_PATHS

    return WIDE_PATHS.get(function, [])


def version(engine: "Engine") -> str:
    return str(engine.ffi.string(engine.lib.OrtGetApiBase().GetVersionString()).decode())


def error(engine: "Engine", status: "Any") -> "str | None":
    """Returns the message of the `OrtStatus *` that a call returned, and releases the status. NULL means success."""
    if not status:
        return None
    message = str(engine.ffi.string(_api(engine).GetErrorMessage(status)).decode(errors="replace"))
    _api(engine).ReleaseStatus(status)
    return message


def start_device(engine: "Engine", gpu: int) -> None:
    """Adds the CUDA provider to a session's options, which loads the provider and checks the GPU's ordinal."""
    if engine.accelerator == "cuda":
        _environment_and_options(engine, gpu)


def _create(engine: "Engine", kind: str, function: "Any", *arguments: "Any") -> "Any":
    """Calls a function whose last parameter receives a new object of type `kind`, and returns that object."""
    made = engine.ffi.new(f"{kind} **")
    engine.check(function(*arguments, made))
    return made[0]


def _texts(engine: "Engine", *values: str) -> "list[Any]":
    return [engine.ffi.new("char[]", value.encode()) for value in values]


def _environment_and_options(engine: "Engine", gpu: "int | None") -> "tuple[Any, Any]":
    api, check = _api(engine), engine.check
    environment = _create(engine, "OrtEnv", api.CreateEnv, engine.lib.ORT_LOGGING_LEVEL_ERROR, b"flavorman")
    options = _create(engine, "OrtSessionOptions", api.CreateSessionOptions)
    check(api.SetIntraOpNumThreads(options, 1))
    if gpu is not None:
        cuda = _create(engine, "OrtCUDAProviderOptionsV2", api.CreateCUDAProviderOptions)
        check(api.UpdateCUDAProviderOptions(cuda, _texts(engine, "device_id"), _texts(engine, str(gpu)), 1))
        check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda))
        # With this setting, a session fails if it cannot put a node on the GPU, and does not move the node to the CPU.
        check(api.AddSessionConfigEntry(options, b"session.disable_cpu_ep_fallback", b"1"))
    return environment, options


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Runs a small model, and checks its result."""
    ffi, api, model = engine.ffi, _api(engine), small_model()
    environment, options = _environment_and_options(engine, gpu)
    session = _create(engine, "OrtSession", api.CreateSessionFromArray, environment, model, len(model), options)
    memory = _create(engine, "OrtMemoryInfo", api.CreateCpuMemoryInfo, 0, 0)
    data = ffi.new("float[]", [1, 2, 3, 4])
    matrix = _create(engine, "OrtValue", api.CreateTensorWithDataAsOrtValue, memory, data, 16, [1, 1, 2, 2], 4, _FLOAT)
    result = _create(
        engine, "OrtValue", api.Run, session, ffi.NULL, _texts(engine, "x"), [matrix], 1, _texts(engine, "y"), 1
    )
    number = ffi.cast("float *", _create(engine, "void", api.GetTensorMutableData, result))[0]
    if round(number, 1) != -160:
        raise RuntimeError(f"a model that should give -160 gave {number}")
