"""Splits C++ into declarations, and reads the little of them that is needed.

It knows no types, so it can be wrong. Whoever uses it has the compiler confirm the result.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator

MEMORY_SPACES = frozenset({"__device__", "__constant__", "__managed__"})
MARKS = MEMORY_SPACES | {"__global__", "__host__", "__shared__"}
CLASS_KEYS = frozenset({"struct", "class", "union", "enum"})
QUALIFIERS = CLASS_KEYS | {"const", "volatile", "typename", "restrict", "__restrict__"}
QUALIFIERS |= {"__restrict", "__grid_constant__"}
TYPE_WORDS = frozenset({"void", "bool", "char", "short", "int", "long", "float", "double", "auto"})
TYPE_WORDS |= {"signed", "unsigned"}
SPECIFIERS = MARKS | {"static", "inline", "extern", "constexpr", "typedef", "friend", "mutable"}

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS = {opener: re.compile(rf"[\{opener}\{closer}]") for opener, closer in _CLOSERS.items()}
_STRUCTURE = re.compile(r"[;{}(\[]")
_TOKEN = re.compile(r'\s*+("[ ]*"|[\w$]+|::|->|\.\.\.|[=!<+*/|&^%-]=|>=(?!=)|&&|\S)')
_ATTRIBUTE = re.compile(r"__\w+__|__attribute|__declspec|alignas|noexcept|throw|requires|_*asm")
_NAMESPACE = re.compile(r"\s*(?:inline\s+)?namespace\b([\w\s:]*)(?:[(\[].*)?", re.DOTALL)
_LINKAGE = re.compile(r'\s*extern\s*"\s*"\s*')
_ACCESS = re.compile(r"(?:\s*(?:public|protected|private)\s*:)*\s*")
_NOT_A_PLAIN_FUNCTION = re.compile(r"[=:]|\b(?:struct|class|union|enum|requires)\b")
_STARTS_A_VALUE = re.compile(r"\( (?:[-+!~\"0-9]|\. [0-9]|(?:true|false|nullptr|sizeof)\b)")
_NO_DECLARATORS = (["using"], ["static_assert"], ["namespace"], ["concept"])
_MAX_NAMESPACE_DEPTH = 256
_MAX_COMPARISONS = 16
_MAX_BRACES = 256  # In one declaration. Its head is read again at each.


class UnbalancedError(Exception):
    """A bracket is never closed, or closes nothing."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


class Declaration:
    """One declaration in a namespace or a class."""

    def __init__(self, code: str, start: int, end: int, scope: tuple[str, ...]) -> None:
        self._code = code
        self.start, self.end = start, end
        self.scope = scope
        """The namespaces round it. An anonymous one is empty."""
        self.body_start: int | None = None
        """Where a function's body opens."""

    @property
    def text(self) -> str:
        return self._code[self.start : self.end]

    @property
    def head(self) -> str:
        """All but a function's body."""
        return self._code[self.start : self.body_start or self.end]

    @functools.cached_property
    def _analysis(self) -> tuple[list[str], str | None]:
        items, template = _items(self._code, self.start, self.body_start or self.end), None
        while "template" in items[:3] and "<" not in "".join(items[: items.index("template")]):
            index = items.index("template")
            has_list = items[index + 1 : index + 2] and items[index + 1].startswith("<")
            template = items.pop(index + 1) if has_list else ""
            del items[index]
        return items, template

    @property
    def items(self) -> list[str]:
        """The head's tokens, without attributes and `template <...>`.

        A group in round, square or angle brackets is one item. One in braces is `{}`.
        """
        return self._analysis[0]

    @property
    def is_template(self) -> bool:
        return self._analysis[1] not in (None, "", "< >")

    @property
    def is_instance(self) -> bool:
        """Whether it instantiates or fully specialises a template."""
        return self._analysis[1] in ("", "< >")

    @property
    def is_defined_here(self) -> bool:
        """For a function."""
        return bool(self.body_start) or (self._analysis[1] == "" and "extern" not in self.items)

    @functools.cached_property
    def parameters_index(self) -> int | None:
        """Which item is a function's parameter list. None if it is no function."""
        items = self.items
        if items[:1] in _NO_DECLARATORS or "typedef" in items:
            return None
        for index, item in enumerate(items):
            if item in ("=", "{}", ","):
                return None
            if item.startswith("(") and index and not _wraps_a_name(items, index):
                return None if _STARTS_A_VALUE.match(item) else index
            if item.startswith(("( *", "( &")):
                return None
        return None

    @property
    def is_function(self) -> bool:
        return bool(self.body_start) or self.parameters_index is not None

    @functools.cached_property
    def marks(self) -> frozenset[str]:
        """`__device__` and its like."""
        return MARKS.intersection(self.items)

    @property
    def is_for_device(self) -> bool:
        return bool(self.marks - {"__host__"}) or "constexpr" in self.items

    @property
    def is_device_only(self) -> bool:
        return bool(self.marks) and "__host__" not in self.marks

    @property
    def is_specialised_class(self) -> bool:
        """Whether it is like `struct S<T*> {}`."""
        before = list(itertools.takewhile(lambda item: item not in ("{}", ":"), self.items))
        is_class = not self.is_function and not CLASS_KEYS.isdisjoint(before[:1])
        return is_class and any(item.startswith("<") for item in before)

    @functools.cached_property
    def owner(self) -> str:
        """`S` for `void S::f()` and for `const int S::n`."""
        items = [item for item in next(split(self.items), []) if item[0] not in "<~"]
        for owner, colons, name in zip(items, items[1:], items[2:], strict=False):
            if colons == "::" and name in self.names and items[0] != "using":
                return owner
        return ""

    @functools.cached_property
    def function_name(self) -> str:
        """As it is written, with its qualifiers and template arguments: `ns::k < 4 >`."""
        before = self.items[: self.parameters_index or 0]
        start = len(before) - 1 - (len(before) > 1 and before[-1].startswith("<"))
        start -= start > 0 and before[start - 1] == "~"
        while start >= 2 and before[start - 1] == "::" and before[start - 2] not in TYPE_WORDS:
            start -= 2 + (start > 2 and before[start - 2].startswith("<"))
        return " ".join(before[max(start, 0) :]).strip("() ")

    @functools.cached_property
    def declarators(self) -> list[str]:
        """The names of the variables, fields or typedefs that it declares."""
        if self.is_function or self.items[:1] in _NO_DECLARATORS:
            return []
        items = self.items
        key = next((i for i, item in enumerate(items) if item in CLASS_KEYS), None)
        if key is not None and self._defines_class(key):
            items = ["int", *items[items.index("{}", key) + 1 :]]
        names = []
        for number, part in enumerate(split(items)):
            pointer = next((item for item in part if item.startswith(("( *", "( &"))), None)
            words = _declared_words(pointer.split(" ") if pointer else part)
            if words and words[-1] not in TYPE_WORDS and (number or pointer or len(words) > 1):
                names.append(words[-1])
        return names

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The unqualified names that it declares, enumerators included."""
        items = self.items
        if self.is_function:
            return frozenset(re.findall(r"[\w$]+", re.sub("<.*>", "", self.function_name))[-1:])
        if items[:1] in (["using"], ["namespace"], ["concept"]):
            words = _declared_words(next(split(items)))
            return frozenset(words[-1:] if "namespace" not in items[1:] else ())
        names = set(self.declarators)
        key = next((i for i, item in enumerate(items) if item in CLASS_KEYS), None)
        if key is not None and (self._defines_class(key) or not names):
            after = itertools.takewhile(lambda item: item not in ("{}", ":"), items[key + 1 :])
            names.update(_declared_words([item for item in after if item != "final"])[-1:])
            if items[key] == "enum":
                names.update(re.findall(r"[{,]\s*([\w$]+)", self.text))
        return frozenset(names)

    @functools.cached_property
    def members(self) -> list[Declaration]:
        """Those of the class that it defines."""
        key = next((i for i, item in enumerate(self.items) if item in CLASS_KEYS), None)
        if key is None or self.is_function or self.items[key] == "enum":
            return []
        if not self._defines_class(key):
            return []
        opener = self._code.index("{", self.start)
        return list(declarations(self._code, opener + 1, group_end(self._code, opener) - 1))

    def _defines_class(self, key: int) -> bool:
        """As against `struct S s = {}`."""
        before = list(itertools.takewhile(lambda item: item != "{}", self.items[key:]))
        name = itertools.takewhile(lambda item: item != ":", before)
        words = [word for word in _declared_words(list(name)) if word != "final"]
        return "{}" in self.items[key:] and "=" not in before and len(words) < 2


def declarations(code: str, start: int = 0, end: int | None = None) -> Iterator[Declaration]:
    """Those in `code`, which has no literals or comments. Raises `UnbalancedError` at the end."""
    end = len(code) if end is None else end
    scopes: list[tuple[str, ...]] = [()]
    position, braces = start, 0
    while match := _STRUCTURE.search(code, position, end):
        token, position = match[0], match.end()
        if token in "([":
            position = group_end(code, match.start())
            continue
        skipped = _ACCESS.match(code, start)
        first = skipped.end() if skipped else start
        head = code[first : match.start()]
        if token == "}":
            if len(scopes) == 1 or head:
                raise UnbalancedError(match.start())
            scopes.pop()
        elif token == ";":
            if head:
                yield Declaration(code, first, position, scopes[-1])
        elif (namespace := _NAMESPACE.fullmatch(head)) or _LINKAGE.fullmatch(head):
            if len(scopes) > _MAX_NAMESPACE_DEPTH:
                raise UnbalancedError(match.start())
            # Source leaves an inline namespace out of a name.
            is_named = namespace and not head.startswith("inline")
            name = re.sub(r"__attribute__|\s", "", namespace[1]) if namespace else ""
            scopes.append(scopes[-1] + (tuple(name.split("::")) if is_named else ()))
        else:
            position = group_end(code, match.start())
            braces += 1
            if braces > _MAX_BRACES or not _opens_function(
                Declaration(code, first, match.start(), ())
            ):
                continue
            function = Declaration(code, first, position, scopes[-1])
            function.body_start = match.start()
            yield function
        start, braces = position, 0
    if len(scopes) > 1 or _ACCESS.fullmatch(code, start, end) is None:
        raise UnbalancedError(min(len(code[:end].rstrip()), end) - 1)


def split(items: list[str]) -> Iterator[list[str]]:
    """The parts between commas, each without its initialiser."""
    for is_comma, part in itertools.groupby(items, lambda item: item == ","):
        if not is_comma:
            yield list(itertools.takewhile(lambda item: item != "=", part))


def items_of(text: str) -> list[str]:
    """Its tokens, grouped as a declaration's are."""
    return _items(text, 0, len(text))


def _opens_function(before: Declaration) -> bool:
    """Whether a `{` after this opens a function's body."""
    head = before.head.rstrip()
    if "(" not in head:
        return False
    if head.endswith(")") and not _NOT_A_PLAIN_FUNCTION.search(head):
        return True
    if (index := before.parameters_index) is None:
        return False
    # In `S(int x) : a{x} {}`, the first braces are an initialiser.
    return ":" not in before.items[index:] or head.endswith((")", "}", "..."))


def group_end(code: str, start: int) -> int:
    """Just past the bracket that closes the one at `start`."""
    opener, depth = code[start], 0
    for match in _BRACKETS[opener].finditer(code, start):
        depth += 1 if match[0] == opener else -1
        if not depth:
            return match.end()
    raise UnbalancedError(start)


def _items(code: str, start: int, end: int) -> list[str]:
    """In `template <bool B = N < 4>`, one `<` opens nothing. Each is tried in turn for that."""
    items, is_closed = _grouped(code, start, end, None)
    if not is_closed and items[0] == "template":
        signs = [sign.end() for sign in re.compile("<").finditer(code, start, end)]
        tries = (_grouped(code, start, end, sign) for sign in signs[1:_MAX_COMPARISONS])
        return next((items for items, is_closed in tries if is_closed), items)
    return items


def _grouped(code: str, position: int, end: int, comparison: int | None) -> tuple[list[str], bool]:
    """The items, and whether every `<` was closed. `comparison` is the end of one that is none."""
    items: list[str] = []
    angles: list[int] = []
    while match := _TOKEN.match(code, position, end):
        token, position = match[1], match.end()
        last = items[-1] if items else ""
        if token == "operator":
            name = re.compile(r"\s*(?:\(\s*\))?[^(;]*").match(code, position, end)
            position = name.end() if name else position
        elif token in _CLOSERS:
            position = group_end(code, match.start(1))
            token = (
                "{}" if token == "{" else " ".join(_TOKEN.findall(code, match.start(), position))
            )
            if token.startswith("[ ["):
                continue
            if token[0] == "(" and last == "decltype":
                items[-1] = "auto"
                continue
            if token[0] == "(" and last not in MARKS and _ATTRIBUTE.fullmatch(last):
                # A mark may be spelled as the attribute that it stands for.
                words = token.split(" ") if items.pop() == "__attribute__" else []
                items += MARKS.intersection(f"__{word}__" for word in words)
                continue
        elif token == "<" and last.isidentifier() and position != comparison:
            angles.append(len(items))
        elif token == ">" and angles:
            opener = angles.pop()
            token = " ".join([*items[opener:], token])
            del items[opener:]
        if token != ";":
            items.append(token)
    return items, not angles


def _declared_words(part: list[str]) -> list[str]:
    """The type and the name in a declarator, without what qualifies them."""
    part = list(itertools.takewhile(lambda item: item not in (":", "["), part))
    return [
        word
        for word, after in itertools.pairwise([*(p for p in part if p[0] != "<"), ""])
        if word.isidentifier() and word not in QUALIFIERS | SPECIFIERS and after != "::"
    ]


def _wraps_a_name(items: list[str], index: int) -> bool:
    """As the first brackets do in `int (max)(int a)` and in `void (*f)(int)`."""
    following = items[index + 1 : index + 2]
    return items[index].startswith(("( *", "( &")) or bool(following and following[0][0] == "(")
