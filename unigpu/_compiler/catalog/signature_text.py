"""Reads a parameter list that a user wrote out, for an image that records no types."""

from __future__ import annotations

import re

from unigpu._compiler.catalog.signature import (
    SCALARS,
    Element,
    Field,
    Parameter,
    make_element,
    make_parameter,
)

MAX_SIGNATURE_LENGTH = 65_536
_MAX_STRUCT_DEPTH = 16
_MAX_RANK = 64

_IGNORED = {"volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__"}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_TYPES = {
    **{spelling: (scalar, 1) for scalar, (_, spelling, _) in SCALARS.items()},
    **{f"{scalar}_t": (scalar, 1) for scalar in SCALARS if "int" in scalar},
    **{
        f"{stem}{lanes}": (scalar, lanes)
        for scalar, (_, _, stem) in SCALARS.items()
        for lanes in ((2,) if stem.startswith("__") else (1, 2, 3, 4))
        if stem
    },
    **{f"long{lanes}": ("int64", lanes) for lanes in (1, 2, 3, 4)},
    **{f"ulong{lanes}": ("uint64", lanes) for lanes in (1, 2, 3, 4)},
    **dict.fromkeys(("size_t", "uintptr_t", "cudaTextureObject_t"), ("uint64", 1)),
    **dict.fromkeys(("ptrdiff_t", "intptr_t", "ssize_t"), ("int64", 1)),
    **dict.fromkeys(("nv_bfloat16", "__hip_bfloat16", "hip_bfloat16"), ("bfloat16", 1)),
    **dict.fromkeys(("nv_bfloat162", "__hip_bfloat162"), ("bfloat16", 2)),
    **dict.fromkeys(
        ("cuComplex", "cuFloatComplex", "hipComplex", "hipFloatComplex"), ("float32", 2)
    ),
    **dict.fromkeys(("cuDoubleComplex", "hipDoubleComplex"), ("float64", 2)),
    "half": ("float16", 1),
    "half2": ("float16", 2),
    "uint": ("uint32", 1),
    "dim3": ("uint32", 3),
}


def parse_signature(text: str) -> tuple[Parameter, ...]:
    """Reads text such as `float a, const float*, struct {int n;}`, or raises ValueError."""
    if not isinstance(text, str):
        raise TypeError(f"signature must be a str such as 'float*, int', not {type(text).__name__}")
    if len(text) > MAX_SIGNATURE_LENGTH:
        raise ValueError(f"a signature has at most {MAX_SIGNATURE_LENGTH} characters")
    tokens = re.findall(r"\w+|\S", re.sub(r"\b(std|unigpu)::", "", text))
    if tokens[:1] == ["("] and tokens[-1] == ")":
        tokens = tokens[1:-1]
    try:
        return _Parser([token for token in tokens if token not in _IGNORED]).parameters()
    except ValueError as error:
        raise ValueError(f"cannot read the signature {text[:200]!r}: {error}") from None


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._stack = tokens[::-1]

    def parameters(self) -> tuple[Parameter, ...]:
        if self._stack in ([], ["void"]):
            return ()
        parameters = [self._parameter()]
        while self._stack:
            self._expect(",")
            parameters.append(self._parameter())
        return tuple(parameters)

    def _parameter(self) -> Parameter:
        is_const = self._accept("const")
        if self._accept("View"):
            self._expect("<")
            is_const = self._accept("const")
            element = self._element(0)
            is_const |= self._accept("const")
            self._expect(",")
            rank = self._number()
            self._expect(">")
            if rank > _MAX_RANK:
                raise ValueError(f"a view has at most {_MAX_RANK} dimensions")
            return make_parameter("view", element, is_const, rank, self._name())
        element = self._element(0)
        is_const |= self._accept("const")
        stars = self._stars()
        if stars > 1:
            element, is_const = make_element("uint64"), False
        return make_parameter("pointer" if stars else "value", element, is_const, name=self._name())

    def _element(self, depth: int) -> Element:
        if self._accept("struct"):
            return self._struct(depth + 1)
        words = []
        while self._peek() in _INTEGER_WORDS:
            words.append(self._stack.pop())
        if words:
            return make_element(_integer(words))
        if self._peek() not in _TYPES:
            raise ValueError(
                f"expected a type, not {self._describe_next()}. For a type of your own, write "
                "its fields, as in struct {float x; int n;}, or use void* for a pointer to it"
            )
        return make_element(*_TYPES[self._stack.pop()])

    def _struct(self, depth: int) -> Element:
        if depth > _MAX_STRUCT_DEPTH:
            raise ValueError(f"structs nest at most {_MAX_STRUCT_DEPTH} deep")
        spelling = self._name() or "struct"
        self._expect("{")
        size, alignment = 0, 1
        fields: list[Field] = []
        while not self._accept("}"):
            self._accept("const")
            base = self._element(depth)
            while True:
                field = self._field(base)
                size += -size % field.alignment
                fields += _fields_of(field, size, base.size)
                size += field.size
                alignment = max(alignment, field.alignment)
                if not self._accept(","):
                    break
            if self._peek() != "}":
                self._expect(";")
        size = max(1, size + -size % alignment)
        return Element("struct", size, alignment, spelling, fields=tuple(fields))

    def _field(self, base: Element) -> Element:
        self._accept("const")
        field = make_element("uint64") if self._stars() else base
        self._name()
        while self._accept("["):
            field = field._replace(size=field.size * self._number())
            self._expect("]")
        if not 0 < field.size < 1 << 32:
            raise ValueError("a field has no size, or one of 4 GiB or more")
        return field

    def _stars(self) -> int:
        count = 0
        while self._accept("*"):
            count += 1
            self._accept("const")
        return count

    def _name(self) -> str:
        # A type where a name should be means a missing comma.
        word = self._peek()
        is_name = word.isidentifier() and word not in _TYPES and word not in _INTEGER_WORDS
        return self._stack.pop() if is_name else ""

    def _number(self) -> int:
        if not re.fullmatch(r"[0-9]{1,10}", self._peek()):
            raise ValueError(f"expected a number, not {self._describe_next()}")
        return int(self._stack.pop())

    def _peek(self) -> str:
        return self._stack[-1] if self._stack else ""

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._stack.pop())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError(f"expected {token!r}, not {self._describe_next()}")

    def _describe_next(self) -> str:
        return repr(self._peek()[:50]) if self._stack else "the end"


def _fields_of(field: Element, offset: int, first_size: int) -> list[Field]:
    """Of an array of structs, all but the first count as unknown bytes."""
    if field.scalar != "struct":
        return [Field(offset, field.scalar, field.size)]
    rest = [Field(offset + first_size, "void", field.size - first_size)] * (field.size > first_size)
    return [inner._replace(offset=offset + inner.offset) for inner in field.fields] + rest


def _integer(words: list[str]) -> str:
    """The scalar for words such as `unsigned long long int`."""
    signs = [word for word in words if word.endswith("signed")]
    rest = " ".join(sorted(word for word in words if word not in signs))
    sizes = {"char": 8, "short": 16, "int short": 16, "int": 32, "": 32}
    sizes |= dict.fromkeys(("long", "int long", "long long", "int long long"), 64)
    if len(signs) > 1 or rest not in sizes:
        raise ValueError(f"{' '.join(words[:8])!r} is not a type")
    if words == ["char"]:
        return "char"
    return f"{'u' if signs == ['unsigned'] else ''}int{sizes[rest]}"
