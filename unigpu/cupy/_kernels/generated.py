"""What `ElementwiseKernel` and `ReductionKernel` share: arguments, source and compiles."""

from __future__ import annotations

import functools
import math
import string
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from unigpu._compiler.text import line_directive
from unigpu._runtime.code.kernel import Kernel
from unigpu.cupy._arrays.array import empty, ndarray
from unigpu.cupy._arrays.exchange import shared_from
from unigpu.cupy._device import device
from unigpu.cupy._kernels.compiling import CUPY_HEADERS, compile_source, is_valid_kernel_name
from unigpu.cupy._kernels.launching import Argument, words
from unigpu.cupy._kernels.memo import memoize
from unigpu.cupy._kernels.numbers import as_numpy
from unigpu.cupy._kernels.operands import Operand, Shape, merge_axes
from unigpu.cupy._kernels.origin import caller
from unigpu.cupy._kernels.parameters import (
    TEXTURE,
    ParameterInfo,
    cpp_name,
    decide_types,
    parse,
    type_name,
)
from unigpu.cupy._kernels.texture import TextureObject

Value = Any
"""An `ndarray`, and later its `Operand`; a `TextureObject`; or a scalar."""


class Variant(NamedTuple):
    """All that a call decides about the source."""

    declarations: tuple[str, ...]
    typedefs: tuple[tuple[str, str], ...]
    indexed: tuple[ParameterInfo, ...]
    """The parameters whose elements the kernel picks out for the user's code."""


class GeneratedKernel:
    """A kernel that is made of a template and the user's pieces of C++."""

    _template: ClassVar[str]

    def __init__(
        self, in_params: str, out_params: str, name: str, reduce_dims: bool, preamble: str
    ) -> None:
        if not is_valid_kernel_name(name):
            raise ValueError(f'Invalid kernel name: "{name}"')
        self.in_params = parse(in_params, is_const=True)
        self.out_params = parse(out_params, is_const=False)
        self.params = self.in_params + self.out_params
        self.nin, self.nout = len(self.in_params), len(self.out_params)
        self.nargs = self.nin + self.nout
        self.name = self.__name__ = name
        self.reduce_dims, self.preamble = reduce_dims, preamble
        self._origin = caller()
        self._kernels: dict[tuple[object, Variant], Kernel] = {}
        self._cached_codes: dict[tuple[np.dtype[Any], ...], str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kernels": {}}

    @property
    def cached_codes(self) -> dict[tuple[np.dtype[Any], ...], str]:
        """The source that was compiled, by the dtypes of the arrays."""
        if not self._cached_codes:
            warnings.warn("No codes are cached, because the first call compiles", stacklevel=2)
        return dict(self._cached_codes)

    @property
    def cached_code(self) -> str:
        if len(self._cached_codes) > 1:
            warnings.warn("Several codes are cached: see `.cached_codes`", stacklevel=2)
        return next(iter(self._cached_codes.values()))

    def _pieces(self, variant: Variant) -> Mapping[str, str]:
        """What goes into the template, beside the name and the parameters."""
        raise NotImplementedError

    def _options(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _take(self, args: Sequence[object]) -> list[Value]:
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(
                f"Wrong number of arguments for {self.name!r}. It must be either {self.nin} or "
                f"{self.nargs} (with outputs), but given {len(args)}."
            )
        values = list(map(_as_value, args))
        if not all(isinstance(value, ndarray) for value in values[self.nin :]):
            raise TypeError(f"Output arguments of {self.name!r} must be cupy.ndarray")
        return values

    def _common_shape(self, values: Sequence[Value], *, has_size: bool = False) -> Shape:
        pairs = zip(self.params, values, strict=False)
        shapes = [value.shape for p, value in pairs if isinstance(value, ndarray) and not p.raw]
        if has_size and shapes:
            raise ValueError("Specified 'size' can be used only if all of the ndarray are 'raw'.")
        if not has_size and not shapes:
            raise ValueError("Loop size is undecided. Pass an array that is not 'raw'.")
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " ".join(map(str, shapes))
            raise ValueError(
                f"operands could not be broadcast together with shapes {listed}"
            ) from None

    def _types(self, values: Sequence[Value]) -> tuple[list[str], dict[str, str]]:
        return decide_types(self.params, list(map(_type_of, values)))

    def _outputs(
        self, given: Sequence[ndarray], types: Sequence[str], shape: Shape, *, has_size: bool
    ) -> list[ndarray]:
        if not given:
            if not has_size and any(parameter.raw for parameter in self.out_params):
                raise ValueError("Output array size is Undecided: pass the 'raw' output yourself")
            return [empty(shape, name) for name in types[self.nin :]]
        for parameter, array in zip(self.out_params, given, strict=True):
            if not parameter.raw and array.shape != shape:
                raise ValueError(
                    f"Out shape is mismatched: {parameter.name} has {array.shape}, not {shape}"
                )
        return list(given)

    def _lay_out(
        self,
        parameters: Sequence[ParameterInfo],
        values: Sequence[Value],
        shape: Shape,
        axes: Sequence[int] | None = None,
    ) -> tuple[Shape, list[Value]]:
        """Makes operands of the arrays, and gives one shape to all that are not raw."""
        laid = [Operand.of(value) if isinstance(value, ndarray) else value for value in values]
        places = [i for i, p in enumerate(parameters) if isinstance(laid[i], Operand) and not p.raw]
        operands = [laid[i].broadcast_to(shape) for i in places]
        if axes is not None:
            operands = [operand.transposed(axes) for operand in operands]
            shape = operands[0].shape
        if self.reduce_dims:
            shape, operands = merge_axes(shape, operands)
        for place, operand in zip(places, operands, strict=True):
            laid[place] = operand
        return shape, laid

    def _prepare(
        self,
        values: Sequence[Value],
        types: Sequence[str],
        typedefs: Mapping[str, str],
        indexers: Mapping[str, Shape],
    ) -> tuple[Kernel, list[Argument]]:
        """Compiles, if this is the first such call on the device."""
        declarations, arguments, indexed = [], [], []
        for parameter, value, kind in zip(self.params, values, types, strict=True):
            cpp, name = cpp_name(kind), parameter.name
            if isinstance(value, Operand):
                cpp = value.cpp_type(cpp, is_raw=parameter.raw)
                arguments.append(value.argument())
                if not parameter.raw:
                    name = f"_raw_{name}"
                    indexed.append(parameter)
            elif isinstance(value, TextureObject):
                arguments.append(Argument(bytes(8), value._for_launch()))
            else:
                arguments.append(Argument(_converted(value, kind)))
            declarations.append(f"{'const ' * parameter.is_const}{cpp} {name}")
        for name, shape in indexers.items():
            declarations.append(f"CIndexer<{len(shape)}> {name}")
            arguments.append(Argument(words(math.prod(shape), *shape, *[0] * len(shape))))

        variant = Variant(tuple(declarations), tuple(sorted(typedefs.items())), tuple(indexed))
        key = device(), variant
        if key not in self._kernels:
            source = self._source(variant)
            self._kernels[key] = _compile(source, self._options(), self.name)
            dtypes = tuple(value.array.dtype for value in values if isinstance(value, Operand))
            self._cached_codes.setdefault(dtypes, source)
        return self._kernels[key], arguments

    def _source(self, variant: Variant) -> str:
        parameters = ", ".join(variant.declarations)
        body = _read_template(self._template).substitute(
            self._pieces(variant), name=self.name, parameters=parameters
        )
        lines = [CUPY_HEADERS, "#include <cupy/bfloat16.cuh>\n" * ("bfloat16" in parameters)]
        lines += [f"typedef {cpp_name(kind)} {letter};\n" for letter, kind in variant.typedefs]
        return "".join([*lines, self._located("preamble", self.preamble), body])

    def _located(self, role: str, code: object) -> str:
        """`code` on lines of its own, which messages place where the user wrote it."""
        directive = self._origin.directive_for(str(code), role)
        return f"\n{directive}{code}\n{line_directive(f'<kernel {self.name}>')}"


@functools.cache
def _read_template(name: str) -> string.Template:
    return string.Template((Path(__file__).with_name("templates") / name).read_text("utf-8"))


@memoize(for_each_device=True)
def _compile(source: str, options: tuple[str, ...], name: str) -> Kernel:
    return compile_source(source, options)[name]


def _as_value(argument: object) -> Value:
    if isinstance(argument, ndarray | TextureObject):
        return argument
    if (array := shared_from(argument)) is not None:
        return array
    as_numpy(argument)  # It raises for all but scalars.
    return argument


def _type_of(value: Value) -> str | None:
    if isinstance(value, TextureObject):
        return TEXTURE
    return type_name(value.dtype) if isinstance(value, ndarray) else None


def _converted(scalar: object, kind: str) -> bytes:
    """By assignment, so that a Python int which does not fit is an `OverflowError`."""
    converted = np.empty((), np.uint64 if kind == TEXTURE else kind)
    converted[()] = scalar
    return converted.tobytes()
