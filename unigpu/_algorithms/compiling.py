"""The compiling of the kernels in the folder `kernels` for one operator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from unigpu._operators.code import OperatorCode, instance
from unigpu._operators.cpp_types import NAMESPACE
from unigpu._runtime.code.kernel import Kernel
from unigpu._runtime.device import Device

KERNEL_FOLDER = Path(__file__).with_name("kernels")


def update_type(code: OperatorCode, *, exclusive: bool, on_device: bool, alignment: int) -> str:
    """The `Update` of kernels/update.h."""
    access = "kExclusive" if exclusive else "kAtomicOnDevice" if on_device else "kAtomic"
    return instance("Update", code.name, f"Access::{access}", alignment)


@functools.cache
def kernel_headers() -> Mapping[str, str]:
    files = sorted(KERNEL_FOLDER.glob("*.h"))
    return {f"unigpu/reduction/{file.name}": file.read_text(encoding="utf-8") for file in files}


def translation_unit(header: str, source: str) -> str:
    """Source in which the kernels of `header` can be instantiated by their short names."""
    return f"#include <unigpu/reduction/{header}>\n{source}\nusing namespace {NAMESPACE};\n"


@functools.lru_cache(maxsize=512)
def compile_kernels(
    device: Device, header: str, source: str, names: tuple[str, ...]
) -> Sequence[Kernel]:
    """Operators that differ only in the value of their data share these kernels."""
    module = device.compile(
        translation_unit(header, source), headers=kernel_headers(), kernels=names
    )
    return [module[name] for name in names]
