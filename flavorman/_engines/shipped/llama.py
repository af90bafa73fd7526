"""Defines the hooks for llama.cpp."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._engines import Engine
    from flavorman._engines.hooks.reading import VariableSetting
    from flavorman._ground.fit.judge import Compatibility
    from flavorman._ground.model.host import Host
    from flavorman._ground.model.manifest import Build

# llama.cpp's own releases have each backend as a plugin, and look for plugins only beside the program.
plugins = ("*ggml-cuda.*", "*ggml-hip.*", "*ggml-vulkan.*", "*ggml-metal.*", "*ggml-cpu*")
_plugin_loader = "ggml_backend_load_all_from_path"
_functions_also_in = ("ggml*.dll",)

_BACKENDS = {"cuda": "CUDA", "rocm": "ROCm", "vulkan": "Vulkan", "metal": "MTL"}  # ggml's prefixes of device names
# The side of the test matrix; from 32 up, ggml hands a product to BLAS, which only then opens more libraries.
_SIDE = 64
_F32 = 0


def _settings(compatibility: "Compatibility", host: "Host") -> "dict[str, VariableSetting]":
    """Returns the variables that keep llama.cpp to the devices that this build can use.

    Left alone, ggml takes every device that it finds, including integrated ones and ones that it has no code for.
    """
    settings: dict[str, VariableSetting] = {}
    used = compatibility.accelerator
    if compatibility.requirements.code_for("vulkan"):
        settings["GGML_VK_VISIBLE_DEVICES"] = _vulkan_devices(compatibility.devices if used == "vulkan" else [], host)
    shown = len(host.gpus) if used == "cuda" else sum(each.api == used for each in host.devices)
    has_wrong_override = any(problem.code == "wrong-override" for problem in host.problems)
    is_in_part = len(compatibility.devices) < shown or has_wrong_override
    if used == "rocm" and is_in_part:  # HIP crashes at start-up on a GPU that it cannot use
        why = "HIP_VISIBLE_DEVICES is set, so that llama.cpp sees only the AMD GPUs that it can use; they count from 0."
        settings["HIP_VISIBLE_DEVICES"] = ",".join(map(str, compatibility.devices)), why
    elif used == "cuda" and is_in_part:
        # This affects only llama.cpp's programs. Hiding the other GPUs would hide them from the whole process.
        settings["LLAMA_ARG_DEVICE"] = ",".join(f"CUDA{index}" for index in compatibility.devices), None
    elif used == "cpu" and any(device.api != "vulkan" for device in compatibility.refused):
        settings["LLAMA_ARG_DEVICE"] = "none", None
    return settings


def _vulkan_devices(indexes: list[int], host: "Host") -> "VariableSetting":
    """Returns the value for GGML_VK_VISIBLE_DEVICES, with a warning if it drops a device that the user listed."""
    from flavorman._ground.accelerators.vulkan.detector import devices_listed_by_user

    kinds = {device.index: device.kind for device in host.devices if device.api == "vulkan"}

    def why_left_out(index: int) -> str:
        if index not in kinds:
            return "does not exist, is hidden by the scheduler, or is a card that is listed already"
        return "only imitates a GPU on the processor" if kinds[index] == "software" else "this build is not run on"

    value = ",".join(map(str, indexes)) or "none"
    left_out = [
        f"device {index}, which {why_left_out(index)}"
        for index in devices_listed_by_user() or []
        if index not in indexes
    ]
    why = (
        f"GGML_VK_VISIBLE_DEVICES is changed to {value}, so llama.cpp does not use Vulkan {'; and '.join(left_out)}. "
        "`flavorman detect` lists the devices."
    )
    return value, why if left_out else None


def _slow_on_the_cpu(build: "Build", host: "Host") -> "str | None":
    """Explains why a build is slow on this processor, or returns None if it is not."""
    if build.channel != "conda-forge" or "avx2" not in host.cpu_features:
        return None
    return (
        "conda-forge builds it with SSE3 alone, which is 2 to 10 times slower than this processor could be. In a "
        "checkout of llama.cpp, run `cmake -B build -DBUILD_SHARED_LIBS=ON && cmake --build build --config Release`, "
        "and set LLAMA_LIBRARY_PATH to that checkout."
    )


def start_device(engine: "Engine", gpu: int) -> None:
    """Starts a device by running the self-test on it.

    Listing it would not be enough: ggml lists a Vulkan device long before it first uses it, and ends the process if
    that use fails.
    """
    self_test(engine, gpu)


def self_test(engine: "Engine", gpu: "int | None") -> None:
    """Multiplies two matrices on the given GPU, or on each CPU backend."""
    ffi, lib = engine.ffi, engine.lib
    devices = [lib.ggml_backend_dev_get(index) for index in range(lib.ggml_backend_dev_count())]
    by_name = {ffi.string(lib.ggml_backend_dev_name(device)).decode(): device for device in devices}
    if gpu is None:
        names = ["CPU", *(["BLAS"] if "BLAS" in by_name else [])]
    else:
        # ggml numbers only the devices that are visible to it. Under CUDA, all devices stay visible.
        number = gpu if engine.accelerator == "cuda" else engine.devices.index(gpu)
        names = ["Metal" if "Metal" in by_name else f"{_BACKENDS[engine.accelerator]}{number}"]
    for name in names:
        if name not in by_name:
            raise RuntimeError(f"it has no device {name}, only {', '.join(by_name) or 'none'}")
        _multiply(engine, by_name[name], name)


def _multiply(engine: "Engine", device: "Any", name: str) -> None:
    """Runs a matrix product on one device, and checks the result.

    The graph is given to a single backend, so it cannot move to another.
    """
    ffi, lib, count = engine.ffi, engine.lib, _SIDE * _SIDE
    backend = lib.ggml_backend_dev_init(device, ffi.NULL)
    if not backend:
        raise RuntimeError(f"its device {name} cannot be started")
    context = lib.ggml_init(ffi.new("struct ggml_init_params *", {"mem_size": 1 << 20, "no_alloc": True})[0])
    matrix = lib.ggml_new_tensor_2d(context, _F32, _SIDE, _SIDE)
    product, graph = lib.ggml_mul_mat(context, matrix, matrix), lib.ggml_new_graph(context)
    lib.ggml_build_forward_expand(graph, product)
    if not lib.ggml_backend_alloc_ctx_tensors(context, backend):
        raise RuntimeError(f"its device {name} gave it no memory")
    values = ffi.new("float[]", [index // _SIDE % 3 for index in range(count)])
    lib.ggml_backend_tensor_set(matrix, values, 0, ffi.sizeof(values))
    status = lib.ggml_backend_graph_compute(backend, graph)
    lib.ggml_backend_tensor_get(product, values, 0, ffi.sizeof(values))
    if status or list(values) != [_SIDE * (index // _SIDE % 3) * (index % _SIDE % 3) for index in range(count)]:
        raise RuntimeError(f"a matrix product on {name} gave a wrong result (status {status})")
