"""`Module`: code that is loaded on a device, with its kernels and variables by C++ name."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

from unigpu._compiler.catalog.entries import Catalog
from unigpu._compiler.names import canonical_name, demangle, template_of
from unigpu._lazy import importing
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.arrays.layout import as_dtype
from unigpu._runtime.code.image import LoadedImage
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.code.symbols import find_symbol, listed, require_layout, require_variable_dtype
from unigpu._runtime.native.core import OnDevice
from unigpu.backend.compiler import ImageContents
from unigpu.backend.errors import CompileError
from unigpu.backend.features import ParameterLayouts
from unigpu.backend.registry import compiler_for

if TYPE_CHECKING:
    from unigpu._compiler.program import Program


class Module(OnDevice):
    """Kernels and variables on one device, from `Device.compile` or `Device.load`.

    It is unloaded once nothing refers to it or its kernels and variables, and its work is done.
    """

    __iter__ = None  # Or Python would try `module[0]`.

    def __init__(
        self,
        context: ArrayContext,
        image: bytes,
        catalog: Catalog | None = None,
        program: Program | None = None,
    ) -> None:
        self._context = context
        self._image = image
        self._is_foreign = catalog is None
        self._catalog = Catalog(context.info.properties.warp_size) if catalog is None else catalog
        self._program = program
        self._kernels: dict[str, Kernel] = {}
        if program is None:
            _ = self._contents  # A driver would read past the end of a truncated image.
        self._loaded = LoadedImage(context, image)

    @property
    def handle(self) -> int:
        """The vendor's `CUmodule` or `hipModule_t`, valid while this object lives."""
        return self._loaded.handle

    @property
    def warp_size(self) -> int:
        """The `warpSize` that its kernels see."""
        return self._catalog.warp_size

    def __getitem__(self, name: str) -> Kernel:
        """The kernel with a C++ name such as `scale`, `ns::scale` or `scale<float, 4>`.

        Blocks to compile a template instance that was not listed in `kernels=`. Raises `KeyError`
        if there is no such kernel, and `CompileError` if the instance does not compile.
        """
        if not isinstance(name, str):
            raise TypeError(f"a kernel is named by a str, not {type(name).__name__}")
        kernel = self._kernels.get(name)
        if kernel is None:
            if self._is_foreign:
                raise KeyError(
                    f"this image records no C++ types, so supply them: module.kernel({name!r}, "
                    f'signature="float*, int"). {self._describe_kernels()}'
                )
            try:
                canonical = canonical_name(name)
            except ValueError as error:
                raise KeyError(f"{error}. {self._describe_kernels()}") from None
            kernel = self._kernels.get(canonical) or self._make_kernel(canonical)
            kernel = self._kernels[name] = self._kernels.setdefault(canonical, kernel)
        return kernel

    def kernel(self, name: str, *, signature: str | None = None) -> Kernel:
        """A kernel of an image from another toolchain, by its symbol or its qualified name.

        `signature` is its C++ parameter list, such as `"float a, const float* x, int n"`. Raises
        `ValueError` unless that has the sizes and offsets that the image records, and `KeyError`
        if there is no such kernel. With no `signature` this is `module[name]`.
        """
        if signature is None:
            return self[name]
        with importing():
            from unigpu._compiler.catalog.signature_text import parse_signature

        if not isinstance(name, str):
            raise TypeError(f"a kernel is named by a str, not {type(name).__name__}")
        parameters = parse_signature(signature)
        contents = self._contents
        entry = self._catalog.kernels.get(name)
        symbol = entry.symbol if entry else find_symbol(name, contents.kernels, contents.complete)
        if symbol is None:
            raise self._no_kernel(name)
        try:
            kernel = Kernel(self._loaded, name, symbol, parameters)
        except KeyError:
            raise self._no_kernel(name) from None
        recorded = contents.kernels.get(symbol)
        if recorded is None and isinstance(self._context.driver, ParameterLayouts):
            recorded = self._context.driver.parameter_layout(kernel.handle)
        require_layout(name, parameters, recorded)
        return kernel

    def variable(self, name: str, dtype: DTypeLike) -> Array:
        """A `__device__` or `__constant__` variable as a 1-D array, which keeps the module loaded.

        The array is read-only if the variable is `const`. Raises `KeyError` if there is no such
        variable, and `TypeError` if it holds numbers of another type than `dtype` and uint8.
        """
        if not isinstance(name, str):
            raise TypeError(f"a variable is named by a str, not {type(name).__name__}")
        plain_name = name
        with contextlib.suppress(ValueError):  # It may be a symbol.
            plain_name = canonical_name(name)
        if plain_name in self._catalog.overloaded:
            raise KeyError(f"{name} is defined more than once, so it names no one variable")
        entry = self._catalog.variables.get(plain_name)
        symbols = self._contents.variables
        symbol = entry.symbol if entry and entry.symbol in symbols else None
        symbol = symbol or find_symbol(name, symbols, self._contents.complete)
        if symbol is None and entry:
            raise KeyError(
                f"the compiler did not export {name}. Declare it neither const nor static"
            )
        if symbol is None:
            known = map(demangle, symbols) if self._is_foreign else self._catalog.variables
            raise KeyError(f"the module has no variable {name!r}. Its variables: {listed(known)}")
        declared = entry.parameters()[0] if entry else None
        if declared:
            require_variable_dtype(name, declared.element, as_dtype(dtype).base)
        try:
            array = self._loaded.variable(symbol, dtype)
        except KeyError:
            raise KeyError(f"the module has no variable {name!r}") from None
        return array.broadcast_to(array.shape) if declared and declared.const else array

    def __repr__(self) -> str:
        return f"<unigpu.Module on {self._context.info.target}. {self._describe_kernels()}>"

    @functools.cached_property
    def _contents(self) -> ImageContents:
        return compiler_for(self._context.info.target).inspect(self._image)

    def _make_kernel(self, name: str) -> Kernel:
        catalog = self._catalog
        if entry := catalog.kernels.get(name):
            return Kernel(self._loaded, name, entry.symbol, entry.parameters())
        if name in catalog.overloaded:
            raise KeyError(
                f"{name} is overloaded, or static in several linked parts, so it names no one "
                "kernel. Rename all but one"
            )
        if name in catalog.templates:
            raise KeyError(f"{name} is a template: name an instance, such as {name}<float>")
        is_instance = template_of(name) in catalog.templates
        if self._program is None and is_instance:
            raise KeyError(f"a binary holds no source: compile it with kernels=[{name!r}]")
        if self._program is None or not (is_instance or self._may_be_alias(self._program, name)):
            raise self._no_kernel(name)
        try:
            return self._compile_late(self._program, name)
        except CompileError:
            if is_instance:
                raise
            raise self._no_kernel(name) from None

    def _compile_late(self, program: Program, name: str) -> Kernel:
        with importing():
            from unigpu._compiler.build import build_for_device

        catalog = self._catalog
        warp_size = catalog.warp_size if catalog.is_adapted else program.warp_size
        program = dataclasses.replace(program, kernels=(name,), warp_size=warp_size)
        binary, _ = build_for_device(program, self._context.info.target)
        entry = binary._catalog.kernels[name]
        for other, known in catalog.kernels.items():
            if known.symbol == entry.symbol:  # Another spelling, such as `unsigned int`.
                return self[other]
        # A static variable is in an image only if one of its kernels uses it.
        if catalog.has_state or binary._catalog.has_state:
            raise KeyError(
                f"{name} was not compiled, and a second image would have its own copies of the "
                f"module's variables. Compile the source with kernels=[{name!r}]"
            )
        if binary._catalog.warp_size != catalog.warp_size:
            raise CompileError(
                f"{name} passes a 32-bit mask to a warp function, but the module has warps of "
                f"{catalog.warp_size} lanes. Compile it with warp_size=32, or list it in kernels=."
            )
        image = LoadedImage(self._loaded.context, binary.image)
        return Kernel(image, name, entry.symbol, entry.parameters())

    def _may_be_alias(self, program: Program, name: str) -> bool:
        """Whether a `using` or a macro may make this a kernel's name, as the compiler will tell."""
        word = template_of(name).rpartition("::")[2]
        known = [*self._catalog.kernels, *self._catalog.templates]
        if any(template_of(other).rpartition("::")[2] == word for other in known):
            return True
        texts = [program.source, program.preamble, *(text for _, text in program.headers)]
        contents = [*map(str.encode, texts), *(d for _, d in program.files if isinstance(d, bytes))]
        return any(map(re.compile(rf"define\s+{word}\b".encode()).search, contents))

    def _no_kernel(self, name: str) -> KeyError:
        return KeyError(f"the module has no kernel {name!r}. {self._describe_kernels()}")

    def _describe_kernels(self) -> str:
        if not self._is_foreign:
            templates = [f"{name}<...>" for name in self._catalog.templates]
            return f"Its kernels: {listed([*self._catalog.kernels, *templates])}"
        if not self._contents.complete:
            return "It is compressed, so its kernels are known only by their exact symbols"
        return f"Its kernels: {listed(map(demangle, self._contents.kernels))}"
