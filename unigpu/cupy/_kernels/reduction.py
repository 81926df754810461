"""`cupy.ReductionKernel`."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.storage import as_axis
from unigpu.cupy._kernels.generated import GeneratedKernel, Value, Variant
from unigpu.cupy._kernels.launching import Argument, launch, stream_for
from unigpu.cupy._kernels.operands import Shape, pick

_BLOCK_SIZE = 256


class ReductionKernel(GeneratedKernel):
    """Maps, folds and maps again. A call queues it, and returns the first output."""

    _template = "reduction.cu"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: object,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: tuple[str, ...] = (),
    ) -> None:
        super().__init__(in_params, out_params, name, reduce_dims, preamble)
        self.map_expr, self.reduce_expr, self.post_map_expr = map_expr, reduce_expr, post_map_expr
        self.identity = "" if identity is None else str(identity)
        self.reduce_type = self.out_params[0].ctype if reduce_type is None else reduce_type
        self.options = options

    def __call__(
        self,
        *args: object,
        out: ndarray | None = None,
        axis: int | Sequence[int] | None = None,
        keepdims: bool = False,
        stream: Any = None,
        **wrong: Any,
    ) -> ndarray:
        if wrong:
            raise TypeError(f"Wrong arguments {wrong}: only out, axis, keepdims, stream are known")
        values = self._take(args)
        if out is not None:
            if self.nout != 1:
                raise NotImplementedError("out= is for one output: pass several by position")
            if len(values) > self.nin:
                raise ValueError("cannot specify 'out' as both a positional and keyword argument")
            values = self._take([*values, out])
        inputs = values[: self.nin]
        shape = self._common_shape(inputs)
        types, typedefs = self._types(values)
        folded, kept = _split_axes(axis, len(shape), inputs)
        out_shape = pick(shape, kept)
        if keepdims:
            out_shape = tuple(1 if i in folded else length for i, length in enumerate(shape))
        outputs = self._outputs(values[self.nin :], types, out_shape, has_size=False)
        results, count = math.prod(out_shape), math.prod(pick(shape, folded))
        if results == 0:
            return outputs[0]
        if count == 0 and not self.identity:
            raise ValueError(
                f"zero-size array to reduction operation {self.name} which has no identity"
            )
        axes = folded + kept
        if axes != tuple(sorted(axes)) and any(parameter.raw for parameter in self.in_params):
            raise NotImplementedError("with a raw input, CuPy reduces only along the first axes")

        in_shape, inputs = self._lay_out(self.in_params, inputs, shape, axes)
        out_shape, laid = self._lay_out(self.out_params, outputs, out_shape)
        typedefs["IndexT"] = "int32" if count < 1 << 31 else "int64"
        indexers = {"_in_ind": in_shape, "_out_ind": out_shape}
        kernel, arguments = self._prepare(inputs + laid, types, typedefs, indexers)
        # `lanes` threads share each result. Threads are costly on the cpu, so each gets 32 elements
        # or more. But there are at least two, so that a fold which cannot join partial results goes
        # wrong here as it does in CuPy.
        lanes = min(_BLOCK_SIZE, 1 << max(1, count.bit_length() - 6))
        threads = min(_BLOCK_SIZE, results * lanes)
        grid = (-(-results * lanes // threads), 1, 1)
        arguments.append(Argument(struct.pack("=i", lanes)))
        launch(kernel, arguments, grid, (threads, 1, 1), 0, stream_for(stream))
        return outputs[0]

    def _options(self) -> tuple[str, ...]:
        return tuple(self.options)

    def _pieces(self, variant: Variant) -> Mapping[str, str]:
        inputs = outputs = ""
        for p in variant.indexed:
            if p in self.out_params:
                outputs += f"{p.ctype}& {p.name} = _raw_{p.name}[_out_ind.get()]; "
            else:
                inputs += f"{'const ' * p.is_const}{p.ctype}& {p.name} = _raw_{p.name}"
                inputs += "[_in_ind.get()]; "
        roles = ("reduce_type", "identity", "map_expr", "reduce_expr", "post_map_expr")
        pieces = {role: self._located(role, getattr(self, role)) for role in roles}
        return {**pieces, "inputs": inputs, "outputs": outputs, "block_size": str(_BLOCK_SIZE)}


def _split_axes(axis: Any, ndim: int, inputs: Sequence[Value]) -> tuple[Shape, Shape]:
    """The axes that are folded, in the order in which `_J` counts them, and those that are kept."""
    given = range(ndim) if axis is None else axis if isinstance(axis, Iterable) else [axis]
    folded = sorted(as_axis(operator.index(each), ndim) for each in given)
    if len(set(folded)) < len(folded):
        raise ValueError(f"duplicate value in 'axis': {axis}")
    kept = tuple(each for each in range(ndim) if each not in folded)
    if len(inputs) == 1 and len(kept) <= 1 and not inputs[0].flags.c_contiguous:
        folded.sort(key=lambda each: -abs(inputs[0].strides[each]))
    return tuple(folded), kept
