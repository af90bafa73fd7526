"""Reads C that a user pasted from a header, with its comments, conditions and macros."""

import re

from flavorman._engines.binding.parser import Parser
from flavorman._engines.binding.preprocessor import Preprocessor
from flavorman._engines.binding.statements import Statement, statements_in

# Microsoft's notes on parameters, such as _In_ and _Out_writes_(n).
_ANNOTATION = re.compile(r"\b_(?:In|Out|Inout|Outptr|Ret|Frees|Check|Success|Return)\w*_\b(?:\s*\([^()]*\))?")
_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")


def statements_of_pasted(text: str, preprocessor: Preprocessor, parser: Parser) -> list[Statement]:
    """Splits pasted C into statements, and drops undefined macros that only decorate a declaration.

    Pasted text seldom comes with the definition of a macro such as XGB_DLL.
    """
    statements = list(statements_in(_ANNOTATION.sub("", preprocessor.text_of(text + "\n", "the declarations"))))
    own_types = {token for each in statements if each.tokens[0] == "typedef" for token in each.tokens}
    for statement in (each for each in statements if each.tokens[0] != "typedef" and "{" not in each.tokens):
        kept, depth = [], 0
        for position, token in enumerate(statement.tokens):
            depth += (token == "(") - (token == ")")
            is_a_name = statement.tokens[position + 1 : position + 2] in (["("], ["["], ["="])
            is_a_decoration = _LIKE_A_MACRO.fullmatch(token) and not (parser.is_type(token) or token in own_types)
            if depth or is_a_name or not is_a_decoration or not _stands_beside_a_type(statement.tokens, position):
                kept.append(token)
        statement.tokens = kept
    return statements


def _stands_beside_a_type(tokens: list[str], position: int) -> bool:
    """Returns whether a declaration still has a type and a name without the token at `position`.

    If it does not, the token is an unknown type. Dropping it would make that type pass for int.
    """
    head = tokens[: tokens.index("(")] if "(" in tokens else tokens
    words = [token for token in head if token.isidentifier() and token not in ("const", "extern", "volatile")]
    return position >= len(head) or len([word for word in words if not _LIKE_A_MACRO.fullmatch(word)]) >= 2
