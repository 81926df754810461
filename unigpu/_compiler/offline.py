"""`unigpu.compile` and `unigpu.link`, which need no GPU and no driver."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from unigpu._compiler.binary import Binary, decode
from unigpu._compiler.catalog.entries import Catalog
from unigpu._compiler.names import template_of
from unigpu._lazy import importing
from unigpu.backend.compiler import Linking
from unigpu.backend.errors import CompileError, UnsupportedError
from unigpu.backend.registry import compiler_for

if TYPE_CHECKING:
    from unigpu._compiler.program import Reduction


def compile(
    source: str | os.PathLike[str],
    *,
    target: str,
    kernels: Iterable[str] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    headers: Mapping[str, str] | None = None,
    options: Iterable[str] = (),
    warp_size: int | None = None,
    reductions: Iterable[Reduction] = (),
    relocatable: bool = False,
) -> Binary:
    """Compiles for a target such as `cuda:sm_90`, `hip:gfx90a` or `cpu`, as `Device.compile` does.

    A binary holds no source, so list every template instance in `kernels`. A `relocatable` one may
    use functions and variables that another defines, and goes through `link` before it is loaded.
    Blocks. Raises `CompileError`, or `UnavailableError` if the target's compiler is missing.
    """
    with importing():
        from unigpu._compiler.build import build, warn_about
        from unigpu._compiler.program import make_program

    program = make_program(
        source,
        kernels=kernels,
        defines=defines,
        include_dirs=include_dirs,
        headers=headers,
        options=options,
        warp_size=warp_size,
        reductions=reductions,
        relocatable=relocatable,
    )
    binary, _ = build(program, target)
    warn_about(binary, program.name)
    return binary


def link(binaries: Iterable[Binary | str | os.PathLike[str]]) -> Binary:
    """Joins binaries, or saved ones by their paths, of one target and with `relocatable=True`.

    Blocks. Raises `CompileError` for a symbol that is missing or defined twice, and
    `UnsupportedError` if the target's compiler cannot link.
    """
    with importing():
        from unigpu._compiler.diagnostics import explain

    if isinstance(binaries, Binary | str | os.PathLike):
        raise TypeError("link takes a list of binaries")
    parts = [_as_binary(part) for part in binaries]
    _require_linkable(parts)
    target = parts[0].target
    compiler = compiler_for(target)
    if not isinstance(compiler, Linking):
        raise UnsupportedError(f"{target} cannot link. Compile the sources as one, with #include.")
    try:
        result = compiler.link([part.image for part in parts])
    except CompileError as error:
        raise explain(error, f"the binaries do not link for {target}") from None
    return Binary(target, result.image, result.log, _merge([part._catalog for part in parts]))


def _as_binary(part: object) -> Binary:
    if isinstance(part, Binary):
        return part
    if isinstance(part, str | os.PathLike):
        return decode(Path(part).read_bytes())
    raise TypeError(f"link takes Binary objects or paths of saved ones, not {type(part).__name__}")


def _require_linkable(parts: list[Binary]) -> None:
    if not parts:
        raise ValueError("link needs at least one binary")
    for number, part in enumerate(parts):
        if not part._catalog.is_relocatable:
            raise ValueError(f"binary {number} was not compiled with relocatable=True")
        if part.target != parts[0].target:
            raise ValueError(f"binary 0 is for {parts[0].target}, and {number} for {part.target}")
        if part._catalog.warp_size != parts[0]._catalog.warp_size:
            raise ValueError(
                f"binary 0 has warps of {parts[0]._catalog.warp_size} lanes, and binary {number} "
                f"of {part._catalog.warp_size}. Compile all of them with warp_size=32."
            )


def _merge(catalogs: list[Catalog]) -> Catalog:
    """A name that means different things in two parts, as a static one may, is left out."""
    kernels = {name: entry for part in catalogs for name, entry in part.kernels.items()}
    variables = {name: entry for part in catalogs for name, entry in part.variables.items()}
    overloaded = {name for part in catalogs for name in part.overloaded}
    private = {name for part in catalogs for name in part.private}
    counts = Counter(name for part in catalogs for name in (*part.kernels, *part.variables))
    overloaded |= {name for name, n in counts.items() if n > 1 and template_of(name) in private}
    for part in catalogs:
        overloaded |= {
            name for name, entry in part.kernels.items() if entry.symbol != kernels[name].symbol
        }
    return Catalog(
        warp_size=catalogs[0].warp_size,
        kernels={name: entry for name, entry in kernels.items() if name not in overloaded},
        variables={name: entry for name, entry in variables.items() if name not in overloaded},
        templates=tuple(dict.fromkeys(name for part in catalogs for name in part.templates)),
        overloaded=tuple(sorted(overloaded)),
        has_state=any(part.has_state for part in catalogs),
    )
