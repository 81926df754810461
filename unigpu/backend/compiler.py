"""What a backend implements to turn C++ into an image. None of it needs a device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class CompileRequest:
    """One translation unit.

    The compiler puts its own prelude, if it has one, before `source` and changes nothing else.
    """

    source: str
    """Complete text. `#line` directives in it already name the user's files."""
    _: KW_ONLY
    headers: Mapping[str, str] = field(default_factory=dict)
    """Files that may be included, by name. They win over any folder's."""
    kernels: tuple[str, ...] = ()
    """C++ names, such as `ns::scale<float, 4>`, to instantiate and to make launchable."""
    expressions: tuple[str, ...] = ()
    """Addresses of variables, such as `&ns::table`, whose symbols are wanted."""
    options: tuple[str, ...] = ()
    """Passed on to the compiler as they are, after the ones derived from the other fields."""
    standard: int = 17
    fast_math: bool = False
    line_info: bool = False
    relocatable: bool = False
    include_dirs: tuple[str, ...] = ()
    """Folders to search, in order. Only a `Preprocessing` compiler is given any: for every other,
    `headers` holds all that may be included."""
    code: str | None = None
    """The user's part of the unit after preprocessing, for a compiler that picks its flags by what
    the code uses. None if it is not known."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """The user's source that has no file, by its name in line information, for quoting."""


@dataclass(frozen=True)
class CompileResult:
    """What a successful compile gives."""

    image: bytes
    log: str
    symbols: Mapping[str, str]
    """The mangled name of each of the request's `kernels` and `expressions`.

    A static variable's may be left out if `inspect` lists it under its usual mangled name.
    """
    warnings: tuple[str, ...] = ()
    """Each is given as a `PortabilityWarning`, also when the image comes from the cache."""


@dataclass(frozen=True)
class ImageContents:
    """What can be read out of an image without loading it."""

    kernels: Mapping[str, tuple[tuple[int, int], ...] | None]
    """For each kernel's symbol, each parameter's offset and size; None if they are not recorded."""
    variables: Mapping[str, int]
    """For each `__device__` or `__constant__` variable's symbol, its size in bytes."""
    _: KW_ONLY
    complete: bool = True
    """False if part of the image is compressed, so that it may hold more than is listed."""
    unexported: tuple[str, ...] = ()
    """The symbols of variables that a driver cannot look up, such as a function's statics."""


class Compiler(Protocol):
    """Compiles for one target. Its methods may be called from several threads at once."""

    @property
    def warp_size(self) -> int:
        """The number of lanes in a warp of the target."""

    def identity(self) -> str:
        """Text that changes when the same request could give another image: the cache's key.

        Raises `UnavailableError` if the toolchain is missing.
        """

    def compile(self, request: CompileRequest) -> CompileResult:
        """Raises `CompileError` with the toolchain's log, or `UnavailableError` without one."""

    def inspect(self, image: bytes) -> ImageContents:
        """Works with no toolchain. Raises `CompileError` for a damaged or foreign image."""


@runtime_checkable
class Preprocessing(Protocol):
    """Optional for a `Compiler` that reads files itself, and can show what it makes of them."""

    def preprocessor_output(self, request: CompileRequest) -> str:
        """The unit as `compile` would see it, with a line marker for every file that was read.

        Raises as `compile` does, or `UnsupportedError` if this version of the toolchain cannot.
        """


@runtime_checkable
class Linking(Protocol):
    """Optional for a `Compiler`: joins relocatable images."""

    def link(self, images: Sequence[bytes]) -> CompileResult:
        """Raises `CompileError` with the linker's log."""


@runtime_checkable
class CudaHeaders(Protocol):
    """Optional for a `Compiler` that finds NVIDIA's own `cuda_fp16.h` and the like.

    Every other compiler is given unigpu's stand-ins for them.
    """

    def cuda_header_folders(self) -> Sequence[str]:
        """Where it looks for them."""
