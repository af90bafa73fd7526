"""Multiplies two matrices through TensorFlow's eager C API, which picks the device itself."""

import flavorman

tf = flavorman.load("tensorflow")
ffi, lib = tf.ffi, tf.lib
status = ffi.gc(lib.TF_NewStatus(), lib.TF_DeleteStatus)


def call(function, *arguments):
    """TensorFlow reports failure through a last argument."""
    result = function(*arguments, status)
    tf.check(status)
    return result


def matrix(rows):
    values = [value for row in rows for value in row]
    tensor = lib.TF_AllocateTensor(lib.TF_FLOAT, [len(rows), len(rows[0])], 2, 4 * len(values))
    ffi.cast("float *", lib.TF_TensorData(tensor))[0 : len(values)] = values
    handle = call(lib.TFE_NewTensorHandle, tensor)
    lib.TF_DeleteTensor(tensor)
    return handle


context = call(lib.TFE_NewContext, lib.TFE_NewContextOptions())
multiply = call(lib.TFE_NewOp, context, b"MatMul")
call(lib.TFE_OpAddInput, multiply, matrix([[1, 2, 3], [4, 5, 6]]))
call(lib.TFE_OpAddInput, multiply, matrix([[7, 8], [9, 10], [11, 12]]))
outputs = ffi.new("TFE_TensorHandle *[1]")
call(lib.TFE_Execute, multiply, outputs, ffi.new("int *", 1))
product = ffi.cast("float *", lib.TF_TensorData(call(lib.TFE_TensorHandleResolve, outputs[0])))

print(f"tensorflow {tf.version} {tf.flavor}:", list(product[0:4]))
