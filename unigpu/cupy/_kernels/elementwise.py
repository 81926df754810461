"""`cupy.ElementwiseKernel`."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any

from unigpu.cupy._kernels.generated import GeneratedKernel, Variant
from unigpu.cupy._kernels.launching import Argument, launch, stream_for, words

_MOST_THREADS = (1 << 31) - 1


class ElementwiseKernel(GeneratedKernel):
    """Runs `operation` once for each element. A call queues it, and returns the outputs."""

    _template = "elementwise.cu"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        **kwargs: Any,
    ) -> None:
        """The further keywords are `loop_prep`, `after_loop` and `options`."""
        super().__init__(in_params, out_params, name, reduce_dims, preamble)
        if any(parameter.name == "i" for parameter in self.params):
            raise ValueError("Can not use 'i' as a parameter name: it is the element's position")
        self.operation, self.kwargs = operation, kwargs
        self.no_return, self.return_tuple = no_return, return_tuple

    def __call__(
        self, *args: object, size: int = -1, stream: Any = None, block_size: int = 128, **wrong: Any
    ) -> Any:
        if wrong:
            raise TypeError(f"Wrong arguments {wrong}: only size, stream and block_size are known")
        if block_size <= 0:
            raise ValueError(f"block_size must be greater than zero, not {block_size}")
        for arg in args:
            if override := getattr(arg, "__cupy_override_elementwise_kernel__", None):
                return override(self, *args)
        values, has_size = self._take(args), operator.index(size) != -1
        shape = self._common_shape(values, has_size=has_size)
        if has_size:
            shape = (operator.index(size),)
            if size < 0:
                raise ValueError(f"size cannot be negative, but is {size}")
        types, typedefs = self._types(values)
        outputs = self._outputs(values[self.nin :], types, shape, has_size=has_size)

        if count := math.prod(shape):
            shape, laid = self._lay_out(self.params, [*values[: self.nin], *outputs], shape)
            kernel, arguments = self._prepare(laid, types, typedefs, {"_ind": shape})
            threads = min(block_size, count)
            blocks = min(-(-count // threads), _MOST_THREADS // threads)
            arguments.append(Argument(words(blocks * threads)))
            launch(kernel, arguments, (blocks, 1, 1), (threads, 1, 1), 0, stream_for(stream))
        if self.no_return:
            return None
        return outputs[0] if self.nout == 1 and not self.return_tuple else tuple(outputs)

    def _options(self) -> tuple[str, ...]:
        options = self.kwargs.get("options", ())
        if not isinstance(options, tuple):
            raise TypeError(f"options must be a tuple, not {type(options).__name__}")
        return options

    def _pieces(self, variant: Variant) -> Mapping[str, str]:
        if unknown := self.kwargs.keys() - {"loop_prep", "after_loop", "options"}:
            raise TypeError(f"ElementwiseKernel got an unexpected keyword {min(unknown)!r}")
        elements = "".join(
            f"{'const ' * p.is_const}{p.ctype}& {p.name} = _raw_{p.name}[_ind.get()]; "
            for p in variant.indexed
        )
        return {
            "loop_prep": self._located("loop_prep", self.kwargs.get("loop_prep", "")),
            "elements": elements,
            "operation": self._located("operation", self.operation),
            "after_loop": self._located("after_loop", self.kwargs.get("after_loop", "")),
        }
