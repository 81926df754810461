"""What a run consists of."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict, dataclass

from unigpu.testing._columns import Column, choose_columns


@dataclass(frozen=True)
class Plan:
    columns: list[Column]
    all_tests: bool = False
    """Whether the columns run every test, and not only those that take the fixture."""
    cupy: bool = False
    """Whether each column is given a CuPy, the real one or the stand-in."""

    @classmethod
    def from_flags(cls, flags: Namespace, prefix: str = "") -> Plan:
        """From the command's flags, or with a `prefix` pytest's. Raises `ValueError`."""
        names = ("backends", "require", "compile_for", "all_tests", "cupy")
        *lists, all_tests, cupy = (getattr(flags, prefix + name) for name in names)
        all_tests = all_tests or cupy
        columns = choose_columns(*(text or "" for text in lists), all_tests=all_tests)
        return cls(columns, all_tests, cupy)

    @property
    def devices(self) -> list[Column]:
        return [column for column in self.columns if not column.compile_only]

    @property
    def targets(self) -> list[Column]:
        return [column for column in self.columns if column.compile_only]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Plan:
        data = json.loads(text)
        return cls(**data | {"columns": [Column(**column) for column in data["columns"]]})
