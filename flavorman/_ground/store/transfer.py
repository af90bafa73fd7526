"""Lets other threads read a file while it is being downloaded, so that hashing and inflating overlap the download."""

import hashlib
import io
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flavorman._ground.base import heartbeat
from flavorman._ground.store.faults import Cancelled, WrongBytes

CHUNK = 1 << 18  # small, since forty threads may each hold a few chunks


@dataclass
class Part:
    """The range of a file that one writer has yet to fill."""

    position: int
    end: int


class Transfer:
    """A file that is being downloaded, in one part or two."""

    def __init__(self, path: str, size: int, on_progress: Callable[[int], None], cancel: threading.Event) -> None:
        self.path, self.size, self.cancel = path, size, cancel
        self.parts = [Part(0, size)]
        self.on_progress = on_progress
        self._changed = threading.Condition()
        self._ended = False
        open(path, "wb").close()

    def split(self) -> Part:
        """Splits off the second half for another writer, and returns it. Call this before anything is written."""
        middle = self.size // 2
        self.parts = [Part(0, middle), Part(middle, self.size)]
        return self.parts[1]

    def write(self, part: Part, chunks: Iterable[bytes]) -> None:
        """Writes until the chunks run out or the part is full. Raises WrongBytes if the file would be too long."""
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
        """Marks that nothing more will be written, and wakes the readers."""
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def wait_for(self, offset: int) -> int:
        """Waits until the file is complete past `offset`, or never will be. Returns how far it is complete."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._complete_up_to() > offset)
            return self._complete_up_to()

    def _complete_up_to(self) -> int:
        return next((part.position for part in self.parts if part.position < part.end), self.size)


class Follower(io.FileIO):
    """Reads a transfer's file as it grows."""

    def __init__(self, transfer: Transfer) -> None:
        super().__init__(transfer.path)
        self._transfer = transfer

    def next_bytes(self, most: int) -> bytes:
        """Waits for data, and returns at most `most` bytes of it; none once the transfer has ended and all is read."""
        offset = self.tell()
        return self.read(max(0, min(most, self._transfer.wait_for(offset) - offset)))

    def exactly(self, length: int) -> bytes:
        """Waits for `length` bytes, and returns them. Returns fewer only if the transfer ends first."""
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
