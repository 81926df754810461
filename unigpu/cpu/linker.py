"""Makes a loadable image from an object file."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from unigpu.backend import elf
from unigpu.backend.elf import Elf, Symbol
from unigpu.backend.errors import CompileError
from unigpu.cpu import engine, host, packing
from unigpu.cpu.objects import ObjectFile, is_private
from unigpu.cpu.packing import Extents, KernelEntry, Manifest
from unigpu.cpu.toolchain import Toolchain
from unigpu.cpu.variant import MAX_SHARED_BYTES, Variant

_DYNAMIC_SHARED = "__unigpu_dynamic_shared"
_MARGIN_BYTES = 8 << 10
# The checker must see these: the C library's, then the forms of new and delete.
_WRAPPED = (
    *("memcpy", "memmove", "memset", "malloc", "free"),
    *("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"),
)


def describe(code: ObjectFile, variant: Variant, *, engine_starts_threads: bool) -> Manifest:
    """The manifest of an object file that is yet to be linked."""
    kernels = {
        symbol: kernel
        and KernelEntry(0, kernel.parameters, (), kernel.uses_dynamic_shared, kernel.launch_bound)
        for symbol, kernel in code.kernels().items()
    }
    variables = {symbol: (0, size) for symbol, size in code.variables().items()}
    features = tuple(code.features())
    return Manifest(
        variant.target,
        host.machine(),
        features,
        True,
        engine_starts_threads,
        kernels,
        variables,
        constant_bytes=code.constant_bytes(),
        has_debug_symbols=code.has_debug_symbols(),
    )


def make_loadable(
    tools: Toolchain, path: Path, code: ObjectFile, variant: Variant, *, engine_starts_threads: bool
) -> tuple[bytes, str]:
    """Links the object file at `path`, beside it. Returns the image and the linker's log."""
    library = path.with_name("image.so")
    inputs = [str(path)]
    margin_bytes = _MARGIN_BYTES if variant.check else 0
    path.write_bytes(code.with_layout(margin_bytes, is_dense=variant.check))
    if (names := code.dynamic_shared_names()) or variant.check:
        aliases = path.with_name("shared.s")
        aliases.write_text(_dynamic_shared_assembly(names), encoding="utf-8")
        inputs.insert(0, str(aliases))
    flags = ["-shared", "-Wl,-z,defs,-z,noexecstack,-Bsymbolic,--as-needed"]
    if variant.check:
        flags += [f"-Wl,--wrap={name}" for name in _WRAPPED]
    if not tools.is_clang:
        flags.append("-fno-use-linker-plugin")
    undefined = [symbol.name for symbol in code.undefined()]
    libraries = [engine.library_path()]
    # Reading the C++ library would be most of a small link, so it is left out unless needed.
    if not any(name.startswith(("_Zn", "_Zd", "_ZSt", "__cxa_", "__dso_")) for name in undefined):
        flags.append("-nostdlib")
        libraries += ["-lm", "-lc", "-lgcc"]
    log = tools.run([*flags, *inputs, *libraries, "-o", str(library)], "linking failed")
    linked = library.read_bytes()
    parsed = Elf(linked)
    unlinked = describe(code, variant, engine_starts_threads=engine_starts_threads)
    manifest = _locate(parsed, code, unlinked)
    if variant.check:
        manifest = manifest._replace(has_frame_pointers=True, pieces=_pieces(parsed, code))
    return packing.pack(linked, manifest), log


def _pieces(library: Elf, code: ObjectFile) -> Extents:
    """The parts of the loaded image that a kernel may use: all but the margins after variables."""
    names = Counter(symbol.name for symbol in library.symbols())
    wanted = {name for name in code.variables_with_margins() if names[name] == 1}
    pieces, start = [], 0
    for offset, size in sorted({(s.value, s.size) for s in library.symbols() if s.name in wanted}):
        pieces += [(start, offset - start), (offset, size)]
        start = offset + size + _MARGIN_BYTES
    # Thread-local variables have addresses too, but take no room in the image.
    end = max(s.address + s.size for s in library.sections if s.address and s.name != ".tbss")
    return tuple(piece for piece in [*pieces, (start, end - start)] if piece[1] > 0)


def _dynamic_shared_assembly(names: list[str]) -> str:
    """Gives every `extern __shared__` array the one address.

    The margins also lie before the first static array, since this file is linked first.
    """
    nbytes = (MAX_SHARED_BYTES if names else 0) + _MARGIN_BYTES
    lines = [
        '.section .tbss.dynamic,"awT",%nobits',
        ".balign 1024",
        f".zero {_MARGIN_BYTES}",
    ]
    for name in (*names, _DYNAMIC_SHARED):
        lines += [f'.globl "{name}"', f'.hidden "{name}"', f'.type "{name}",%tls_object']
        lines.append(f'"{name}":')
    return "\n".join([*lines, f".zero {nbytes}", ""])


def _locate(library: Elf, code: ObjectFile, manifest: Manifest) -> Manifest:
    """Fills in the offsets that the linker chose."""
    by_name: dict[str, list[Symbol]] = {}
    for symbol in library.symbols():
        by_name.setdefault(symbol.name, []).append(symbol)

    def offset(name: str) -> int:
        return by_name[name][0].value if name in by_name else 0

    kernels = dict(manifest.kernels)
    for name, kernel in code.kernels().items():
        if kernel is None:
            continue
        shared = tuple(
            (symbol.value, symbol.size)
            for variable in kernel.shared_variables
            for symbol in by_name.get(variable, ())
            if symbol.type == elf.SYMBOL_THREAD_LOCAL
        )
        if (nbytes := sum(size for _, size in shared)) > MAX_SHARED_BYTES:
            raise CompileError(
                f"the kernel {name} has {nbytes} bytes of static shared memory, and the limit is "
                f"{MAX_SHARED_BYTES}"
            )
        kernels[name] = KernelEntry(
            offset(kernel.record),
            kernel.parameters,
            shared,
            kernel.uses_dynamic_shared,
            kernel.launch_bound,
        )
    return manifest._replace(
        is_relocatable=False,
        kernels=kernels,
        variables={
            name: (offset(name), size)
            for name, (_, size) in manifest.variables.items()
            if name in by_name
        },
        thread_index=offset("threadIdx"),
        dynamic_shared=offset(_DYNAMIC_SHARED),
        private_thread_locals=tuple(
            (symbol.value, symbol.size)
            for symbols in by_name.values()
            for symbol in symbols
            if symbol.type == elf.SYMBOL_THREAD_LOCAL and is_private(symbol)
        ),
    )
