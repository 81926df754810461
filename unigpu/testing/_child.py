"""The pytest plugin of the child process that runs one column."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from _unigpu_pytest import plugin
from _unigpu_pytest.flags import FLAGS
from unigpu.testing._columns import absence
from unigpu.testing._items import column_of, row_of, takes_device
from unigpu.testing._journal import Journal
from unigpu.testing._plan import Plan
from unigpu.testing._report import ColumnReport, read_column
from unigpu.testing._session import Session


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.addoption("--matrix-journal", type=Path)
    parser.addoption("--matrix-plan", type=Plan.from_json)
    parser.addoption("--matrix-known", type=lambda text: read_column(json.loads(text)))
    parser.addoption("--matrix-last-path")
    if not pluginmanager.is_registered(plugin):  # The project may have turned it off.
        pluginmanager.unblock("unigpu")
        pluginmanager.register(plugin, "unigpu")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    option = early_config.known_args_namespace
    if option.matrix_last_path:
        sys.path.append(option.matrix_last_path)
    session = Session(early_config, option.matrix_plan, option.matrix_known)
    early_config.pluginmanager.register(_Child(session, Journal(option.matrix_journal)))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # A project's own settings may ask for these, but the parent has to see each test start, there
    # is no terminal, and every column would write the same files.
    overrides = {"numprocesses": 0, "looponfail": False, "usepdb": False, "xmlpath": None}
    vars(config.option).update(overrides)
    vars(config.option).update({f"unigpu_{name.replace('-', '_')}": None for name in FLAGS})
    return (yield)


class _Child:
    def __init__(self, session: Session, journal: Journal) -> None:
        self._runner = session.runner
        (self._column,) = self._runner.device_columns
        session.recorder.listeners.append(self._send)
        self._journal = journal
        earlier = journal.read_new()
        self._tried = Counter(value[0] for kind, value in earlier if kind == "started")
        self._fatal_files = {value for kind, value in earlier if kind == "fatal"}
        self._output = -1
        self._unusable = False

    def _send(self, part: ColumnReport) -> None:
        self._unusable |= part.state != "ran" and not part.compile_only
        self._journal.write("part", asdict(part))

    def _output_size(self) -> int:
        return os.fstat(self._output).st_size

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._output = os.dup(1)
        plugin.runner_of(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        if reason := absence(self._column):
            self._send(self._column.report(state="absent", reason=reason))
            return True
        return None

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_skip_fatal_files(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if isinstance(collector, pytest.File) and row_of(collector) in self._fatal_files:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not isinstance(collector, pytest.File):
            return (yield)
        self._journal.write("importing", [row_of(collector), self._output_size()])
        report = yield
        if self._runner.lost_in:  # The parent goes on in a new process, without this file.
            pytest.exit(f"the device was lost\n{report.longreprtext}")
        self._journal.write("importing", [None, self._output_size()])
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Here, since the project's plugins are now done with choosing and ordering the tests."""
        left = []
        for item in session.items:
            if self._tried[row_of(item)]:
                self._tried[row_of(item)] -= 1
            elif column_of(item) or takes_device(item):
                left.append(item)
        session.items[:] = left
        self._journal.write("collected", len(left))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._journal.write("started", [row_of(item), self._output_size()])
        result = yield
        self._journal.write("finished", self._output_size())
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
