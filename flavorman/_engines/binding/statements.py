"""Splits preprocessed C into declarations of plain C, and records how compiler extensions affect each of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

_TOKEN = re.compile(
    r""""(?:\\.|[^"\\\n])*"|L?'(?:\\.|[^'\\\n])*'|^[ \t]*\#.*$|\w+|[^\w\s"'(){}\[\];,]+|\S""", re.MULTILINE
)
_PACK = re.compile(r"\bpack\s*\(([^)]*)\)")

_WITH_ARGUMENTS = ("__attribute__", "__attribute", "__declspec", "_Alignas", "__asm__", "__asm", "asm")
_PRAGMAS = ("_Pragma", "__pragma")
_MEANINGLESS = (
    *("__extension__", "__restrict", "__restrict__", "restrict", "__inline", "__inline__", "__forceinline", "inline"),
    *("_Noreturn", "_Nullable", "_Nonnull", "_Null_unspecified", "__cdecl", "__stdcall", "register"),
)
_SPELLINGS = {"__const": "const", "__signed__": "signed", "__volatile__": "volatile", "__alignof__": "_Alignof"}
# These change a type's layout or how a function is called, in ways that cffi cannot follow.
_UNSUPPORTED = (
    *("aligned", "align", "Alignas", "Atomic", "vector_size", "ext_vector_type", "mode", "asm", "thread"),
    *("Thread_local", "ms_struct", "scalar_storage_order", "ms_abi", "sysv_abi", "regparm", "vectorcall"),
)
_UNSUPPORTED_KEYWORDS = ("_Atomic", "__thread", "_Thread_local", "__vectorcall")


@dataclass
class Statement:
    """One top-level declaration, without its compiler extensions."""

    tokens: list[str] = field(default_factory=list)
    pack: int | None = None  # the largest alignment of the fields of its structs
    unsupported: str | None = None  # an extension that it uses and that cffi cannot follow

    @property
    def text(self) -> str:
        return " ".join(self.tokens)


def statements_in(text: str) -> Iterator[Statement]:
    """Yields the declarations in preprocessed C.

    Functions that a header defines itself are dropped, and so are the namespaces of any C++ that it includes.
    """
    tokens = _TOKEN.findall(text)[::-1]
    packing, current = _Packing(), Statement()
    depth, has_body, packed_at = 0, False, []
    while tokens:
        token = tokens.pop()
        if token.lstrip().startswith("#") or token in _PRAGMAS:
            packing.apply(" ".join(_arguments(tokens)) if token in _PRAGMAS else token)
            if depth:
                current.unsupported = "#pragma pack"
        elif token in _WITH_ARGUMENTS:
            names = _names_in(token, _arguments(tokens))
            current.unsupported = next((name for name in names if name in _UNSUPPORTED), current.unsupported)
            if "packed" in names:
                packed_at.append(len(current.tokens))
        elif token == "[" and tokens[-1:] == ["["]:  # an attribute as C23 writes it
            inside = list(iter(tokens.pop, "]"))
            del tokens[-1:]
            current.unsupported = "[[gnu::]]" if "::" in inside else current.unsupported
        elif token in _UNSUPPORTED_KEYWORDS:
            current.unsupported = token
        elif token == "extern" and tokens[-1:] == ['"C"']:
            tokens.pop()
            if tokens[-1:] == ["{"]:
                tokens.pop()
        elif token not in _MEANINGLESS and (depth or token != "}"):  # a } at depth 0 closes an extern "C"
            is_a_block = current.tokens[-1:] == [")"] or current.tokens[:1] == ["namespace"]
            if token == "{" and not depth and is_a_block:
                has_body = True
            depth += (token == "{") - (token == "}")
            current.tokens.append(_SPELLINGS.get(token, token))
            if not depth and (token == ";" or has_body):
                if not has_body and current.tokens[0] not in (";", "_Static_assert", "static_assert"):
                    yield _with_packing(current, packing.now, packed_at)
                current, has_body, packed_at = Statement(), False, []


def _arguments(tokens: list[str]) -> list[str]:
    """Pops and returns the parenthesised tokens that come next. `tokens` is in reverse order."""
    taken: list[str] = []
    depth = 0
    while tokens and (depth or (not taken and tokens[-1] == "(")):
        taken.append(tokens.pop())
        depth += (taken[-1] == "(") - (taken[-1] == ")")
    return taken


def _names_in(keyword: str, arguments: list[str]) -> list[str]:
    """Lists the keyword and the attribute names in its arguments, without their underscores."""
    names = [keyword] + [name for before, name in pairwise(arguments) if before in "(,"]
    return [name.strip("_") for name in names]


def _with_packing(statement: Statement, pragma: int | None, packed_at: list[int]) -> Statement:
    """Sets a statement's packing from `#pragma pack`, and from `packed` attributes at the positions `packed_at`.

    The attribute packs a whole struct only if it follows the keyword or the closing brace. Other uses are unsupported.
    """
    tokens = statement.tokens
    statement.pack = pragma
    if packed_at:
        is_whole = tokens.count("{") == 1 and all(tokens[at - 1] in ("struct", "union", "}") for at in packed_at)
        is_whole = is_whole and all(at <= tokens.index("{") or tokens[at - 1] == "}" for at in packed_at)
        if is_whole and "enum" not in tokens[: tokens.index("{")]:
            statement.pack = 1
        else:
            statement.unsupported = "packed"
    return statement


class _Packing:
    """The state of #pragma pack."""

    def __init__(self) -> None:
        self.now: int | None = None
        self._stack: list[tuple[list[str], int | None]] = []  # a label, if any, and the value before

    def apply(self, pragma: str) -> None:
        match = _PACK.search(pragma)
        if not match:
            return
        words = re.findall(r"\w+", match[1])
        numbers = [int(word, 0) for word in words if re.fullmatch("[0-9]|16|0x[0-9]+", word)]
        label = [word for word in words[1:] if not word[0].isdigit()]
        if words[:1] == ["push"]:
            self._stack.append((label, self.now))
        elif words[:1] == ["pop"]:
            while self._stack:
                its_label, self.now = self._stack.pop()
                if not label or its_label == label:
                    break
        if numbers or not words:
            alignment = numbers[0] if numbers else 0
            self.now = alignment or None  # pack() and pack(0) restore the default
