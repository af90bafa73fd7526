"""Runs the C preprocessor over headers, as this system's compiler would."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import pcpp

from flavorman._engines.binding import target
from flavorman._engines.binding.conditions import Condition
from flavorman._engines.binding.header_text import header_text

_FOLDERS_ABOVE = 6  # how far above a header its includes are looked for
_LONGEST_CONSTANT = 2000  # tokens
_ELIFDEF = re.compile(r"^[ \t]*#[ \t]*elif(n?)def\b", re.MULTILINE)
_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*([<"])([^>"]+)[>"]\s*\)')


class Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """A preprocessor that expands headers into `text`, and records the files that it looked at and its doubts."""

    def __init__(self, headers: list[str], include_folders: Sequence[str] = (), macros: Sequence[str] = ()) -> None:
        """Preprocesses the headers. `macros`, if given, replace this platform's predefined macros."""
        super().__init__()
        self.line_directive, self.evaluator = None, Condition
        self.looked_at: dict[str, None] = {}  # the paths that were tried, whether or not a file was there
        self.doubts: dict[str, None] = {}  # clauses on why a compiler might read the headers differently
        self._pushed: dict[str, list[Any]] = {}  # the definitions that #pragma push_macro has saved
        self._lengths: dict[str, int] = {}  # the rough length of each macro's expansion
        for macro in (*(macros or target.predefined_macros()), "__has_include(x) 0"):
            self.define(macro)
        self._built_in = set(self.macros)
        for header in headers:
            folder = header
            for _ in range(_FOLDERS_ABOVE):
                folder = os.path.dirname(folder)
                if folder not in self.path:
                    self.add_path(folder)
        for folder in include_folders:
            self.add_path(folder)
        self.text = "\n".join(self._text_of(header) for header in headers)

    def _text_of(self, header: str) -> str:
        if os.path.abspath(header) in self.include_once:
            return ""
        return self.text_of(self.on_file_open(False, header).read(), header)

    def text_of(self, source: str, name: str) -> str:
        self.parse(source, name)
        text = io.StringIO()
        self.write(text)
        return text.getvalue()

    def include(self, tokens: list[Any], original_line: object) -> Iterator[Any]:
        name = "".join(token.value for token in tokens).strip()
        if not name.startswith("<") or not target.STANDARD_HEADER.fullmatch(name[1:-1]):
            yield from super().include(tokens, original_line)
        else:
            self._define_those_of(name[1:-1])

    def _define_those_of(self, header: str) -> None:
        """Defines the macros of a standard header, which is itself never read."""
        for macro in target.OF_STANDARD_HEADERS.get(header, ()):
            self.define(macro)
            self._built_in.add(macro.split()[0])

    def evalexpr(self, tokens: list[Any]) -> Any:
        text = "".join(token.value for token in tokens)
        if _HAS_INCLUDE.search(text):
            tokens = self.tokenize(_HAS_INCLUDE.sub(lambda match: str(int(self._has_include(*match.groups()))), text))
        if unknown := [name for name in re.findall(r"\w+", text) if name not in self.macros]:
            self._doubt_if_not_given(unknown)
        return super().evalexpr(tokens)

    def on_unknown_macro_in_defined_expr(self, token: Any) -> bool:
        self._doubt_if_not_given([token.value])
        return False

    def _doubt_if_not_given(self, names: list[str]) -> None:
        """Records a doubt for each of these macros that a real compiler would define and this preprocessor does not."""
        for name in filter(target.NOT_GIVEN.fullmatch, names):
            self.doubts[f"they test {name}, which only a compiler knows"] = None

    def _has_include(self, bracket: str, name: str) -> bool:
        folders = self.path if bracket == "<" else self.temp_path + self.path
        paths = [os.path.abspath(os.path.join(folder, name)) for folder in folders]
        self.looked_at |= dict.fromkeys(paths)
        is_standard = target.STANDARD_HEADER.fullmatch(name) and name != "windows.h"
        return bool(is_standard) or any(map(os.path.isfile, paths))

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        self.looked_at[path] = None
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        text = header_text(path)
        text = _ELIFDEF.sub(lambda match: f"#elif {'!' if match[1] else ''}defined ", text)  # pcpp has no #elifdef
        return io.StringIO(text, newline=None)

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, folder: str, name: str) -> None:
        self._define_those_of(name)
        if not target.STANDARD_HEADER.fullmatch(name):
            self.doubts[f"they include {name}, which is not there"] = None
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *details: object) -> bool | None:
        text = "".join(token.value for token in tokens).strip()
        if directive.value == "error":
            self.doubts[f"they reach `#error {text[:100]}`"] = None
        elif match := re.fullmatch(r'(push|pop)_macro\s*\(\s*"(\w+)"\s*\)', text):
            self._push_or_pop(*match.groups())
        is_packing = directive.value == "pragma" and re.match(r"pack\b", text)
        return None if is_packing else True  # None leaves the directive in the text

    def _push_or_pop(self, action: str, name: str) -> None:
        stack = self._pushed.setdefault(name, [])
        if action == "push":
            stack.append(self.macros.get(name))
        elif stack:
            self.macros.pop(name, None)
            if macro := stack.pop():
                self.macros[name] = macro

    def on_error(self, file: str, line: int, message: str) -> None:
        if message.startswith("Could not evaluate"):
            self.doubts["they have an #if that cannot be evaluated"] = None

    def constant_macros(self) -> Iterator[tuple[str, str]]:
        """Yields the name and expansion of each macro that may be a constant, after the macros that it uses."""
        uses = {
            name: [token.value for token in macro.value if token.value in self.macros and token.value != name]
            for name, macro in self.macros.items()
        }
        sorter = TopologicalSorter(uses)
        try:
            sorter.prepare()
        except CycleError:  # the macros outside the cycle are still yielded
            pass
        while ready := sorter.get_ready():
            for name in ready:
                macro = self.macros[name]
                self._lengths[name] = len(macro.value) + sum(self._lengths[used] for used in uses[name])
                is_own = name not in self._built_in and not name.startswith("__")
                if is_own and macro.arglist is None and 0 < self._lengths[name] <= _LONGEST_CONSTANT:
                    yield name, "".join(token.value for token in self.expand_macros(self.tokenize(name))).strip()
            sorter.done(*ready)

    def shorten(self, name: str, expansion: str) -> None:
        """Redefines a macro as its value, so that a chain of constants is not expanded from its start at every link."""
        self.define(f"{name} {expansion}")
        self._lengths[name] = len(self.macros[name].value)
