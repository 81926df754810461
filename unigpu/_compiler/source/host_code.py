"""Passes over the host code in a file that was written for nvcc or hipcc.

What is marked for the device is kept, with whatever it names. Names alone cannot tell all that is
for the host, so the compiler's errors point out the rest. Nothing is removed in a way that could
change what a kernel does: if a kernel needs it after all, the compile fails.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from unigpu._compiler.diagnostics import Diagnostic
from unigpu._compiler.source.code import Code
from unigpu._compiler.source.declarations import SPECIFIERS, Declaration, declarations, split

_DRIVES_A_GPU = re.compile(
    r"(?<!operator)<<<|\bhipLaunchKernelGGL\b|\b(?:cuda|hip)(?:Malloc|Free|Mem(?:cpy|set)|Launch"
    r"|Device|Stream[A-Z]|Event[A-Z]|Get|SetDevice|Func|Occupancy)\w*\s*\("
)
_NAME = re.compile(r"(?:\.|->)\s*[\w$]+|([\w$]+)")
_USES_THE_HOST = re.compile(r"\b(?:std|thrust|(?:hip)?cub)\s*::|\b(?:cuda|hip)[A-Z]\w")
_WORD = re.compile(r"[\w$]+")
_QUOTED = re.compile(r"""(?:(?<!\w)['"`]|symbol: )([^'"\n(]+)""")
_IN_A_SYMBOL = re.compile(r"(?=(\d\d?)([a-zA-Z_]\w*))")
_FAILED_ASSERTION = re.compile(r"static.assert(?:ion)? failed")


class DeviceCode:
    """The part of `code` that is compiled. Raises `UnbalancedError`."""

    def __init__(
        self, code: Code, *, wanted: str, has_host_headers: bool, is_relocatable: bool
    ) -> None:
        """`wanted` is text whose names must be kept, as those in `kernels=`."""
        self._code = code
        self.declarations = list(declarations(code.own))
        self._wanted = wanted
        # NVRTC and the cpu let kernels use what is not marked. nvcc and hipcc do not.
        self._is_for_nvcc = has_main(self.declarations) or bool(_DRIVES_A_GPU.search(code.own))
        self._has_host_code = self._is_for_nvcc or has_host_headers
        self._is_relocatable = is_relocatable
        self._members = {member for d in self.declarations for member in _all_members(d)}
        self._promised = {
            _identity(function)
            for function in [*self.declarations, *self._members]
            if function.is_function and _is_for_device(function) and not function.body_start
        }
        self._removed: set[Declaration] = set()
        self._bodiless: set[Declaration] = set()
        self._causes: dict[str, str] = {}
        if self._is_for_nvcc:
            self._bodiless = set(filter(_is_host_method, self._members))
        self.kept = self._select()
        if len(self.kept) < len(self.declarations) and not self._has_host_code:
            self._has_host_code = True
            self.kept = self._select()

    def edits(self) -> list[tuple[int, int, str]]:
        """The spans to replace."""
        edits = [
            (d.start, d.end, _stand_in(d, is_member=False) if d in self._removed else "")
            for d in self.declarations
            if d not in self.kept
        ]
        for declaration in self.kept:
            edits += self._edits_within(declaration)
        return edits

    def located(self, error: Diagnostic) -> list[Declaration]:
        """The declarations that are compiled, and have a part in the line of an error."""
        spans = self._code.spans_of(error.file, error.line)
        return [d for d in self.kept if any(_overlaps(d, span) for span in spans)]

    def give_up(self, errors: Sequence[Diagnostic]) -> bool:
        """Takes what failed for host code. False if the first error is in device code."""
        if not (self._has_host_code and errors and self._give_up(errors[0], is_first=True)):
            return False
        for error in errors[1:]:
            self._give_up(error, is_first=False)
        self.kept = self._select()
        return True

    def explain(self, message: str) -> list[str]:
        """Why the names that an error speaks of are missing."""
        words = _quoted_words(message)
        words |= {rest[: int(size)] for size, rest in _IN_A_SYMBOL.findall(message)}
        defined = {name for d in self.kept if d not in self._bodiless for name in d.names}
        passed_over = [d for d in self.declarations if d not in self.kept] + list(self._bodiless)
        names = sorted(
            {name for d in passed_over for name in d.names} & words - (defined - set(self._causes))
        )
        return [
            f"{name} was passed over as host code, because it does not compile: {cause}"
            if (cause := self._causes.get(name))
            else f"{name} was passed over as host code. If kernels use it, mark it __device__."
            for name in names
        ]

    def _select(self) -> dict[Declaration, None]:
        by_name: dict[str, list[Declaration]] = defaultdict(list)
        kept: dict[Declaration, None] = {}
        classes = {name for d in self.declarations if d.members for name in d.names}
        for declaration in self.declarations:
            if declaration in self._removed or not self._may_be_used(declaration):
                continue
            owner = _owner(declaration)
            if self._is_needed(declaration) and (owner not in classes or declaration.marks):
                kept[declaration] = None
            for name in [owner] if owner in classes else declaration.names:
                by_name[name].append(declaration)
        pending = [self._wanted, *map(self._remaining_text, kept)]
        while pending:
            for name in set(_NAME.findall(pending.pop())) & by_name.keys():
                new = [d for d in by_name.pop(name) if d not in kept]
                kept |= dict.fromkeys(new)
                pending += map(self._remaining_text, new)
        return {d: None for d in self.declarations if d in kept}

    def _is_needed(self, declaration: Declaration) -> bool:
        """Whether it is kept even if nothing names it."""
        if "__global__" in declaration.text:
            return True
        if not self._has_host_code:
            return _is_for_device(declaration) or not declaration.is_function
        if _is_device_only(declaration) or (self._is_relocatable and declaration.marks):
            return True
        is_operator = declaration.is_function and declaration.names == {"operator"}
        return is_operator or not declaration.names

    def _may_be_used(self, declaration: Declaration) -> bool:
        """Whether device code is allowed to name it."""
        if not self._is_for_nvcc or _is_for_device(declaration) or "__global__" in declaration.text:
            return True
        if declaration.is_function:
            return declaration.is_instance or _identity(declaration) in self._promised
        is_variable = declaration.declarators and "typedef" not in declaration.items
        return not is_variable or bool(declaration.members) or "const" in declaration.items

    def _remaining_text(self, declaration: Declaration) -> str:
        pieces, position = [], declaration.start
        for start, end, _ in self._edits_within(declaration):
            pieces.append(self._code.own[position:start])
            position = end
        return " ".join([*pieces, self._code.own[position : declaration.end]])

    def _edits_within(self, declaration: Declaration) -> Iterator[tuple[int, int, str]]:
        if declaration in self._removed:
            yield declaration.start, declaration.end, _stand_in(declaration, is_member=True)
        elif declaration in self._bodiless:
            yield _end_of_prototype(declaration), declaration.end, ";"
        else:
            for member in declaration.members:
                yield from self._edits_within(member)

    def _give_up(self, error: Diagnostic, *, is_first: bool) -> bool:
        """Of the declarations in the error's line, gives up those that matter least."""
        if _FAILED_ASSERTION.search(error.message):
            return False
        spans = self._code.spans_of(error.file, error.line)
        uses_the_host = any(_USES_THE_HOST.search(self._code.own, *span) for span in spans)
        outer = self.located(error)
        inner = [m for d in outer for m in _all_members(d) if any(_overlaps(m, s) for s in spans)]
        # Where several share the line, the words that the message quotes tell them apart.
        quoted = _quoted_words(error.message)
        inner = [m for m in inner if quoted <= set(_WORD.findall(m.text))] or inner
        functions = [d for d in outer + inner if d.is_function and "__global__" not in d.marks]
        slight = [d for d in outer if not (d.names or d.marks)]
        slight += [m for m in inner if _takes_no_room(m) and not (m.is_function or m.marks)]
        groups = [
            [d for d in functions if not _is_for_device(d)] + slight,
            [d for d in functions if uses_the_host or not _is_device_only(d)],
            [
                d
                for d in outer
                if not (d.is_function or d.marks) and (uses_the_host or not _has_device_methods(d))
            ],
        ]
        before = len(self._removed) + len(self._bodiless)
        # A later error may only follow from the first, so it removes no type and no constant.
        for group in groups if is_first else groups[: 1 if groups[0] else 2]:
            for failed in group:
                if failed.is_function:
                    self._give_up_function(failed, is_first=is_first)
                else:
                    self._removed |= {failed, *self._namesakes(failed if failed in outer else None)}
            if len(self._removed) + len(self._bodiless) > before:
                for name in (name for failed in group for name in failed.names):
                    self._causes.setdefault(name, f"{error.file}:{error.line}: {error.message}")
                return True
        return False

    def _namesakes(self, declaration: Declaration | None) -> Iterator[Declaration]:
        """Without one specialisation or inner constant, another would silently stand in for it."""
        names = declaration.names if declaration else frozenset()
        return (d for d in self.declarations if d.names & names and not (d.is_function or d.marks))

    def _give_up_function(self, function: Declaration, *, is_first: bool) -> None:
        """Its prototype stays where it can, so that a call cannot go to another overload."""
        if function.body_start and "::" in function.function_name:
            self._removed.add(function)
        elif function.body_start and function not in self._bodiless:
            self._bodiless.add(function)
        elif "virtual" not in function.items and (is_first or not function.marks):
            self._removed.add(function)


def has_main(found: Iterable[Declaration]) -> bool:
    return any(d.body_start and "main" in d.head and d.names == {"main"} for d in found)


def _quoted_words(message: str) -> set[str]:
    return set(_WORD.findall(" ".join(_QUOTED.findall(message))))


def _stand_in(removed: Declaration, *, is_member: bool) -> str:
    """For a device function, an overload that refuses every call which it might have taken."""
    if not (removed.is_function and _is_for_device(removed)) or "::" in removed.function_name:
        return ""
    name = (
        "operator()" if re.search(r"\boperator\s*\(\s*\)", removed.head) else removed.function_name
    )
    if not re.fullmatch(r"operator\(\)|(?!operator$)\w+", name):
        return ""
    is_constructor = is_member and set(removed.items[: removed.parameters_index]) <= SPECIFIERS | {
        name,
        "explicit",
    }
    result = "" if is_constructor else "void"
    # The number keeps two of one name apart.
    head = f"template <class... A, char (*)[{removed.end}] = nullptr> __host__ __device__"
    overload = f"{head} {result} {name}(const A&...) = delete;"
    return overload if is_member else f'extern "C++" {{ {overload} }}'


def _is_for_device(declaration: Declaration) -> bool:
    return bool(declaration.marks - {"__host__"}) or "constexpr" in declaration.items


def _is_device_only(declaration: Declaration) -> bool:
    return bool(declaration.marks) and "__host__" not in declaration.marks


def _is_host_method(member: Declaration) -> bool:
    """An empty constructor is none: a variable in device memory may have one."""
    if not member.body_start or _is_for_device(member):
        return False
    return bool(member.text[_end_of_prototype(member) - member.start :].strip("{} \n\t"))


def _has_device_methods(declaration: Declaration) -> bool:
    return any(map(_is_device_only, _all_members(declaration)))


def _takes_no_room(member: Declaration) -> bool:
    return not {"static", "typedef", "using", "friend"}.isdisjoint(member.items)


def _all_members(declaration: Declaration) -> Iterator[Declaration]:
    for member in declaration.members:
        yield member
        yield from _all_members(member)


def _identity(function: Declaration) -> tuple[frozenset[str], int]:
    """Enough to match a definition with its prototype, which alone may have the mark."""
    parameters = function.items[function.parameters_index or 0].split(" ")[1:-1]
    return function.names, len(list(split(parameters)))


def _owner(declaration: Declaration) -> str:
    """`S` for `void S::f()` and for `const int S::n`."""
    items = [item for item in next(split(declaration.items), []) if item[0] not in "<~"]
    for owner, colons, name in zip(items, items[1:], items[2:], strict=False):
        if colons == "::" and name in declaration.names:
            return owner
    return ""


def _end_of_prototype(function: Declaration) -> int:
    """Where a constructor's initialisers begin, or else the body."""
    initialisers = re.search(r"\)[\w\s]*(:)(?!:)", function.head)
    has_any = initialisers and ":" in function.items[function.parameters_index or 0 :]
    return function.start + (
        initialisers.start(1) if initialisers and has_any else len(function.head)
    )


def _overlaps(declaration: Declaration, span: tuple[int, int]) -> bool:
    return declaration.start < span[1] and span[0] < declaration.end
