"""The pytest hooks round each test that runs in a column."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import asdict
from typing import Any, NoReturn

import pytest

from unigpu import _allowing, _selection
from unigpu._runtime.device import Device
from unigpu.backend.errors import DeviceLostError, Error
from unigpu.testing._columns import Column, absence
from unigpu.testing._findings import findings_in, warn_of_caught
from unigpu.testing._items import COLUMN_OF_EVERY_TEST, column_of, row_of, takes_device
from unigpu.testing._report import ColumnReport, read_column

_MOST_PENDING_ERRORS = 100
_UNWAITED = "The test queued this work, and did not wait for it."


class Runner:
    """Opens each column's device, skips what it cannot run, and waits for it after each test."""

    def __init__(
        self, device_columns: list[Column], record: Callable[[ColumnReport], None], *, cupy: bool
    ) -> None:
        self._cupy = cupy
        self.device_columns = device_columns
        self.lost_in: dict[Column, str] = {}
        """For each column whose device is lost, the test in which that happened."""
        self._record = record
        """Is called for a broken column that has not made any test fail."""
        self._reported: dict[str, ColumnReport] = {}
        self._unnoticed: list[ColumnReport] = []
        self._devices: dict[Column, Device] = {}
        self._states: dict[Column, ColumnReport] = {}
        self._failed = False
        self._unwaited: list[Exception] = []
        """The errors of the work that the running test did not wait for."""
        self._counted: Counter[str] = Counter()
        self._shown: set[str] = set()
        """The findings that have made a test fail."""

    def device(self, column: Column) -> Device:
        """Skips the test if the backend is absent, and fails it if the device will not open."""
        state = self._state(column)
        if state.state == "absent":
            pytest.skip(f"{column.name} is absent: {state.reason}")
        if state.state == "broken":
            pytest.fail(state.reason, pytrace=False)
        return self._devices[column]

    def _state(self, column: Column) -> ColumnReport:
        was_forked = column in self._devices and self._devices[column]._context.inherited
        if column not in self._states or was_forked:  # pytest-forked does that.
            self._devices.pop(column, None)
            self._states[column] = self._open(column)
        return self._states[column]

    def _open(self, column: Column) -> ColumnReport:
        if reason := absence(column):
            return column.report(state="absent", reason=reason)
        try:
            device = self._devices[column] = _selection.device(column.name)
        except Exception as error:
            return column.report(state="broken", reason=f"{type(error).__name__}: {error}")
        return column.report(device=device.name, target=device.target)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Work that was queued at import counts for the file, and not for the first test."""
        report = yield
        column = collector.config.stash.get(COLUMN_OF_EVERY_TEST, None)
        errors: list[Exception] = []
        if column and os.environ.get("UNIGPU_BACKEND") != column.name:
            self._restore_backend(column)
        # Opening a device here would come before a later conftest.py has configured it.
        if column and _selection._state.devices and self._state(column).state == "ran":
            errors = self._drain(column, collector.nodeid)
        if errors and not report.failed:
            report.outcome, report.result = "failed", []
            report.longrepr = f"Work that was queued at import failed.\n{_describe(errors)}"
        if not report.passed:
            raised = getattr(getattr(report, "call", None), "excinfo", None)
            report.__dict__["unigpu_row"] = row_of(collector)
            report.__dict__["unigpu_findings"] = self._findings(
                report, [raised and raised.value, *errors]
            )
        return report

    def _restore_backend(self, column: Column) -> None:
        """Undoes a project's own setting of UNIGPU_BACKEND. If it has already opened that device,
        the column is broken, since its tests would run there under this column's name."""
        chosen = os.environ.get("UNIGPU_BACKEND")
        os.environ["UNIGPU_BACKEND"] = column.name
        opened = list(_selection._state.devices.values())
        if opened and self._state(column).state == "ran" and opened != [self._devices[column]]:
            reason = (
                f"the project set UNIGPU_BACKEND to {chosen!r} at import, and opened that device. "
                "Let it use os.environ.setdefault."
            )
            self._states[column] = column.report(state="broken", reason=reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._failed, self._unwaited = False, []
        with pytest.MonkeyPatch.context() as patch:
            if column := column_of(item):
                # Through the environment, the test's threads and child processes follow as well.
                patch.setenv("UNIGPU_BACKEND", column.name)
            return (yield)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        column = column_of(item)
        if column is None:
            return
        device = self.device(column)
        if column in self.lost_in:
            pytest.fail(
                f"a kernel fault in {self.lost_in[column]} left {column.name} unusable in this "
                "process. `unigpu matrix` goes on in a new one.",
                pytrace=False,
            )
        for marker in item.iter_markers("unigpu_requires"):
            if marker.kwargs or not marker.args or not all(isinstance(a, str) for a in marker.args):
                pytest.fail('write unigpu_requires("capability", ...)', pytrace=False)
            if missing := [name for name in marker.args if not device.supports(name)]:
                pytest.skip(f"{column.name} lacks {', '.join(missing)}")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if column := column_of(item):
            self._unwaited += self._drain(column, item.nodeid)
        if self._unwaited:
            _raise_unwaited(self._unwaited[0])

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        finally:
            # Even a skipped test tears down the fixtures that it is the last to share.
            if (column := column_of(item)) and self._state(column).state == "ran":
                self._unwaited += self._drain(column, item.nodeid)
            if self._unwaited and self._failed:
                # Often the cause of the failure, which would otherwise hide it.
                item.add_report_section("teardown", "device errors", _describe(self._unwaited))
        # This includes errors from the call, which pytest drops if a `TestCase` has skipped itself.
        if self._unwaited and not self._failed:
            _raise_unwaited(self._unwaited[0])
        if self._cupy:
            warn_of_caught(item, {*self._shown, *findings_in(self._unwaited)})

    def _findings(
        self, report: pytest.TestReport | pytest.CollectReport, errors: list[BaseException | None]
    ) -> list[str]:
        findings = findings_in(errors)
        if report.failed or hasattr(report, "wasxfail"):
            self._shown.update(findings)
        return findings

    def _drain(self, column: Column, nodeid: str) -> list[Exception]:
        """Takes every error that the test left queued, so that none is blamed on the next."""
        errors: list[Exception] = []
        while column not in self.lost_in and len(errors) < _MOST_PENDING_ERRORS:
            try:
                self._devices[column].synchronize()
                break
            except DeviceLostError as error:
                self.lost_in[column] = nodeid
                errors.append(error)
            except (Error, IndexError) as error:
                errors.append(error)
        return errors

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._failed |= call.excinfo is not None and not report.skipped
        self._failed |= hasattr(report, "wasxfail")
        # Plain values in an attribute survive the trip from an xdist worker.
        report.__dict__["unigpu_row"] = row_of(item)
        raised = call.excinfo.value if call.excinfo else None
        if findings := self._findings(report, [raised, *self._unwaited]):
            report.__dict__["unigpu_findings"] = findings
        self._unwaited = [error for error in self._unwaited if error is not raised]
        # Findings that were allowed at import are counted with the first test.
        if allowed := _allowing.allowed - self._counted:
            report.__dict__["unigpu_allowed"] = dict(allowed)
        self._counted = _allowing.allowed.copy()
        if column := column_of(item):
            report.__dict__["unigpu_column"] = asdict(self._state(column))
        elif takes_device(item) and report.failed:
            report.__dict__["unigpu_fails_every_column"] = True
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "unigpu_column"):
            state = read_column(report.unigpu_column)
            if state.state == "broken" or state.name not in self._reported:
                self._reported[state.name] = state

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """A device that will not open fails the run, even if all its tests skip or may fail."""
        config = session.config
        is_clean = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if is_clean and not config.option.collectonly and not hasattr(config, "workerinput"):
            for column in self.device_columns:
                if column.required and column.name not in self._reported:
                    self._reported[column.name] = self._state(column)
            self._unnoticed = [s for s in self._reported.values() if s.state == "broken"]
        for state in self._unnoticed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._record(state)
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for state in self._unnoticed:
            terminalreporter.write_line(f"FAILED column {state.name} - {state.reason}", red=True)


def _raise_unwaited(error: Exception) -> NoReturn:
    if _UNWAITED not in getattr(error, "__notes__", ()):
        error.add_note(_UNWAITED)
    raise error.with_traceback(None)  # It would show only our own wait.


def _describe(errors: list[Exception]) -> str:
    return "\n".join(dict.fromkeys(f"{type(error).__name__}: {error}" for error in errors))
