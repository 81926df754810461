"""Evaluates the integer expression of an `#if`, once its macros have been expanded."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": lambda value: -1 - value,
}
# From the loosest binding to the tightest.
_BINARY: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda left, right: left << right % 64, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
]


class UndecidedError(Exception):
    """Only the real preprocessor can tell."""


def evaluate(tokens: list[str]) -> int:
    """Raises `UndecidedError` for anything but integers and C's operators."""
    stack = re.findall(r"\w+|<<|>>|&&|\|\||[=!<>]=|\S", "".join(tokens))[::-1]
    try:
        value = _conditional(stack)
    except (ArithmeticError, IndexError, RecursionError, ValueError):
        raise UndecidedError from None
    if stack:
        raise UndecidedError
    return value


def _conditional(stack: list[str]) -> int:
    value = _binary(stack, 0)
    if stack[-1:] != ["?"]:
        return value
    stack.pop()
    if_true = _conditional(stack)
    stack.pop()
    if_false = _conditional(stack)
    return if_true if value else if_false


def _binary(stack: list[str], level: int) -> int:
    if level == len(_BINARY):
        return _operand(stack)
    value = _binary(stack, level + 1)
    while stack and stack[-1] in _BINARY[level]:
        value = _BINARY[level][stack.pop()](value, _binary(stack, level + 1))
        if abs(value) >> 63:  # The answer would hang on C's rules for overflow.
            raise OverflowError
    return value


def _operand(stack: list[str]) -> int:
    token = stack.pop()
    if token in _UNARY:
        return _UNARY[token](_operand(stack))
    if token == "(":
        value = _conditional(stack)
        stack.pop()
        return value
    digits = token.rstrip("uUlL")
    return int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
