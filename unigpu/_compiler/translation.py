"""Turns a program into a binary. The steps, in their order:

1. The compiler's preprocessor reads the files, which shows what they hold and which they are.
2. The source is compiled as it stands, so that what compiles that way never changes.
3. If that fails off cuda, its inline PTX is rewritten, and rarer intrinsics are supplied.
4. If that fails, it is compiled as nvcc would see it, without its host code.
5. If a 32-bit mask meets 64 lanes, all of this is done again with logical warps of 32.
"""

from __future__ import annotations

import contextlib
import functools
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

from unigpu._compiler import diagnostics
from unigpu._compiler.binary import Binary
from unigpu._compiler.catalog.census import Census, NotAKernelError, plain_request
from unigpu._compiler.catalog.entries import Catalog
from unigpu._compiler.program import Program
from unigpu._compiler.source import nvidia_only
from unigpu._compiler.source.as_nvcc import (
    OWN_PREFIX,
    AsNvcc,
    with_nvidias_built_ins,
    without_unused_host_variables,
)
from unigpu._compiler.source.by_name import NamedHeaders, has_no_directives
from unigpu._compiler.source.declarations import UnbalancedError
from unigpu._compiler.source.files import Dependencies, Files
from unigpu._compiler.source.host_code import has_main, is_for_nvcc
from unigpu._compiler.source.macro_limit import require_bounded_macros
from unigpu._compiler.source.unit import Unit, opening
from unigpu._compiler.source.workspace import Workspace
from unigpu.backend.compiler import Compiler, CompileResult, CudaHeaders, Preprocessing
from unigpu.backend.errors import CompileError, UnavailableError, UnsupportedError


def translate(
    program: Program, target: str, compiler: Compiler, files: Files
) -> tuple[Binary, Dependencies]:
    """Raises `CompileError`, or `UnavailableError` if there is nowhere to write."""
    given = (text for name, text in program.headers if not name.startswith("unigpu/"))
    require_bounded_macros("\n".join([program.preamble, *given, program.source]))
    try:
        with contextlib.ExitStack() as cleanup:
            return _Translation(program, compiler, files, cleanup).run(target)
    except OSError as error:
        raise UnavailableError(
            f"the compiler's temporary files cannot be written ({error}): "
            "set TMPDIR to a writable folder with free space"
        ) from error


class _NarrowMaskError(Exception):
    """The source needs warps of 32 lanes."""


class _Translation:
    def __init__(
        self, program: Program, compiler: Compiler, files: Files, cleanup: contextlib.ExitStack
    ) -> None:
        self._program, self._compiler, self._files = program, compiler, files
        self._cleanup = cleanup
        self._is_nvidia = isinstance(compiler, CudaHeaders)
        self._preprocessor = compiler if isinstance(compiler, Preprocessing) else None
        self._workspace: Workspace | None = None
        self._notes: list[str] = []
        self._empty_kernels: list[str] = []

    def run(self, target: str) -> tuple[Binary, Dependencies]:
        program = self._program
        try:
            try:
                result, catalog = self._compile(program.warp_size or self._compiler.warp_size)
            except _NarrowMaskError:
                result, catalog = self._compile(32)
                catalog = catalog._replace(is_adapted=True)
        except CompileError as error:
            summary = f"{program.name} does not compile for {target}"
            raise diagnostics.explain(
                CompileError(str(error), self._in_users_terms(error.log)),
                str(error) if isinstance(error, NotAKernelError) else summary,
                source=program.source,
                is_nvidia=self._is_nvidia,
                notes=self._notes,
            ) from None
        reader = self._workspace if self._workspace and self._preprocessor else self._named_headers
        log = self._in_users_terms(result.log)
        dependencies = reader.dependencies()
        if self._empty_kernels and not self._is_nvidia:
            read = map(self._files.text, dependencies.read)
            texts = [program.source, *dict(program.headers).values(), *read]
            emptied = diagnostics.emptied_by_architecture(self._empty_kernels, texts, target)
            catalog = catalog._replace(warnings=(*catalog.warnings, *emptied))
        return Binary(target, result.image, log, catalog), dependencies

    def _compile(self, warp_size: int) -> tuple[CompileResult, Catalog]:
        start = opening(self._program, warp_size, self._compiler.warp_size)
        standing = None
        try:
            standing = self._as_it_stands(start)
            census = Census(self._program, self._compiler, standing)
            compiled = self._take(census, warp_size)
            if self._preprocessor and has_main(census.hints.declarations):
                # On cpu, the constructors of the host's variables would run at loading.
                reading = self._open_workspace().read(start)
                with contextlib.suppress(CompileError, UnbalancedError):
                    if unit := without_unused_host_variables(reading, start):
                        return self._take(Census(self._program, self._compiler, unit), warp_size)
            return compiled
        except NotAKernelError:
            raise
        except CompileError as error:
            if self._preprocessor is None:
                raise
            first = error
        if standing and (unit := self._with_nvidias_built_ins(standing, start)):
            try:
                return self._take(Census(self._program, self._compiler, unit), warp_size)
            except NotAKernelError:
                raise
            except CompileError as error:
                first = error
        try:
            return self._compile_as_nvcc(start, warp_size)
        except (UnbalancedError, UnsupportedError):
            raise first from None
        except CompileError as error:
            # The first log is the better one for a fault that both show: it has the macros.
            places = [[e.place for e in diagnostics.errors_in(f.log)[:1]] for f in (first, error)]
            is_same = places[0] == places[1] and not self._notes
            raise (first if is_same and not isinstance(error, NotAKernelError) else error) from None

    def _as_it_stands(self, start: str) -> Unit:
        if self._preprocessor and not has_no_directives(self._program):
            try:
                return self._open_workspace().read(start).unit
            except UnsupportedError as error:
                self._preprocessor = None
                warnings.warn(
                    f"{error}, so host code is not passed over, and an include that a macro names "
                    "is looked for beside that macro.",
                    RuntimeWarning,
                    stacklevel=1,
                )
        return self._named_headers.unit(start)

    def _with_nvidias_built_ins(self, standing: Unit, start: str) -> Unit | None:
        """None if it needs none, or if it has host code, which the next step deals with too."""
        if self._is_nvidia or not nvidia_only.is_used(standing.code):
            return None
        with contextlib.suppress(UnbalancedError, UnsupportedError):
            if not is_for_nvcc(standing.code):
                unit = (
                    standing if standing.include_dirs else self._open_workspace().read(start).unit
                )
                return with_nvidias_built_ins(unit, start)
        return None

    def _compile_as_nvcc(self, start: str, warp_size: int) -> tuple[CompileResult, Catalog]:
        reading = self._open_workspace().read(start, as_nvcc=True)
        try:
            source = AsNvcc(
                reading, start, is_relocatable=self._program.relocatable, is_nvidia=self._is_nvidia
            )
        except UnbalancedError as error:
            if not reading.host_headers:  # The compiler has then said it better.
                raise
            place = reading.unit.code.place_of(error.position)
            message = f"{place}: error: a bracket here is never closed, or closes nothing"
            raise CompileError(message, message) from None
        while True:
            try:
                program = replace(self._program, standard=source.standard(self._program.standard))
                return self._take(Census(program, self._compiler, source.unit()), warp_size)
            except NotAKernelError:
                raise
            except CompileError as error:
                if not source.learn_from(diagnostics.errors_by_cause(error.log)):
                    self._notes = source.explain(error.log)
                    raise

    def _take(self, census: Census, warp_size: int) -> tuple[CompileResult, Catalog]:
        may_adapt = self._program.warp_size is None and warp_size > 32
        # The compiler finds every narrow mask, but not in templates that are instantiated later.
        if may_adapt and census.hints.assumes_32_lanes:
            raise _NarrowMaskError
        self._empty_kernels = census.hints.empty_kernels
        try:
            return census.take(warp_size)
        except CompileError as error:
            if may_adapt and diagnostics.NARROW_MASK in error.log:
                raise _NarrowMaskError from None
            raise

    @functools.cached_property
    def _named_headers(self) -> NamedHeaders:
        return NamedHeaders(self._program, self._files, stand_ins=not self._is_nvidia)

    def _open_workspace(self) -> Workspace:
        if self._workspace is None:
            root = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="unigpu-"))
            compiler = self._compiler
            vendors = compiler.cuda_header_folders() if isinstance(compiler, CudaHeaders) else None
            self._workspace = Workspace(
                self._program, self._files, Path(root), self._preprocess, vendors
            )
        return self._workspace

    def _preprocess(self, source: str, include_dirs: tuple[str, ...]) -> str:
        if self._preprocessor is None:
            raise UnsupportedError("the compiler does not show its preprocessor's output")
        return self._preprocessor.preprocessor_output(
            plain_request(self._program, source, include_dirs)
        )

    def _in_users_terms(self, log: str) -> str:
        log = log.replace(OWN_PREFIX, "")
        return self._workspace.in_users_terms(log) if self._workspace else log
