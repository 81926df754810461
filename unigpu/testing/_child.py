"""The pytest plugin of the child process that runs one column for `unigpu matrix`."""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from _unigpu_pytest.plugin import runner_of
from unigpu.testing._columns import absence, takes_device
from unigpu.testing._journal import Journal
from unigpu.testing._recorder import Recorder, row_of
from unigpu.testing._report import ColumnReport
from unigpu.testing._runner import Runner


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--matrix-journal", type=Path)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # A project's own settings may ask for these, but the parent has to see each test start, and
    # every column would write the same files.
    overrides = {"numprocesses": 0, "xmlpath": None, "unigpu_json": None, "unigpu_html": None}
    vars(config.option).update(overrides)
    return (yield)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Child(runner_of(config), config.option.matrix_journal))


class _Child(Recorder):
    def __init__(self, runner: Runner, journal: Path) -> None:
        super().__init__(runner.device_columns, self._send)
        (self._column,) = runner.device_columns
        self._runner = runner
        runner.sinks.append(self._send)
        self._journal = Journal(journal)
        self._output = os.dup(1)
        self._unusable = False

    def _send(self, part: ColumnReport) -> None:
        self._unusable |= part.state != "ran" and not part.compile_only
        self._journal.write("part", asdict(part))

    def _row(self, item: pytest.Item) -> str:
        return row_of(item.nodeid, self._column.name) or item.nodeid

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        if reason := absence(self._column):
            self._send(self._column.report(state="absent", reason=reason))
            return True
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        tried = {value[0] for kind, value in self._journal.read_new() if kind == "started"}
        items[:] = [item for item in items if takes_device(item) and self._row(item) not in tried]
        self._journal.write("collected", len(items))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._journal.write("started", [self._row(item), os.fstat(self._output).st_size])
        result = yield
        self._journal.write("finished", os.fstat(self._output).st_size)
        if self._unusable or self._runner.lost_in:
            item.session.shouldstop = "the device cannot be used"
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Generator[None, tuple[str, ...], tuple[str, ...]]:
        """Keeps pytest's progress letters out of the output, which then holds only the tests'."""
        return (yield)[0], "", ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._journal.write("done", [int(exitstatus), bool(self._runner.lost_in)])
