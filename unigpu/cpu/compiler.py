"""Compiles kernel source with the host's g++ or clang++."""

from __future__ import annotations

import contextlib
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from unigpu._lazy import importing
from unigpu.backend import CompileRequest, CompileResult, ImageContents
from unigpu.backend.errors import CompileError, UnavailableError
from unigpu.cpu import casts, flags, host, linker, objects, packing, toolchain
from unigpu.cpu.objects import ObjectFile
from unigpu.cpu.toolchain import Toolchain
from unigpu.cpu.variant import Variant

_FOLDER = Path(__file__).parent
# Whatever shapes an image, besides the request and the toolchain.
_RECIPE = (
    *("abi.h", "prelude.h", "entry.h"),
    *("casts.py", "compiler.py", "flags.py", "linker.py", "objects.py", "texts.py"),
    "../_vendor/options.py",
)
# About the mark that `__global__` puts on a static kernel, with the lines that quote the source.
_HARMLESS_WARNING = re.compile(
    r"(?m)^.*warning: '(?:visibility|retain)' attribute ignored.*\n(?: .*\n)*"
)
# g++ folds an index of -1u, on a path that is never taken, into an offset that no linker takes.
_FAR_SHARED_OFFSET = re.compile(r"\b\d{10,}(?=\+[\w.$]+@dtpoff)|(?<=@dtpoff\+)\d{10,}")
# Shared memory and threadIdx are thread-local, and g++ asks the loader for their place anew in most
# branches. The engine has the answer at hand.
_THREAD_LOCALS_CALL = re.compile(r"\tleaq\t\S+@tlsld\(%rip\), %rdi\n\tcall\t\*?__tls_get_addr@.*\n")
_THREAD_LOCALS_LOAD = (
    "\tmovq unigpu_cpu_thread_locals@gottpoff(%rip), %rax\n\tmovq %fs:(%rax), %rax\n"
    "\ttestq %rax, %rax\n\tjnz 71f\n\\g<0>71:\n"
)


class CpuCompiler:
    """Compiles for one variant of the cpu device, on this machine's processor."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant

    @property
    def warp_size(self) -> int:
        return self._variant.warp_size

    def identity(self) -> str:
        tools = toolchain.find()
        program = Path(tools.command[0]).stat()
        recipe = zlib.crc32(b"".join((_FOLDER / name).read_bytes() for name in _RECIPE))
        return (
            f"{self._variant.target} format {packing.FORMAT_VERSION} recipe {recipe:08x}"
            f"{' traced' * flags.is_traced(self._variant)}\n"
            f"{tools.command} {tools.version} {program.st_size} {program.st_mtime_ns}\n"
            f"{host.processor_name()} {sorted(host.features())}"
        )

    def compile(self, request: CompileRequest) -> CompileResult:
        tools = toolchain.find()
        records, warnings = _name_records(request), flags.warnings_for(request, tools)
        engine_starts_threads = flags.engine_starts_threads(request, self._variant)
        with _work_folder() as folder:
            source, output = folder / "source.cpp", folder / "source.o"
            _write(source, request.source + _epilogue(records) + self._embedded_texts(request))
            arguments = self._prepare(request, tools, folder)
            log = _make_object(tools, arguments, source, output)
            log = _HARMLESS_WARNING.sub("", log)
            data = output.read_bytes()
            code = ObjectFile(data)
            symbols = {name: code.target_of(record) for record, name in records.items()}
            if request.relocatable:
                manifest = linker.describe(
                    code, self._variant, engine_starts_threads=engine_starts_threads
                )
                return CompileResult(packing.pack(data, manifest), log, symbols, warnings)
            linked, link_log = linker.make_loadable(
                tools, output, code, self._variant, engine_starts_threads=engine_starts_threads
            )
        return CompileResult(linked, log + link_log, symbols, warnings)

    def preprocessor_output(self, request: CompileRequest) -> str:
        tools = toolchain.find()
        with _work_folder() as folder:
            source, output = folder / "source.cpp", folder / "source.ii"
            _write(source, request.source)
            arguments = [*self._prepare(request, tools, folder), "-E", str(source)]
            tools.run([*arguments, "-o", str(output)], "compilation failed")
            return output.read_text(encoding="utf-8", errors="surrogateescape")

    def link(self, images: Sequence[bytes]) -> CompileResult:
        tools = toolchain.find()
        parts = [packing.unpack(part) for part in images]
        for _, manifest in parts:
            packing.require_target(manifest, self._variant)
            if not manifest.is_relocatable:
                raise CompileError("only images compiled with relocatable=True can be linked")
        with _work_folder() as folder:
            paths = [folder / f"part{index}.o" for index in range(len(parts))]
            for path, (data, _) in zip(paths, parts, strict=True):
                path.write_bytes(data)
            joined = folder / "joined.o"
            log = tools.run(
                ["-r", "-nostdlib", *map(str, paths), "-o", str(joined)], "linking failed"
            )
            linked, link_log = linker.make_loadable(
                tools,
                joined,
                ObjectFile(joined.read_bytes()),
                self._variant,
                engine_starts_threads=True,
            )
        return CompileResult(linked, log + link_log, {})

    def inspect(self, image: bytes) -> ImageContents:
        _, manifest = packing.unpack(image)
        return ImageContents(
            {name: kernel and kernel.parameters for name, kernel in manifest.kernels.items()},
            {name: size for name, (_, size) in manifest.variables.items()},
        )

    def _embedded_texts(self, request: CompileRequest) -> str:
        if not self._variant.check:
            return ""
        with importing():
            from unigpu.cpu import texts

        return texts.embedding(request.texts)

    def _prepare(self, request: CompileRequest, tools: Toolchain, folder: Path) -> list[str]:
        """Writes the headers into `folder`, and gives the compiler's arguments."""
        _write_headers(folder / "include", request.headers)
        return [
            *("-include", str(_FOLDER / "entry.h")),
            *(f"-I{path}" for path in (folder / "include", *request.include_dirs)),
            f"-ffile-prefix-map={folder}/=",
            *flags.compile_flags(request, self._variant, tools),
        ]


def _make_object(tools: Toolchain, arguments: list[str], source: Path, output: Path) -> str:
    """Returns the compiler's log."""

    def run(*last: str | Path) -> str:
        command = [*arguments, *map(str, last)]
        try:
            return tools.run(command, "compilation failed")
        except CompileError as error:
            if "inlining failed in call to 'always_inline'" not in error.log:
                raise
        # To a GPU's compiler `__forceinline__` is a wish, which a recursive function may have.
        return tools.run([*command, "-Dalways_inline=unused"], "compilation failed")

    if tools.is_clang or host.machine() != "x86_64":
        return run("-c", source, "-o", output)
    assembly = source.with_suffix(".s")
    for extra in ((), ("-fno-tree-vectorize",)):
        log = run(*casts.COMPILER_FLAGS, *extra, "-S", source, "-o", assembly)
        text = assembly.read_text(encoding="utf-8", errors="surrogateescape")
        if not casts.has_vector_casts(text):
            break
    text = _FAR_SHARED_OFFSET.sub(str(1 << 30), casts.saturate(text))
    _write(assembly, _THREAD_LOCALS_CALL.sub(_THREAD_LOCALS_LOAD, text))
    return log + tools.run(["-c", str(assembly), "-o", str(output)], "compilation failed")


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    with importing():
        import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="unigpu-") as folder:
            yield Path(folder)
    except OSError as error:
        raise UnavailableError(
            f"the cpu compiler cannot write its temporary files ({error}): "
            "set TMPDIR to a writable folder with free space"
        ) from error


def _write(path: Path, text: str) -> None:
    path.write_bytes(text.encode(errors="surrogateescape"))


def _write_headers(folder: Path, headers: Mapping[str, str]) -> None:
    for name, text in headers.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise CompileError(f"a header's name must be a relative path with no '..': {name!r}")
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, text)


def _name_records(request: CompileRequest) -> dict[str, str]:
    """The C++ expression of each record, under a name that no other translation unit has."""
    with importing():
        import hashlib

    tag = hashlib.sha256(repr(request).encode(errors="surrogateescape")).hexdigest()[:16]
    groups = {objects.KERNEL_RECORD: request.kernels, objects.ADDRESS_RECORD: request.expressions}
    return {
        f"{prefix}{tag}_{index}": name
        for prefix, names in groups.items()
        for index, name in enumerate(names)
    }


def _epilogue(records: Mapping[str, str]) -> str:
    lines = ["", "", '#line 1 "<requested names>"']
    for record, name in records.items():
        kind = "KERNEL" if record.startswith(objects.KERNEL_RECORD) else "ADDRESS"
        lines.append(f"__UNIGPU_CPU_{kind}__({record}, {name})")
    # Only the compiler knows which instruction sets its options came to.
    lines.append(f'__attribute__((used, section("{objects.FEATURES_SECTION}")))')
    lines.append('static const char __unigpu_features[] = ""')
    for macro, feature in host.INSTRUCTION_SETS.items():
        lines += [f"#ifdef {macro}", f'"{feature} "', "#endif"]
    return "\n".join([*lines, ";", ""])
