"""Builds a tiny model, on which ONNX Runtime is tested both as an engine and as a package."""

_FLOAT = 1


def _field(number: int, *content: bytes) -> bytes:
    """Encodes a protobuf field that holds text or a message of under 16 kB."""
    body = b"".join(content)
    high, low = divmod(len(body), 128)
    length = [low | 128, high] if high else [low]
    return bytes([number << 3 | 2, *length]) + body


def small_model() -> bytes:
    """Returns an ONNX model (IR 7, opset 13) of y = Conv(Neg(MatMul(x, x)), x), for one 2 by 2 image of floats.

    On a GPU, the model uses cuBLAS, one of ONNX Runtime's own kernels, and cuDNN.
    """

    def node(operator: bytes, output: bytes, *inputs: bytes) -> bytes:
        return _field(1, *(_field(1, name) for name in inputs), _field(2, output), _field(4, operator))

    def tensor(name: bytes, *shape: int) -> bytes:
        sizes = [_field(1, bytes([8, size])) for size in shape]
        return _field(1, name) + _field(2, _field(1, bytes([8, _FLOAT]), _field(2, *sizes)))

    nodes = node(b"MatMul", b"a", b"x", b"x"), node(b"Neg", b"b", b"a"), node(b"Conv", b"y", b"b", b"x")
    graph = *nodes, _field(2, b"g"), _field(11, tensor(b"x", 1, 1, 2, 2)), _field(12, tensor(b"y", 1, 1, 1, 1))
    return b"\x08\x07" + _field(7, *graph) + _field(8, b"\x10\x0d")
