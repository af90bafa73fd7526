"""A file that is being filled while others read it, so that the transfer, hashing and inflating overlap."""

import hashlib
import io
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flavorman._ground.base import heartbeat
from flavorman._ground.store.faults import Cancelled, WrongBytes

CHUNK = 1 << 18  # forty threads may each hold a few


@dataclass
class Part:
    position: int
    end: int


class Transfer:
    def __init__(self, path: str, size: int, on_progress: Callable[[int], None], cancel: threading.Event) -> None:
        self.path, self.size, self.cancel = path, size, cancel
        self.parts = [Part(0, size)]
        self.on_progress = on_progress
        self._changed = threading.Condition()
        self._ended = False
        open(path, "wb").close()

    def split(self) -> Part:
        """Hands the second half to another writer. Call before anything is written."""
        middle = self.size // 2
        self.parts = [Part(0, middle), Part(middle, self.size)]
        return self.parts[1]

    def write(self, part: Part, chunks: Iterable[bytes]) -> None:
        """Writes until the chunks or the part end. More bytes than the whole should have are an error."""
        with open(self.path, "r+b") as file:
            file.seek(part.position)
            for chunk in chunks:
                if self.cancel.is_set() or self._ended:
                    raise Cancelled
                if part.position + len(chunk) > self.size:
                    raise WrongBytes(f"it is longer than the {self.size} bytes that the manifest gives")
                written = file.write(memoryview(chunk)[: part.end - part.position])
                file.flush()
                with self._changed:
                    part.position += written
                    self._changed.notify_all()
                self.on_progress(self.received)
                if part.position == part.end < self.size:
                    return

    @property
    def received(self) -> int:
        return self.size - sum(part.end - part.position for part in self.parts)

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def wait_for(self, offset: int) -> int:
        """Waits until the file is whole past `offset`, or never will be; returns how far it is whole."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._whole_to() > offset)
            return self._whole_to()

    def _whole_to(self) -> int:
        return next((part.position for part in self.parts if part.position < part.end), self.size)


class Follower(io.FileIO):
    """Reads a transfer's file as it grows."""

    def __init__(self, transfer: Transfer) -> None:
        super().__init__(transfer.path)
        self._transfer = transfer

    def next_bytes(self, most: int) -> bytes:
        offset = self.tell()
        return self.read(max(0, min(most, self._transfer.wait_for(offset) - offset)))

    def exactly(self, length: int) -> bytes:
        self._transfer.wait_for(self.tell() + length - 1)
        return self.next_bytes(length)


def sha256_of(transfer: Transfer) -> str:
    digest = hashlib.sha256()
    with Follower(transfer) as follower:
        while chunk := follower.next_bytes(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def sha256_of_file(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
            heartbeat.beat()
    return digest.hexdigest()
