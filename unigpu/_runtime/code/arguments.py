"""A launch's arguments, checked against the kernel's parameters and converted.

The extension stores plain numbers, and arrays like the last one accepted, by itself. All else
comes here, and so does whatever it would have to refuse.
"""

from __future__ import annotations

import ctypes
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.arrays.host_data import unmasked
from unigpu._runtime.arrays.texture import Texture
from unigpu._runtime.code import c_structs, struct_fields
from unigpu._runtime.native.core import ArrayBase, SlotBase
from unigpu._runtime.queue.stream import Stream
from unigpu.backend.errors import ClosedError

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Parameter

_INT64 = np.iinfo(np.int64)


class Slot(SlotBase):
    """One parameter of one kernel."""

    def __init__(
        self, context: ArrayContext, kernel_name: str, position: int, parameter: Parameter
    ) -> None:
        scalar = parameter.element.scalar
        form: str = parameter.kind
        if form == "number":
            form = "integer" if scalar.startswith(("int", "uint")) else scalar
        super().__init__(form, parameter.size, parameter.rank if form == "view" else 0)
        self._context, self._parameter = context, parameter
        self._label = f"{kernel_name}: argument {position + 1} ({parameter})"
        self.writes = not parameter.const
        self.alignment_mask = max(parameter.element.alignment, 1) - 1
        if form == "integer":
            self.least, self.most = np.iinfo(scalar).min, min(np.iinfo(scalar).max, _INT64.max)
        if form in ("integer", "float32", "float64"):
            self.numpy_type = np.dtype(scalar).type

    def convert(self, value: Any, stream: Stream) -> tuple[bytes | ArrayBase, bool]:
        """The argument's bytes or its array, and whether the launch must wait for the kernel."""
        kind = self._parameter.kind
        if isinstance(value, Texture):
            return self._texture(value), False
        if kind == "number":
            return self._number(value), False
        if kind in ("vector", "struct") and isinstance(value, ctypes.Structure | ctypes.Union):
            return c_structs.as_bytes(value, self._parameter.element, self._label), False
        if kind == "vector":
            return self._vector(value), False
        if kind == "struct":
            return self._struct(value), False
        if kind == "pointer" and (value is None or isinstance(value, ctypes.c_void_p)):
            return bytes(ctypes.c_void_p() if value is None else value), False
        interop = self._context.interop
        array = interop.as_operand(value, stream, self._label)
        self._check_array(array)
        if is_on_host := interop.is_host_array(value):
            stream._refuse_host_operand(self._label)
        return array, is_on_host

    def _texture(self, texture: Texture) -> ArrayBase:
        argument = texture._argument
        if self._parameter.kind != "number" or self._parameter.element.scalar != "uint64":
            raise TypeError(f"{self._label} is not a cudaTextureObject_t, but was given a texture")
        if argument._closed:
            raise ClosedError(f"{self._label} was given a closed texture")
        if argument._context is not self._context:
            raise TypeError(
                f"{self._label} was given a texture of {argument._context.spec}. "
                f"Make one on {self._context.spec}."
            )
        return argument

    def _number(self, value: Any) -> bytes:
        scalar = self._parameter.element.scalar
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        given = _number_kind(value)
        if scalar == "bool" or scalar.startswith(("int", "uint")):
            return self._integer(value, given, scalar)
        if given is None or (given == "complex" and not scalar.startswith("complex")):
            raise TypeError(f"{self._label} takes a real number, not {type(value).__name__}")
        if scalar.startswith("complex"):
            part = "float32" if scalar == "complex64" else "float64"
            return self._real(value.real, part) + self._real(value.imag, part)
        return self._real(value, scalar)

    def _integer(self, value: Any, given: str | None, scalar: str) -> bytes:
        if given != "integer":
            raise TypeError(f"{self._label} takes an integer, not {type(value).__name__}")
        least, most = (0, 1) if scalar == "bool" else (np.iinfo(scalar).min, np.iinfo(scalar).max)
        if not least <= int(value) <= most:
            raise OverflowError(f"{self._label} takes {least} to {most}, not {_show(int(value))}")
        return np.array(int(value), scalar).tobytes()

    def _real(self, value: Any, scalar: str) -> bytes:
        if isinstance(value, np.generic) and value.dtype.name == scalar:
            return value.tobytes()
        try:
            real = float(value)
            with np.errstate(over="ignore"):
                data = _bfloat16(real) if scalar == "bfloat16" else np.array(real, scalar)
            infinite = int(data) & 0x7FFF == 0x7F80 if scalar == "bfloat16" else np.isinf(data)
            if infinite and value not in (math.inf, -math.inf):
                raise OverflowError
        except OverflowError:
            raise OverflowError(f"{self._label} cannot hold {_show(value)}") from None
        return data.tobytes()

    def _vector(self, value: Any) -> bytes:
        element = self._parameter.element
        pair = element.lanes == 2 and element.scalar in ("float32", "float64")
        if pair and _number_kind(value) == "complex":
            value = (value.real, value.imag)
        if not isinstance(value, tuple | list) or len(value) != element.lanes:
            given = f"one of {len(value)}" if isinstance(value, tuple) else type(value).__name__
            raise TypeError(f"{self._label} takes a tuple of {element.lanes} numbers, not {given}")
        return b"".join(map(self._number, value)).ljust(self._parameter.size, b"\0")

    def _struct(self, value: Any) -> bytes:
        element = self._parameter.element
        if element.spelling == "long double":
            raise TypeError(f"{self._label} takes {element.expected}")
        if not isinstance(value, np.void | np.ndarray) or value.size != 1:
            raise TypeError(
                f"{self._label} takes one NumPy value with {element.expected}, "
                f"or a ctypes.Structure, not {type(value).__name__}"
            )
        if value.dtype is self.accepted_dtype:
            return unmasked(value).tobytes()
        if value.dtype.hasobject or not element.accepts(value.dtype):
            raise TypeError(
                f"{self._label} takes {element.expected}, not {value.dtype} "
                f"of {value.dtype.itemsize} bytes"
            )
        struct_fields.require_dtype(element, value.dtype, self._label)
        self.accepted_dtype = value.dtype
        return unmasked(value).tobytes()

    def _check_array(self, array: ArrayBase) -> None:
        parameter, element, label = self._parameter, self._parameter.element, self._label
        is_view = parameter.kind == "view"
        if array._closed:
            raise ClosedError(f"{label} was given a closed array")
        if not self._context.reaches(array):
            raise TypeError(
                f"{label} was given an array of {array._context.spec}, which "
                f"{self._context.spec} cannot reach. Copy it over with dev.asarray."
            )
        if array.dtype is not self.accepted_dtype:
            if not element.accepts(array.dtype):
                raise TypeError(f"{label} takes an array of {element.expected}, not {array.dtype}")
            struct_fields.require_dtype(element, array.dtype, label)
        if is_view and array.dtype.itemsize != element.size:
            raise TypeError(f"{label} takes elements of {element.size} bytes, not {array.dtype}")
        if is_view and len(array.shape) != parameter.rank:
            raise TypeError(f"{label} takes {parameter.rank} dimension(s), not {len(array.shape)}")
        if not is_view and not array._contiguous:
            raise ValueError(
                f"{label} takes a C-contiguous array, but this one has the shape {array.shape} "
                f"and the strides {array.strides}. Declare the parameter as "
                f"unigpu::View<{'const ' * parameter.const}{element.spelling}, {len(array.shape)}>"
                ", or pass its copy(), which is contiguous."
            )
        placement = array._address | (array._stride_bits if is_view else 0)
        if array.size and placement & self.alignment_mask:
            raise ValueError(
                f"{label} needs elements aligned to {element.alignment} bytes, but the array is "
                f"misaligned: it starts at {array._address:#x}, with the strides {array.strides}"
            )
        if array._readonly and self.writes:
            raise ValueError(f"{label} is not const, but the array is read-only")
        self.accepted_dtype = array.dtype


def _number_kind(value: object) -> str | None:
    if isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return "integer"
    if isinstance(value, complex | np.complexfloating):
        return "complex"
    if isinstance(value, float | np.floating) or type(value).__name__ == "bfloat16":
        return "real"
    return None


def _bfloat16(real: float) -> Any:
    """The bits of the nearest bfloat16. A parameter of that type should not need ml_dtypes."""
    if math.isfinite(real) and real:
        quantum = 2.0 ** (max(math.frexp(real)[1], -125) - 8)
        real = math.copysign(round(real / quantum) * quantum, real)
    return (np.array(real, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def _show(value: Any) -> str:
    huge = isinstance(value, int) and value.bit_length() > 256
    return f"an integer of {value.bit_length()} bits" if huge else str(value)
