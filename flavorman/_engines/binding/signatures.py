"""Records what `Engine.call` needs from each declaration and cffi's tables drop: `const`, and the names."""

from collections.abc import Iterator
from typing import Any

from cffi import cparser, model  # type: ignore[attr-defined,unused-ignore]
from pycparser import c_ast

from flavorman._engines.calls.signatures import DeclaredParameter, Signature, signatures_as_text

_cparser: Any = cparser  # cffi's type stubs leave out what is used here


class SignatureParser(_cparser.Parser):  # type: ignore[misc]
    """A cffi parser that also records how each function's result and parameters are spelt."""

    def __init__(self, ffi: Any) -> None:
        super().__init__()
        ffi._parser = self
        self._spellings: dict[tuple[str, tuple[Any, ...]], tuple[str, list[str]]] = {}

    def signatures(self) -> str:
        """Returns the signatures of all declared functions, as the text that a plan stores."""
        found = {}
        for key, name, function in self._functions():
            result, names = self._spellings.get((name, function.args), ("", [""] * len(function.args)))
            pairs = zip(names, function.args, strict=False)  # `void` and `...` are not parameters
            found[key] = Signature(result, [DeclaredParameter(each, _points_to_const(kind)) for each, kind in pairs])
        return signatures_as_text(found)

    def _functions(self) -> Iterator[tuple[str, str, Any]]:
        """Yields the key, name and type of each function, and of each function pointer in a struct."""
        for declaration, (kind, _) in self._declarations.items():
            name = declaration.partition(" ")[2]
            if declaration.startswith("function "):
                yield name, name, kind
            elif isinstance(kind, model.StructType) and kind.fldnames:
                for member, member_kind in zip(kind.fldnames, kind.fldtypes, strict=True):
                    if isinstance(member_kind, model.FunctionPtrType):
                        yield f"{name}.{member}", member, member_kind

    def _parse_function_type(self, node: Any, *arguments: Any, **options: Any) -> Any:
        kind = super()._parse_function_type(node, *arguments, **options)
        declared = _innermost(node)
        result = " ".join(declared.type.names) if isinstance(declared.type, c_ast.IdentifierType) else ""
        names = [getattr(parameter, "name", None) or "" for parameter in (node.args.params if node.args else ())]
        self._spellings[declared.declname, kind.args] = result, names
        return kind


def _innermost(node: Any) -> Any:
    while not isinstance(node, c_ast.TypeDecl):
        node = node.type
    return node


def _points_to_const(kind: Any) -> bool:
    return isinstance(kind, model.PointerType) and bool(kind.quals & model.Q_CONST)
