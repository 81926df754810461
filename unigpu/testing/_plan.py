"""What a run consists of."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from unigpu.testing._columns import Column


@dataclass(frozen=True)
class Plan:
    """The columns; whether they run all tests, or those with the fixture; and if with CuPy."""

    columns: list[Column]
    all_tests: bool = False
    cupy: bool = False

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
