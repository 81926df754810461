"""Turns pytest's reports into the cells of a matrix."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

import pytest

from unigpu.testing import _output
from unigpu.testing._columns import Column
from unigpu.testing._report import ColumnReport, Result, clip, read_column


def row_of(nodeid: str, column: str) -> str | None:
    """A test's id without its column, or None if the id does not name that column."""
    file, separator, name = nodeid.partition("::")
    function, _, case = name.partition("[")
    match = re.search(rf"(?:^|(?<=-)){re.escape(column)}(?=-|\](@.*)?$)", case)
    if match is None:
        return None
    before, after = case[: match.start()], case[match.end() :]
    case = before + after[1:] if after.startswith("-") else before[:-1] + after
    return file + separator + function + ("" if case == "]" else f"[{case}")


class Recorder:
    """A pytest plugin that hands `sink` a part of a column as each test ends."""

    def __init__(self, columns: list[Column], sink: Callable[[ColumnReport], None]) -> None:
        self._columns = [column for column in columns if not column.compile_only]
        self.sink = sink
        self._unfinished: dict[str, tuple[ColumnReport, list[pytest.TestReport]]] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            log = _skip_reason(report) if report.skipped else report.longreprtext
            self._add_everywhere(report.nodeid, Result(report.outcome, 0, clip(log)))

    def _add_everywhere(self, row: str, result: Result) -> None:
        for column in self._columns:
            self.sink(column.report(results={row: result}))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker_crashed = report.when not in ("setup", "call", "teardown")
        if hasattr(report, "unigpu_column"):
            self._unfinished[report.nodeid] = (read_column(report.unigpu_column), [])
        elif hasattr(report, "unigpu_fails_every_column"):
            self._add_everywhere(report.nodeid, _result([report]))
        elif worker_crashed and report.nodeid not in self._unfinished:
            for column in self._columns:
                if row_of(report.nodeid, column.name):
                    self._unfinished.setdefault(report.nodeid, (column.report(), []))
        if report.nodeid in self._unfinished:
            self._unfinished[report.nodeid][1].append(report)
            if report.when == "teardown" or worker_crashed:
                self._finish(report.nodeid)

    def _finish(self, nodeid: str) -> None:
        column, reports = self._unfinished.pop(nodeid)
        if column.state == "ran":
            row = row_of(nodeid, column.name) or nodeid
            column = replace(column, results={row: _result(reports)})
        self.sink(column)
        for part in getattr(reports[-1], "unigpu_compiles", ()):
            self.sink(read_column(part))


def _result(reports: list[pytest.TestReport]) -> Result:
    seconds = round(max(sum(report.duration for report in reports), 0), 4)
    failures = [r for r in reports if r.failed and not hasattr(r, "unigpu_compile_failure")]
    if failures:
        output = [f"---- {title} ----\n{text}" for title, text in reports[-1].sections if text]
        log = "\n".join([*(report.longreprtext for report in failures), *output])
        return Result("failed", seconds, clip(log))
    for report in reports:
        if report.skipped and hasattr(report, "wasxfail"):
            return Result("xfailed", seconds, clip(report.wasxfail))
        if report.skipped and not hasattr(report, "context"):  # Only subtests have a context.
            return Result("skipped", seconds, clip(_skip_reason(report)))
    if not any(report.when == "call" for report in reports):
        return Result("skipped", seconds, "pytest did not call the test")
    return Result("passed", seconds)


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    return reason.removeprefix("Skipped: ")


class ReportWriter(Recorder):
    """Saves the matrix of a plain pytest run."""

    def __init__(self, columns: list[Column], json: Path | None, html: Path | None) -> None:
        super().__init__(columns, lambda part: self._report[part.name].absorb(part))
        self._report = {column.name: column.report() for column in columns}
        self._files = _output.Files(json, html)
        self._reached_the_end = False

    def _stopped(self) -> list[ColumnReport]:
        reason = "pytest stopped before the end"
        return [column.report(state="broken", reason=reason) for column in self._columns]

    def pytest_sessionstart(self) -> None:
        """A crash must not leave the report of an earlier run to pass for this one's."""
        self._files.replace_old(self._stopped())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        result = yield
        self._reached_the_end = True
        return result

    def pytest_sessionfinish(self) -> None:
        if not self._reached_the_end:
            for part in self._stopped():
                self.sink(part)
        self._files.save(list(self._report.values()))
