"""Under plain pytest, runs each column in a child process and shows its results as pytest's own."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pytest

from unigpu.testing._column_run import ColumnRun, Invocation
from unigpu.testing._items import with_column
from unigpu.testing._matrix import column_runs, drive
from unigpu.testing._plan import Plan
from unigpu.testing._report import ColumnReport, Result
from unigpu.testing._summary import last_error


class Relay:
    """A pytest plugin. Make it before conftest.py has changed the environment or the path."""

    def __init__(self, plan: Plan, report: dict[str, ColumnReport], config: pytest.Config) -> None:
        self._plan, self._report = plan, report
        start = config.invocation_params
        self._invocation = Invocation(
            start.args,
            dict(os.environ),
            start.dir,
            imports_from_folder=any(Path(folder).absolute() == start.dir for folder in sys.path),
        )
        self._shown = dict.fromkeys(report, 0)

    def pytest_configure(self, config: pytest.Config) -> None:
        if config.getoption("usepdb", False) or config.getoption("trace", False):
            raise pytest.UsageError(
                "the debugger needs one column that is present, as with --unigpu-backends=cpu"
            )
        # Each worker of pytest-xdist would run it all again.
        vars(config.option).update(numprocesses=0, dist="no", tx=[])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        style = f"--tb={session.config.getoption('tbstyle', 'short')}"
        invocation = replace(self._invocation, arguments=[style, *self._invocation.arguments])
        with column_runs(self._plan, invocation, self._report, timeout_s=None) as runs:
            for _ in drive(runs, jobs=1):
                self._count(session, runs)
                for run in runs:
                    self._show_new(session, run.report, running=run.test)
        for column in self._report.values():
            self._show_new(session, column, running=None)
            if column.state != "ran":
                outcome = "skipped" if column.state == "absent" else "failed"
                result = Result(outcome, 0, f"{column.name} is {column.state}: {column.reason}")
                self._show(session, with_column("column", column.name), result)
        return True

    def _count(self, session: pytest.Session, runs: list[ColumnRun]) -> None:
        """For pytest's percentages. A column that has yet to collect will be like the others."""
        most = max(run.total for run in runs)
        session.testscollected = sum(
            max(len(run.report.results), 0 if run.finished else run.total or most, 1)
            for run in runs
        )

    def _show_new(self, session: pytest.Session, column: ColumnReport, running: str | None) -> None:
        for row, result in islice(column.results.items(), self._shown[column.name], None):
            if row == running:  # Its result is not complete.
                break
            self._shown[column.name] += 1
            self._show(session, with_column(row, column.name), result)

    def _show(self, session: pytest.Session, nodeid: str, result: Result) -> None:
        file, _, name = nodeid.partition("::")
        location = (file, None, name.replace("::", ".") or file)
        # pytest's short summary shows the first line.
        error = last_error(result.log)
        failure = result.log if result.log.startswith(error) else f"{error}\n\n{result.log}"
        passed: dict[str, Any] = {"outcome": "passed", "longrepr": None}
        others: dict[str, dict[str, Any]] = {
            "failed": {"outcome": "failed", "longrepr": failure},
            "skipped": {"outcome": "skipped", "longrepr": (file, None, result.log)},
            "xfailed": {"outcome": "skipped", "longrepr": result.log, "wasxfail": result.log},
        }
        phases: dict[Any, Any] = {
            "setup": passed,
            "call": {**others.get(result.outcome, passed), "duration": result.seconds},
            "teardown": passed,
        }
        hook = session.config.hook
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for when, fields in phases.items():
            report = pytest.TestReport(nodeid, location, {}, when=when, **fields)
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
