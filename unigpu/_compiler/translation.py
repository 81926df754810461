"""Compiles a program once, in the usual case, and learns its kernels' signatures on the way."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unigpu._compiler import diagnostics
from unigpu._compiler.binary import Binary, Catalog, Entry
from unigpu._compiler.discovery import discover
from unigpu._compiler.names import demangle, template_of
from unigpu._compiler.probes import read_probe
from unigpu._compiler.program import Program
from unigpu._compiler.text import TEXT_NAME, line_directive
from unigpu.backend.compiler import Compiler, CompileRequest, CompileResult, CudaHeaders
from unigpu.backend.errors import CompileError

_MARKED_LAMBDA = re.compile(r"\](?:\s*__(?:host|device)__){1,2}(?=\s*[({])")


class _Subject(NamedTuple):
    """Something to ask the compiler about. Each has one line in the trailer after the source."""

    kind: str
    """`"kernel"` or `"variable"`."""
    name: str
    cast: str = ""
    """Picks a kernel out of several functions of its name."""


def translate(
    program: Program, target: str, compiler: Compiler, headers: Mapping[str, str]
) -> Binary:
    """`headers` are all that the program includes, unigpu's own too."""
    warp_size = program.warp_size or compiler.warp_size
    may_adapt = program.warp_size is None and warp_size > 32
    translation = _Translation(program, compiler, headers, warp_size)
    try:
        # The compiler finds every narrow mask, but not in templates that are instantiated later.
        if not (may_adapt and translation.found.has_narrow_mask):
            try:
                return translation.run(target, is_adapted=False)
            except CompileError as error:
                if not (may_adapt and diagnostics.NARROW_MASK in error.log):
                    raise
        return _Translation(program, compiler, headers, 32).run(target, is_adapted=True)
    except CompileError as error:
        summary = f"{program.name} does not compile for {target}"
        if isinstance(error, _NotAKernelError):
            summary = str(error)
        is_nvidia = isinstance(compiler, CudaHeaders)
        source = program.source.partition(line_directive(TEXT_NAME))[2]
        raise diagnostics.explain(error, summary, source=source, is_nvidia=is_nvidia) from None


class _NotAKernelError(CompileError):
    """The source compiles, but one of the names in `kernels=` does not."""


class _Translation:
    """One program at one warp size."""

    def __init__(
        self, program: Program, compiler: Compiler, headers: Mapping[str, str], warp_size: int
    ) -> None:
        self._program = program
        self._compiler = compiler
        self._headers = headers
        self._warp_size = warp_size
        self._source = (
            f"#define UNIGPU_WARP_SIZE {warp_size}\n"
            f"#define UNIGPU_NATIVE_WARP_SIZE {compiler.warp_size}\n"
            f"{program.early_defines}"
            "#include <unigpu/portability.h>\n"
            "#include <unigpu/signature.h>\n"
            f"{program.source}"
        )
        self._use_aliases = False
        self.found = discover(self._source, dict(program.headers))

    def run(self, target: str, *, is_adapted: bool) -> Binary:
        found = self.found
        guessed = [name for name in found.kernels if name not in found.overloaded]
        subjects = [
            _Subject("kernel", n) for n in dict.fromkeys([*self._program.kernels, *guessed])
        ]
        subjects += [_Subject("variable", name) for name in found.variables]
        while True:
            try:
                result = self._compile(subjects)
                break
            except CompileError as error:
                subjects = self._without_wrong_guesses(subjects, error)

        entries: dict[str, dict[str, Entry]] = {"kernel": {}, "variable": {}}
        for number, (kind, name, _) in enumerate(subjects):
            symbol = result.symbols.get(self._expression(number, subjects[number]), "")
            probe = result.symbols.get(_probe(number))
            if probe is None or (kind == "kernel" and not symbol):
                raise CompileError(f"{name} is not a {kind}: the compiler has no symbol for it")
            labels = found.kernels.get(name) or found.templates.get(template_of(name), ())
            entries[kind][name] = Entry(symbol, read_probe(probe), labels)
        catalog = Catalog(
            warp_size=self._warp_size,
            kernels=entries["kernel"],
            variables=entries["variable"],
            templates=tuple(found.templates),
            overloaded=tuple(sorted(found.overloaded)),
            has_state=bool(entries["variable"]) or self._has_other_state(result.image),
            is_adapted=is_adapted,
            is_relocatable=self._program.relocatable,
            private=tuple(sorted(found.private)),
        )
        return Binary(target, result.image, result.log, catalog)

    def _has_other_state(self, image: bytes) -> bool:
        """Symbols alone cannot tell: NVIDIA's compiler makes a variable of every constant."""
        found = self.found
        if found.has_hidden_state or self._program.relocatable or not found.templates:
            return found.has_hidden_state
        symbols = self._compiler.inspect(image).variables if found.possible_variables else ()
        return not found.possible_variables.isdisjoint(map(demangle, symbols))

    def _compile(self, subjects: Sequence[_Subject]) -> CompileResult:
        program = self._program
        trailer = line_directive(diagnostics.TRAILER_NAME) if subjects else ""
        kernels, addresses = [], []
        for number, subject in enumerate(subjects):
            kind, address = subject.kind, f"{subject.cast}&{subject.name}"
            expression = self._expression(number, subject)
            trailer += f"using unigpu_table_{number} = decltype(unigpu_describe_{kind}({address}));"
            if kind == "kernel":
                kernels.append(expression)
                if self._use_aliases:
                    trailer += f" constexpr auto& {expression} = *unigpu_pick_kernel({address});"
            else:
                addresses.append(expression)
            trailer += "\n"
        request = CompileRequest(
            source=_without_marks_on_lambdas(self._source) + trailer,
            headers={name: _without_marks_on_lambdas(text) for name, text in self._headers.items()},
            kernels=tuple(kernels),
            expressions=(*map(_probe, range(len(subjects))), *addresses),
            options=program.options,
            standard=program.standard,
            fast_math=program.fast_math,
            line_info=program.line_info,
            relocatable=program.relocatable,
        )
        result = self._compiler.compile(request)
        diagnostics.refuse_ignored_vectors(result.log)
        return result

    def _expression(self, number: int, subject: _Subject) -> str:
        if subject.kind == "variable":
            return f"&{subject.name}"
        return f"unigpu_kernel_{number}" if self._use_aliases else subject.name

    def _needs_cast(self, subject: _Subject) -> bool:
        """C++ deduces nothing from the name of a kernel that a template shares, as `exp` does."""
        name = subject.name
        if subject.cast or name in self.found.overloaded or name not in self.found.parameter_lists:
            return False
        word = re.compile(rf"\b{re.escape(name)}\b")
        return any(word.search(t) for h, t in self._headers.items() if h.startswith("unigpu/"))

    def _with_cast(self, subject: _Subject) -> _Subject:
        parameters = self.found.parameter_lists[subject.name]
        without_defaults = re.sub(r" = [^,]*(?= [,)])", "", parameters)
        return subject._replace(cast=f"(void (*){without_defaults})")

    def _without_wrong_guesses(
        self, subjects: list[_Subject], error: CompileError
    ) -> list[_Subject]:
        """Fewer or plainer subjects to try again with. Raises if the fault is the user's."""
        locations = diagnostics.error_locations(error.log)
        if not subjects or not locations or not locations[0].is_generated:
            raise error
        lines = {line for file, line in locations if file == diagnostics.TRAILER_NAME}
        failed = [subject for line, subject in enumerate(subjects, 1) if line in lines]
        if casts := {s: self._with_cast(s) for s in failed if self._needs_cast(s)}:
            self._use_aliases = True
            return [casts.get(subject, subject) for subject in subjects]
        listed = [s.name for s in failed if s.kind == "kernel" and s.name in self._program.kernels]
        if failed and not listed:
            return [subject for subject in subjects if subject not in failed]
        if not failed and not self._use_aliases:
            # A kernel may share its name with a function of the device library, such as `norm`.
            self._use_aliases = True
            return subjects
        if not failed and subjects[-1].kind == "variable":
            # Some have no constant address. They are still found among the image's symbols.
            self.found.has_hidden_state = True
            return [subject for subject in subjects if subject.kind == "kernel"]
        self._compile([])  # A missing brace, too, shows only after the end of the source.
        if not listed:
            raise error
        name = listed[0]
        reason = "is not a kernel, or its template arguments do not fit"
        if name in self.found.overloaded:
            reason = "is overloaded, so it names no one kernel. Rename all but one"
        elif name in self.found.templates:
            reason = f"is a template: name an instance, as in {name}<...>"
        raise _NotAKernelError(f"{name} in {self._program.name} {reason}", error.log)


def _without_marks_on_lambdas(text: str) -> str:
    """NVRTC refuses `[=] __device__ (int i)`, and every compiler infers what it says."""
    return _MARKED_LAMBDA.sub(lambda match: re.sub(r"\w", " ", match[0]), text)


def _probe(number: int) -> str:
    return f"&unigpu_probe<unigpu_table_{number}>"
