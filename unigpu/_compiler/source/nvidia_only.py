"""Supplies what only NVIDIA's compiler has built in: inline PTX, and some families of intrinsics.

Few files use any, so the others do not pay for the headers.
"""

from __future__ import annotations

import re

from unigpu._compiler.source import inline_ptx
from unigpu._compiler.source.code import Code

_HEADERS = {
    "simd.h": re.compile(r"\b__v(?:[a-z]+[24]|i[a-z]+3?_[su](?:32|16x2)(?:_relu)?)\b"),
    "directed_rounding.h": re.compile(r"\b__(?:[fd](?:add|sub|mul|div|rcp|sqrt)|fmaf?)_r[zud]\b"),
}


def is_used(code: Code) -> bool:
    return bool(_named_headers(code) or inline_ptx.edits(code))


def supplied(code: Code) -> tuple[str, Code]:
    """The lines to put before the code, which are none if it needs nothing, and the new code."""
    edits = inline_ptx.edits(code)
    headers = _named_headers(code) + ["ptx.h"] * bool(edits)
    includes = "".join(f"#include <unigpu/detail/{header}>\n" for header in headers)
    return includes, code.edited(edits) if edits else code


def _named_headers(code: Code) -> list[str]:
    return [header for header, names in _HEADERS.items() if names.search(code.own)]
