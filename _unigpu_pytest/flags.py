"""The flags that `unigpu matrix` shares with the pytest plugin, where they begin `--unigpu-`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


class _Join(argparse.Action):
    """Repeats add up to one comma list. An empty value starts it again."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, f"{earlier},{values}" if earlier and values else values)


FLAGS: dict[str, dict[str, Any]] = {
    "backends": {
        "metavar": "SPECS",
        "help": "the columns, such as cpu,cpu+check (default: UNIGPU_BACKEND, which is then "
        "required; else every GPU backend, cpu, cpu+warp64 and, if all tests run, cpu+check)",
    },
    "all-tests": {
        "action": "store_true",
        "help": "run every test in every column, with or without the fixture",
    },
    "cupy": {
        "action": "store_true",
        "help": "run every test in every column, and give those that the real CuPy cannot drive "
        "a stand-in for it",
    },
    "require": {
        "metavar": "SPECS",
        "action": _Join,  # A requirement that a later one replaced would become a skip.
        "help": "backends that fail, instead of being skipped, when they are absent",
    },
    "compile-for": {
        "metavar": "TARGETS",
        "action": _Join,
        "help": "also compile the tests' kernels for these targets, such as cuda:sm_80,hip:gfx90a",
    },
    "json": {"metavar": "FILE", "type": Path, "help": "save the results as JSON"},
    "html": {"metavar": "FILE", "type": Path, "help": "save the results as one web page"},
}
"""The arguments of `add_argument` for each."""
