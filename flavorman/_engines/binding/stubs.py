"""Writes a Python module that describes an engine's `lib` to type checkers and editors."""

import keyword
from typing import Any

from flavorman._engines.calls.c_types import has_size

MARK = "written by `flavorman stubs`"

_TEMPLATE = '''\
"""Types for {label}, {mark}. Write it again when you change the engine's version."""

# fmt: off
# ruff: noqa
from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Literal, Protocol, cast

import flavorman

{classes}

if TYPE_CHECKING:
    FunctionName = Literal[
{names}
    ]

    class Engine(flavorman.Engine):
        lib: Lib

        def call(  # type: ignore[override,unused-ignore]
            self, function: FunctionName | Callable[..., Any], *arguments: Any, check: bool = True
        ) -> Any: ...
else:
    Engine = flavorman.Engine


def typed(engine: flavorman.Engine) -> Engine:
    """Returns the same engine."""
    return cast("Engine", engine)


def load(
    *, version: str | None = None, flavor: str | None = None, require_gpu: bool = False, manifest: Any = None,
    lock: Any = None, declarations: str | None = None, download: bool = True,
    progress: Callable[[str, int, int], object] | None = None,
) -> Engine:
    """Takes the keyword arguments of flavorman.load."""
    return typed(flavorman.load(
        {name!r}, version=version, flavor=flavor, require_gpu=require_gpu, manifest=manifest, lock=lock,
        declarations=declarations, download=download, progress=progress,
    ))
'''


def stubs_of(name: str, label: str, ffi: Any, lib: Any) -> str:
    """Returns the source of the module of types for an open engine."""
    writer = _Writer(ffi)
    members = []
    for member in filter(_can_be_written, dir(lib)):
        value = getattr(lib, member)
        if isinstance(value, ffi.CData) and ffi.typeof(value).kind == "function":
            members.append(writer.method(member, ffi.typeof(value)))
        else:
            members.append(f"    {member}: {'int' if isinstance(value, int) else 'Any'}")
    classes = {"Lib": members, **writer.tables}
    return _TEMPLATE.format(
        name=name,
        mark=MARK,
        label=label.replace("\\", "/").replace('"', "'"),
        classes="\n".join(
            f"\nclass {each}(Protocol):\n" + "\n".join(lines or ["    pass"]) + "\n" for each, lines in classes.items()
        ),
        names="\n".join(f"        {function!r}," for function in sorted(writer.functions) or [""]),
    )


class _Writer:
    """A writer of method stubs, which collects the functions and the tables of functions that it meets."""

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi
        self.functions: set[str] = set()
        self.tables: dict[str, list[str]] = {}  # structs of function pointers, such as OrtApi

    def method(self, name: str, ctype: Any) -> str:
        self.functions.add(name)
        parameters = [f"arg{number}: {self._parameter_type(each)}" for number, each in enumerate(ctype.args, 1)]
        parameters = ["self", *parameters, "/", *(["*more: Any"] if ctype.ellipsis else [])]
        signature = f"{ctype.result.cname} {name}({', '.join(each.cname for each in ctype.args)})"
        return f'    def {name}({", ".join(parameters)}) -> {self._result_type(ctype.result)}: "{signature}"'

    def _parameter_type(self, ctype: Any) -> str:
        """Returns the Python type for a parameter. A pointer is `Any`, since cffi accepts many things for one."""
        if ctype.kind not in ("primitive", "enum") or ctype.cname in ("char", "wchar_t", "long double"):
            return "Any"
        if ctype.cname in ("float", "double"):
            return "float"
        return "Any" if "complex" in ctype.cname.lower() else "int"

    def _result_type(self, ctype: Any) -> str:
        """Returns the Python type for a result. A pointer to a struct of function pointers gets a class of its own."""
        if ctype.kind == "void":
            return "None"
        is_a_struct = ctype.kind == "pointer" and ctype.item.kind == "struct" and has_size(ctype.item, self._ffi)
        fields = ctype.item.fields if is_a_struct else None
        if not fields or any(field.type.kind != "function" for _, field in fields):
            return self._parameter_type(ctype)
        name: str = ctype.item.cname.removeprefix("struct ") + "Table"
        if not name.isidentifier():
            return "Any"
        if name not in self.tables:
            self.tables[name] = []
            self.tables[name] += [
                self.method(member, field.type) for member, field in fields if _can_be_written(member)
            ]
        return name


def _can_be_written(name: str) -> bool:
    return not keyword.iskeyword(name) and not name.startswith("__")
