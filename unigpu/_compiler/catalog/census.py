"""Compiles a unit, and has the compiler describe each kernel and variable in the image."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from unigpu._compiler import diagnostics
from unigpu._compiler.catalog.entries import Catalog, Entry
from unigpu._compiler.catalog.hints import Hints
from unigpu._compiler.catalog.probes import read_probe
from unigpu._compiler.names import demangle, full_name, outline, template_of
from unigpu._compiler.program import Program
from unigpu._compiler.source.unit import Unit
from unigpu._compiler.text import line_directive
from unigpu.backend.compiler import Compiler, CompileRequest, CompileResult, ImageContents
from unigpu.backend.errors import CompileError

_OUR_KERNELS = "unigpu/reduction/"
_ALWAYS_OURS = re.compile(r"unigpu(?:_(?!operator_|own_)|::)|warpSize$|_ZZ?N?K?6unigpu")
# Those, the libraries' names, and the tables and guards that compilers add.
_NOT_THE_USERS = re.compile(
    rf"{_ALWAYS_OURS.pattern}|(?:std|cuda::std|cub|thrust|cooperative_groups)::|__|[$.]|llvm\."
    r"|(?:construction )?vtable for |guard variable for |VTT for |typeinfo "
)


class NotAKernelError(CompileError):
    """The source compiles, but one of the names in `kernels=` does not."""


class _Subject(NamedTuple):
    """Something to ask the compiler about. Each has one line in the trailer after the source."""

    kind: str
    """`"kernel"` or `"variable"`."""
    name: str
    cast: str = ""
    """Picks a kernel out of several functions of its name."""


def plain_request(program: Program, source: str, include_dirs: tuple[str, ...]) -> CompileRequest:
    main = {program.name: program.source} if program.path is None else {}
    return CompileRequest(
        source,
        options=program.options,
        standard=program.standard,
        fast_math=program.fast_math,
        line_info=program.line_info,
        relocatable=program.relocatable,
        include_dirs=include_dirs,
        texts={**main, **dict(program.headers), "<preamble>": program.preamble},
    )


class Census:
    """One compile is enough if the hints are right."""

    def __init__(self, program: Program, compiler: Compiler, unit: Unit) -> None:
        self._program, self._compiler, self._unit = program, compiler, unit
        self.hints = Hints(unit.code.own)
        self._users_code = unit.code.own_text(lambda file: _OUR_KERNELS not in file)
        self._use_aliases = False
        self._asks_for_fields = True
        self._parameter_lists = dict(self.hints.parameter_lists)

    def take(self, warp_size: int) -> tuple[CompileResult, Catalog]:
        """Raises `CompileError`."""
        hints = self.hints
        guessed = [name for name in hints.kernels if name not in hints.overloaded]
        asked = [_Subject("kernel", n) for n in dict.fromkeys([*self._program.kernels, *guessed])]
        asked += [_Subject("variable", name) for name in hints.variables]
        result, subjects = self._compile_valid(asked)
        contents = self._inspect(result.image)
        known = set(result.symbols.values())
        names = self._kernel_names([symbol for symbol in contents.kernels if symbol not in known])
        everywhere = Counter(demangle(symbol) for symbol in contents.kernels)
        overloaded = {name for name in names if everywhere[name] > 1 and "<" not in name}
        overloaded |= {name for name in hints.overloaded if everywhere[name] != 1}
        overloaded |= {name for name, count in Counter(names).items() if count > 1}
        state = self._state([*contents.variables, *contents.unexported])
        missed = [_Subject("kernel", name) for name in names if name not in overloaded]
        missed += [
            _Subject("variable", name)
            for symbol in state
            if symbol not in known and (name := full_name(symbol)[0]) and name not in hints.managed
        ]
        if missed := [subject for subject in dict.fromkeys(missed) if subject not in asked]:
            result, subjects = self._compile_valid(subjects + missed)
        entries = self._entries(subjects, result)
        instances = (template_of(name) for name in names if "<" in name)
        return result, Catalog(
            warp_size=warp_size,
            kernels=entries["kernel"],
            variables=entries["variable"],
            templates=tuple(dict.fromkeys([*hints.templates, *instances])),
            overloaded=tuple(sorted(overloaded)),
            has_state=bool(entries["variable"] or state),
            is_relocatable=self._program.relocatable,
            private=tuple(sorted(hints.private)),
            warnings=result.warnings,
        )

    def _inspect(self, image: bytes) -> ImageContents:
        try:
            return self._compiler.inspect(image)
        except CompileError:
            if not self._program.relocatable:
                raise
            return ImageContents({}, {})  # It may be no machine code yet, as on hip.

    def _kernel_names(self, symbols: list[str]) -> list[str]:
        """Of the kernels that the user's code defines. A library may have its own."""
        names = []
        for name, parameters in map(full_name, symbols):
            if name and self._is_users(template_of(name)):
                names.append(name)
                self._parameter_lists.setdefault(name, parameters)
        return names

    def _is_users(self, name: str) -> bool:
        if _NOT_THE_USERS.match(name):
            return name.startswith("__") and self.hints.mentions(re.split(r"[:(]", name)[0])
        if name.startswith("cuda::"):  # Both libcu++ and applications use this namespace.
            return any(d.scope[:1] == ("cuda",) for d in self.hints.declarations)
        word = name.rpartition("::")[2]
        return self.hints.mentions(word) or not self._unit.code.is_foreign_word(word)

    def _state(self, symbols: list[str]) -> list[str]:
        """The variables that may be written. NVIDIA's compiler makes one of each constant too."""
        names = {symbol: outline(symbol) for symbol in symbols if not _ALWAYS_OURS.match(symbol)}
        return [
            symbol
            for symbol, name in names.items()
            if self._is_users(name) and not self.hints.is_constant(name)
        ]

    def _entries(
        self, subjects: list[_Subject], result: CompileResult
    ) -> dict[str, dict[str, Entry]]:
        entries: dict[str, dict[str, Entry]] = {"kernel": {}, "variable": {}}
        for number, subject in enumerate(subjects):
            kind, name, _ = subject
            symbol = result.symbols.get(self._expression(number, subject), "")
            probe = result.symbols.get(_probe("table", number))
            if probe is None or (kind == "kernel" and not symbol):
                raise CompileError(f"{name} is not a {kind}: the compiler has no symbol for it")
            labels = self.hints.kernels.get(name) or self.hints.templates.get(template_of(name), ())
            fields = read_probe(result.symbols.get(_probe("fields", number), ""))
            entries[kind][name] = Entry(symbol, read_probe(probe), labels, fields)
        return entries

    def _compile_valid(self, subjects: list[_Subject]) -> tuple[CompileResult, list[_Subject]]:
        while True:
            try:
                return self._compile(subjects), subjects
            except CompileError as error:
                subjects = self._without_wrong_guesses(subjects, error)

    def _compile(self, subjects: Sequence[_Subject]) -> CompileResult:
        unit = self._unit
        fields = [self._field_names(subject) for subject in subjects]
        trailer = _field_finders([name for names in fields for name in names])
        trailer += line_directive(diagnostics.TRAILER_NAME) if subjects else ""
        kernels, expressions = [], []
        for number, subject in enumerate(subjects):
            kind, address = subject.kind, f"{subject.cast}&{self._spelling(subject)}"
            expression = self._expression(number, subject)
            trailer += f"using unigpu_table_{number} = decltype(unigpu_describe_{kind}({address}));"
            expressions.append(_probe("table", number))
            if fields[number]:
                call = f"unigpu_fields_of_{kind}<unigpu_finder_count>({address})"
                trailer += f" using unigpu_fields_{number} = decltype({call});"
                expressions.append(_probe("fields", number))
            if kind == "variable":
                expressions.append(expression)
            else:
                kernels.append(expression)
                if self._use_aliases:
                    trailer += f" constexpr auto& {expression} = *unigpu_pick_kernel({address});"
            trailer += "\n"
        source = "#define UNIGPU_WITH_FIELDS\n" * any(fields) + unit.source + trailer
        request = replace(
            plain_request(self._program, source, unit.include_dirs),
            headers=unit.headers,
            kernels=tuple(kernels),
            expressions=tuple(expressions),
            code=self._users_code if unit.is_exact else None,
        )
        result = self._compiler.compile(request)
        diagnostics.refuse_ignored_vectors(result.log)
        return result

    def _field_names(self, subject: _Subject) -> list[str]:
        """unigpu's own kernels need no check of their structs."""
        name = template_of(subject.name)
        word = name.rpartition("::")[2]
        if not self._asks_for_fields or word not in self._users_code:
            return []
        text = word if subject.kind == "variable" else self._parameter_lists.get(name, "")
        return self.hints.field_names(f"{text} {self._spelling(subject).partition('<')[2]}")

    def _spelling(self, subject: _Subject) -> str:
        return self._unit.spellings.get(subject.name, subject.name).strip()

    def _expression(self, number: int, subject: _Subject) -> str:
        if subject.kind == "variable":
            return f"&{subject.name}"
        return f"unigpu_kernel_{number}" if self._use_aliases else self._spelling(subject)

    def _may_need_cast(self, subject: _Subject) -> bool:
        """C++ deduces nothing from a name that a template or another prototype shares."""
        name = subject.name
        is_one = name not in self.hints.overloaded and name not in self.hints.templates
        return not subject.cast and is_one and name in self._parameter_lists

    def _without_wrong_guesses(
        self, subjects: list[_Subject], error: CompileError
    ) -> list[_Subject]:
        """Fewer or plainer subjects to try again with. Raises if the fault is the user's."""
        errors = diagnostics.errors_in(error.log)
        if self._asks_for_fields and errors and errors[0].is_about_fields:
            self._asks_for_fields = False
            return subjects
        if not subjects or not errors or not errors[0].is_generated:
            raise error
        lines = {found.line for found in errors if found.file == diagnostics.TRAILER_NAME}
        failed = [subject for line, subject in enumerate(subjects, 1) if line in lines]
        if unsure := list(filter(self._may_need_cast, failed)):
            self._use_aliases = True
            return [
                s._replace(cast=f"(void (*){self._parameter_lists[s.name]})") if s in unsure else s
                for s in subjects
            ]
        listed = [s.name for s in failed if s.kind == "kernel" and s.name in self._program.kernels]
        if failed and not listed:
            return [subject for subject in subjects if subject not in failed]
        if not failed and not self._use_aliases:
            # A kernel may share its name with a function of the device library, such as `norm`.
            self._use_aliases = True
            return subjects
        if not failed and subjects[-1].kind == "variable":
            # Some have no constant address. They are still found among the image's symbols.
            return [subject for subject in subjects if subject.kind == "kernel"]
        self._compile([])  # A missing brace, too, shows only after the end of the source.
        if not listed:
            raise error
        name = listed[0]
        reason = "is not a kernel, or its template arguments do not fit"
        if name in self.hints.overloaded:
            reason = "is overloaded, so it names no one kernel. Rename all but one"
        elif name in self.hints.templates:
            reason = f"is a template: name an instance, as in {name}<...>"
        raise NotAKernelError(f"{name} in {self._program.name} {reason}", error.log)


def _field_finders(names: list[str]) -> str:
    """Each makes signature.h look for a field of that name in every struct."""
    names = list(dict.fromkeys(names))
    if not names:
        return ""
    finders = "".join(f"UNIGPU_FIELD_FINDER({n}, {name})\n" for n, name in enumerate(names))
    count = f"constexpr int unigpu_finder_count = {len(names)};\n"
    return f"{line_directive(diagnostics.FIELDS_NAME)}{finders}{count}"


def _probe(subject: str, number: int) -> str:
    return f"&unigpu_probe<unigpu_{subject}_{number}>"
