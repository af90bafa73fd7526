"""Checks a build's entry against its unpacked archive: whether it can load, and how much of its C API is bound."""

import ctypes
import os
from collections.abc import Collection
from functools import cached_property

from flavorman._engines.binding.bindings import about_unbound, c_source_of, compile_in_child
from flavorman._engines.binding.tables import BoundApi, functions_in, symbols_in
from flavorman._engines.catalogue.find import headers_beside
from flavorman._engines.publish.header_search import fewest_declaring
from flavorman._ground.accelerators import registry
from flavorman._ground.base import system_libraries, words
from flavorman._ground.base.paths import on_disk
from flavorman._ground.binary.exports import exported_names
from flavorman._ground.binary.library import is_text
from flavorman._ground.model.manifest import Build
from flavorman._ground.store.archives.selection import is_library


class BuildContents:
    """A build's entry together with the files of its unpacked archive."""

    def __init__(self, build: Build, root: str, files: Collection[str]) -> None:
        self.build, self._root, self._files = build, root, files

    @cached_property
    def own_headers(self) -> list[str]:
        """Lists those of the API's headers that the archive holds."""
        return [member for member in self.build.spellings_of(self.build.api.headers) if self._holds(member)]

    @cached_property
    def headers(self) -> list[str]:
        """Lists the paths of the headers that a load would bind."""
        return [on_disk(self._root, member) for member in self.own_headers] or headers_beside(self.build.api)

    @cached_property
    def bound(self) -> BoundApi:
        """Returns the build's compiled C API. Raises ValueError if the C is invalid."""
        source = c_source_of(self.build.api.as_of(self.build.version), self.headers)
        return compile_in_child(source.declarations, source.headers, source.named)

    def headers_of_its_functions(self, excluding: Collection[str] = ()) -> list[str]:
        """Finds the fewest C headers in the archive that declare the library's functions, apart from `excluding`."""
        exported = (self._exports_of(self.build.required_files) or set()).difference(excluding)
        headers = {member: on_disk(self._root, member) for member in self._files if member.endswith(".h")}
        return fewest_declaring(exported, {member: path for member, path in headers.items() if os.path.isfile(path)})

    def missing_functions(self) -> list[str]:
        """Lists the declared functions whose absence would make the build fail its trial.

        The list is empty if a library outside the archive could provide them.
        """
        api, needs = self.build.api, self.build.requirements.needs
        if self._all_exports is None or not all(map(is_common, (need.soname for need in needs))):
            return []
        lacking = {name for name in functions_in(self.bound.tables) if name not in self._all_exports}
        lacking -= {name for name in lacking if os.name == "posix" and hasattr(ctypes.CDLL(None), name)}  # in libc
        called_in_the_trial = lacking.intersection([api.check, api.version])
        return sorted({*api.required_among(lacking, has_headers=bool(self.headers)), *called_in_the_trial})

    def about_what_is_not_bound(self) -> str | None:
        """Describes what would not be bound, and how to bind it. Returns None if everything would be bound."""
        api = self.build.api
        if not self.headers and not api.declarations.strip():
            found = self.headers_of_its_functions()
            if not found:
                return (
                    "No function could be called, because no header in it declares its functions. Add one, or "
                    "`declarations`."
                )
            return (
                "No function could be called. Run `flavorman manifest add` on it again, which names "
                f"{words.join(found)}."
            )
        if api.headers and not self.headers:
            return (
                f"It holds no {words.join(api.headers, 'or')}, so only the functions in `declarations` can be called."
            )
        exported = self._all_exports
        if (
            self.headers
            and exported is not None
            and exported.isdisjoint([*functions_in(self.bound.tables), *self.bound.unbound])
        ):
            return f"No function could be called, because it exports no function of {words.join(api.headers, 'or')}."
        sentences = [about_unbound(self.bound, self.bound.unbound if exported is None else exported)]
        known = [*symbols_in(self.bound.tables), *self.bound.unbound]
        if self.own_headers and (more := self.headers_of_its_functions(excluding=known)):
            sentences.append(f"To use the rest of its functions, add {words.join(more[:6])} to `headers`.")
        return " ".join(filter(None, sentences)) or None

    @cached_property
    def _all_exports(self) -> set[str] | None:
        return self._exports_of([member for member in self._files if is_library(member) and self._holds(member)])

    def _exports_of(self, libraries: Collection[str]) -> set[str] | None:
        """Returns the names that these libraries export, or None if the exports of one of them cannot be read."""
        paths = {os.path.realpath(on_disk(self._root, member)) for member in libraries}
        each = [exported_names(path) for path in paths if not is_text(path)]
        return None if None in each else {name for names in each for name in names or ()}

    def _holds(self, member: str) -> bool:
        return os.path.isfile(on_disk(self._root, member))


def is_common(soname: str) -> bool:
    """Returns whether a library belongs to the system or to a GPU's maker, and so has none of an engine's functions."""
    return bool(system_libraries.how_to_get(soname) or registry.kind_of(soname))
