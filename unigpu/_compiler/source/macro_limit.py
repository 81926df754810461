"""Refuses macros that multiply each other beyond reason, which would hang any preprocessor.

NVRTC's runs in this process and cannot be stopped, so the size is estimated beforehand.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from unigpu._compiler.source.code import Code
from unigpu.backend.errors import CompileError

MAX_TOKENS = 100_000_000

_DEFINITION = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?((?:.*\\\n)*.*)")
_TOKEN = re.compile(r"\w+|[()]")

_Size = tuple[int, int]
"""A number of tokens, and how many copies of the enclosing macro's arguments come with them."""


def require_bounded_macros(text: str) -> None:
    """Raises `CompileError`."""
    macros = {match[1]: (match[2], match[3]) for match in _DEFINITION.finditer(text)}
    sizes: dict[str, _Size] = {}

    def size_of_macro(name: str) -> _Size:
        if name not in sizes:
            sizes[name] = (1, 1)  # What it is inside itself.
            parameters, body = macros[name]
            names = {*re.findall(r"\w+", parameters or ""), "__VA_ARGS__"}
            tokens, copies = size_of(iter(_TOKEN.findall(body)), names)
            sizes[name] = (tokens, 1 if parameters is None else copies)
        return sizes[name]

    def size_of(tokens: Iterator[str], parameters: set[str]) -> _Size:
        """Up to the bracket that closes the one before `tokens`."""
        total, uses, factor = 0, dict.fromkeys(["", *parameters], 0), 1
        for token in tokens:
            if token == ")":
                break
            if token == "(":
                inner, copies = size_of(tokens, parameters)
                total, uses[""], factor = total + factor * inner, uses[""] + factor * copies, 1
            elif token in parameters:
                uses[token], factor = uses[token] + 1, 1
            else:
                own, factor = size_of_macro(token) if token in macros else (1, 1)
                total += own
        return total, uses.pop("") + max(uses.values(), default=0)

    with contextlib.suppress(RecursionError):
        used = _TOKEN.findall(Code(f"\n{text}", lambda _: False).own) if macros else []
        if size_of(iter(used), set())[0] > MAX_TOKENS:
            raise CompileError(
                f"the source's macros expand to more than {MAX_TOKENS:,} tokens. Look for one that "
                "repeats another many times over."
            )
