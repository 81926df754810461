"""Recognises a user's statements that are plainly built-in operations, such as `lhs.x += rhs.x`.

An operator that has only such statements can use atomic instructions, and scatter can fold its
values before it applies them.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigpu._operators.code import has_instruction, instance
from unigpu._operators.cpp_types import NAMESPACE, DType, is_short_float, scalar_type

_FIELD = re.compile(r"\b[lr]hs((?:\.\w+|\[(?:0|[1-9]\d*)\])*)")
_SYMBOLS = {"+": "sum", "-": "diff", "*": "prod", "&": "and", "|": "or", "^": "xor"}


def _forms() -> dict[str, str]:
    """Statements with no spaces, and with `L` and `R` for the operands, and their operations."""
    forms = {"L=L-R": "diff"}
    for symbol, operation in _SYMBOLS.items():
        forms[f"L{symbol}=R"] = operation
    for a, b in ("LR", "RL"):
        for symbol, operation in _SYMBOLS.items():
            if symbol != "-":
                forms[f"L={a}{symbol}{b}"] = operation
        for name in ("min", "fmin", "fminf", "max", "fmax", "fmaxf"):
            forms[f"L={name}({a},{b})"] = name.removesuffix("f")
        for sign in ("<", "<=", ">", ">="):
            for test in (f"{a}{sign}{b}", f"({a}{sign}{b})"):
                first, second = ("lesser", "greater") if "<" in sign else ("greater", "lesser")
                forms[f"L={test}?{a}:{b}"], forms[f"L={test}?{b}:{a}"] = first, second
            forms[f"if({a}{sign}{b})L=R"] = first if a == "R" else second
    return forms


_FORMS = _forms()
# A comparison is a minimum or a maximum only for integers. With a NaN, the order would matter.
_AMONG_INTEGERS = {"lesser": "min", "greater": "max"}


class Statement(NamedTuple):
    operation: str
    dtype: DType
    """Of the field that it updates."""
    offset: int

    @property
    def has_instruction(self) -> bool:
        """Whether one atomic instruction gives what the statement gives."""
        # C's fmin takes integers through a double.
        return self.operation not in ("fmin", "fmax") and has_instruction(
            self.operation, self.dtype
        )

    @property
    def kind(self) -> str:
        """The `Kind` of kernels/operators.h."""
        name = self.operation.title() if self.has_instruction else "Other"
        return f"::{NAMESPACE}::Kind::k{name}"


def _number_at(dtype: DType, path: str) -> tuple[DType, int] | None:
    offset = 0
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path):
        if field := (dtype.fields or {}).get(name):
            dtype, offset = field[0], offset + field[1]
        elif index and dtype.shape and int(index) < dtype.shape[0]:
            dtype = np.dtype((dtype.base, dtype.shape[1:]))
            offset += int(index) * dtype.itemsize
        else:
            return None
    return None if dtype.names is not None or dtype.shape else (dtype, offset)


def parse(text: str, dtype: DType, preamble: str) -> list[Statement] | None:
    """The statements, if each merges another field of `lhs` with the same field of `rhs`.

    A preamble could give them another meaning, by a macro or a function of its own.
    """
    macros = re.findall(r"\bdefine\s+(\w+)", preamble)
    if set(macros) & set(re.findall(r"\w+", text)):
        return None
    statements: dict[str, Statement] = {}
    for line in filter(None, "".join(text.split()).split(";")):
        paths = set(_FIELD.findall(line))
        form = _FIELD.sub(lambda operand: operand[0][0].upper(), line)
        if len(paths) != 1 or form not in _FORMS or re.search(r"\b[LR]\b", _FIELD.sub("", line)):
            return None
        (path,), called = paths, re.match(r"L=(\w+)\(", form)
        number = _number_at(dtype, path)
        if number is None or path in statements:
            return None
        if called and re.search(rf"\b(include|{called[1]})\b", preamble):
            return None
        is_class = number[0].kind == "c" or is_short_float(number[0])
        if is_class and re.search(r"\b(include|operator)\b", preamble):
            return None
        operation = _FORMS[form]
        if number[0].kind in "iu":
            operation = _AMONG_INTEGERS.get(operation, operation)
        statements[path] = Statement(operation, *number)
    return list(statements.values()) or None


def is_a_fold(statements: list[Statement], identity: NDArray[Any]) -> bool:
    """Whether values may be merged by the statements before they are applied."""
    stored = identity.tobytes()
    return all(
        _is_identity(operation, np.frombuffer(stored, dtype, 1, offset)[0])
        for operation, dtype, offset in statements
    )


def exact_identity(statements: list[Statement], identity: NDArray[Any]) -> bytes:
    """An identity that changes no bit of any value. A sum needs -0, since 0 + -0 is 0. A minimum or
    maximum of floats needs NaN, since C's would replace a NaN with infinity."""
    stored = bytearray(identity.tobytes())
    for operation, dtype, offset in statements:
        number = np.frombuffer(stored, dtype, 1, offset)
        if operation == "sum":
            number[...] = -np.zeros((), dtype) if dtype.kind != "b" else False
        elif dtype.kind == "f" and not is_short_float(dtype):
            number[...] = np.nan
    return bytes(stored)


def _is_identity(operation: str, identity: Any) -> bool:
    """Whether the operation may be regrouped, and leaves a value as it is beside `identity`."""
    dtype, whole = identity.dtype, identity.dtype.kind in "iu"
    if operation in ("min", "max", "fmin", "fmax"):
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if whole else (-np.inf, np.inf)
        return bool(identity == (high if operation.endswith("min") else low))
    if operation == "prod":  # A product of floats may overflow where the bin's value does not.
        return whole and bool(identity == 1)
    if operation == "and":
        return dtype.kind in "biu" and not np.invert(identity)
    return operation in ("sum", "or", "xor") and not identity


def atomic_members(statements: list[Statement] | None, lhs: DType, rhs: DType) -> str:
    """The members that give an `Operator` atomic instructions, or nothing."""
    if statements is None:
        return ""
    if lhs.names is None:
        is_exact = rhs.kind in "iuf" and np.can_cast(rhs, lhs)
        if statements[0].has_instruction and is_exact:
            return f"static constexpr auto kKind = {statements[0].kind};"
    elif lhs == rhs and all(s.dtype.kind in "iuf" and s.dtype.itemsize >= 4 for s in statements):
        fields = [
            instance(f"::{NAMESPACE}::Field", scalar_type(s.dtype), s.offset, s.kind)
            for s in statements
        ]
        return f"using Fields = {instance(f'::{NAMESPACE}::FieldList', *fields)};"
    return ""
