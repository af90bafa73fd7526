"""Runs one small operation of a package on one device.

The package's own Python runs this file as a script, so it imports nothing from flavorman. Each operation checks its
result and where it ran, since many packages fall back to the CPU silently. With no GPU given, the same code runs on the
CPU, which is how it is tested.
"""

import importlib
import json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MATRIX = [[1.0, 2.0], [3.0, 4.0]]
SUM_OF_ITS_SQUARE = 54


def use(name: str) -> "Any":
    return importlib.import_module(name)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise RuntimeError(fault)


def require_sum(total: "Any") -> None:
    require(round(float(total)) == SUM_OF_ITS_SQUARE, f"a product that should sum to {SUM_OF_ITS_SQUARE} gave {total}")


def _torch_tensor(values: "Any", gpu: "int | None") -> "Any":
    return use("torch").tensor(values, device="cpu" if gpu is None else f"cuda:{gpu}")


def torch(gpu: "int | None") -> None:
    matrix = _torch_tensor(MATRIX, gpu)
    require_sum((matrix @ matrix).sum())
    image = matrix.reshape(1, 1, 2, 2)
    require(round(float(use("torch").conv2d(image, image))) == 30, "a convolution gave a wrong result")


def torchvision(gpu: "int | None") -> None:
    boxes, scores = _torch_tensor([[0.0, 0, 2, 2], [0, 0, 2, 2]], gpu), _torch_tensor([0.5, 0.9], gpu)
    require(use("torchvision").ops.nms(boxes, scores, 0.5).tolist() == [1], "nms gave a wrong result")


def torchaudio(gpu: "int | None") -> None:
    signal, poles, zeros = (_torch_tensor(values, gpu) for values in ([0.5, 0.0], [1.0, -0.5], [1.0, 0.0]))
    filtered = use("torchaudio").functional.lfilter(signal, poles, zeros)
    require(filtered.tolist() == [0.5, 0.25], "a filter gave a wrong result")


def bitsandbytes(gpu: "int | None") -> None:
    functional = use("bitsandbytes.functional")
    restored = functional.dequantize_blockwise(*functional.quantize_blockwise(_torch_tensor([1.0] * 4096, gpu)))
    require(round(float(restored.sum())) == 4096, "quantising gave a wrong result")


def xgboost(gpu: "int | None") -> None:
    module, numpy = use("xgboost"), use("numpy")
    device = "cpu" if gpu is None else f"cuda:{gpu}"
    settings: dict[str, object] = {"device": device}
    if module.__version__.startswith("1."):
        settings = {} if gpu is None else {"tree_method": "gpu_hist", "gpu_id": gpu}
    booster = module.train(settings, module.DMatrix(numpy.array(MATRIX), label=[0, 1]), 1)
    used = json.loads(booster.save_config())["learner"]["generic_param"].get("device", device)
    require(used == device, f"it trained on {used}")


def onnxruntime(gpu: "int | None") -> None:
    module = use("onnxruntime")
    options = module.SessionOptions()
    provider: Any = "CPUExecutionProvider"
    if gpu is not None:
        provider = "CUDAExecutionProvider", {"device_id": gpu}
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = module.InferenceSession(sys.stdin.buffer.read(), options, providers=[provider])
    session.disable_fallback()
    require(gpu is None or "CUDAExecutionProvider" in session.get_providers(), "it moved to the CPU")
    (result,) = session.run(None, {"x": use("numpy").array([[MATRIX]], "float32")})
    require(round(result.item()) == -160, f"a model that should give -160 gave {result.item()}")


def tensorflow(gpu: "int | None") -> None:
    module = use("tensorflow")
    module.config.set_soft_device_placement(False)
    device = "CPU:0" if gpu is None else f"GPU:{gpu}"
    with module.device(device):
        product = module.abs(module.matmul(MATRIX, MATRIX))
    require(product.device.endswith(device), f"it ran on {product.device}")
    require_sum(product.numpy().sum())


def jax(gpu: "int | None") -> None:
    module = use("jax")
    device = module.devices("cpu" if gpu is None else "cuda")[gpu or 0]
    matrix = module.device_put(use("numpy").array(MATRIX, "float32"), device)
    require_sum((matrix @ matrix).sum())


def cupy(gpu: "int | None") -> None:
    module = use("cupy")
    with module.cuda.Device(gpu):
        matrix = module.array(MATRIX)
        require_sum((matrix @ matrix).sum())


def faiss(gpu: "int | None") -> None:
    module, points = use("faiss"), use("numpy").array(MATRIX, "float32")
    index = module.IndexFlatL2(2)
    if gpu is not None:
        resources = module.StandardGpuResources()
        index = module.index_cpu_to_gpu(resources, gpu, index)
    index.add(points)
    require(index.search(points, 1)[1].tolist() == [[0], [1]], "a search gave a wrong result")


def catboost(gpu: "int | None") -> None:
    gpu_options = {} if gpu is None else {"task_type": "GPU", "devices": str(gpu), "gpu_ram_part": 0.1}
    model = use("catboost").CatBoostRegressor(iterations=1, silent=True, allow_writing_files=False, **gpu_options)
    require(model.fit(MATRIX * 4, [0, 1] * 4).tree_count_ == 1, "it grew no tree")


OPERATIONS = {
    operation.__name__: operation
    for operation in (
        *(torch, torchvision, torchaudio, bitsandbytes, xgboost, onnxruntime, tensorflow, jax, cupy, faiss, catboost),
    )
}

if __name__ == "__main__":
    try:
        OPERATIONS[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else None)
        outcome = None
    except Exception as error:
        outcome = " ".join(str(error).split())[:400] or type(error).__name__
    print("\nflavorman:" + json.dumps({"failure": outcome}), flush=True)
