"""`Module`: code that is loaded on a device, with its kernels and variables by C++ name."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from unigpu._compiler import binary as binary_format
from unigpu._compiler.binary import Binary, Catalog
from unigpu._compiler.names import canonical_name, demangle, template_of
from unigpu._runtime.image import LoadedImage
from unigpu.backend.compiler import ImageContents
from unigpu.backend.errors import CompileError, UnsupportedError
from unigpu.backend.features import ParameterLayouts
from unigpu.backend.registry import compiler_for
from unigpu.backend.specs import parse_target

if TYPE_CHECKING:
    from unigpu._compiler.program import Program
    from unigpu._compiler.signature import Element, Parameter
    from unigpu._runtime.array import Array
    from unigpu._runtime.device import Device
    from unigpu._runtime.kernel import Kernel

_NAMES_IN_MESSAGES = 30


class Module:
    """Kernels and variables on one device, from `Device.compile` or `Device.load`.

    It is unloaded once nothing refers to it or its kernels and variables, and its work is done.
    """

    __iter__ = None  # Or Python would try `module[0]`.

    def __init__(
        self,
        device: Device,
        image: bytes,
        catalog: Catalog | None = None,
        program: Program | None = None,
    ) -> None:
        self._device = device
        self._image = image
        self._is_foreign = catalog is None
        self._catalog = Catalog(device.properties.warp_size) if catalog is None else catalog
        self._program = program
        self._kernels: dict[str, Kernel] = {}
        if program is None:
            _ = self._contents  # A driver would read past the end of a truncated image.
        self._loaded = LoadedImage(device, image)

    @property
    def device(self) -> Device:
        return self._device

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
        from unigpu._compiler.signature_text import parse_signature

        if not isinstance(name, str):
            raise TypeError(f"a kernel is named by a str, not {type(name).__name__}")
        parameters = parse_signature(signature)
        contents = self._contents
        entry = self._catalog.kernels.get(name)
        symbol = entry.symbol if entry else _find_symbol(name, contents.kernels, contents.complete)
        if symbol is None:
            raise self._no_kernel(name)
        try:
            kernel = self._loaded.kernel(name, symbol, parameters)
        except KeyError:
            raise self._no_kernel(name) from None
        recorded = contents.kernels.get(symbol)
        if recorded is None and isinstance(self._device._driver, ParameterLayouts):
            recorded = self._device._driver.parameter_layout(kernel.handle)
        _require_layout(name, parameters, recorded)
        return kernel

    def variable(self, name: str, dtype: DTypeLike) -> Array:
        """A `__device__` or `__constant__` variable as a 1-D array, which keeps the module loaded.

        The array is read-only if the variable is `const`. Raises `KeyError` if there is no such
        variable, and `TypeError` if it holds numbers of another type than `dtype` and uint8.
        """
        if not isinstance(name, str):
            raise TypeError(f"a variable is named by a str, not {type(name).__name__}")
        entry = self._catalog.variables.get("".join(name.split()).removeprefix("::"))
        symbols = self._contents.variables
        symbol = entry.symbol if entry and entry.symbol in symbols else None
        symbol = symbol or _find_symbol(name, symbols, self._contents.complete)
        if symbol is None and entry:
            raise KeyError(
                f"the compiler did not export {name}. Declare it neither const nor static"
            )
        if symbol is None:
            known = map(demangle, symbols) if self._is_foreign else self._catalog.variables
            raise KeyError(f"the module has no variable {name!r}. Its variables: {_listed(known)}")
        declared = entry.parameters()[0] if entry else None
        if declared:
            _require_variable_dtype(name, declared.element, np.dtype(dtype))
        try:
            array = self._loaded.variable(symbol, dtype)
        except KeyError:
            raise KeyError(f"the module has no variable {name!r}") from None
        return array.broadcast_to(array.shape) if declared and declared.const else array

    def __repr__(self) -> str:
        return f"<unigpu.Module on {self._device.target}. {self._describe_kernels()}>"

    @functools.cached_property
    def _contents(self) -> ImageContents:
        return compiler_for(self._device.target).inspect(self._image)

    def _make_kernel(self, name: str) -> Kernel:
        catalog = self._catalog
        if entry := catalog.kernels.get(name):
            return self._loaded.kernel(name, entry.symbol, entry.parameters())
        if name in catalog.overloaded:
            raise KeyError(f"{name} is overloaded, so it names no one kernel. Rename all but one")
        if name in catalog.templates:
            raise KeyError(f"{name} is a template: name an instance, such as {name}<float>")
        is_instance = template_of(name) in catalog.templates
        if self._program is None and is_instance:
            raise KeyError(f"a binary holds no source: compile it with kernels=[{name!r}]")
        if self._program is None or not (is_instance or _may_define(self._program, name)):
            raise self._no_kernel(name)
        try:
            return self._compile_late(self._program, name)
        except CompileError:
            if is_instance:
                raise
            raise self._no_kernel(name) from None

    def _compile_late(self, program: Program, name: str) -> Kernel:
        from unigpu._compiler.build import build_for_device

        catalog = self._catalog
        warp_size = catalog.warp_size if catalog.is_adapted else program.warp_size
        program = dataclasses.replace(program, kernels=(name,), warp_size=warp_size)
        binary = build_for_device(program, self._device.target)
        entry = binary._catalog.kernels[name]
        for other, listed in catalog.kernels.items():
            if listed.symbol == entry.symbol:  # Another spelling, such as `unsigned int`.
                return self[other]
        if catalog.has_state:
            raise KeyError(
                f"{name} was not compiled, and a second image would have its own copies of the "
                f"module's variables. Compile the source with kernels=[{name!r}]"
            )
        if binary._catalog.warp_size != catalog.warp_size:
            raise CompileError(
                f"{name} passes a 32-bit mask to a warp function, but the module has warps of "
                f"{catalog.warp_size} lanes. Compile it with warp_size=32, or list it in kernels=."
            )
        return LoadedImage(self._device, binary.image).kernel(
            name, entry.symbol, entry.parameters()
        )

    def _no_kernel(self, name: str) -> KeyError:
        return KeyError(f"the module has no kernel {name!r}. {self._describe_kernels()}")

    def _describe_kernels(self) -> str:
        if not self._is_foreign:
            templates = [f"{name}<...>" for name in self._catalog.templates]
            return f"Its kernels: {_listed([*self._catalog.kernels, *templates])}"
        if not self._contents.complete:
            return "It is compressed, so its kernels are known only by their exact symbols"
        return f"Its kernels: {_listed(map(demangle, self._contents.kernels))}"


def compile_module(device: Device, source: str | os.PathLike[str], **options: Any) -> Module:
    """What `Device.compile` does."""
    from unigpu._compiler.build import build_for_device, warn_if_adapted
    from unigpu._compiler.program import make_program

    program = make_program(source, **options)
    binary = build_for_device(program, device.target)
    warn_if_adapted(binary, program.name)
    return Module(device, binary.image, binary._catalog, program)


def load_module(device: Device, code: Binary | bytes | str | os.PathLike[str]) -> Module:
    """What `Device.load` does."""
    if not isinstance(code, Binary):
        image = _read_image(code)
        if not image.startswith(binary_format.MAGIC):
            return Module(device, image)
        code = binary_format.decode(image)
    if code._catalog.is_relocatable:
        raise CompileError("a relocatable binary must go through unigpu.link() before it is loaded")
    # Whether one architecture runs another's code is for the backend to say.
    own = parse_target(device.target)
    try:
        built = parse_target(code.target)
    except ValueError as error:
        raise CompileError(f"the binary is damaged: {error}") from None
    if (built.backend, built.options) != (own.backend, own.options):
        raise CompileError(
            f"the binary was built for {built}, and cannot run on {own}. Compile it for {own}."
        )
    return Module(device, code.image, code._catalog)


def _read_image(code: object) -> bytes:
    if isinstance(code, bytes | bytearray | memoryview):
        return bytes(code)
    if isinstance(code, str) and "\n" in code:
        raise TypeError("load takes a str as a path. Pass PTX as bytes, and C++ to compile()")
    if not isinstance(code, str | os.PathLike):
        raise TypeError(f"load takes a Binary, bytes or a path, not {type(code).__name__}")
    if Path(code).is_char_device():
        raise ValueError(f"{code} is a device, not a file")
    return Path(code).read_bytes()


def _may_define(program: Program, name: str) -> bool:
    """Whether the text seems to define a kernel that the search before compiling has missed."""
    word = re.escape(template_of(name).rpartition("::")[2])
    pattern = re.compile(rf"__global__[^;{{}}]{{0,1000}}\b{word}\s*\(")
    return any(map(pattern.search, [program.source, *(text for _, text in program.headers)]))


def _find_symbol(name: str, symbols: Collection[str], is_complete: bool) -> str | None:
    if name in symbols or not (is_complete or "\0" in name):
        return name
    matches = [symbol for symbol in symbols if demangle(symbol) == name]
    if len(matches) > 1:
        raise KeyError(f"{name} is ambiguous. Name one of its symbols: {_listed(matches)}")
    return matches[0] if matches else None


def _require_layout(
    name: str, parameters: tuple[Parameter, ...], recorded: tuple[tuple[int, int], ...] | None
) -> None:
    from unigpu._compiler.signature import layout

    if recorded is None:
        raise UnsupportedError(
            f"neither the image nor the driver gives the sizes of {name}'s parameters, so a "
            "signature cannot be checked. Build the image uncompressed (nvcc --no-compress)."
        )
    if len(recorded) != len(parameters):
        raise ValueError(
            f"{name} has {len(recorded)} parameters, with sizes {[size for _, size in recorded]}, "
            f"but the signature has {len(parameters)}"
        )
    for number, (given, actual) in enumerate(zip(layout(parameters), recorded, strict=True), 1):
        if given != actual:
            raise ValueError(
                f"parameter {number} of {name} has {actual[1]} bytes at offset {actual[0]}, but "
                f"the signature's {parameters[number - 1]} has {given[1]} at offset {given[0]}"
            )


def _require_variable_dtype(name: str, element: Element, dtype: np.dtype[Any]) -> None:
    """Bytes always do, and so does the other sign, since both show the bits as they are."""
    same_integer = dtype.isnative and dtype.name.lstrip("u") == element.scalar.lstrip("u")
    if not (
        element.scalar == "struct" or dtype == np.uint8 or same_integer or element.accepts(dtype)
    ):
        raise TypeError(f"{name} holds {element.spelling}: use {element.expected}, not {dtype}")


def _listed(names: Iterable[str]) -> str:
    shown = list(names)
    more = ", ..." if len(shown) > _NAMES_IN_MESSAGES else ""
    return ", ".join(shown[:_NAMES_IN_MESSAGES]) + more or "none"
