"""Runs one column in a child process, and in a new one after each crash or lost device."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from unigpu.testing._columns import Column
from unigpu.testing._journal import Journal
from unigpu.testing._plan import Plan
from unigpu.testing._preflight import preflight, variables_for
from unigpu.testing._report import MAX_LOG_CHARACTERS, ColumnReport, Result, clip, read_column

_PYTEST_OK, _PYTEST_FAILED, _PYTEST_NO_TESTS = 0, 1, 5
_ALLOWANCE_S = 120
"""What starting, collecting and exiting may take beyond the timeout of one test."""
_NO_FIXTURE = "no selected test takes the fixture unigpu_device. See --all-tests and --cupy."


@dataclass(frozen=True)
class Invocation:
    """How to start pytest."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    folder: Path
    imports_from_folder: bool
    """As with `python -m pytest`, and unlike `pytest`."""


class ColumnRun:
    """Call `poll` until `finished`. Results go into `report`, which is keyed by name."""

    def __init__(
        self,
        column: Column,
        plan: Plan,
        invocation: Invocation,
        report: dict[str, ColumnReport],
        folder: Path,
        timeout_s: float | None,
    ) -> None:
        self.column = column
        self.report = report[column.name]
        self.total = 0
        self.test: str | None = None
        """The test that is running."""
        self.finished = False
        self._plan = replace(plan, columns=[column, *plan.targets])
        self._invocation = invocation
        self._preflight: ColumnReport | None = None
        self._importing: str | None = None
        self._all_columns = report
        self._timeout_s = timeout_s
        folder.mkdir()
        self._output = folder / "output"
        self._journal = Journal(folder / "journal")
        self._journal.path.touch()
        self._process: subprocess.Popen[bytes] | None = None
        self._tried = 0
        self._tried_by_earlier_processes = 0
        self._output_start = 0
        self._began = 0.0
        self._done: tuple[int, bool] | None = None

    def poll(self) -> None:
        """Starts a process if none is running, and otherwise reads what it has reported."""
        if self._process is None:
            self._start()
            return
        status = self._process.poll()
        for kind, value in self._journal.read_new():
            self._handle_entry(kind, value)
        if status is not None:
            self._ended(status, _describe_exit(status))
        elif self._timeout_s:
            limit_s = self._timeout_s + (0 if self.test else _ALLOWANCE_S)
            if time.monotonic() > self._began + limit_s:
                where = "" if self.test else " outside any test"
                self._ended(-signal.SIGKILL, f"was stopped after {limit_s:g} s{where} (--timeout)")

    def interrupt(self) -> None:
        """Ends the column early, keeping what it has so far."""
        self._kill()
        if not self.finished:
            self._mark_broken("interrupted" + (f" during {self.test}" if self.test else ""))

    def _start(self) -> None:
        if self._preflight is None:
            self._preflight = self.column.report()
            if self._plan.all_tests:  # Even conftest.py may use the device.
                self._preflight = preflight(self.column, self._plan.cupy)
            self.report.absorb(self._preflight)
        if self._preflight.state != "ran":
            self.finished = True
            return
        invocation = self._invocation
        command = [
            *([sys.executable] if invocation.imports_from_folder else [sys.executable, "-P"]),
            *("-m", "pytest", "-p", "unigpu.testing._child"),
            f"--matrix-journal={self._journal.path}",
            f"--matrix-plan={self._plan.to_json()}",
            f"--matrix-known={json.dumps(asdict(self._preflight))}",
            *("--continue-on-collection-errors", "--capture=sys", "--color=no"),
            *("--verbosity=-1", "--tb=short", "--no-summary"),
            *invocation.arguments,
        ]
        variables = variables_for(self._preflight, invocation.environment)
        self._tried_by_earlier_processes = self._tried
        self._output_start, self._done = 0, None
        self._began = time.monotonic()
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                env={**invocation.environment, **variables},
                cwd=invocation.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )

    def _handle_entry(self, kind: str, value: Any) -> None:
        if kind == "importing":
            self._importing, self._output_start = value
        elif kind == "collected":
            # A test whose id is new in each process must not make the run endless.
            self.total = self.total or value
        elif kind == "started":
            self.test, self._output_start = value
            self._tried += 1
            self._began = time.monotonic()
        elif kind == "part":
            part = read_column(value)
            self._all_columns[part.name].absorb(part)
        elif kind == "finished":
            self._add_native_output(end=value)
            self.test, self._output_start = None, value
            self._began = time.monotonic()
        elif kind == "done":
            self._done = (value[0], value[1])

    def _add_native_output(self, end: int) -> None:
        """What kernels and drivers print, such as a failed assert, bypasses pytest's capture."""
        result = self.report.results.get(self.test or "")
        if self.test and result and result.outcome == "failed" and end > self._output_start:
            log = clip(f"{result.log}\n---- Native output ----\n{self._read_output(end)}")
            self.report.results[self.test] = replace(result, log=log)

    def _ended(self, status: int, how: str) -> None:
        self._kill()
        output = self._read_output(self._output.stat().st_size)
        made_progress = self._tried > self._tried_by_earlier_processes
        if self._importing is not None:
            self._fail(self._importing, f"The process {how} while it imported this file.\n{output}")
            self._journal.write("fatal", self._importing)
            self._importing = None
        elif self.test is not None:
            self._fail(self.test, f"The process {how} during this test.\n{output}")
            self.test = None
            self.finished = self._tried >= self.total
        elif self._done is not None and self._done[1] and made_progress:
            self.finished = self._tried >= self.total
        elif self.report.state != "ran":
            self.finished = True
        elif self._done is None or self._done[0] != status:
            self._mark_broken(f"pytest {how}\n{output}")
        elif status in (_PYTEST_OK, _PYTEST_NO_TESTS) and not self.report.results:
            self._mark_broken("no test was selected" if self._plan.all_tests else _NO_FIXTURE)
        elif status == _PYTEST_OK and self._tried < self.total:
            self._mark_broken(f"pytest stopped after {self._tried} of {self.total} tests\n{output}")
        elif status in (_PYTEST_OK, _PYTEST_NO_TESTS) or self._accounts_for(status):
            if self._tried < self.total:  # As `-x` asks, which may be in the project's settings.
                warning = f"pytest stopped after {self._tried} of {self.total} tests"
                self.report.absorb(self.column.report(warnings=[warning]))
            self.finished = True
        else:
            self._mark_broken(f"pytest {how}\n{output}")

    def _accounts_for(self, status: int) -> bool:
        """Whether the report shows a failure that accounts for pytest's exit status."""
        columns = [c for c in self._all_columns.values() if c is self.report or c.compile_only]
        return status == _PYTEST_FAILED and any(column.failed for column in columns)

    def _fail(self, row: str, log: str) -> None:
        self.report.absorb(self.column.report(results={row: Result("failed", 0, clip(log))}))

    def _mark_broken(self, reason: str) -> None:
        self.report.absorb(self.column.report(state="broken", reason=clip(reason.strip(), 4000)))
        self.finished = True

    def _kill(self) -> None:
        """Ends the process, if need be, and whatever it left running."""
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def _read_output(self, end: int) -> str:
        start = max(self._output_start, end - MAX_LOG_CHARACTERS)
        with self._output.open("rb") as file:
            file.seek(start)
            return file.read(max(end - start, 0)).decode(errors="replace").strip()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
