"""Finds a program's kernels and variables in its text.

Every compiler wants to be told their names before it starts, so asking it would take two compiles.
A name that is found here wrongly costs a second compile, and never gives a wrong result.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from unigpu._compiler.names import canonical_name
from unigpu._compiler.preprocessor import Preprocessor
from unigpu._compiler.probes import Label

_MAX_READINGS = 4
_MAX_NAMESPACE_DEPTH = 256
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MEMORY_SPACES = {"__device__", "__constant__", "__managed__"}
_NOT_STATE = {"constexpr", "typedef", "using", "__shared__"}
_QUALIFIERS = {"const", "volatile", "struct", "class", "enum", "typename", "restrict"}
_QUALIFIERS |= {"__restrict__", "__restrict", "__grid_constant__"}
_TYPE_WORDS = {"void", "bool", "char", "short", "int", "long", "unsigned", "float", "double"}
_NOT_NAMES = _MEMORY_SPACES | _QUALIFIERS | {"static", "inline", "extern", "signed"}
_ATTRIBUTE = re.compile(r"__\w+__|__attribute|__declspec|alignas|noexcept|requires|_Pragma")
_VALUE = re.compile(r"([-+!~&\"'{]|\.?[0-9]).*|true|false|nullptr|sizeof")
_WARP_CALL = re.compile(r"__(shfl|ballot|any|all|match|reduce)\w*_sync|__syncwarp")


@dataclass
class Declarations:
    """What a program defines, by qualified name."""

    kernels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    templates: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    parameter_lists: dict[str, str] = field(default_factory=dict)
    """Each kernel's, as it was written."""
    overloaded: set[str] = field(default_factory=set)
    variables: dict[str, None] = field(default_factory=dict)
    """An ordered set."""
    private: set[str] = field(default_factory=set)
    """Kernels, templates and variables that another file's of the same name would not be."""
    has_hidden_state: bool = False
    """Whether it has variables whose address has no plain name, as a function's statics."""
    possible_variables: set[str] = field(default_factory=set)
    """Names in what reads as a function, as `P a(z)` does. The image's symbols tell which it is."""
    has_narrow_mask: bool = False
    """Whether a warp function is plainly given the mask `0xffffffff`."""


def discover(source: str, headers: Mapping[str, str]) -> Declarations:
    """Unites what is found in each reading of the conditions that only the compiler can decide."""
    found = Declarations()
    single: set[str] = set()
    narrow = []
    for guess in range(_MAX_READINGS):
        preprocessor = Preprocessor(headers, guess)
        with contextlib.suppress(RecursionError):
            preprocessor.read(source)
        definitions = _Scanner(preprocessor.tokens, found).scan()
        single |= {name for name, count in definitions.items() if count == 1}
        narrow.append(_has_narrow_mask(preprocessor.tokens))
        if guess >= preprocessor.most_undecided:
            break
    found.overloaded = found.kernels.keys() - single
    found.has_narrow_mask = all(narrow)
    return found


def _has_narrow_mask(tokens: list[str]) -> bool:
    if ("if", "constexpr") in itertools.pairwise(tokens):
        return False  # It may choose its masks by the warp's size, which the compiler will tell.
    for index, token in enumerate(tokens):
        if token.startswith("__") and _WARP_CALL.fullmatch(token):
            first_argument = "".join(tokens[index + 1 : index + 4]).lower()
            if re.fullmatch(r"\(0xffffffffu?[,)]", first_argument):
                return True
    return False


class _Head:
    """A declaration as far as it has been read, without its attributes."""

    def __init__(self) -> None:
        self.items: list[str] = []
        """Tokens. A bracketed group is one item: its tokens joined by spaces."""
        self._has_parameters = self._is_initialised = False

    @property
    def is_function(self) -> bool:
        return self._has_parameters and not self._is_initialised

    def scope(self) -> str | None:
        """What a `{` here adds to the names inside it, or None if it opens no such scope."""
        if self.items[:1] == ["namespace"] and len(self.items) > 1:
            return "".join(self.items[1:]) + "::"
        is_linkage = self.items[:1] == ["extern"] and len(self.items) == 2
        return "" if is_linkage or "namespace" in self.items[:2] else None

    def add(self, item: str) -> None:
        if item.startswith("(") and self.items[-1:] == ["decltype"]:
            return
        if item.startswith("(") and self.items and _ATTRIBUTE.fullmatch(self.items[-1]):
            if self.items[-1] not in _MEMORY_SPACES:
                self.items.pop()
        elif not item.startswith("[ ["):
            self._has_parameters |= item.startswith("(")
            # In a template's head, `=` gives a default; in an operator, it is part of the name.
            if item == "=" and "template" not in self.items[:3]:
                self._is_initialised |= "operator" not in self.items[-3:]
            self.items.append(item)


class _Scanner:
    """Splits tokens into the declarations at namespace scope."""

    def __init__(self, tokens: list[str], found: Declarations) -> None:
        self._tokens = iter(tokens)
        self._found = found
        self._scopes: list[str] = []
        self._are_anonymous: list[bool] = []
        self._values: set[str] = set()
        """Names that were given a value, and so are not types."""
        self._definitions: Counter[str] = Counter()

    def scan(self) -> Counter[str]:
        """Adds to the declarations. Returns how often each kernel is defined."""
        head = _Head()
        for token in self._tokens:
            if len(self._scopes) > _MAX_NAMESPACE_DEPTH:
                break
            if token == "}":
                del self._scopes[-1:], self._are_anonymous[-1:]
            elif token == ";":
                self._declare(head.items, has_body=False)
            elif token == "{" and (scope := head.scope()) is not None:
                self._scopes.append(scope)
                self._are_anonymous.append(head.items[-1] == "namespace")
            elif token == "{" and head.is_function:
                self._note_statics(_take_group(token, self._tokens))
                self._declare(head.items, has_body=True)
            else:
                group = _take_group(token, self._tokens) if token in _CLOSERS else [token]
                if token == "{":
                    self._note_statics(group)
                head.add(" ".join(group))
                continue
            head = _Head()
        return self._definitions

    def _declare(self, head: list[str], *, has_body: bool) -> None:
        is_template = is_instance = False
        if "template" in head:
            rest = head[head.index("template") + 1 :]
            is_instance = rest[:1] != ["<"] or rest[1:2] == [">"]
            is_template = not is_instance
            is_defined = has_body or (rest[:1] != ["<"] and head[0] != "extern")
            head = rest[_angle_end(rest) :]
        else:
            is_defined = has_body
        if not {"using", "namespace"} & set(head):
            self._values |= {name for name, after in itertools.pairwise(head) if after == "="}
        if "__global__" in head:
            if is_defined:
                self._declare_kernel(head, is_template=is_template, is_instance=is_instance)
        elif not _NOT_STATE & set(head):
            self._note_possible_variables(head)
            if not has_body:
                self._declare_variables(head, is_plain=not (is_template or is_instance))

    def _note_possible_variables(self, head: list[str]) -> None:
        if not _MEMORY_SPACES & set(head):
            return
        for declarator in _split(head):
            pairs = (pair for pair in itertools.pairwise(declarator) if pair[1].startswith("("))
            for before, group in itertools.islice(pairs, 1):
                names = [before, *re.findall(r"\w+", group)[:1]]
                self._found.possible_variables |= {"".join(self._scopes) + name for name in names}

    def _declare_variables(self, head: list[str], *, is_plain: bool) -> None:
        if _MEMORY_SPACES & set(head) and not {"asm", "operator"} & set(head):
            head = _without_brackets_round_names(head)
            head = ["{ }" if self._is_initialiser(item) else item for item in head]
        names = [name for name in _variable_names(head) if not name.startswith("unigpu_")]
        if is_plain and _MEMORY_SPACES & set(head) and "__managed__" not in head:
            qualified = ["".join(self._scopes) + name for name in names]
            self._found.variables |= dict.fromkeys(qualified)
            if self._is_private(head) or "inline" not in head:
                self._found.private.update(qualified)
        elif names and (_MEMORY_SPACES & set(head) or _is_mutable_global(head)):
            self._found.has_hidden_state = True

    def _declare_kernel(self, head: list[str], *, is_template: bool, is_instance: bool) -> None:
        end = max((i for i, item in enumerate(head) if item.startswith("(")), default=0)
        start = end - 1 - _angle_end(head[:end][::-1], ">", "<")
        while start >= 2 and head[start - 1] == "::" and head[start - 2] != "void":
            start -= 2
        try:
            name = canonical_name("".join(self._scopes) + " ".join(head[max(start, 0) : end]))
        except ValueError:
            return
        labels = tuple(map(_label, _split(head[end].split(" ")[1:-1])))
        if self._is_private(head):
            self._found.private.add(name)
        if is_template:
            self._found.templates[name] = labels
        elif not is_instance or "<" in name:
            # Two readings may disagree, and a wrong name is worse than none.
            if self._found.kernels.setdefault(name, labels) != labels:
                self._found.kernels[name] = ()
            self._found.parameter_lists[name] = head[end]
            self._definitions[name] = 1 if is_instance else self._definitions[name] + 1

    def _note_statics(self, body: list[str]) -> None:
        for index in (i for i, token in enumerate(body) if token == "static"):
            words = re.split(r"[;={[]", " ".join(body[max(index - 2, 0) : index]))[-1].split()
            head, tokens = _Head(), iter(body[index : index + 64])
            for token in itertools.takewhile(lambda token: token not in ";={[", tokens):
                head.add(" ".join(_take_group(token, tokens)) if token == "(" else token)
            words += _without_brackets_round_names(head.items)
            groups = [word for word in words if word.startswith("(")]
            is_function = not (all(map(self._is_initialiser, groups)) or groups[0][:3] == "( *")
            is_const = "const" in itertools.takewhile(lambda word: word != "*", reversed(words))
            if not (is_function or is_const or (_NOT_STATE | {"operator"}) & set(words)):
                self._found.has_hidden_state = True

    def _is_initialiser(self, item: str) -> bool:
        """Whether it is like the brackets of `int count(0)`, as opposed to a list of parameters."""
        if not item.startswith("("):
            return False
        _, first, second, third, *_ = [*item.split(" "), "", "", ""]
        is_call = second == "(" and _VALUE.fullmatch(third) and third != "&"
        return bool(_VALUE.fullmatch(first) or first in self._values or is_call)

    def _is_private(self, head: list[str]) -> bool:
        return "static" in head or any(self._are_anonymous)


def _take_group(opener: str, tokens: Iterator[str]) -> list[str]:
    group = [opener]
    closer = _CLOSERS[opener]
    depth = 1
    for token in tokens:
        group.append(token)
        depth += (token == opener) - (token == closer)
        if not depth:
            break
    return group


def _angle_end(items: list[str], opener: str = "<", closer: str = ">") -> int:
    """The length of the template argument list that `items` start with, or zero."""
    depth = 0
    for index, item in enumerate(items):
        depth += (item == opener) - (item == closer)
        if depth <= 0:
            return index + 1 if index else 0
    return 0


def _split(items: list[str]) -> Iterator[list[str]]:
    """The parts between commas, each without its template arguments and its initialiser."""
    part: list[str] = []
    depth = 0
    is_initialised = False
    for item in items:
        if item == "," and depth <= 0:
            yield part
            part, depth, is_initialised = [], 0, False
        elif item in ("<", ">"):
            depth += 1 if item == "<" else -1
        elif depth <= 0:
            is_initialised |= item == "="
            if not is_initialised:
                part.append(item)
    if part:
        yield part


def _label(parameter: list[str]) -> Label:
    if "[" in parameter:
        parameter = parameter[: parameter.index("[")]
    words = [
        word
        for word, after in zip(parameter, [*parameter[1:], ""], strict=False)
        if word.isidentifier() and word not in _QUALIFIERS and after != "::"
    ]
    if len(words) < 2 or words[-1] in _TYPE_WORDS:
        return Label("", "".join(words[-1:]))
    return Label(words[-1], "" if words[-2] == "View" else words[-2])


def _without_brackets_round_names(head: list[str]) -> list[str]:
    """Makes `int (a)[2], (b)` into `int a[2], b`. In `int f(T)` a name has come already."""
    items: list[str] = []
    for item, after in itertools.pairwise([*head, ""]):
        name = re.fullmatch(r"(?:\( )+(?:& )?([^\W\d]\w*)(?: \[ [^()]*\])?(?: \))+", item)
        is_declared = name and not after.startswith("(") and _lacks_a_name(items)
        items.append(name[1] if name and is_declared else item)
    return items


def _lacks_a_name(items: list[str]) -> bool:
    """Whether a declaration so far is only a type, or ends with a comma."""
    words = [
        word
        for word, after in itertools.pairwise([*next(_split(items), []), ""])
        if word.isidentifier() and word not in _NOT_NAMES and after != "::"
    ]
    others = [word for word in words if word not in _TYPE_WORDS]
    is_type = len(others) + (others != words) == 1 and not {",", "="} & set(items)
    return is_type or items[-1:] == [","]


def _is_mutable_global(head: list[str]) -> bool:
    """Whether it is like `int count;`, which only AMD's compiler keeps kernels from using."""
    if {"struct", "class", "union", "enum"} & set(head):
        return head[-1].isidentifier() and any(item.startswith("{") for item in head)
    return len(head) > 1 and not {"const", "namespace", "concept"} & set(head)


def _variable_names(head: list[str]) -> Iterator[str]:
    if "extern" in head and "=" not in head and not head[-1].startswith("{"):
        return
    for declarator in _split(head):
        groups = [item for item in declarator if item.startswith("(")]
        if groups:  # A function, unless it is a pointer to one.
            declarator = groups[0].split(" ") if groups[0].startswith("( *") else []
        names = [item for item in declarator if item.isidentifier() and item not in _QUALIFIERS]
        if names and "::" not in declarator[declarator.index(names[-1]) - 1 :]:
            yield names[-1]
