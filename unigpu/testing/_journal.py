"""The file through which a column's child processes tell their parent what happened.

Each line is a JSON pair, `[kind, value]`, written at once so that it outlives a crash:

- `importing`: the file that is being collected, or null after it, and the size of the output.
- `fatal`: a file whose import ended an earlier process. The parent writes this one.
- `collected`: how many tests this process is about to run.
- `started`: a test's row, and the size that the process's output had then.
- `part`: a part of a column's report.
- `finished`: the size of the output when that test had ended.
- `done`: pytest's exit status, and whether tests are left for a new process.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._read_bytes = 0

    def write(self, kind: str, value: object) -> None:
        with self.path.open("a") as file:
            # The leading newline ends any line that a killed process left unfinished.
            file.write(f"\n{json.dumps([kind, value])}\n")

    def read_new(self) -> list[tuple[str, Any]]:
        """The whole entries that were written since the last call."""
        with self.path.open("rb") as file:
            file.seek(self._read_bytes)
            lines = file.read().split(b"\n")[:-1]
        self._read_bytes += sum(len(line) + 1 for line in lines)
        entries = []
        for line in lines:
            try:
                kind, value = json.loads(line)
            except ValueError:
                continue
            entries.append((kind, value))
        return entries
