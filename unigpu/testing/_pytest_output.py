"""What a plain pytest run prints and saves of its matrix."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from unigpu.testing import _explanations, _output, _summary
from unigpu.testing._report import ColumnReport


class TerminalSummary:
    """A pytest plugin that puts the checker's findings before pytest's own summary."""

    def __init__(self, report: dict[str, ColumnReport]) -> None:
        self._report = report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        report = list(self._report.values())
        if findings := _explanations.findings(report):
            terminalreporter.section(_explanations.FINDINGS_TITLE, red=True)
            terminalreporter.line(_summary.printable(findings))
        yield
        lines = [f"{column.name}: {_summary.cupy(column)}" for column in report if column.cupy]
        lines += [_explanations.allowed(report), _explanations.warnings(report)]
        lines += [_explanations.advice(report, "--unigpu-")]
        for line in filter(None, lines):
            terminalreporter.line(_summary.printable(line))


class ReportWriter:
    """A pytest plugin that saves the matrix."""

    def __init__(
        self, report: dict[str, ColumnReport], json: Path | None, html: Path | None
    ) -> None:
        self._report = report
        self._files = _output.Files(json, html)
        self._reached_the_end = False

    def _stopped(self) -> list[ColumnReport]:
        return [
            ColumnReport(name, state="broken", reason="pytest stopped before the end")
            for name, column in self._report.items()
            if not column.compile_only
        ]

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
                self._report[part.name].absorb(part)
        self._files.save(list(self._report.values()))
