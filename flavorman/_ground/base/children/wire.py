"""Encodes the messages between a parent and its child. Each is a marker, a length and a value.

Plain data is marshalled, and only other values are pickled. Importing pickle would double the time that a probe takes.
"""

import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Whatever the interpreter prints as it starts comes before the first marker, and is skipped.
_MARK = b"\0flavorman\0"
_LENGTH_BYTES = 8
_PROTOCOL = 4  # for both marshal and pickle; fixed, since the child may be another version of Python
_MARSHALLED, _PICKLED = b"m", b"p"

HEADER_SIZE = len(_MARK) + _LENGTH_BYTES


def encode(value: "Any") -> bytes:
    try:
        body = _MARSHALLED + marshal.dumps(value, _PROTOCOL)
    except ValueError:
        import pickle

        body = _PICKLED + pickle.dumps(value, _PROTOCOL)
    return _MARK + len(body).to_bytes(_LENGTH_BYTES, "little") + body


def decode(body: bytes) -> "Any":
    if body.startswith(_MARSHALLED):
        return marshal.loads(body[1:])
    import pickle

    return pickle.loads(body[1:])


def body_length(header: bytes | bytearray) -> int:
    return int.from_bytes(header[len(_MARK) : HEADER_SIZE], "little")


def take_bodies(received: bytearray) -> list[bytes]:
    """Removes the whole messages from the start of `received`, and returns them still encoded."""
    bodies = []
    while (start := received.find(_MARK)) >= 0:
        del received[:start]
        end = HEADER_SIZE + body_length(received)
        if len(received) < end:
            break
        bodies.append(bytes(received[HEADER_SIZE:end]))
        del received[:end]
    return bodies
