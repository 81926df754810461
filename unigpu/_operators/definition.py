"""All that the engine needs to know of an operator, and how a user's C++ becomes that."""

from __future__ import annotations

import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unigpu._lazy import importing
from unigpu._operators import plain_statements
from unigpu._operators.code import NO_DATA, OperatorCode
from unigpu._operators.cpp_types import (
    NAMESPACE,
    DType,
    Structs,
    constant,
    includes_for,
    is_identifier,
)
from unigpu._operators.preamble import including_outside
from unigpu._operators.values import as_element
from unigpu._runtime.arrays.layout import as_dtype

# Data travels among a kernel's parameters, which may take 4 KiB in all.
MAX_DATA_BYTES = 2048


@dataclass(frozen=True)
class Definition:
    name: str
    apply: OperatorCode
    fold: OperatorCode
    identity: NDArray[Any]
    accumulate: OperatorCode
    """The fold that reduce runs, with its identity, perhaps in a wider type."""
    prefolded: OperatorCode | None
    """Set if scatter may fold the values for one bin together first. It applies their total, and
    its source defines that fold as `WithIdentity`."""

    def callable_source(self) -> str:
        """C++ that gives a user's kernel the struct `name`, with the data fixed."""
        constants, data = f"Constants_{self.name}", f"{self.apply.name}::Data"
        return (
            f"#include <unigpu/reduction/callable.h>\n{self.apply.source}\n"
            f"namespace {NAMESPACE} {{\n"
            f"struct {constants} {{ static UNIGPU_DETAIL_INLINE {data} data() "
            f"{{ return {constant(data, self.apply.data)}; }} }};\n"
            f"using Callable_{self.name} = "
            f"Callable<{self.apply.name}, {self.fold.name}, {constants}>;\n}}\n"
            f"using {self.name} = {NAMESPACE}::Callable_{self.name};\n"
        )


def element_dtype(role: str, dtype: DTypeLike) -> DType:
    if dtype is None:
        raise TypeError(f"{role} must be a dtype, not None")
    result = as_dtype(dtype)
    if result.shape:
        raise TypeError(
            f"{role} has the sub-array dtype {result}; make it a field, as in [('v', {result})]"
        )
    return result


def _data_record(data: Mapping[str, object]) -> NDArray[Any]:
    if not isinstance(data, Mapping):
        raise TypeError(f"data must map names to NumPy values, not be a {type(data).__name__}")
    for name in data:
        if not is_identifier(name):
            raise TypeError(f"the name {name!r} in data is not a C++ identifier")
    values = {name: np.asarray(value) for name, value in data.items()}
    fields = [(name, value.dtype, value.shape) for name, value in values.items()]
    record = np.zeros((), np.dtype(fields, align=True))
    if record.nbytes > MAX_DATA_BYTES:
        raise ValueError(f"data takes {record.nbytes} bytes; the limit is {MAX_DATA_BYTES}")
    for name, value in values.items():
        record[name] = value
    return record


def _digest_of_headers(preamble: str) -> str:
    """A C++ comment with a digest of the preamble's headers. Kernels are cached by their source, so
    an edit to a header must change that."""
    if "include" not in preamble:
        return ""
    with importing():
        from unigpu._compiler.source.mentions import digest_of_mentioned

    return f"\n// Headers: {digest_of_mentioned(preamble)}\n"


def define_user_operator(
    name: str,
    *,
    lhs: DTypeLike,
    rhs: DTypeLike | None,
    identity: object,
    apply: str,
    fold: str | None,
    data: Mapping[str, object] | None,
    preamble: str,
) -> Definition:
    if not is_identifier(name):
        raise ValueError(f"an operator's name must be a C++ identifier, which {name!r} is not")
    left = element_dtype("lhs", lhs)
    right = left if rhs is None else element_dtype("rhs", rhs)
    if fold is None and left != right:
        raise TypeError(f"{name}: lhs is {left} and rhs is {right}, so fold= must be given too")
    has_fold = fold is not None
    fold = apply if fold is None else fold
    for role, text in (("apply", apply), ("fold", fold), ("preamble", preamble)):
        if not isinstance(text, str):
            raise TypeError(f"{name}: {role} must be C++ text, not a {type(text).__name__}")
        if role != "preamble" and not text.strip():
            raise ValueError(f"{name}: {role} is empty; it must update `lhs` from `rhs`")

    record = _data_record(data) if data is not None else None
    data_dtypes = [record.dtype] if record is not None and record.nbytes else []
    structs = Structs()
    types = dict.fromkeys(["data", "stored_data"], f"::{NAMESPACE}::NoData")
    for role, dtype in zip(("lhs", "rhs", "data"), (left, right, *data_dtypes), strict=False):
        types |= {role: structs.aligned_type_of(dtype), f"stored_{role}": structs.type_of(dtype)}
    scope = f"unigpu_operator_{name}"
    statements = plain_statements.parse(apply, left, preamble)
    apply_members = plain_statements.atomic_members(statements, left, right)
    fold_members = plain_statements.atomic_members(
        plain_statements.parse(fold, right, preamble), right, right
    )
    template = Path(__file__).with_name("user_operator.h.in").read_text(encoding="utf-8")
    source = string.Template(template).substitute(
        types,
        includes=includes_for(left, right, *data_dtypes).rstrip(),
        preamble=including_outside(scope, preamble) + _digest_of_headers(preamble),
        scope=scope,
        structs="\n".join(structs.definitions),
        name=name,
        apply=apply,
        fold=fold,
        apply_members=apply_members,
        fold_members=fold_members,
    )

    data_bytes = record.tobytes() if record is not None and data_dtypes else NO_DATA
    apply_code = OperatorCode(
        f"{scope}::UnigpuApply", left, right, source, data_bytes, native=bool(apply_members)
    )
    fold_code = apply_code
    if (left, apply) != (right, fold):
        fold_code = replace(
            apply_code, name=f"{scope}::UnigpuFold", lhs=right, native=bool(fold_members)
        )
    element = as_element(identity, right, f"{name}: identity")
    accumulate = fold_code.with_identity(element.tobytes())
    # Scatter may fold values first only if fold and apply are the same, and that is associative:
    # either it is a recognised operation, or the user promised so by passing `fold`.
    prefolded = None
    if fold_code is apply_code and statements and plain_statements.is_a_fold(statements, element):
        folding = fold_code.with_identity(plain_statements.exact_identity(statements, element))
        prefolded = replace(apply_code, source=folding.source)
    elif fold_code is apply_code and has_fold:
        prefolded = replace(apply_code, source=accumulate.source)
    return Definition(name, apply_code, fold_code, element, accumulate, prefolded)
