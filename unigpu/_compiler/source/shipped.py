"""The headers that come with unigpu."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[2] / "include"
PORTABLE = ROOT / "compat"
STAND_INS = ROOT / "toolkit"
"""For NVIDIA's own headers, where the compiler has none."""
STANDARD = ROOT / "libraries" / "standard"
"""Standard headers that a project may have written for itself, so its folders come first."""
LIBRARIES = ROOT / "libraries" / "common"
"""Those of which NVRTC takes no version by NVIDIA. On cuda a copy of the user's comes first."""
LIBRARY_STAND_INS = ROOT / "libraries" / "nvidia"
"""On cuda these are used only where NVIDIA's own are not installed."""


@functools.cache
def names(*, stand_ins: bool) -> dict[str, str]:
    """The path of each header, by the name that includes it."""
    folders = [PORTABLE, STANDARD, LIBRARIES, *[STAND_INS, LIBRARY_STAND_INS] * stand_ins]
    roots = [(ROOT / "unigpu", "unigpu/"), *((folder, "") for folder in folders)]
    files: dict[str, str] = {}
    for root, prefix in roots:
        for folder, _, entries in os.walk(root):
            inner = f"{folder}/"[len(str(root)) + 1 :]
            for entry in entries:
                files.setdefault(prefix + inner + entry, f"{folder}/{entry}")
    return files


@functools.cache
def read(path: str) -> tuple[str, list[str]]:
    """A header's text, and the names that it includes."""
    text = Path(path).read_text(encoding="utf-8")
    return text, re.findall(r"include[ (]*<([^>\n]+)>", text)
