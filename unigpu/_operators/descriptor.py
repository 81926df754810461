"""Reduction descriptors: an operator's twelve kernels on one device."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from unigpu._compiler.catalog.signature import Parameter
from unigpu._operators.definition import Definition
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device

Family = Literal["basic", "advanced", "transpose"]

# unigpu::ReductionLayout of <unigpu/reduction_layout.h>.
MAX_RANK = 8
LAYOUT_VERSION = 1
LAYOUT_STRUCT = struct.Struct(f"=II{3 + 3 * MAX_RANK}q")


@dataclass(frozen=True, kw_only=True)
class RedOpDesc:
    """The kernels that run the operator `redop_id` on `device`, as in Realm's `CudaRedOpDesc`.

    `register_reduction` needs the first four. The others fall back to them.
    """

    redop_id: int
    device: Device
    apply_excl: Kernel | None = None
    apply_nonexcl: Kernel | None = None
    fold_excl: Kernel | None = None
    fold_nonexcl: Kernel | None = None
    apply_excl_advanced: Kernel | None = None
    apply_nonexcl_advanced: Kernel | None = None
    fold_excl_advanced: Kernel | None = None
    fold_nonexcl_advanced: Kernel | None = None
    apply_excl_transpose: Kernel | None = None
    apply_nonexcl_transpose: Kernel | None = None
    fold_excl_transpose: Kernel | None = None
    fold_nonexcl_transpose: Kernel | None = None


class Slot(NamedTuple):
    action: Literal["apply", "fold"]
    exclusive: bool
    family: Family

    @property
    def field(self) -> str:
        suffix = "" if self.family == "basic" else f"_{self.family}"
        return f"{self.action}_{'excl' if self.exclusive else 'nonexcl'}{suffix}"


def slots() -> Iterator[Slot]:
    for family in ("basic", "advanced", "transpose"):
        for action in ("apply", "fold"):
            for exclusive in (True, False):
                yield Slot(action, exclusive, family)


def check_slot(desc: RedOpDesc, slot: Slot, definition: Definition) -> None:
    """Raises unless the slot is rightly empty or holds a kernel that can fill it."""
    kernel, what = getattr(desc, slot.field), f"{slot.field} of {definition.name}"
    if kernel is None:
        if slot.family == "basic":
            raise ValueError(f"{what} is empty, but the four basic kernels are required")
        return
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{what} must be a Kernel or None, not a {type(kernel).__name__}")
    if kernel.device is not desc.device:
        raise ValueError(f"{what} is {kernel.name}, a kernel of {kernel.device}, not {desc.device}")

    data_bytes = len(definition.apply.data)
    leading, last = kernel._parameters[:-1], kernel._parameters[-1:]
    if slot.family == "basic":
        wanted = "five uint64_t"
        fits = len(leading) == 5 and all(map(_is_word, leading))
    else:
        wanted = "a unigpu::ReductionLayout"
        fits = [(p.kind, p.size) for p in leading] == [("struct", LAYOUT_STRUCT.size)]
    if not fits or last[0].size != data_bytes or last[0].kind == "pointer":
        raise ValueError(
            f"{what} is {kernel.name}({', '.join(map(str, kernel._parameters))}), which has the "
            f"wrong signature: it must take {wanted} and then {data_bytes} byte(s) of data by value"
        )


def _is_word(parameter: Parameter) -> bool:
    if parameter.kind == "pointer":
        return True
    return parameter.kind == "number" and parameter.element.scalar in ("int64", "uint64")
