"""A tiny framework on MXNet. It squares matrices, and spreads them over the GPUs that it may use."""

import itertools
from array import array
from typing import Any

from flavorman import OUT
from squares import _mxnet  # from `flavorman stubs 'mxnet<2' -o squares/_mxnet.py`

Matrix = list[list[float]]

_CPU, _GPU = 1, 2

# The bound keeps out 2.0, whose functions differ. Within it, flavorman picks what suits the machine.
engine = _mxnet.load(version=">=1.4,<2")


def devices(gpus: list[int] | None = None) -> list[tuple[int, int]]:
    """The GPUs asked for, else all that the build can use, else the CPU."""
    engine.require_gpus(gpus or ())
    return [(_GPU, ordinal) for ordinal in gpus or engine.gpus] or [(_CPU, 0)]


def square_all(matrices: list[Matrix], gpus: list[int] | None = None) -> list[Matrix]:
    # MXNet only queues each product, so the devices work side by side until the results are read.
    queued = [_queue_square(*job) for job in zip(matrices, itertools.cycle(devices(gpus)))]
    return [_read(result, len(matrix)) for result, matrix in zip(queued, matrices, strict=True)]


def _queue_square(rows: Matrix, device: tuple[int, int]) -> Any:
    values = array("f", [value for row in rows for value in row])
    matrix = engine.call("MXNDArrayCreate", [len(rows), len(rows)], 2, *device, 0, OUT)
    engine.call("MXNDArraySyncCopyFromCPU", matrix, values, len(values))
    dot = engine.call("NNGetOpHandle", "dot", OUT)
    _, outputs = engine.call("MXImperativeInvoke", dot, 2, [matrix, matrix], OUT, OUT, 0, None, None)
    engine.check(engine.lib.MXNDArrayFree(matrix))
    return outputs[0]


def _read(matrix: Any, size: int) -> Matrix:
    values = array("f", [0] * size * size)
    engine.call("MXNDArraySyncCopyToCPU", matrix, values, len(values))
    engine.check(engine.lib.MXNDArrayFree(matrix))
    return [list(values[start : start + size]) for start in range(0, len(values), size)]
