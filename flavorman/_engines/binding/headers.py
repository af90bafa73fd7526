"""Declares to cffi all of a header that it can take as a compiler would, and tells what it cannot."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import cffi

from flavorman._engines.binding.parser import Parser
from flavorman._engines.binding.pasted import statements_of_pasted
from flavorman._engines.binding.preprocessor import Preprocessor
from flavorman._engines.binding.statements import Statement, statements_in

_BASIC_TYPES = ("void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "_Bool")
_UNNAMED_PARAMETER = re.compile(r"[(,] (?:(?:const|volatile) )+(\w+) (?=[,)\[])")


class HeaderProblems(NamedTuple):
    unbound: dict[str, str]  # by function, why
    doubts: list[str]
    looked_at: list[str]
    signatures: str


def declare_headers(
    ffi: cffi.FFI, headers: list[str], extra: str, declarations: str = "", include_folders: Sequence[str] = ()
) -> HeaderProblems:
    preprocessor, parser = Preprocessor(headers, include_folders), Parser(ffi)
    parser.declare(declarations)
    unbound: dict[str, str] = {}
    seen: set[str] = set()
    for statement in statements_in(preprocessor.text):
        if statement.text in seen:
            continue
        seen.add(statement.text)
        if cause := _declare(parser, statement):
            unbound |= dict.fromkeys(_functions_in(statement), cause)
            if opaque := _without_its_fields(statement):
                _declare(parser, opaque)
    parser.pack = None
    _declare_constants(parser, preprocessor)
    try:
        parser.declare(extra)
    except Exception:  # cffi and pycparser have no common base for theirs
        _declare_pasted(parser, preprocessor, extra)
    unbound = {name: cause for name, cause in unbound.items() if not parser.is_declared(name)}
    return HeaderProblems(unbound, list(preprocessor.doubts), list(preprocessor.looked_at), parser.signatures())


def _declare_pasted(parser: Parser, preprocessor: Preprocessor, text: str) -> None:
    """Unlike a header, all of it is wanted."""
    statements = statements_of_pasted(text + "\n;", preprocessor, parser)
    for statement in statements:
        defined = re.match(r"(?:typedef )?(?:const )?(struct|union|enum) (\w+) \{", statement.text)
        if defined and parser.is_defined(*defined.groups()):  # as it is for this build's version
            continue
        if cause := _declare(parser, statement):
            advice = "; if it is a macro, paste its #define too" if cause.endswith("is unknown") else ""
            raise ValueError(f'in "{statement.text[:200]}", {cause}{advice}')
    parser.pack = None
    _declare_constants(parser, preprocessor)


def _declare(parser: Parser, statement: Statement) -> str | None:
    """Returns why it is left out, if it is."""
    if statement.unsupported:
        return f"cffi cannot follow its `{statement.unsupported}`"
    for name in _UNNAMED_PARAMETER.findall(statement.text):  # the parser would take it for an int's name
        if name not in _BASIC_TYPES and not parser.is_type(name):
            return f"the type {name} is unknown"
    parser.pack = statement.pack
    try:
        parser.declare(statement.text)
    except ValueError as error:
        return str(error)
    except Exception:  # cffi and pycparser have no common base for theirs
        unknown = _unknown_word(statement, parser)
        return f"{unknown} is unknown" if unknown else "cffi cannot read its declaration"
    return None


def _unknown_word(statement: Statement, parser: Parser) -> str | None:
    """Finds the first name that stands where a type should."""
    known = (*_BASIC_TYPES, "const", "volatile", "extern", "struct", "union", "enum", "typedef", "static")
    for before, word in zip(["(", *statement.tokens], statement.tokens, strict=False):
        is_a_types_place = before in ("(", ",", "const", "extern")
        if is_a_types_place and word.isidentifier() and word not in known and not parser.is_type(word):
            return word
    return None


def _functions_in(statement: Statement) -> list[str]:
    """Lists the names that may be functions'. Only those that the library exports come to count."""
    if statement.tokens[0] in ("typedef", "static"):
        return []
    outside_braces = re.sub(r"\{.*\}", "", statement.text)
    names = re.findall(r"(\w+) (?:\) )?\((?! \*)", outside_braces)
    declared_by_a_typedef = re.findall(r"^\w+ (\w+) ;$", outside_braces)
    return [name for name in names + declared_by_a_typedef if name not in _BASIC_TYPES]


def _without_its_fields(statement: Statement) -> Statement | None:
    """A struct that cannot be laid out can still be passed by its pointer."""
    match = re.fullmatch(r"typedef (struct|union) (\w+ )?\{.*\} ([\w *,]*?(\w+)[\w *,]*;)", statement.text)
    return match and Statement(["typedef", match[1], match[2] or match[4], match[3]])


def _declare_constants(parser: Parser, preprocessor: Preprocessor) -> None:
    for name, expansion in preprocessor.constant_macros():
        if parser.is_declared(name) or not expansion or re.search(r'["{;]|\b__attribute__', expansion):
            continue
        try:
            constant = parser.value_of(expansion)
        except Exception:  # most macros are no constants
            continue
        parser.add_constant(name, constant)
        if _is_in_parentheses(expansion):
            preprocessor.shorten(name, constant.as_c())
        elif expansion.isalnum():
            preprocessor.shorten(name, expansion)


def _is_in_parentheses(expression: str) -> bool:
    depth = 0
    for position, character in enumerate(expression, 1):
        depth += (character == "(") - (character == ")")
        if not depth:
            return position == len(expression) > 1
    return False
