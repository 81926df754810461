"""A second way to compile a file, for one that fails as it stands: as nvcc or hipcc would see it.

Its host code is passed over, `int64_t` is `long` as on Linux, and a name that it declares for
itself hides the one in unigpu's headers. All of this is done to the preprocessor's output.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from unigpu._compiler.diagnostics import ASSEMBLY, STANDARD_LIBRARY, Diagnostic, errors_in
from unigpu._compiler.source import gnu_extensions, inline_ptx, nvidia_only, shipped
from unigpu._compiler.source.code import Code
from unigpu._compiler.source.declarations import Declaration, UnbalancedError, declarations
from unigpu._compiler.source.host_code import DeviceCode, is_for_nvcc
from unigpu._compiler.source.unit import Unit, without_marks_on_lambdas
from unigpu._compiler.source.workspace import Reading

OWN_PREFIX = "unigpu_own_"
"""Goes before a name that means something else in the file than in unigpu's headers."""

_LONG_ON_LINUX = {
    **dict.fromkeys(("int64_t", "intptr_t"), "long"),
    **dict.fromkeys(("uint64_t", "uintptr_t"), "unsigned long"),
}
_PAIR_OF_ONE_NUMBER = re.compile(r"\b(?:__)?half2(?=\s*\(\s*-?[0-9.]+f?\s*\))")
_DESIGNATOR = re.compile(r"(?m)(?:^|[{,])\s*+\.[A-Za-z_]\w*\s*=(?!=)")
_UNROLL = re.compile(r"(?m)^#pragma\s+unroll\b(.+)")


class AsNvcc:
    """Raises `UnbalancedError`."""

    def __init__(
        self, reading: Reading, opening: str, *, is_relocatable: bool, is_nvidia: bool
    ) -> None:
        self._reading, self._opening, self._is_nvidia = reading, opening, is_nvidia
        self._device_code = DeviceCode(
            reading.unit.code,
            wanted=" ".join(reading.unit.spellings.values()),
            has_host_code=bool(reading.host_headers),
            is_for_nvcc=is_for_nvcc(reading.unit.code),
            is_relocatable=is_relocatable,
        )
        self._renamed = set(_LONG_ON_LINUX)
        self._hidden_in_std: set[str] = set()
        self._lacks_gnu_extensions = self._lacks_designators = False

    def standard(self, asked: int) -> int:
        """nvcc takes `{.x = 1}` in any C++, and NVRTC only from C++20 on."""
        return max(asked, 20) if self._lacks_designators else asked

    def unit(self) -> Unit:
        original = self._reading.unit
        code = original.code.edited(self._device_code.edits())
        declared = {name for d in self._device_code.kept if not d.scope for name in d.names}
        # HIP makes a pair of one number, which NVIDIA's header cannot.
        pairs = () if "half2" in declared else _PAIR_OF_ONE_NUMBER.finditer(code.own)
        code = code.edited(
            [*self._renamings(code.own), *((*m.span(), "__float2half2_rn") for m in pairs)]
        )
        if self._hidden_in_std:
            code = code.edited(self._hidings(code))
        if self._lacks_gnu_extensions:
            code = code.edited(gnu_extensions.edits(code.own))
        used = set(re.findall(r"\w+", code.own)) - declared
        typedefs = "".join(
            f"typedef {kind} {OWN_PREFIX}{name};\n"
            for name, kind in _LONG_ON_LINUX.items()
            if name not in declared
        )
        typedefs += self._host_types(used)
        includes, code = ("", code) if self._is_nvidia else nvidia_only.supplied(code)
        return Unit(
            f"{self._opening}{includes}{typedefs}{_as_source(code)}",
            code,
            is_exact=True,
            include_dirs=original.include_dirs,
            spellings={name: self._renaming(text) for name, text in original.spellings.items()},
        )

    def learn_from(self, errors: Sequence[Diagnostic]) -> bool:
        """Whether the errors show a way to another unit."""
        code = self._reading.unit.code
        spans = [span for error in errors for span in code.spans_of(*error.place)]
        may_lack_designators = self._is_nvidia and not self._lacks_designators
        if may_lack_designators and any(_DESIGNATOR.search(code.own, *s) for s in spans):
            self._lacks_designators = True
            return True
        if not self._lacks_gnu_extensions and any(
            gnu_extensions.USED.search(code.own, *s) for s in spans
        ):
            self._lacks_gnu_extensions = True
            return True
        if doubled := self._also_in_std(errors) - self._hidden_in_std:
            self._hidden_in_std |= doubled
            return True
        located = [d for error in errors for d in self._device_code.located(error)]
        clashing = {name for d in located for name in self._clashes(d)} - self._renamed
        self._renamed |= clashing
        return bool(clashing) or self._device_code.give_up(errors)

    def explain(self, log: str) -> list[str]:
        """What was passed over that may account for an error."""
        error = next(iter(errors_in(log)), None)
        message = error.message if error else log
        notes = self._device_code.explain(message, error)
        headers = self._reading.host_headers
        shown = [name for name in headers if re.split(r"[/_.]", name)[0] in message]
        if shown := shown or list(headers if re.search(r"\bstd\b", message) else ()):
            listed = ", ".join(f"<{name}>" for name in shown)
            notes.append(f"Kernels cannot use the headers that were passed over: {listed}.")
        if not self._is_nvidia and ASSEMBLY.search(log):
            code = self._reading.unit.code.edited(self._device_code.edits())
            unknown = itertools.islice(inline_ptx.unknown_instructions(code), 5)
            notes += [f"{instruction} has no translation." for instruction in unknown]
        return notes

    def _host_types(self, used: set[str]) -> str:
        """Those of host_types.h that are wanted. One may be made of another before it."""
        text, _ = shipped.read(str(shipped.ROOT / "unigpu" / "host_types.h"))
        wanted: list[str] = []
        for declaration in reversed(list(declarations(Code(f"\n{text}", lambda _: False).own))):
            if any(name in used and name not in self._ours for name in declaration.names):
                wanted.insert(0, declaration.text)
                used = used | set(declaration.items)
        return "".join(f"{text}\n" for text in wanted)

    def _clashes(self, declaration: Declaration) -> list[str]:
        """Of several overloads of ours, the file may mean to replace one and to use the others."""
        if declaration.scope or "__global__" in declaration.marks:
            return []
        return [name for name in declaration.names if self._ours.get(name, 2) <= 1]

    @functools.cached_property
    def _ours(self) -> Counter[str]:
        """The global names in all but the user's files, each with its number of overloads."""
        own = {part.file for part in self._reading.unit.code.own_parts}
        overloads: Counter[str] = Counter()
        with contextlib.suppress(UnbalancedError):
            for d in declarations(Code(f"\n{self._reading.everything}", own.__contains__).own):
                if not d.scope:
                    overloads.update(dict.fromkeys(d.names, int(d.is_function)))
        return overloads

    def _also_in_std(self, errors: Sequence[Diagnostic]) -> set[str]:
        """The file's own names that clash with the standard library's, as a global `count` may."""
        located = (d for error in errors for d in self._device_code.located(error))
        added = [d for d in located if d.scope == ("std",) and not d.is_specialised_class]
        messages = " ".join(error.message for error in errors if "ambiguous" in error.message)
        unclear = set(re.findall(r"\w+", messages))
        unclear -= set(re.findall(r"\bstd\s*::\s*(\w+)", self._reading.unit.code.own))
        # Beside a function of the file's, those of the library are overloads that it may use.
        others = [d for d in self._device_code.kept if not (d.scope or d.is_function)]
        return {n for d in added for n in d.names} | {n for d in others for n in d.names & unclear}

    def _hidings(self, code: Code) -> Iterator[tuple[int, int, str]]:
        pattern = re.compile(rf"\b(?:{'|'.join(self._hidden_in_std)})\b")
        for part in filter(lambda part: STANDARD_LIBRARY.search(part.file), code.parts):
            for match in pattern.finditer(code.text, part.start, part.end):
                yield match.start(), match.end(), f"unigpu_std_{match[0]}"

    def _renamings(self, text: str) -> list[tuple[int, int, str]]:
        pattern = rf"((?:::\s*)?\b(?:cuda\s*::\s*)?std\s*::\s*)?\b({'|'.join(self._renamed)})\b"
        return [
            (match.start(), match.end(), OWN_PREFIX + match[2])
            for match in re.finditer(pattern, text)
            if not match[1] or match[2] in _LONG_ON_LINUX
        ]

    def _renaming(self, text: str) -> str:
        for start, end, name in reversed(self._renamings(text)):
            text = text[:start] + name + text[end:]
        return " ".join(text.split())


def without_unused_host_variables(reading: Reading, opening: str) -> Unit | None:
    """For a unit that compiles as it stands. None if it has no such variable."""
    unit = reading.unit
    wanted = " ".join(unit.spellings.values())
    part = DeviceCode(
        unit.code, wanted=wanted, has_host_code=True, is_for_nvcc=False, is_relocatable=False
    )
    if not any(d.declarators for d in part.declarations if d not in part.kept):
        return None
    code = unit.code.edited(part.edits())
    return replace(unit, source=opening + _as_source(code), code=code)


def with_nvidias_built_ins(unit: Unit, opening: str) -> Unit:
    """For a unit that a preprocessor has read, and that does not compile as it stands."""
    includes, code = nvidia_only.supplied(unit.code)
    return replace(unit, source=opening + includes + _as_source(code), code=code)


def _as_source(code: Code) -> str:
    """Mends what Clang's preprocessor leaves unfit for its parser."""

    def checked(pragma: re.Match[str]) -> str:
        """It leaves macros in `#pragma unroll`, which is only a hint."""
        return pragma[0] if set(re.findall(r"\b[A-Za-z_]\w*", pragma[1])) <= words else ""

    words = set(re.findall(r"\w+", code.own))
    text = _UNROLL.sub(checked, without_marks_on_lambdas(code.text))
    return re.sub(r"operator\s*<<<", "operator<< <", text)  # That would be read as a launch.
