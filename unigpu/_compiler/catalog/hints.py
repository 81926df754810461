"""Finds a unit's kernels and variables in its text, to save a compile.

A compiler tells their types only if it is given their names beforehand. A name that is found here
wrongly, or only in the image, costs a second compile. Where it is unclear whether a variable is
constant, it counts as one that may be written.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections import Counter, defaultdict

from unigpu._compiler.catalog.probes import Label
from unigpu._compiler.names import canonical_name
from unigpu._compiler.source.declarations import (
    MEMORY_SPACES,
    QUALIFIERS,
    TYPE_WORDS,
    Declaration,
    UnbalancedError,
    declarations,
    items_of,
    split,
)

_NARROW_MASK = re.compile(
    r"__(?:(?:shfl|ballot|any|all|match|reduce)\w*_sync|syncwarp)\s*\(\s*0[xX][fF]{8}[uU]?\s*[,)]"
)
_DEFAULT_WARP = re.compile(r"\bWarp(?:Reduce|Scan)\s*<(?:[^,<>]|<[^<>]*+>)*+>")
_MUTABLE_FIELD = re.compile(r"[;{}:]\s*+mutable\b")
_STORAGE = MEMORY_SPACES | {"static"}
_MAX_FIELD_NAMES = 512


class Hints:
    """What `code`, which has no literals or comments, seems to define, by qualified name."""

    def __init__(self, code: str) -> None:
        self._code = code
        self.kernels: dict[str, tuple[Label, ...]] = {}
        self.templates: dict[str, tuple[Label, ...]] = {}
        self.parameter_lists: dict[str, str] = {}
        """Each kernel's and template's, without default arguments."""
        self.variables: dict[str, None] = {}
        self.managed: set[str] = set()
        """Variables whose address is no constant, so that NVRTC cannot be asked about them."""
        self.private: set[str] = set()
        """Those that another file's of the same name would not be."""
        self.declarations: list[Declaration] = []
        self._definitions: Counter[str] = Counter()
        with contextlib.suppress(UnbalancedError):
            for declaration in declarations(code):
                self.declarations.append(declaration)
                self._note(declaration)
        self.overloaded = {name for name, count in self._definitions.items() if count > 1}

    @property
    def assumes_32_lanes(self) -> bool:
        """Whether it plainly has the mask `0xffffffff`, wmma, or CUB's default warp."""
        code = self._code
        defines_wmma = "mma_sync" in self._by_name
        if self.mentions("nvcuda") and self.mentions("mma_sync") and not defines_wmma:
            return True
        if _DEFAULT_WARP.search(code) and self.mentions("cub") and not self.mentions("hipcub"):
            return True
        # With `if constexpr` it may choose its masks by the warp's size, as the compiler will tell.
        return bool(_NARROW_MASK.search(code)) and not re.search(r"\bif\s+constexpr\b", code)

    @property
    def empty_kernels(self) -> list[str]:
        """The unqualified names of those whose body holds nothing."""
        kernels = (d for d in self.declarations if "__global__" in d.marks and d.body_start)
        empty = (d for d in kernels if not d.text[len(d.head) :].strip("{} \t\n"))
        return [name for declaration in empty for name in declaration.names]

    def mentions(self, word: str) -> bool:
        return word in self._words

    def is_constant(self, qualified: str) -> bool:
        """Whether a variable is plainly one that nothing can write."""
        name = qualified.rpartition("::")[2]
        same = [d.items for d in self._by_name.get(name, ()) if _qualified(d, name) == qualified]
        if same:
            return all(self._is_constant(words, name) for words in same)
        statements = [words for words in self._statements if name in words]
        stored = [words for words in statements if not _STORAGE.isdisjoint(words)]
        return any(self._is_constant(words, name) for words in statements) and all(
            self._is_constant(words, name) for words in stored
        )

    def field_names(self, text: str) -> list[str]:
        """The names of the fields in the structs that `text` names, and in those inside them."""
        fields: dict[str, None] = {}
        pending, seen = [text], set()
        while pending:
            for word in dict.fromkeys(re.findall(r"[\w$]+", pending.pop())):
                types = [] if word in seen else self._by_name.get(word, [])
                seen.add(word)
                inside = [d for d in types if not d.is_function]
                while inside:
                    declaration = inside.pop()
                    members = [m for m in declaration.members if not m.is_function]
                    fields |= dict.fromkeys(name for m in members for name in m.declarators)
                    pending.append(" ".join(declaration.items))
                    inside += members
        return list(fields)[:_MAX_FIELD_NAMES]

    def _is_constant(self, words: list[str], name: str) -> bool:
        """`words` are those of a declaration."""
        before = words[: words.index(name)] if name in words else []
        is_const = "constexpr" in before or "const" in " ".join(before).rpartition("*")[2].split()
        return is_const and not (TYPE_WORDS.isdisjoint(before) and self._has_mutable_field)

    @functools.cached_property
    def _has_mutable_field(self) -> bool:
        return bool(_MUTABLE_FIELD.search(self._code))

    @functools.cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w$]+", self._code))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Declaration]]:
        """Functions' definitions are left out."""
        found = defaultdict(list)
        with contextlib.suppress(UnbalancedError):
            for declaration in self.declarations:
                for name in () if declaration.body_start else declaration.names:
                    found[name].append(declaration)
        return found

    @functools.cached_property
    def _statements(self) -> list[list[str]]:
        """The words of each, at any depth, without its template arguments and braced values."""
        code, count = self._code, 1
        while count:
            code, count = re.subn(r"<[^<>;{}]*+>|(?<=[=,{])\s*+\{[^;{}]*+\}", " ", code)
        code = re.sub(r"\[[^][]*+\]|=[^;,{}]*+", " ", code)  # There a name is only used.
        # What follows the definition of a class may be a variable of it, of which nothing is known.
        code = re.sub(r"\}(?=\s*+[\w$]++\s*+[;,=\[{])", "} static ", code)
        return [re.findall(r"[\w$]+|\*", text) for text in re.split(r"[;{}]", code)]

    def _note(self, declaration: Declaration) -> None:
        head = declaration.head
        if "global" in head and "__global__" in declaration.marks:
            if declaration.is_defined_here and declaration.parameters_index is not None:
                self._note_kernel(declaration, declaration.parameters_index)
        elif not declaration.body_start and re.search("device|constant|managed", head):
            self._note_variables(declaration)

    def _note_kernel(self, kernel: Declaration, index: int) -> None:
        try:
            name = canonical_name(_qualified(kernel, kernel.function_name))
        except ValueError:
            return
        parameters = list(split(items_of(kernel.items[index][1:-1])))
        labels = tuple(map(_label, parameters))
        self.parameter_lists[name] = f"({', '.join(map(' '.join, parameters))})"
        if _is_private(kernel):
            self.private.add(name)
        if kernel.is_template:
            self.templates[name] = labels
        elif not kernel.is_instance or "<" in name:
            # Of two definitions, a wrong name is worse than none.
            if self.kernels.setdefault(name, labels) != labels:
                self.kernels[name] = ()
            self._definitions[name] = 1 if kernel.is_instance else self._definitions[name] + 1

    def _note_variables(self, declaration: Declaration) -> None:
        items = set(declaration.items)
        is_defined = "extern" not in items or not items.isdisjoint({"=", "{}"})
        if declaration.is_template or declaration.is_instance or not is_defined:
            return
        if MEMORY_SPACES & items and items.isdisjoint({"constexpr", "typedef", "__shared__"}):
            names = [n for n in declaration.declarators if not n.startswith("unigpu_")]
            qualified = [_qualified(declaration, name) for name in names]
            if "__managed__" in items:
                self.managed.update(qualified)
                return
            self.variables |= dict.fromkeys(qualified)
            if _is_private(declaration) or "inline" not in items:
                self.private.update(qualified)


def _qualified(declaration: Declaration, name: str) -> str:
    return "::".join([*filter(None, declaration.scope), name])


def _is_private(declaration: Declaration) -> bool:
    return "static" in declaration.items or "" in declaration.scope


def _label(parameter: list[str]) -> Label:
    parameter = [item for item in parameter if item[0] not in "[<"]
    words = [
        word
        for word, after in zip(parameter, [*parameter[1:], ""], strict=False)
        if word.isidentifier() and word not in QUALIFIERS and after != "::"
    ]
    if len(words) < 2 or words[-1] in TYPE_WORDS:
        return Label("", "".join(words[-1:]))
    return Label(words[-1], "" if words[-2] == "View" else words[-2])
