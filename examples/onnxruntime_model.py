"""Runs a small model, y = Relu(x @ w), through ONNX Runtime's C API."""

import struct
import sys

import flavorman

ort = flavorman.load("onnxruntime")
ffi, lib = ort.ffi, ort.lib
api = lib.OrtGetApiBase().GetApi(lib.ORT_API_VERSION)


def field(number, *content):
    """A protobuf field of under 128 bytes. A real program would read a .onnx file."""
    body = b"".join(content)
    return bytes([number << 3 | 2, len(body)]) + body


def model():
    row_of_two = field(2, field(1, b"\x08\x01", field(2, field(1, b"\x08\x01"), field(1, b"\x08\x02"))))
    graph = [
        field(1, field(1, b"x"), field(1, b"w"), field(2, b"h"), field(4, b"MatMul")),
        field(1, field(1, b"h"), field(2, b"y"), field(4, b"Relu")),
        field(2, b"g"),
        field(5, b"\x08\x02\x08\x02\x10\x01", field(8, b"w"), field(9, struct.pack("<4f", 1, -2, 3, -4))),
        field(11, field(1, b"x"), row_of_two),
        field(12, field(1, b"y"), row_of_two),
    ]
    return b"\x08\x07" + field(7, *graph) + field(8, b"\x10\x0d")


def make(kind, function, *arguments):
    """ONNX Runtime returns a status, and its result through a last argument."""
    result = ffi.new(f"{kind} **")
    ort.check(function(*arguments, result))
    return result[0]


def texts(*values):
    return [ffi.new("char[]", value.encode()) for value in values]


environment = make("OrtEnv", api.CreateEnv, lib.ORT_LOGGING_LEVEL_WARNING, b"example")
options = make("OrtSessionOptions", api.CreateSessionOptions)
if ort.gpus and "--cpu" not in sys.argv:
    cuda = make("OrtCUDAProviderOptionsV2", api.CreateCUDAProviderOptions)
    ort.check(api.UpdateCUDAProviderOptions(cuda, texts("device_id"), texts(str(ort.gpus[0])), 1))
    ort.check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda))
session = make("OrtSession", api.CreateSessionFromArray, environment, model(), len(model()), options)

values = ffi.new("float[]", [2, 1])
memory = make("OrtMemoryInfo", api.CreateCpuMemoryInfo, lib.OrtDeviceAllocator, lib.OrtMemTypeDefault)
floats = lib.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
x = make("OrtValue", api.CreateTensorWithDataAsOrtValue, memory, values, ffi.sizeof(values), [1, 2], 2, floats)
y = make("OrtValue", api.Run, session, ffi.NULL, texts("x"), [x], 1, texts("y"), 1)
answer = ffi.cast("float *", make("void", api.GetTensorMutableData, y))
print(f"onnxruntime {ort.version} {ort.flavor}:", list(answer[0:2]))

for release, handle in ((api.ReleaseValue, y), (api.ReleaseValue, x), (api.ReleaseSession, session)):
    release(handle)
