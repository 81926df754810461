"""Shows how far the columns have come."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Sequence
from typing import TextIO

from unigpu.testing import _summary
from unigpu.testing._column_run import ColumnRun

_BAR_WIDTH = 20
_LOG_INTERVAL_S = 30


class Progress:
    """A bar for each column on a terminal. In a log, a line now and then."""

    def __init__(self, runs: Sequence[ColumnRun], stream: TextIO) -> None:
        self._runs = runs
        self._stream = stream
        self._live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._name_width = max(len(run.column.name) for run in runs)
        self._lines_drawn = 0
        self._unreported = list(runs)
        self._last_logged = time.monotonic()

    def update(self) -> None:
        if self._live:
            size = shutil.get_terminal_size()
            self._draw(
                [self._line(run)[: size.columns - 1] for run in self._runs][: size.lines - 1]
            )
            return
        due = time.monotonic() - self._last_logged > _LOG_INTERVAL_S
        for run in self._unreported:
            if run.finished or (due and run.total):
                print(self._line(run), file=self._stream, flush=True)
                self._last_logged = time.monotonic()
        self._unreported = [run for run in self._unreported if not run.finished]

    def close(self) -> None:
        if self._live:
            self._draw([])

    def _draw(self, lines: list[str]) -> None:
        back_to_top = f"\x1b[{self._lines_drawn}F" if self._lines_drawn else ""
        self._stream.write(back_to_top + "".join(f"{line}\x1b[K\n" for line in lines) + "\x1b[J")
        self._stream.flush()
        self._lines_drawn = len(lines)

    def _line(self, run: ColumnRun) -> str:
        results = run.report.results.values()
        if run.report.state != "ran":
            words = [run.report.state]
        elif not run.total:
            words = [_summary.tally(results) or "waiting"]
        else:
            done = min(len(results), run.total)
            bar = ("#" * (_BAR_WIDTH * done // run.total)).ljust(_BAR_WIDTH, ".")
            running = (run.test or "").partition("::")[2]
            words = [f"[{bar}] {done}/{run.total}", _summary.tally(results), running]
        line = "  ".join([run.column.name.ljust(self._name_width), *filter(None, words)])
        return " ".join(_summary.printable(line).splitlines())
