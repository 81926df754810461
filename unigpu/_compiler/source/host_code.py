"""Passes over the host code in a file that was written for nvcc or hipcc.

What is marked for the device is kept, with whatever it names. Names alone cannot tell all that is
for the host, so the compiler's errors point out the rest. What is given up for an error leaves
a stand-in, so that the compile fails if a kernel needs it after all.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from unigpu._compiler.diagnostics import Diagnostic
from unigpu._compiler.source import stand_ins
from unigpu._compiler.source.code import Code
from unigpu._compiler.source.declarations import Declaration, declarations, split

_DRIVES_A_GPU = re.compile(
    r"(?<!operator)<<<|\bhipLaunchKernelGGL\b|\b(?:cuda|hip)(?:Malloc|Free|Mem(?:cpy|set)|Launch"
    r"|Device|Stream[A-Z]|Event[A-Z]|Get|SetDevice|Func|Occupancy)\w*\s*\("
)
_NAME = re.compile(r"(?:\.|->)\s*[\w$]+|([\w$]+)")
_USES_THE_HOST = re.compile(r"\b(?:std|thrust|(?:hip)?cub)\s*::|\b(?:cuda|hip)[A-Z]\w")
_WORD = re.compile(r"[\w$]+")
_QUOTED = re.compile(r"""(?:(?<!\w)['"`]|symbol: )([^'"\n(]+)""")
_IN_A_SYMBOL = re.compile(r"(?=(\d\d?)([a-zA-Z_]\w*))")
# The second kind shows that device code uses a function whose body was given up.
_IS_FINAL = re.compile(r"static.assert(?:ion)? failed|(?:never|not|before it is) defined")


class DeviceCode:
    """The part of `code` that is compiled. Raises `UnbalancedError`."""

    def __init__(
        self,
        code: Code,
        *,
        wanted: str,
        has_host_code: bool,
        is_for_nvcc: bool,
        is_relocatable: bool,
    ) -> None:
        """`wanted` is text whose names must be kept, as those in `kernels=`.

        NVRTC and the cpu let kernels use what is not marked. With `is_for_nvcc` they may not.
        """
        self._code = code
        self.declarations = list(declarations(code.own))
        self._wanted = wanted
        self._is_for_nvcc, self._has_host_code = is_for_nvcc, has_host_code or is_for_nvcc
        self._is_relocatable = is_relocatable
        self._members = {member for d in self.declarations for member in _all_members(d)}
        self._promised = {
            _identity(function)
            for function in [*self.declarations, *self._members]
            if function.is_function and function.is_for_device and not function.body_start
        }
        self._removed: set[Declaration] = set()
        self._bodiless: set[Declaration] = set()
        self._scopes: set[Declaration] = set()
        """Classes of which only the constants and types are left."""
        self._weakened: set[Declaration] = set()
        """By the errors of the last compile, of which several may have one cause."""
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
            (d.start, d.end, stand_ins.for_removed(d, is_member=False) * self._leaves_a_gap(d))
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
        self._weakened = set()
        if not (self._has_host_code and errors and self._give_up(errors[0], is_first=True)):
            return False
        for error in errors[1:]:
            self._give_up(error, is_first=False)
        self.kept = self._select()
        return True

    def explain(self, message: str, error: Diagnostic | None) -> list[str]:
        """Why the names that an error speaks of are missing."""
        words = _quoted_words(message)
        words |= {rest[: int(size)] for size, rest in _IN_A_SYMBOL.findall(message)}
        for span in self._code.spans_of(*error.place) if error else ():
            words |= self._causes.keys() & _WORD.findall(self._code.own, *span)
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

    def _leaves_a_gap(self, dropped: Declaration) -> bool:
        """Whether a name of it may still be used, and would then mean something else."""
        is_hiding = bool(dropped.scope) and not self._may_be_used(dropped)
        return dropped in self._removed or (is_hiding and not dropped.members)

    def _select(self) -> dict[Declaration, None]:
        by_name: dict[str, list[Declaration]] = defaultdict(list)
        kept: dict[Declaration, None] = {}
        classes = {name for d in self.declarations if d.members for name in d.names}
        for declaration in self.declarations:
            if declaration in self._removed or not self._may_be_used(declaration):
                continue
            owner = declaration.owner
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
            return declaration.is_for_device or not declaration.is_function
        if declaration.is_device_only or (self._is_relocatable and declaration.marks):
            return True
        is_operator = declaration.is_function and declaration.names == {"operator"}
        return is_operator or not declaration.names

    def _may_be_used(self, declaration: Declaration) -> bool:
        """Whether device code is allowed to name it."""
        if not self._is_for_nvcc or declaration.is_for_device or "__global__" in declaration.text:
            return True
        # `const int n(size);` reads as a prototype.
        if (
            not {"const", "typedef", "enum"}.isdisjoint(declaration.items)
            and not declaration.body_start
        ):
            return True
        if declaration.is_function:
            return declaration.is_instance or _identity(declaration) in self._promised
        return not declaration.declarators or bool(declaration.members)

    def _remaining_text(self, declaration: Declaration) -> str:
        pieces, position = [], declaration.start
        for start, end, _ in self._edits_within(declaration):
            pieces.append(self._code.own[position:start])
            position = end
        return " ".join([*pieces, self._code.own[position : declaration.end]])

    def _edits_within(self, declaration: Declaration) -> Iterator[tuple[int, int, str]]:
        if declaration in self._removed:
            yield (
                declaration.start,
                declaration.end,
                stand_ins.for_removed(declaration, is_member=True),
            )
        elif declaration in self._bodiless:
            yield stand_ins.end_of_head(declaration), declaration.end, ";"
        else:
            if declaration in self._scopes:
                opener = declaration.start + declaration.text.index("{")
                yield stand_ins.end_of_head(declaration), opener, " "  # Its base classes.
            for member in declaration.members:
                yield from self._edits_within(member)
            is_hosts = self._is_for_nvcc and declaration not in self._members
            if is_hosts and _defines_a_variable_too(declaration):
                yield declaration.start + declaration.text.rindex("}") + 1, declaration.end, ";"

    def _give_up(self, error: Diagnostic, *, is_first: bool) -> bool:
        """Of the declarations in the error's line, gives up those that matter least."""
        if _IS_FINAL.search(error.message):
            return False
        spans = self._code.spans_of(error.file, error.line)
        uses_the_host = any(_USES_THE_HOST.search(self._code.own, *span) for span in spans)
        outer = self.located(error)
        inner = [m for d in outer for m in _all_members(d) if any(_overlaps(m, s) for s in spans)]
        # Where several share the line, the words that the message quotes tell them apart.
        quoted = _quoted_words(error.message)
        inner = [m for m in inner if quoted <= set(_WORD.findall(m.text))] or inner
        outer = [d for d in outer if quoted <= set(_WORD.findall(d.text))] or outer
        functions = [d for d in outer + inner if d.is_function and "__global__" not in d.marks]
        slight = [d for d in outer if not (d.names or d.marks)]
        slight += [m for m in inner if _takes_no_room(m) and not (m.is_function or m.marks)]
        groups = [
            [d for d in functions if not d.is_for_device] + slight,
            [d for d in functions if uses_the_host or not d.is_device_only],
            [
                d
                for d in outer
                if not (d.is_function or d.marks) and (uses_the_host or not _has_device_methods(d))
            ],
        ]
        # A later error may only follow from the first, unless it is plainly the host's.
        for group in groups if is_first else groups[: 1 if groups[0] else 2 + uses_the_host]:
            if any(failed in self._weakened for failed in group):
                return False
            self._weakened.update(failed for failed in group if self._weaken(failed, quoted))
            if not self._weakened.isdisjoint(group):
                for name in (name for failed in group for name in failed.names):
                    self._causes.setdefault(name, f"{error.file}:{error.line}: {error.message}")
                return True
        return False

    def _weaken(self, failed: Declaration, quoted: set[str]) -> bool:
        """Gives up as little as may help. `quoted` has the words that the error quotes."""
        is_generic = failed.is_template or failed.is_instance
        has_body = failed.body_start or (failed.members and is_generic)
        if failed.members and failed not in self._scopes and self._is_only_a_scope(failed):
            self._scopes.add(failed)
            self._removed.update(filter(_is_of_each_object, failed.members))
        elif has_body and not failed.owner and failed not in self._bodiless:
            self._bodiless.add(failed)
        elif failed in self._removed or "virtual" in failed.items:
            return False
        elif failed.names == {"operator"} and failed.is_for_device and not failed.owner:
            # No stand-in can refuse an operator's calls, so its operands must be the host's.
            if quoted.isdisjoint(failed.items[failed.parameters_index or 0].split(" ")):
                return False
            self._removed.add(failed)
        else:
            self._removed.add(failed)
        return True

    def _is_only_a_scope(self, defined: Declaration) -> bool:
        """Whether a class is named only as in `Filter::kRadius`, so that its size cannot matter."""
        uses = re.compile(rf"\b(?:{'|'.join(defined.names)})\b(?!\s*::)")
        others = (self._remaining_text(d) for d in self.kept if d.names != defined.names)
        is_plain = bool(defined.names) and not (defined.is_template or defined.is_instance)
        return is_plain and not any(map(uses.search, [self._wanted, *others]))


def is_for_nvcc(code: Code) -> bool:
    """Whether it plainly runs on a host too. Raises `UnbalancedError`."""
    return bool(_DRIVES_A_GPU.search(code.own)) or has_main(declarations(code.own))


def has_main(found: Iterable[Declaration]) -> bool:
    return any(d.body_start and "main" in d.head and d.names == {"main"} for d in found)


def _quoted_words(message: str) -> set[str]:
    return set(_WORD.findall(" ".join(_QUOTED.findall(message))))


def _defines_a_variable_too(declaration: Declaration) -> bool:
    """As `struct Timer {} timer;` does, for the host."""
    items = declaration.items
    is_named = items[:1] in (["struct"], ["class"]) and items[1:2] != ["{}"]
    return (
        is_named
        and not declaration.marks
        and bool(declaration.members and declaration.declarators)
        and items.count("{}") == 1
    )


def _is_host_method(member: Declaration) -> bool:
    """An empty constructor is none: a variable in device memory may have one."""
    if not member.body_start or member.is_for_device:
        return False
    return bool(member.text[stand_ins.end_of_head(member) - member.start :].strip("{} \n\t"))


def _has_device_methods(declaration: Declaration) -> bool:
    return any(member.is_device_only for member in _all_members(declaration))


def _is_of_each_object(member: Declaration) -> bool:
    return not _takes_no_room(member) and (member.is_function or bool(member.declarators))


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


def _overlaps(declaration: Declaration, span: tuple[int, int]) -> bool:
    return declaration.start < span[1] and span[0] < declaration.end
