"""Manages the memory that an engine may write to during a call.

A C declaration does not say how much a function writes through a pointer. So each value is followed by guard bytes,
which reveal an overrun, and then by unused memory, so that the overrun damages nothing. The unused memory costs only
address space until it is written to.
"""

import _cffi_backend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The arena holds the values of OUT first, then copies of other arguments. The rest of it is unused.
_OUTPUTS_END, _COPIES_END, _ARENA_SIZE = 1 << 16, 1 << 20, 64 << 20
_ALIGNMENT = 64

# An engine may read an array of pointers before it fills it, and must then find NULL.
_GUARD, _GUARD_OF_POINTERS = b"\xa5" * 256, bytes(256)

_ffi: "Any" = _cffi_backend.FFI()
_unused: "list[CallMemory]" = []  # the pool, which grows to the largest number of calls that have run at once


class Shape:
    """A description of a value to allocate: its pointer type, its size in bytes, and the message for an overrun."""

    def __init__(self, ctype: "Any", size: int, overrun_message: str) -> None:
        self.ctype, self.size, self.overrun_message = ctype, size, overrun_message


class _Slot:
    """One allocated value, followed by its guard bytes."""

    def __init__(self, start: "Any", shape: Shape) -> None:
        self.shape, self.pointer = shape, _ffi.cast(shape.ctype, start)
        self.guard = _GUARD_OF_POINTERS if shape.ctype.item.kind == "pointer" else _GUARD
        self.guard_buffer = _ffi.buffer(start + shape.size, len(self.guard))
        self.guard_buffer[:] = self.guard
        self.value = _ffi.buffer(start, shape.size)
        self.bytes_taken = (shape.size + len(self.guard) + _ALIGNMENT) // _ALIGNMENT * _ALIGNMENT


class CallMemory:
    """An arena for the outputs and copied arguments of one call at a time. Later calls reuse it."""

    def __init__(self) -> None:
        try:
            self._arena = _ffi.new("char[]", _ARENA_SIZE)
        except MemoryError:  # the job's address space is limited
            self._arena = _ffi.new("char[]", 2 * _COPIES_END)
        self._next_output, self._next_copy = 0, _OUTPUTS_END
        self._in_use: list[_Slot] = []
        # Output slots from earlier calls, by offset and shape.
        self._outputs: dict[tuple[int, Shape], tuple[_Slot, Any, bytes]] = {}
        self.may_be_kept = False  # whether the call returns a handle, which may keep pointing at the arguments
        self.kept: list[object] = []  # objects that must live as long as the call and the handles that it returns
        self.afterwards: list[Callable[[], None]] = []

    def output(self, shape: Shape) -> "Any":
        """Returns a pointer to one value that is all zeros. Most calls need this, so the slots are cached."""
        made = self._outputs.get((self._next_output, shape))
        if not made:
            if self._next_output + shape.size + len(_GUARD) + _ALIGNMENT > _OUTPUTS_END:
                return self.copy_of(bytes(shape.size), shape)
            start = self._arena + self._next_output
            slot = _Slot(start, shape)
            blank = bytes(shape.size) + slot.guard
            made = self._outputs[self._next_output, shape] = slot, _ffi.buffer(start, len(blank)), blank
        slot, with_guard, blank = made
        with_guard[:] = blank
        self._next_output += slot.bytes_taken
        self._in_use.append(slot)
        return slot.pointer

    def copy_of(self, content: "Any", shape: Shape, is_empty: bool = False) -> "Any":
        """Returns a pointer to a copy of a buffer of bytes.

        A copy that a handle may keep pointing at gets memory of its own. No handle has a use for an argument that
        `is_empty`, so such a copy can stay in the arena.
        """
        if (self.may_be_kept and not is_empty) or self._next_copy + shape.size > _COPIES_END:
            start = _ffi.new("char[]", shape.size + len(_GUARD))
            slot = _Slot(start, shape)
            self.kept.append(start)
        else:
            slot = _Slot(self._arena + self._next_copy, shape)
            self._next_copy += slot.bytes_taken
        slot.value[:] = content
        self._in_use.append(slot)
        return slot.pointer

    def check(self) -> None:
        """Checks the guards after the engine has returned, and then runs the steps in `afterwards`.

        Raises TypeError if the engine wrote to a place where its values would be lost.
        """
        for slot in self._in_use:
            if slot.guard_buffer != slot.guard:
                raise TypeError(slot.shape.overrun_message)
        for step in self.afterwards:
            step()

    def release(self) -> None:
        """Returns this arena to the pool, for the next call.

        After a failed call the arena is dropped instead, since an overrun may have made it take much real memory.
        """
        self._next_output, self._next_copy = 0, _OUTPUTS_END
        self._in_use.clear()
        if self.kept or self.afterwards:
            self.kept, self.afterwards = [], []
        _unused.append(self)


def take_memory() -> CallMemory:
    """Takes an arena from the pool, or makes a new one."""
    try:
        return _unused.pop()
    except IndexError:
        return CallMemory()
