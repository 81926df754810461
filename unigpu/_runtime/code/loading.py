"""Makes a `Module` out of source, a binary or another toolchain's image."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unigpu._compiler import binary as binary_format
from unigpu._compiler.binary import Binary
from unigpu._lazy import importing
from unigpu._runtime.arrays.context import ArrayContext
from unigpu._runtime.code.module import Module
from unigpu.backend.errors import CompileError
from unigpu.backend.specs import parse_target


def compile_module(
    context: ArrayContext,
    source: str | os.PathLike[str],
    warn: Callable[[Binary, str], None] | None = None,
    **options: Any,
) -> Module:
    """What `Device.compile` does. `warn` takes the place of `warn_about`."""
    with importing():
        from unigpu._compiler.build import build_for_device, warn_about
        from unigpu._compiler.program import make_program

    context.check_process()
    binary, program = build_for_device(make_program(source, **options), context.info.target)
    (warn or warn_about)(binary, program.name)
    return Module(context, binary.image, binary._catalog, program)


def load_module(context: ArrayContext, code: Binary | bytes | str | os.PathLike[str]) -> Module:
    """What `Device.load` does."""
    if not isinstance(code, Binary):
        image = _read_image(code)
        if not image.startswith(binary_format.MAGIC):
            return Module(context, image)
        code = binary_format.decode(image)
    if code._catalog.is_relocatable:
        raise CompileError("a relocatable binary must go through unigpu.link() before it is loaded")
    # Whether one architecture runs another's code is for the backend to say.
    own = parse_target(context.info.target)
    try:
        built = parse_target(code.target)
    except ValueError as error:
        raise CompileError(f"the binary is damaged: {error}") from None
    if (built.backend, built.options) != (own.backend, own.options):
        raise CompileError(
            f"the binary was built for {built}, and cannot run on {own}. Compile it for {own}."
        )
    return Module(context, code.image, code._catalog)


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
