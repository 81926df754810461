"""The built-in operators: which dtypes each takes, its identity, and how it folds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigpu._operators.code import OperatorCode, has_instruction, instance
from unigpu._operators.cpp_types import (
    DType,
    includes_for,
    is_short_float,
    scalar_type,
    stored_type,
)
from unigpu._operators.definition import Definition

# The kinds of dtype for which NumPy gives each operation a meaning.
_KINDS = {
    "sum": "biufc",
    "diff": "iufc",
    "prod": "biufc",
    "div": "iufc",
    "min": "biufc",
    "max": "biufc",
    "fmin": "biufc",
    "fmax": "biufc",
    "and": "biu",
    "or": "biu",
    "xor": "biu",
}
_FOLDS = {"diff": "sum", "div": "prod"}
_EXTREMES = ("min", "max", "fmin", "fmax")
_FLOAT32 = np.dtype(np.float32)


def _kind(dtype: DType) -> str:
    return "f" if is_short_float(dtype) else dtype.kind


def _widened(dtype: DType) -> DType:
    return _FLOAT32 if is_short_float(dtype) else dtype


def _common(operation: str, lhs: DType, rhs: DType) -> DType:
    """The type that NumPy would compute `lhs op= rhs` in."""
    common = np.promote_types(_widened(lhs), _widened(rhs))
    if not np.can_cast(common, _widened(lhs), "same_kind"):
        raise TypeError(
            f"{operation} of {lhs} and {rhs} gives {common}, which cannot be stored in {lhs}"
        )
    return common


def _identity(fold: str, dtype: DType) -> NDArray[Any]:
    kind = _kind(dtype)
    value: complex
    if fold == "and":
        return np.asarray(np.invert(np.zeros((), dtype)))
    if fold not in _EXTREMES:
        value = 1 if fold == "prod" else 0
    elif kind == "b":
        value = fold.endswith("min")
    elif kind in "iu":
        value = np.iinfo(dtype).max if fold.endswith("min") else np.iinfo(dtype).min
    else:
        part = {"min": np.inf, "max": -np.inf}.get(fold, np.nan)
        value = complex(part, part) if kind == "c" else part
    return np.array(value, dtype)


def _code(operation: str, lhs: DType, rhs: DType) -> OperatorCode:
    common = _common(operation, lhs, rhs)
    types = stored_type(lhs), stored_type(rhs), scalar_type(common)
    name = instance("BuiltIn", f"Kind::k{operation.title()}", *types)
    native = lhs == common and has_instruction(operation, lhs)
    return OperatorCode(name, lhs, rhs, includes_for(lhs, rhs), native=native)


def _prefolded(operation: str, lhs: DType, rhs: DType) -> OperatorCode | None:
    common = _common(operation, lhs, rhs)
    # Folding values first would change these results. A product of floats may overflow where the
    # bin's value does not, a product of divisors may wrap, and narrowing reorders integers.
    if (
        operation == "div"
        or (operation == "prod" and common.kind in "fc")
        or (operation in _EXTREMES and common.kind in "iu" and common != lhs)
    ):
        return None
    fold = _FOLDS.get(operation, operation)
    identity = _identity(fold, common)
    if fold == "sum" and common.kind in "fc":
        identity = -identity  # the only zero that leaves both zeros unchanged
    folding = _code(fold, common, common).with_identity(identity.tobytes())
    source = _code(operation, lhs, rhs).source + folding.source
    return replace(_code(operation, lhs, common), source=source)


def define_built_in(operation: str, lhs: DType, rhs: DType) -> Definition:
    if operation not in _KINDS:
        raise ValueError(f"no built-in reduction is called {operation!r}; try {', '.join(_KINDS)}")
    for dtype in (lhs, rhs):
        scalar_type(dtype)
        if _kind(dtype) not in _KINDS[operation]:
            raise TypeError(f"the reduction {operation!r} has no meaning for {dtype}")
    fold, wide = _FOLDS.get(operation, operation), _widened(rhs)
    return Definition(
        name="_".join([operation, lhs.name] + [rhs.name] * (lhs != rhs)),
        apply=_code(operation, lhs, rhs),
        fold=_code(fold, rhs, rhs),
        identity=_identity(fold, rhs),
        accumulate=_code(fold, wide, wide).with_identity(_identity(fold, wide).tobytes()),
        prefolded=_prefolded(operation, lhs, rhs),
    )
