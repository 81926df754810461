"""`cupy.cuda.Module` and `cupy.cuda.Function`: code that is loaded on one device."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import Any

from unigpu._compiler.catalog.signature import Element, Parameter
from unigpu._runtime.code import module as runtime
from unigpu._runtime.code.kernel import Kernel
from unigpu.backend import Dim3
from unigpu.backend.errors import CompileError
from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDADriverError
from unigpu.cupy._cuda.memory import MemoryPointer
from unigpu.cupy._device import device
from unigpu.cupy._kernels import numbers, pointers
from unigpu.cupy._kernels.launching import Argument, launch, stream_for
from unigpu.cupy._kernels.texture import TextureObject
from unigpu.cupy._kernels.variables import Variables

_INVALID_IMAGE, _FILE_NOT_FOUND, _NOT_FOUND = 200, 301, 500


class Module:
    """It is empty until it loads something."""

    def __init__(self) -> None:
        self.ptr = 0
        self.mapping: dict[str, str] | None = None
        """The symbol of each name expression."""
        self._functions: dict[str, Function] = {}

    def load_file(self, filename: str | bytes) -> None:
        """Loads a vendor's image for this device, or a binary that unigpu saved."""
        try:
            with open(filename, "rb") as file:  # noqa: PTH123  The name may be bytes.
                image = file.read()
        except OSError as error:
            detail = f"{os.fsdecode(filename)}: {error.strerror}"
            raise CUDADriverError(_FILE_NOT_FOUND, detail) from None
        self.load(image)

    def load(self, cubin: bytes) -> None:
        try:
            self._adopt(device().load(bytes(cubin)))
        except CompileError as error:
            detail = f"{device().target} cannot run this compiled code, so give its source: {error}"
            raise CUDADriverError(_INVALID_IMAGE, detail) from None

    def get_function(self, name: str | bytes) -> Function:
        """By its symbol. Raises `CUDADriverError` if there is none."""
        symbol = os.fsdecode(name)
        if symbol not in self._functions:
            self._functions.setdefault(symbol, Function(self, symbol))
        return self._functions[symbol]

    def get_global_var(self, name: str | bytes) -> int:
        return self._variable(os.fsdecode(name)).ptr

    def _adopt(self, module: runtime.Module, name_expressions: Sequence[str] = ()) -> None:
        self._module, self._variables = module, Variables(module)
        self.ptr, self._functions = module.handle, {}
        entries = module._catalog.kernels
        self.mapping = {name: entries[module[name].name].symbol for name in name_expressions}

    def _require_loaded(self) -> None:
        if not self.ptr:
            raise CUDADriverError(INVALID_VALUE, "the module has loaded nothing")

    def _variable(self, name: str) -> MemoryPointer:
        self._require_loaded()
        try:
            return self._variables.get(name)
        except KeyError as error:
            raise CUDADriverError(_NOT_FOUND, error.args[0]) from None

    def _kernel(self, symbol: str) -> Kernel:
        self._require_loaded()
        module = self._module
        if module._is_foreign and (layout := module._contents.kernels.get(symbol)) is not None:
            sizes = [Element("struct", size, 1, f"{size} bytes") for _, size in layout]
            untyped = [Parameter("struct", each.size, 1, each) for each in sizes]
            return Kernel(module._loaded, symbol, symbol, untyped)
        for name, entry in module._catalog.kernels.items():
            if entry.symbol == symbol:
                return module[name]
        detail = f"the module has no kernel {symbol!r}. {module._describe_kernels()}"
        if symbol.partition("<")[0] in (*module._catalog.kernels, *module._catalog.templates):
            detail = f'CuPy finds {symbol} only if it is extern "C", or among the name_expressions'
        raise CUDADriverError(_NOT_FOUND, detail)


class Function:
    """A kernel. `function(grid, block, args, shared_mem=0, stream=None)` queues it."""

    def __init__(self, module: Module, funcname: str) -> None:
        kernel = module._kernel(funcname)
        self.module, self.ptr, self._kernel = module, kernel.handle, kernel
        self._labels = [
            f"{kernel.name}: argument {position} ({parameter})"
            for position, parameter in enumerate(kernel._parameters, 1)
        ]
        self._max_dynamic_bytes = kernel._granted_shared_bytes
        self._carveout = -1

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[object],
        shared_mem: int = 0,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        kernel, variables = self._kernel, self.module._variables
        blocks, threads = _dim3(grid, "grid"), _dim3(block, "block")
        shared_bytes = int(shared_mem)
        if shared_bytes < 0:
            raise OverflowError(f"shared_mem cannot be negative, but is {shared_bytes}")
        if shared_bytes > self._max_dynamic_bytes:
            raise CUDADriverError(
                INVALID_VALUE,
                f"{kernel.name}: shared_mem is {shared_bytes}, but its "
                f"max_dynamic_shared_size_bytes is {self._max_dynamic_bytes}. Set that first.",
            )
        if len(args) < len(kernel._parameters):
            raise kernel._count_error(len(args))
        # The driver reads no more arguments than there are parameters.
        packed = map(_pack, args, kernel._parameters, self._labels)
        arguments = [variables.redirect(argument) for argument in packed]
        queue = stream_for(stream)
        variables.copy_in(queue)
        launch(kernel, arguments, blocks, threads, shared_bytes, queue)
        variables.copy_back(queue)

    def linear_launch(
        self,
        size: int,
        args: Sequence[object],
        shared_mem: int = 0,
        block_max_size: int = 128,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        """Launches at least `size` threads."""
        if size <= 0:
            raise CUDADriverError(INVALID_VALUE, f"size is {size}, but must be positive")
        self((-(-size // block_max_size),), (min(size, block_max_size),), args, shared_mem, stream)


def _pack(value: object, parameter: Parameter, label: str) -> Argument:
    if isinstance(value, ndarray):
        return pointers.pack(value, parameter, label)
    if isinstance(value, MemoryPointer | TextureObject):
        is_real = parameter.kind != "pointer" and "float" in parameter.element.scalar
        if parameter.size != 8 or is_real:
            raise TypeError(f"{label} would misread a {type(value).__name__}")
        if isinstance(value, TextureObject):
            return Argument(bytes(8), value._for_launch())
        value = value.ptr
    return Argument(numbers.pack(value, parameter, label))


def _dim3(lengths: tuple[int, ...], what: str) -> Dim3:
    if not isinstance(lengths, tuple):
        raise TypeError(f"{what} must be a tuple, such as (128,), not {type(lengths).__name__}")
    if not lengths:
        raise IndexError(f"{what} is empty, but needs one to three lengths")
    x, y, z = (max(1, length) for length in (*lengths, 1, 1)[:3])
    try:
        first = operator.index(x.item() if isinstance(x, ndarray) else x)
    except TypeError:
        raise TypeError(f"the first length of {what} must be an integer, not {x!r}") from None
    return first, int(y), int(z)  # CuPy cuts floats short here, and for `shared_mem`.
