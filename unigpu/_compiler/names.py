"""The C++ names of kernels and variables, as users write them and as symbols spell them."""

from __future__ import annotations

import re

MAX_NAME_LENGTH = 4096


def canonical_name(name: str) -> str:
    """One spelling for names that differ only in spaces: `scale<float, 4>`."""
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    spaced = " ".join(name[: MAX_NAME_LENGTH + 1].split())
    joined = re.sub(r" ?([^\w ]) ?", r"\1", spaced).removeprefix("&").removeprefix("::")
    is_one_expression = not re.search(r'[;#"\\\0]|//|/\*', joined)
    shaped = re.fullmatch(r"[^\W\d]\w*(::[^\W\d]\w*)*(<.*>)?", joined)
    if len(name) > MAX_NAME_LENGTH or not shaped or not is_one_expression:
        raise ValueError(
            f"{name[:200]!r} is not a C++ name such as scale, ns::scale or scale<float, 4>"
        )
    return joined.replace(",", ", ")


def template_of(name: str) -> str:
    """`ns::scale` for `ns::scale<float, 4>`."""
    return name.partition("<")[0]


def demangle(symbol: str) -> str:
    """The qualified name in a symbol, without template arguments or parameters.

    Anonymous namespaces and the hash that ends a Rust symbol are left out. A symbol that is not
    mangled, or not in a way understood here, is returned as it is.
    """
    start = re.match(r"_Z(N?)", symbol)
    if start is None:
        return symbol
    parts = []
    position = start.end()
    while length := re.compile(r"L?([1-9][0-9]{0,4})").match(symbol, position):
        position = length.end() + int(length[1])
        part = symbol[length.end() : position]
        if not re.match(r"_GLOBAL__N|_INTERNAL_|h[0-9a-f]{16}$", part):
            parts.append(part)
        if not start[1]:
            break
    return "::".join(parts) if parts and position <= len(symbol) else symbol
