"""The C++ names of kernels and variables, as users write them and as symbols spell them."""

from __future__ import annotations

import ctypes
import functools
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


def outline(symbol: str) -> str:
    """Every scope round a symbol, with no arguments: `ns::f()::count` for a function's static."""
    text, count = _unwrapped(symbol), 1
    while count:
        text, count = re.subn(r"<[^<>]*>|\[[^][]*\]|(?<=\()[^()]+(?=\))", "", text)
    return text


def full_name(symbol: str) -> tuple[str, str]:
    """The name that source would use for a symbol, such as `ns::k<float>`, and its parameter list.

    Both are empty where there is none, as for a function's static variable.
    """
    text = _unwrapped(symbol)
    if text.startswith("_Z"):
        return "", ""
    start, depth = len(text), 0
    while text.endswith(")") and start and (depth or start == len(text)):
        start -= 1
        depth += (text[start] == ")") - (text[start] == "(")
    try:
        return canonical_name(text[:start]), text[start:]
    except ValueError:
        return "", ""


def _unwrapped(symbol: str) -> str:
    """Spelled out, without the namespaces that source cannot name."""
    # NVRTC puts a namespace of its own even before `std`, which newer demanglers refuse.
    if wrapper := re.match(r"_ZN(\d+)(?=_INTERNAL_)", symbol):
        rest = symbol[wrapper.end() + int(wrapper[1]) :]
        symbol = f"_ZN{rest}" if rest.startswith("St") else symbol
    text = _spelled_out(symbol) if symbol.startswith("_Z") else symbol
    return re.sub(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::|^void ", "", text)


def _spelled_out(symbol: str) -> str:
    """As `c++filt` prints it. A symbol that the C++ library cannot read is returned as it is."""
    library = _cxx_library()
    address = library["__cxa_demangle"]
    address.restype = ctypes.c_void_p
    text = ctypes.c_char_p(address(symbol.partition(".")[0].encode(), None, None, None))
    try:
        return text.value.decode(errors="replace") if text.value else symbol
    finally:
        library.free(text)


@functools.cache
def _cxx_library() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")
