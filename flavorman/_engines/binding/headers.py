"""Declares to cffi each part of a header that cffi understands as a compiler would, and reports the other parts."""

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
    """What `declare_headers` found: the parts that it could not bind, the files that it read, and the signatures."""

    unbound: dict[str, str]  # the reason for each function that could not be bound
    doubts: list[str]
    looked_at: list[str]
    signatures: str


def declare_headers(
    ffi: cffi.FFI, headers: list[str], extra: str, declarations: str = "", include_folders: Sequence[str] = ()
) -> HeaderProblems:
    """Declares to `ffi` the `declarations`, then the headers and their constants, and then `extra`."""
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
    except Exception:  # cffi's and pycparser's errors have no common base class
        _declare_pasted(parser, preprocessor, extra)
    unbound = {name: cause for name, cause in unbound.items() if not parser.is_declared(name)}
    return HeaderProblems(unbound, list(preprocessor.doubts), list(preprocessor.looked_at), parser.signatures())


def _declare_pasted(parser: Parser, preprocessor: Preprocessor, text: str) -> None:
    """Declares C that was pasted from a header. Unlike in a header, a statement that cannot be bound is an error."""
    statements = statements_of_pasted(text + "\n;", preprocessor, parser)
    for statement in statements:
        defined = re.match(r"(?:typedef )?(?:const )?(struct|union|enum) (\w+) \{", statement.text)
        if defined and parser.is_defined(*defined.groups()):  # keep the definition that matches this build's version
            continue
        if cause := _declare(parser, statement):
            advice = "; if it is a macro, paste its #define too" if cause.endswith("is unknown") else ""
            raise ValueError(f'in "{statement.text[:200]}", {cause}{advice}')
    parser.pack = None
    _declare_constants(parser, preprocessor)


def _declare(parser: Parser, statement: Statement) -> str | None:
    """Declares one statement. Returns the reason if it has to be left out, and otherwise None."""
    if statement.unsupported:
        return f"cffi cannot follow its `{statement.unsupported}`"
    for name in _UNNAMED_PARAMETER.findall(statement.text):  # the parser would take an unknown type for an int's name
        if name not in _BASIC_TYPES and not parser.is_type(name):
            return f"the type {name} is unknown"
    parser.pack = statement.pack
    try:
        parser.declare(statement.text)
    except ValueError as error:
        return str(error)
    except Exception:  # cffi's and pycparser's errors have no common base class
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
    """Lists the names in a statement that may be functions. Later, only those that the library exports count."""
    if statement.tokens[0] in ("typedef", "static"):
        return []
    outside_braces = re.sub(r"\{.*\}", "", statement.text)
    names = re.findall(r"(\w+) (?:\) )?\((?! \*)", outside_braces)
    declared_by_a_typedef = re.findall(r"^\w+ (\w+) ;$", outside_braces)
    return [name for name in names + declared_by_a_typedef if name not in _BASIC_TYPES]


def _without_its_fields(statement: Statement) -> Statement | None:
    """Returns the typedef of a struct or union as an opaque type, or None for any other statement.

    A struct that cannot be laid out can still be passed by pointer.
    """
    match = re.fullmatch(r"typedef (struct|union) (\w+ )?\{.*\} ([\w *,]*?(\w+)[\w *,]*;)", statement.text)
    if not match:
        return None
    keyword, tag, declarators, first_name = match.groups()
    return Statement(["typedef", keyword, tag or first_name, declarators])


def _declare_constants(parser: Parser, preprocessor: Preprocessor) -> None:
    """Declares each macro that expands to an integer constant."""
    for name, expansion in preprocessor.constant_macros():
        if parser.is_declared(name) or not expansion or re.search(r'["{;]|\b__attribute__', expansion):
            continue
        try:
            constant = parser.value_of(expansion)
        except Exception:  # most macros are not constants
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
