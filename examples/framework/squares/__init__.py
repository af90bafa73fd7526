"""A tiny framework on MXNet. It squares matrices, and spreads them over the GPUs that it may use."""

import itertools

import flavorman

_CPU, _GPU = 1, 2

# The bound keeps out 2.0, whose functions differ. Within it, flavorman picks what suits the machine.
engine = flavorman.load("mxnet", version=">=1.4,<2")
_ffi, _lib = engine.ffi, engine.lib


def devices(gpus=None):
    """The GPUs asked for, else all that the build can use, else the CPU."""
    engine.require_gpus(gpus or ())
    return [(_GPU, ordinal) for ordinal in gpus or engine.gpus] or [(_CPU, 0)]


def square_all(matrices, gpus=None):
    # MXNet only queues each product, so the devices work side by side until the results are read.
    queued = [_queue_square(*job) for job in zip(matrices, itertools.cycle(devices(gpus)))]
    return [_read(result, len(matrix)) for result, matrix in zip(queued, matrices, strict=True)]


def _queue_square(rows, device):
    array, dot, outputs = _ffi.new("NDArrayHandle *"), _ffi.new("OpHandle *"), _ffi.new("NDArrayHandle **")
    values = _ffi.new("float[]", [value for row in rows for value in row])
    engine.check(_lib.MXNDArrayCreate([len(rows), len(rows)], 2, *device, 0, array))
    engine.check(_lib.MXNDArraySyncCopyFromCPU(array[0], values, len(values)))
    engine.check(_lib.NNGetOpHandle(b"dot", dot))
    inputs, count = [array[0], array[0]], _ffi.new("int *")
    engine.check(_lib.MXImperativeInvoke(dot[0], 2, inputs, count, outputs, 0, _ffi.NULL, _ffi.NULL))
    engine.check(_lib.MXNDArrayFree(array[0]))
    return outputs[0][0]


def _read(array, size):
    values = _ffi.new("float[]", size * size)
    engine.check(_lib.MXNDArraySyncCopyToCPU(array, values, len(values)))
    engine.check(_lib.MXNDArrayFree(array))
    return [list(values[start : start + size]) for start in range(0, len(values), size)]
