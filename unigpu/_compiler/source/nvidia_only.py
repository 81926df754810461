"""Supplies what only NVIDIA's compiler has built in: SIMD intrinsics and inline PTX.

Few files use either, so the others do not pay for the headers.
"""

from __future__ import annotations

import re

from unigpu._compiler.source import inline_ptx
from unigpu._compiler.source.code import Code

_SIMD = re.compile(r"\b__v(?:[a-z]+[24]|i[a-z]+3?_[su](?:32|16x2)(?:_relu)?)\b")


def is_used(code: Code) -> bool:
    return bool(_SIMD.search(code.own) or inline_ptx.edits(code))


def supplied(code: Code) -> tuple[str, Code]:
    """The lines to put before the code, which are none if it uses neither, and the new code."""
    edits = inline_ptx.edits(code)
    includes = "#include <unigpu/detail/simd.h>\n" * bool(_SIMD.search(code.own))
    includes += "#include <unigpu/detail/ptx.h>\n" * bool(edits)
    return includes, code.edited(edits) if edits else code
