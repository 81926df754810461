"""Which modules and names CuPy has, read from names.txt."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

VERSION = "14.2.0"
ANY_NAME = "*"
WHOLE_MODULE = ""


@cache
def modules() -> dict[str, dict[str, str]]:
    """For each module, what follows each name on its line."""
    found: dict[str, dict[str, str]] = {}
    for line in Path(__file__).with_name("names.txt").read_text().splitlines():
        if line.startswith("["):
            names = found[line.strip("[]")] = {}
        elif line and not line.startswith("#"):
            name = re.split(r"[^\w*]", line, maxsplit=1)[0]
            names[name] = line[len(name) :].strip()
    return found


def submodules(module: str) -> list[str]:
    places = (name.rpartition(".") for name in modules())
    return [child for parent, _, child in places if parent == module]


def public_home(module: str, name: str) -> str | None:
    """The nearest public module above a private one that has the name."""
    while module := module.rpartition(".")[0]:
        if "._" not in module and name in modules()[module]:
            return module
    return None
