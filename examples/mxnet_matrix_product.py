"""Multiplies two matrices through MXNet's C API, on a GPU if there is one that a build can use."""

import sys

import flavorman

CPU, GPU = 1, 2

mx = flavorman.load("mxnet", version="<2")  # 2.0 gives these functions other parameters
ffi, lib = mx.ffi, mx.lib
device = (GPU, mx.gpus[0]) if mx.gpus and "--cpu" not in sys.argv else (CPU, 0)


def matrix(rows):
    handle = ffi.new("NDArrayHandle *")
    mx.check(lib.MXNDArrayCreate([len(rows), len(rows[0])], 2, *device, 0, handle))
    values = ffi.new("float[]", [value for row in rows for value in row])
    mx.check(lib.MXNDArraySyncCopyFromCPU(handle[0], values, len(values)))
    return ffi.gc(handle[0], lib.MXNDArrayFree)


left, right = matrix([[1, 2, 3], [4, 5, 6]]), matrix([[7, 8], [9, 10], [11, 12]])

dot, count, outputs = ffi.new("OpHandle *"), ffi.new("int *"), ffi.new("NDArrayHandle **")
mx.check(lib.NNGetOpHandle(b"dot", dot))
mx.check(lib.MXImperativeInvoke(dot[0], 2, [left, right], count, outputs, 0, ffi.NULL, ffi.NULL))
product = ffi.new("float[4]")
mx.check(lib.MXNDArraySyncCopyToCPU(outputs[0][0], product, 4))
mx.check(lib.MXNDArrayFree(outputs[0][0]))

print(f"mxnet {mx.version} {mx.flavor}:", list(product))
