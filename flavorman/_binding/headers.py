"""Reduces C headers to the declarations that cffi takes."""

import ast
import io
import os
import re
from collections.abc import Iterator

import pcpp

from flavorman._base.documents import read_text

_DEFINED_AWAY = (
    "__attribute__(x)", "__declspec(x)", "__asm__(x)", "_Pragma(x)", "__extension__", "__restrict",
    "__restrict__", "__inline", "__inline__", "__cdecl", "__stdcall",
)  # fmt: skip
_COMPOUND = re.compile(r"(typedef )?(struct|union)( \w+)? ?\{(.*)\} ?(\w*) ?;")
_INTEGER_NODES = (ast.Expression, ast.Constant, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.Add, ast.Sub, ast.Mult,
                  ast.LShift, ast.RShift, ast.BitOr, ast.BitAnd, ast.BitXor)  # fmt: skip
_FOLDERS_ABOVE = 6  # how far above a header its includes are looked for


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        with open(path, "rb") as file:
            is_wide = b"\0" in file.read(4)
            file.seek(0)
            text = read_text(path, "bad-manifest") if is_wide else file.read().decode("utf-8-sig", "replace")
        return io.StringIO(text, newline=None)

    def on_include_not_found(self, *details: object) -> None:
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)  # the system's; cffi knows their types

    def on_directive_unknown(self, *details: object) -> bool:
        return True

    def on_error(self, file: str, line: int, message: str) -> None:
        """An #error is no fault here: the header may expect a compiler's own macros."""


def declarations_in(headers: list[str]) -> list[str]:
    """Returns the declarations, integer constants included, in an order that C accepts."""
    preprocessor = _Preprocessor()
    preprocessor.line_directive = None
    for name in _DEFINED_AWAY:
        preprocessor.define(f"{name} ")
    for header in headers:
        folder = header
        for _ in range(_FOLDERS_ABOVE):
            folder = os.path.dirname(folder)
            preprocessor.add_path(folder)
    built_in = set(preprocessor.macros)
    preprocessor.parse("".join(f'#include "{header.replace(os.sep, "/")}"\n' for header in headers), "api.c")
    text = io.StringIO()
    preprocessor.write(text)

    statements = list(dict.fromkeys(_with_opaque_types(_statements(text.getvalue()))))
    words = set(re.findall(r"\w+", " ".join(statements)))
    constants = []
    for name, macro in list(preprocessor.macros.items()):
        if macro.arglist is None and name not in built_in and name not in words and not name.startswith("__"):
            expanded = preprocessor.expand_macros(preprocessor.tokenize(name))
            if (value := _integer("".join(token.value for token in expanded))) is not None:
                constants.append(f"#define {name} {value}")
    return constants + statements


def _statements(text: str) -> Iterator[str]:
    """Splits at the top level, and drops the functions that a header defines itself."""
    text = re.sub(r"^\s*#.*$", "", text, flags=re.MULTILINE)
    start = depth = 0
    has_body = False
    for token in re.finditer(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{};]""", text):
        if token[0] == "{":
            has_body = has_body or (not depth and text[start : token.start()].rstrip().endswith(")"))
            depth += 1
        elif token[0] == "}":
            depth -= 1
        if not depth and (token[0] == ";" or (token[0] == "}" and has_body)):
            statement = " ".join(text[start : token.end()].split())
            if not has_body and not re.match(r";|_Static_assert|static_assert|static (?!const )", statement):
                yield statement
            start, has_body = token.end(), False


def _with_opaque_types(statements: Iterator[str]) -> Iterator[str]:
    """cffi cannot work out `sizeof`, so a struct that is sized by it can be used only through a pointer."""
    opaque: list[str] = []
    for statement in statements:
        match = _COMPOUND.fullmatch(statement)
        if match and ("sizeof" in match[4] or any(re.search(rf"\b{name} \w", match[4]) for name in opaque)):
            tag = (match[3] or match[5]).strip()
            opaque += filter(None, {tag, match[5]})
            yield f"{match[1] or ''}{match[2]} {tag} {match[5]};"
        else:
            yield statement


def _integer(expression: str) -> int | None:
    text = re.sub(r"\b(0[xX][0-9a-fA-F]+|[0-9]+)[uUlL]*\b", r"\1", expression)
    text = re.sub(r"\b0([0-7]+)\b", r"0o\1", text).strip()
    if re.search(r"<<(?![ (]*[0-9]{1,2}\b)", text):
        return None
    try:
        tree = ast.parse(text, mode="eval")
        is_arithmetic = all(isinstance(node, _INTEGER_NODES) for node in ast.walk(tree))
        has_text = "'" in text or '"' in text
        value = eval(compile(tree, "macro", "eval"), {}) if is_arithmetic and not has_text else None
    except (SyntaxError, TypeError, ValueError):
        return None
    return value if type(value) is int and -(1 << 63) <= value < 1 << 64 else None
