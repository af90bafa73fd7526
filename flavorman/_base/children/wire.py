"""How a parent and its child talk: pickled values, each behind a mark and its length."""

import pickle

# Whatever the interpreter prints as it starts comes before the first mark, and is passed over.
_MARK = b"\0flavorman\0"
_LENGTH_BYTES = 8
_PROTOCOL = 4  # the child may be another version of Python

HEADER_SIZE = len(_MARK) + _LENGTH_BYTES


def encode(value: object) -> bytes:
    body = pickle.dumps(value, _PROTOCOL)
    return _MARK + len(body).to_bytes(_LENGTH_BYTES, "little") + body


def body_length(header: bytes | bytearray) -> int:
    return int.from_bytes(header[len(_MARK) : HEADER_SIZE], "little")


def take_bodies(received: bytearray) -> list[bytes]:
    """Removes the whole messages from the start of `received`, and returns them still pickled."""
    bodies = []
    while (start := received.find(_MARK)) >= 0:
        del received[:start]
        end = HEADER_SIZE + body_length(received)
        if len(received) < end:
            break
        bodies.append(bytes(received[HEADER_SIZE:end]))
        del received[:end]
    return bodies
