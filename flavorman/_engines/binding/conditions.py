"""Evaluates the conditions of #if.

pcpp's own evaluator is not used, since it takes UINTPTR_MAX for a negative number.
"""

import re
from functools import cache
from typing import Any, NoReturn

import pycparser

from flavorman._engines.binding.integers import evaluate

_CHARACTER, _NUMBER, _NAME_OR_CALL = r"L?'(?:\\.|[^'\\])+'", r"[0-9]\w*", r"[A-Za-z_]\w*(?:\s*\([^()]*\))?"


class Condition:
    """A replacement for pcpp's evaluator. It gets the tokens of one condition, with their macros expanded."""

    def __init__(self, tokens: list[Any], **hooks: object) -> None:
        text = "".join(str(token.value) for token in tokens)
        self._text = re.sub(f"{_CHARACTER}|{_NUMBER}|{_NAME_OR_CALL}", _as_the_widest_integer, text)

    def value(self) -> int:
        return evaluate(_parser().parse(f"int value = {self._text};").ext[0].init, self).value

    def _unknown(self, name: object) -> NoReturn:
        raise ValueError("#if knows no types or constants")

    constant = integer_type = size_and_alignment = _unknown


def _as_the_widest_integer(match: re.Match[str]) -> str:
    word = match[0]
    if word[0].isdigit():
        return word.rstrip("uUlL") + ("ULL" if "u" in word.lower() else "LL")
    return word.removeprefix("L") if word.endswith("'") else "0LL"  # a name that is no macro counts as zero


@cache
def _parser() -> Any:
    return pycparser.CParser()
