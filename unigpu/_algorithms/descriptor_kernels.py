"""The twelve kernels of an operator's own descriptor."""

from __future__ import annotations

from unigpu._algorithms.compiling import compile_kernels, update_type
from unigpu._algorithms.elementwise import unroll
from unigpu._algorithms.layout import CACHE_LINE, PACK_BYTES, lanes_in_pack
from unigpu._algorithms.plan import THREADS
from unigpu._operators.code import OperatorCode, instance
from unigpu._operators.definition import Definition
from unigpu._operators.descriptor import RedOpDesc, Slot, slots
from unigpu._runtime.device import Device

_TILE_BYTES = 16384


def _tile_shape(itemsize: int, lanes: int) -> tuple[int, int]:
    """Width and height, or zeros if an element spans enough of a cache line to need no tile."""
    if itemsize > CACHE_LINE // 2:
        return 0, 0
    power = min(_TILE_BYTES // itemsize, 8 * THREADS * lanes).bit_length() - 1
    return 1 << (power + 1) // 2, 1 << power // 2


def kernel_name(definition: Definition, slot: Slot) -> str:
    """The instance of kernels/descriptor.h for a slot."""
    code: OperatorCode = getattr(definition, slot.action)
    update = update_type(code, exclusive=slot.exclusive, on_device=False, alignment=PACK_BYTES)
    itemsize = max(code.lhs.itemsize, code.rhs.itemsize)
    lanes = lanes_in_pack(PACK_BYTES, code.lhs.itemsize, code.rhs.itemsize)
    if slot.family == "transpose":
        return instance("transpose_kernel", update, *_tile_shape(itemsize, lanes))
    return instance(f"{slot.family}_kernel", update, unroll(lanes * itemsize))


def build_descriptor(redop_id: int, definition: Definition, device: Device) -> RedOpDesc:
    # An operator whose fold is its apply has the same kernel in two slots.
    names = {slot.field: kernel_name(definition, slot) for slot in slots()}
    distinct = tuple(dict.fromkeys(names.values()))
    compiled = compile_kernels(device, "descriptor.h", definition.apply.source, distinct)
    kernels = dict(zip(distinct, compiled, strict=True))
    return RedOpDesc(
        redop_id=redop_id, device=device, **{field: kernels[name] for field, name in names.items()}
    )
