"""Evaluates C's integer constant expressions, with the width and sign that a compiler gives them."""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from pycparser import c_ast

from flavorman._engines.binding import target


class Integer(NamedTuple):
    """An integer value with its C type."""

    value: int
    bits: int = 32
    is_signed: bool = True

    def holding(self, value: int) -> "Integer":
        """Returns a value of this type, wrapped around as by a cast."""
        if self.bits == 1:
            return self._replace(value=int(value != 0))
        value %= 1 << self.bits
        return self._replace(value=value - (1 << self.bits) if self.is_signed and value >> (self.bits - 1) else value)

    def promoted(self) -> "Integer":
        """Returns the value after C's integer promotion, which widens a small type to `int`."""
        return self if self.bits >= 32 else Integer(self.value)

    def as_c(self) -> str:
        """Returns a C expression with this value and its promoted type."""
        promoted = self.promoted()
        return f"(({'' if promoted.is_signed else 'u'}int{promoted.bits}_t){self.value % (1 << promoted.bits)}ULL)"


class ConstantScope(Protocol):
    """The constants and types that an expression can use. Each method raises ValueError if it has no answer."""

    def constant(self, name: str, /) -> Integer: ...
    def integer_type(self, node: Any, /) -> Integer: ...
    def size_and_alignment(self, node: Any, /) -> tuple[int, int]: ...


def _quotient(left: int, right: int) -> int:
    """Divides as C does, rounding towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_Operator = Callable[[int, int], int]
_ARITHMETIC: dict[str, _Operator] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_},
    **{"^": operator.xor, "/": _quotient, "%": lambda left, right: left - right * _quotient(left, right)},
}
_COMPARISONS: dict[str, _Operator] = {
    **{"<": operator.lt, ">": operator.gt, "<=": operator.le},
    **{">=": operator.ge, "==": operator.eq, "!=": operator.ne},
}


def smallest_holding(value: int, kinds: list[tuple[int, bool]]) -> Integer:
    """Returns the value in the first of these types that can hold it. Each type is a width and whether it is signed."""
    for bits, is_signed in kinds:
        if Integer(0, bits, is_signed).holding(value).value == value:
            return Integer(value, bits, is_signed)
    raise ValueError(f"{value} fits no integer type")


def evaluate(node: Any, scope: ConstantScope) -> Integer:
    """Evaluates a pycparser expression. Raises ValueError if it is not an integer constant, or has no defined value."""
    if isinstance(node, c_ast.Constant):
        return _literal(node.value)
    if isinstance(node, c_ast.ID):
        return scope.constant(node.name)
    if isinstance(node, c_ast.Cast):
        return scope.integer_type(node.to_type.type).holding(evaluate(node.expr, scope).value)
    if isinstance(node, c_ast.UnaryOp):
        return _unary(node, scope)
    if isinstance(node, c_ast.BinaryOp) and node.op in ("&&", "||"):
        values = (evaluate(side, scope).value for side in (node.left, node.right))
        return Integer(int(all(values) if node.op == "&&" else any(values)))
    if isinstance(node, c_ast.BinaryOp):
        return _binary(node.op, evaluate(node.left, scope).promoted(), evaluate(node.right, scope).promoted())
    if isinstance(node, c_ast.TernaryOp):
        if evaluate(node.cond, scope).value:
            taken, other = node.iftrue, node.iffalse
        else:
            taken, other = node.iffalse, node.iftrue
        chosen = evaluate(taken, scope).promoted()
        with suppress(ValueError):  # the other branch contributes only its type, and may divide by zero
            chosen, _ = _converted(chosen, evaluate(other, scope).promoted())
        return chosen
    raise ValueError("it is not an integer constant")


def _literal(text: str) -> Integer:
    if text.startswith("'"):
        character = text[1:-1].encode("ascii").decode("unicode_escape")
        if len(character) != 1:
            raise ValueError("its value depends on the compiler")
        return Integer(0, 8, target.CHAR_IS_SIGNED).holding(ord(character)).promoted()
    digits = text.lower().rstrip("ul")
    suffix = text.lower().removeprefix(digits)
    value = int(digits, 8 if digits.startswith("0") and digits.isdecimal() else 0)
    widths = (32, target.LONG_BITS, 64)[suffix.count("l") :]
    if "u" in suffix:
        signs = [False]
    elif digits.startswith("0"):  # a literal that is not decimal may also have an unsigned type
        signs = [True, False]
    else:
        signs = [True]
    return smallest_holding(value, [(bits, is_signed) for bits in widths for is_signed in signs] + [(64, False)])


def _unary(node: Any, scope: ConstantScope) -> Integer:
    if node.op in ("sizeof", "_Alignof") and isinstance(node.expr, c_ast.Typename):
        size, alignment = scope.size_and_alignment(node.expr.type)
        return Integer(size if node.op == "sizeof" else alignment, target.POINTER_BITS, False)
    operand = evaluate(node.expr, scope).promoted()
    if node.op == "!":
        return Integer(int(not operand.value))
    results = {"+": operand.value, "-": -operand.value, "~": ~operand.value}
    if node.op not in results:
        raise ValueError(f"{node.op} is not supported")
    return operand.holding(results[node.op])


def _binary(sign: str, left: Integer, right: Integer) -> Integer:
    if sign in ("<<", ">>"):
        if not 0 <= right.value < left.bits:
            raise ValueError("it shifts by more than its width")
        return left.holding(left.value << right.value if sign == "<<" else left.value >> right.value)
    left, right = _converted(left, right)
    if sign in _COMPARISONS:
        return Integer(int(_COMPARISONS[sign](left.value, right.value)))
    if sign in "/%" and not right.value:
        raise ValueError("it divides by zero")
    return left.holding(_ARITHMETIC[sign](left.value, right.value))


def _converted(left: Integer, right: Integer) -> tuple[Integer, Integer]:
    """Converts two operands to their common type.

    The wider type wins, and of two equally wide types the unsigned one.
    """
    common = max(left, right, key=lambda each: (each.bits, not each.is_signed))
    return common.holding(left.value), common.holding(right.value)
