"""Adapts cffi's parser to agree with a C compiler or else refuse, and to take declarations one by one in linear time.

This overrides private methods of cffi. tests/engines/binding/test_against_the_compiler.py would show if they changed.
"""

import re
from collections.abc import Iterator
from typing import Any

from cffi import cparser, model  # type: ignore[attr-defined,unused-ignore]
from pycparser import c_ast

from flavorman._engines.binding import target
from flavorman._engines.binding.integers import Integer, evaluate, smallest_holding
from flavorman._engines.binding.signatures import SignatureParser

_cparser: Any = cparser  # cffi's type stubs leave out what is used here
_ENUM_TYPES = [(32, True), (32, False), (64, True), (64, False)]
_MODIFIERS = ("signed", "unsigned", "short", "long")


class Parser(SignatureParser):
    """A cffi parser that also evaluates constant expressions, and refuses what cffi would lay out or pass wrongly."""

    _declarations: dict[str, Any]

    def __init__(self, ffi: Any) -> None:
        super().__init__(ffi)
        self._ffi = ffi
        self._typed_constants: dict[str, Integer] = {}
        self.pack: int | None = None  # the packing for the structs that are declared next

    def declare(self, source: str) -> None:
        """Declares some C. This replaces FFI.cdef, which holds a lock that computing a size needs too."""
        self.parse(source, override=True)

    def is_type(self, name: str) -> bool:
        return f"typedef {name}" in self._declarations or name in _cparser.COMMON_TYPES or name in target.SYSTEM_TYPES

    def is_declared(self, name: str) -> bool:
        kinds = ("typedef", "function", "variable", "constant")
        return name in self._int_constants or any(f"{kind} {name}" in self._declarations for kind in kinds)

    def is_defined(self, keyword: str, tag: str) -> bool:
        """Returns whether a struct, union or enum already has a definition.

        An enum also counts if a type has its name, since a manifest may declare an enum as an int of that name.
        """
        if keyword == "enum":
            return f"enum {tag}" in self._declarations or self.is_type(tag)
        kind, _ = self._declarations.get(f"{keyword} {tag}", (None, None))
        return getattr(kind, "fldnames", None) is not None

    def value_of(self, expression: str) -> Integer:
        """Evaluates the text of an integer constant expression."""
        declarations = self._parse(f"int value = {expression};")[0].ext
        if declarations[-2].name != "__dotdotdot__":
            raise ValueError("it is more than an expression")
        return evaluate(declarations[-1].init, self)

    def add_constant(self, name: str, constant: Integer) -> None:
        self._add_integer_constant(name, str(constant.value))
        self._typed_constants[name] = constant

    def constant(self, name: str) -> Integer:
        if name in self._typed_constants:
            return self._typed_constants[name]
        if name not in self._int_constants:
            raise ValueError(f"{name} is unknown")
        return smallest_holding(self._int_constants[name], _ENUM_TYPES)

    def integer_type(self, node: Any) -> Integer:
        kind, _ = self._get_type_and_quals(node)
        name = getattr(kind, "name", "")
        if name in ("char", "_Bool"):
            return Integer(0, 8, target.CHAR_IS_SIGNED) if name == "char" else Integer(0, 1, False)
        if not (kind.is_integer_type() or isinstance(kind, model.EnumType)):
            raise ValueError("it is not an integer")
        built = self._backend_type(kind)
        return Integer(0, 8 * self._ffi.sizeof(built), int(self._ffi.cast(built, -1)) < 0)

    def size_and_alignment(self, node: Any) -> tuple[int, int]:
        kind, _ = self._get_type_and_quals(node)
        if not _is_complete(kind):
            raise ValueError("its size is unknown")
        return self._ffi.sizeof(self._backend_type(kind)), self._ffi.alignof(self._backend_type(kind))

    def _backend_type(self, kind: Any) -> Any:
        """Returns the backend's type for one of the parser's types."""
        with self._ffi._lock:
            while self._recomplete:  # structs that were still opaque when a size was last computed
                self._recomplete.pop().finish_backend_type(self._ffi, self._recomplete)
            return self._ffi._get_cached_btype(kind)

    def _parse(self, source: str) -> Any:
        """Parses C while cffi sees only the typedefs that occur in it.

        cffi declares every known typedef again for each piece of C, which would take quadratic time.
        """
        words = dict.fromkeys(re.findall(r"\w+", source))
        for word in words:
            if word in target.SYSTEM_TYPES and f"typedef {word}" not in self._declarations:
                self._declare(f"typedef {word}", self.parse_type(target.SYSTEM_TYPES[word]))
        everything = self._declarations
        self._declarations = {key: everything[key] for word in words if (key := f"typedef {word}") in everything}
        try:
            return super()._parse(source)
        finally:
            self._declarations = everything

    def _parse_constant(self, node: Any, partial_length_ok: bool = False) -> int:
        return evaluate(node, self).value

    def _get_type_and_quals(self, node: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(node, c_ast.TypeDecl) and isinstance(node.type, c_ast.IdentifierType):
            node.type.names.sort(key=lambda name: _MODIFIERS.index(name) if name in _MODIFIERS else len(_MODIFIERS))
        return super()._get_type_and_quals(node, *arguments, **options)

    def _parse_decl(self, node: Any) -> None:
        if node.init is not None:
            self.add_constant(node.name, self.integer_type(node.type).holding(evaluate(node.init, self).value))
        elif "static" not in node.storage:
            super()._parse_decl(node)

    def _declare(self, key: str, kind: Any, *arguments: Any, **options: Any) -> None:
        if key.startswith("function "):
            for part in (kind.result, *kind.args):
                if isinstance(part, model.StructOrUnion) and not _can_be_passed(part):
                    raise ValueError(f"cffi cannot pass {part.get_c_name()} by value")
        elif key.startswith(("variable ", "constant ")) and not _is_complete(kind, may_be_open=True):
            raise ValueError("its size is unknown")
        super()._declare(key, kind, *arguments, **options)

    def _get_struct_union_enum_type(self, keyword: str, node: Any, *arguments: Any, **options: Any) -> Any:
        is_new = node not in self._structnode2type
        if keyword == "enum" and node.values is None and f"enum {node.name}" not in self._declarations:
            raise ValueError(f"enum {node.name} is unknown")
        kind = super()._get_struct_union_enum_type(keyword, node, *arguments, **options)
        if is_new and keyword != "enum" and node.decls is not None and not self._lay_out(kind):
            kind.fldnames = kind.fldtypes = kind.fldbitsize = kind.fldquals = None  # usable only through a pointer
            kind.packed = 0
        return kind

    def _lay_out(self, kind: Any) -> bool:
        """Applies the packing to a struct or union. Returns whether cffi's layout then equals the compiler's."""
        fields = kind.fldtypes
        if not fields or not all(map(_is_complete, fields[:-1])) or not _is_complete(fields[-1], may_be_open=True):
            return False
        if any(not name and bits < 0 and field.name[0] != "$" for name, field, bits, _ in kind.enumfields(False)):
            return False  # a member of a named type, with no name of its own, means nothing to gcc
        if not self.pack:
            return True
        if any(bits >= 0 for bits in kind.fldbitsize):
            return False
        kind.packed = int(self.pack == 1)
        return self.pack == 1 or all(self._alignment_of(field) <= self.pack for field in fields)

    def _alignment_of(self, kind: Any) -> int:
        while isinstance(kind, model.ArrayType):
            kind = kind.item
        return int(self._ffi.alignof("void *" if isinstance(kind, model.PointerType) else self._backend_type(kind)))


def _is_complete(kind: Any, may_be_open: bool = False) -> bool:
    """Returns whether a type has a known size. `may_be_open` also allows an array with no length."""
    if isinstance(kind, model.ArrayType):
        return (may_be_open or kind.length is not None) and _is_complete(kind.item)
    if isinstance(kind, model.StructOrUnion):
        return kind.fldnames is not None
    return not isinstance(kind, model.VoidType | model.RawFunctionType)


def _can_be_passed(kind: Any) -> bool:
    """Returns whether libffi can pass a type by value. It cannot pass unions, bit fields or packed structs."""
    return all(
        isinstance(each, model.StructType) and each.fldnames and not each.packed and max(each.fldbitsize) < 0
        for each in _compounds_in(kind)
    )


def _compounds_in(kind: Any) -> Iterator[Any]:
    """Yields the type, if it is a struct or a union, and every struct and union nested in it."""
    waiting, seen = [kind], set()
    while waiting:
        kind = waiting.pop()
        if isinstance(kind, model.ArrayType):
            waiting.append(kind.item)
        elif isinstance(kind, model.StructOrUnion) and id(kind) not in seen:
            seen.add(id(kind))
            waiting += kind.fldtypes or ()
            yield kind
