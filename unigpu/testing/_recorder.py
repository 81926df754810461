"""Turns pytest's reports into the cells of a matrix."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from unigpu.backend.errors import PortabilityWarning
from unigpu.testing._items import without_column
from unigpu.testing._plan import Plan
from unigpu.testing._report import ColumnReport, Result, clip, read_column


class Recorder:
    """A pytest plugin that fills in `report`, and hands each part of it to the `listeners`."""

    def __init__(self, plan: Plan) -> None:
        self.report = {column.name: column.report() for column in plan.columns}
        self.listeners: list[Callable[[ColumnReport], None]] = []
        self._plan = plan
        self._unfinished: dict[str, tuple[ColumnReport, str, list[pytest.TestReport]]] = {}

    def add(self, part: ColumnReport) -> None:
        self.report[part.name].absorb(part)
        for listener in self.listeners:
            listener(part)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            log = _skip_reason(report) if report.skipped else report.longreprtext
            result = Result(report.outcome, 0, clip(log), getattr(report, "unigpu_findings", []))
            self._add_everywhere(getattr(report, "unigpu_row", report.nodeid), result)

    def _add_everywhere(self, row: str, result: Result) -> None:
        for column in self._plan.devices:
            self.add(column.report(results={row: result}))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        """In a child, whose own summary nobody sees. Elsewhere pytest shows the warnings."""
        if self.listeners and issubclass(warning_message.category, PortabilityWarning):
            (column,) = self._plan.devices
            file = Path(warning_message.filename).name
            text = f"{file}:{warning_message.lineno}: {warning_message.message}"
            if text not in self.report[column.name].warnings:
                self.add(column.report(warnings=[text]))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid = report.nodeid
        worker_crashed = report.when not in ("setup", "call", "teardown")
        if hasattr(report, "unigpu_column"):
            # The first may be a subtest's, since pytest-rerunfailures holds the others back.
            state = read_column(report.unigpu_column)
            self._unfinished.setdefault(nodeid, (state, report.unigpu_row, []))
        elif hasattr(report, "unigpu_fails_every_column"):
            self._add_everywhere(report.unigpu_row, _result([report]))
        elif worker_crashed and nodeid not in self._unfinished:
            for column in self._plan.devices:
                if row := nodeid if self._plan.all_tests else without_column(nodeid, column.name):
                    self._unfinished.setdefault(nodeid, (column.report(), row, []))
        if nodeid in self._unfinished:
            self._unfinished[nodeid][2].append(report)
            if report.when == "teardown" or worker_crashed:
                self._finish(*self._unfinished.pop(nodeid))

    def _finish(self, column: ColumnReport, row: str, reports: list[pytest.TestReport]) -> None:
        if column.state == "ran":
            allowed: Counter[str] = Counter()
            for report in reports:
                allowed.update(getattr(report, "unigpu_allowed", {}))
            column = replace(column, results={row: _result(reports)}, allowed=dict(allowed))
        self.add(column)
        for part in getattr(reports[-1], "unigpu_compiles", ()):
            self.add(read_column(part))


def _result(reports: list[pytest.TestReport]) -> Result:
    seconds = round(max(sum(report.duration for report in reports), 0), 4)
    failures = [r for r in reports if r.failed and not hasattr(r, "unigpu_compile_failure")]
    if failures:
        output = [f"---- {title} ----\n{text}" for title, text in reports[-1].sections if text]
        log = "\n".join([*_failure_texts(failures), *output])
        findings = [text for report in reports for text in getattr(report, "unigpu_findings", ())]
        return Result("failed", seconds, clip(log), list(dict.fromkeys(findings)))
    for report in reports:
        if report.skipped and hasattr(report, "wasxfail"):
            return Result("xfailed", seconds, clip(report.wasxfail))
        if report.skipped and not hasattr(report, "context"):  # Only subtests have a context.
            return Result("skipped", seconds, clip(_skip_reason(report)))
    if not any(report.when == "call" for report in reports):
        return Result("skipped", seconds, "pytest did not call the test")
    return Result("passed", seconds)


def _failure_texts(failures: list[pytest.TestReport]) -> Iterator[str]:
    """Subtests often fail alike, and their tracebacks would push the first one out of the log."""
    previous = None
    for report in failures:
        text = report.longreprtext
        if hasattr(report, "context"):
            yield f"---- Subtest {report.head_line}{', the same' if text == previous else ''} ----"
        if text != previous:
            yield text
        previous = text


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    return reason.removeprefix("Skipped: ")
