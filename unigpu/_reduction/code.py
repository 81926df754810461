"""An operator as the kernels see it, and the compiling of kernels for one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from unigpu._reduction.cpp_types import NAMESPACE, DType, constant, includes_for, stored_type

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu._runtime.kernel import Kernel

KERNEL_FOLDER = Path(__file__).with_name("kernels")
NO_DATA = b"\0"


@dataclass(frozen=True)
class Code:
    """One way to update a left value from a right one: an `Operator` of kernels/operators.h."""

    name: str
    """The C++ type, as it is spelled inside the kernels' namespace."""
    lhs: DType
    rhs: DType
    source: str = ""
    """What must be compiled before `name` can be used."""
    data: bytes = NO_DATA
    native: bool = False
    """Whether contended atomic updates are cheap, because none has to be tried again."""

    def with_identity(self, identity: bytes) -> Code:
        """This fold with the `identity()` that reduce and scatter start from."""
        definition = (
            f"namespace {NAMESPACE} {{ struct WithIdentity : {self.name} {{\n"
            f"static UNIGPU_DETAIL_INLINE Lhs identity() {{ return {constant('Lhs', identity)}; }}"
            "\n}; }\n"
        )
        return replace(self, name="WithIdentity", source=self.source + definition)

    def reading(self, dtype: DType) -> tuple[Code, str]:
        """This code, made ready to be given values of `dtype`, and their C++ type."""
        if dtype == self.rhs:
            return self, f"{self.name}::Rhs"
        includes = "".join(f"{line}\n" for line in includes_for(dtype))
        return replace(self, source=includes + self.source), stored_type(dtype)


def instance(template: str, *arguments: object) -> str:
    """The C++ name of a template's instance."""
    spelled = (str(a).lower() if isinstance(a, bool) else str(a) for a in arguments)
    return f"{template}<{', '.join(spelled)}>"


def update_type(code: Code, *, exclusive: bool, on_device: bool, alignment: int) -> str:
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
