"""`cupy.RawKernel` and `cupy.RawModule`. Both compile at their first use on each device."""

from __future__ import annotations

import dataclasses
import operator
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDADriverError
from unigpu.cupy._cuda.memory import MemoryPointer
from unigpu.cupy._device import device
from unigpu.cupy._kernels.compiling import CUPY_HEADERS, compile_source, warnings_of
from unigpu.cupy._kernels.function import Function, Module
from unigpu.cupy._kernels.memo import memoize
from unigpu.cupy._kernels.origin import Origin, caller

_REGISTERS_OF_A_BLOCK = 65536
_ATTRIBUTES = (
    *("max_threads_per_block", "shared_size_bytes", "const_size_bytes", "local_size_bytes"),
    *("num_regs", "ptx_version", "binary_version", "cache_mode_ca"),
    *("max_dynamic_shared_size_bytes", "preferred_shared_memory_carveout"),
)


@dataclass(frozen=True)
class _Recipe:
    """As in CuPy, equal recipes give one module, and so share its variables."""

    code: str | None
    file_path: str | None
    options: tuple[str, ...]
    backend: str
    translate_cucomplex: bool
    enable_cooperative_groups: bool
    name_expressions: tuple[str, ...] | None
    origin: Origin = field(compare=False)

    def __post_init__(self) -> None:
        for name, kind in (("code", str), ("file_path", str), ("options", tuple), ("backend", str)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(
                    f"Argument {name.removeprefix('file_')!r} has incorrect type "
                    f"(expected {kind.__name__}, got {type(value).__name__})"
                )


@memoize(for_each_device=True)
def _load(recipe: _Recipe) -> Module:
    module = Module()
    if recipe.code is None:
        module.load_file(str(recipe.file_path))
        return module
    source = recipe.origin.directive_for(recipe.code, "code") + recipe.code
    if recipe.translate_cucomplex:
        bridge = "#include <cupy/cuComplex_bridge.h>\n"
        source = CUPY_HEADERS + bridge + re.sub(r"#\s*include\s*<\s*cuComplex\.h\s*>", "", source)
    names = recipe.name_expressions or ()
    compiled = compile_source(
        source, recipe.options, backend=recipe.backend, name_expressions=names
    )
    module._adopt(compiled, names)
    return module


class _Raw:
    """What a kernel and a module have in common."""

    _recipe: _Recipe

    code = property(operator.attrgetter("_recipe.code"))
    file_path = property(operator.attrgetter("_recipe.file_path"))
    options = property(operator.attrgetter("_recipe.options"))
    backend = property(operator.attrgetter("_recipe.backend"))
    name_expressions = property(operator.attrgetter("_recipe.name_expressions"))
    enable_cooperative_groups = property(operator.attrgetter("_recipe.enable_cooperative_groups"))

    def compile(self, log_stream: IO[str] | None = None) -> None:
        """Compiles now, and writes the compiler's warnings. Raises `CompileException`."""
        module = _load(self._recipe)
        if log_stream is not None:
            log_stream.write(warnings_of(module._module))


class RawKernel(_Raw):
    """A kernel in CUDA C++. `kernel(grid, block, args, shared_mem=0)` queues it."""

    def __init__(
        self,
        code: str,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        if not isinstance(code, str) or not isinstance(name, str):
            raise TypeError(
                f"code and name must be str, not {type(code).__name__} and {type(name).__name__}"
            )
        _warn_about_jitify(jitify)
        switches = bool(translate_cucomplex), bool(enable_cooperative_groups)
        self._begin(_Recipe(code, None, options, backend, *switches, None, caller()), name)

    def _begin(self, recipe: _Recipe, name: str, symbol_of: str | None = None) -> None:
        self._recipe, self.name, self.__name__ = recipe, name, name
        self._expression = symbol_of
        """Symbols differ between backends, so another device looks this up instead of `name`."""
        self._functions: dict[object, Function] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}}

    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[object], **kwargs: Any
    ) -> None:
        self.kernel(grid, block, args, **kwargs)

    def compile(self, log_stream: IO[str] | None = None) -> None:
        super().compile(log_stream)
        _ = self.kernel

    @property
    def kernel(self) -> Function:
        dev = device()
        if dev not in self._functions:
            module = _load(self._recipe)
            symbol = (module.mapping or {}).get(self._expression or self.name, self.name)
            self._functions[dev] = module.get_function(symbol)
        return self._functions[dev]

    @property
    def attributes(self) -> dict[str, int]:
        """As in CuPy, one that the device does not have is -1."""
        return {name: getattr(self, name) for name in _ATTRIBUTES}

    @property
    def max_threads_per_block(self) -> int:
        return self.kernel._kernel.attributes.max_threads_per_block

    @property
    def shared_size_bytes(self) -> int:
        return self.kernel._kernel.attributes.static_shared_bytes

    @property
    def local_size_bytes(self) -> int:
        nbytes = self.kernel._kernel.attributes.local_bytes
        return -1 if nbytes is None else nbytes

    @property
    def num_regs(self) -> int:
        """The cpu counts no registers, but programs divide by this. So it gives the most that a GPU
        allows each thread of a full block."""
        registers = self.kernel._kernel.attributes.registers
        return registers or _REGISTERS_OF_A_BLOCK // device().properties.max_threads_per_block

    @property
    def binary_version(self) -> int:
        match = re.match(r"cuda:\D+(\d+)", self.kernel._kernel.device.target)
        return int(match[1]) if match else -1

    ptx_version = binary_version

    @property
    def const_size_bytes(self) -> int:
        """No backend reports it."""
        return -1

    cache_mode_ca = const_size_bytes

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        """The most that a launch may give as `shared_mem`."""
        return self.kernel._max_dynamic_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, nbytes: int) -> None:
        most = device().properties.max_shared_bytes - self.shared_size_bytes
        self.kernel._max_dynamic_bytes = _within(nbytes, 0, most, "max_dynamic_shared_size_bytes")

    @property
    def preferred_shared_memory_carveout(self) -> int:
        """A hint, which is kept but changes nothing."""
        return self.kernel._carveout

    @preferred_shared_memory_carveout.setter
    def preferred_shared_memory_carveout(self, percent: int) -> None:
        self.kernel._carveout = _within(percent, -1, 100, "preferred_shared_memory_carveout")


class RawModule(_Raw):
    """Kernels and variables, from CUDA C++ or from a file of compiled code."""

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("Exactly one of `code` and `path` must be given")
        if (name_expressions is not None or jitify) and (code is None or backend != "nvrtc"):
            raise ValueError("name_expressions and jitify need `code`, and the backend nvrtc")
        _warn_about_jitify(jitify)
        names = None if name_expressions is None else tuple(name_expressions)
        switches = bool(translate_cucomplex), bool(enable_cooperative_groups)
        self._recipe = _Recipe(code, path, options, backend, *switches, names, caller())
        if code is None:
            self._recipe = dataclasses.replace(self._recipe, options=(), backend="nvcc")

    @property
    def module(self) -> Module:
        return _load(self._recipe)

    def get_function(self, name: str) -> RawKernel:
        """By an `extern "C"` name or a name expression. Raises `CUDADriverError` for others."""
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        kernel = RawKernel.__new__(RawKernel)
        kernel._begin(self._recipe, (self.module.mapping or {}).get(name, name), name)
        _ = kernel.kernel
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        """Points at a `__device__` or `__constant__` variable, and keeps the module loaded."""
        return self.module._variable(name)


def _within(value: int, least: int, most: int, name: str) -> int:
    if not least <= operator.index(value) <= most:
        raise CUDADriverError(INVALID_VALUE, f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def _warn_about_jitify(jitify: bool | None) -> None:
    # Programs filter these by their first words.
    if jitify:
        warnings.warn("jitify=True is deprecated in CuPy", DeprecationWarning, stacklevel=3)
    elif jitify is not None:
        message = "The jitify argument is deprecated in CuPy. Avoid passing `jitify=False`."
        warnings.warn(message, DeprecationWarning, stacklevel=3)
