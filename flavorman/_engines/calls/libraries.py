"""Provides `Engine.lib` for an engine whose functions are spread over several files."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class CombinedLibraries:
    """Several cffi libraries that act as one. A name is looked up in each library in turn."""

    def __init__(self, libraries: "list[Any]", ffi: "Any") -> None:
        self._libraries, self._ffi = libraries, ffi

    def __getattr__(self, name: str) -> "Any":
        for library in self._libraries[:-1]:
            try:
                return getattr(library, name)
            except self._ffi.error:
                continue
        return getattr(self._libraries[-1], name)

    def __dir__(self) -> "list[str]":
        return dir(self._libraries[0])
