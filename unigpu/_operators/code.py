"""An operator as the kernels see it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from unigpu._operators.cpp_types import NAMESPACE, DType, constant, includes_for, stored_type

NO_DATA = b"\0"


@dataclass(frozen=True)
class OperatorCode:
    """One way to update a left value from a right one: an `Operator` of kernels/operators.h."""

    name: str
    """The C++ type, as it is spelled inside the kernels' namespace."""
    lhs: DType
    rhs: DType
    source: str = ""
    """What must be compiled before `name` can be used."""
    data: bytes = NO_DATA
    native: bool = False
    """Whether contended atomic updates are cheap, because none has to be tried again."""
    reads_lhs: bool = True
    """As `kReadsLhs` of the C++ type."""

    def with_identity(self, identity: bytes) -> OperatorCode:
        """This fold with the `identity()` that reduce and scatter start from."""
        value = constant(f"{self.name}::Lhs", identity)
        definition = (
            f"namespace {NAMESPACE} {{\n"
            "struct Identity {\n"
            f"static UNIGPU_DETAIL_INLINE auto value() {{ return {value}; }} }};\n"
            f"struct WithIdentity : Starting<{self.name}, Identity> {{}};\n}}\n"
        )
        return replace(self, name="WithIdentity", source=self.source + definition)

    @functools.lru_cache(maxsize=256)  # noqa: B019  Every new layout asks again.
    def reading(self, dtype: DType) -> tuple[OperatorCode, str]:
        """This code, made ready to be given values of `dtype`, and their C++ type."""
        if dtype == self.rhs:
            return self, f"{self.name}::Rhs"
        return replace(self, source=includes_for(dtype) + self.source), stored_type(dtype)


def has_instruction(operation: str, dtype: DType) -> bool:
    """Whether one atomic instruction does this built-in operation, as in kernels/native.h."""
    if dtype.kind == "f":
        return dtype.itemsize >= 4 and operation in ("sum", "diff")
    return dtype.kind in "iu" and dtype.itemsize >= 4 and operation not in ("prod", "div")


def instance(template: str, *arguments: object) -> str:
    """The C++ name of a template's instance."""
    spelled = (str(a).lower() if isinstance(a, bool) else str(a) for a in arguments)
    return f"{template}<{', '.join(spelled)}>"
