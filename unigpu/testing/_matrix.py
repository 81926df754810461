"""Runs columns in child processes. This process itself never touches a driver."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import unigpu
from unigpu.testing._column_run import ColumnRun, Invocation
from unigpu.testing._plan import Plan
from unigpu.testing._progress import Progress
from unigpu.testing._report import ColumnReport, Report

_POLL_INTERVAL_S = 0.1


def run_matrix(
    plan: Plan,
    paths: Sequence[str],
    pytest_arguments: Sequence[str],
    *,
    jobs: int,
    timeout_s: float | None,
) -> tuple[Report, bool]:
    """Runs the tests in `paths`, `jobs` columns at a time.

    With no path it is the conformance suite or, if the plan is for all tests, pytest's choice.
    Returns the report, and whether Ctrl-C cut it short.
    """
    report = {column.name: column.report() for column in plan.columns}
    with tempfile.TemporaryDirectory(prefix="unigpu-matrix-") as folder:
        if plan.all_tests:
            # A fresh checkout is often not installed. Last, so that it hides no installed build.
            pytest_arguments = [f"--matrix-last-path={Path.cwd()}", *pytest_arguments]
        elif not paths:
            paths = _conformance_arguments(Path(folder))
        # The current folder comes first in the path only if that is where unigpu itself came from.
        from_here = Path(unigpu.__file__).parents[1] == Path.cwd()
        invocation = Invocation([*pytest_arguments, *paths], os.environ, Path.cwd(), from_here)
        with column_runs(plan, invocation, report, timeout_s) as runs:
            interrupted = _drive_with_progress(runs, jobs)
    return list(report.values()), interrupted


@contextlib.contextmanager
def column_runs(
    plan: Plan, invocation: Invocation, report: dict[str, ColumnReport], timeout_s: float | None
) -> Iterator[list[ColumnRun]]:
    """A run for each device's column. No process of theirs outlives the block."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_unwinding_at_signals())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="unigpu-columns-")))
        runs = [
            ColumnRun(column, plan, invocation, report, folder / str(number), timeout_s)
            for number, column in enumerate(plan.devices)
        ]
        for run in runs:
            stack.callback(run.interrupt)
        yield runs


@contextlib.contextmanager
def _unwinding_at_signals() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into `KeyboardInterrupt`. The children have process groups of their
    own, so such a signal misses them, and only our cleanup can end them."""
    ours = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        ours = []

    is_unwinding = False

    def interrupt(number: int, frame: object) -> None:
        # `timeout` sends its signal twice, and the second can arrive inside this handler.
        nonlocal is_unwinding
        if is_unwinding:
            return
        is_unwinding = True
        for each in ours:  # For good, since the report has yet to be saved.
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in ours:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in () if is_unwinding else ours:
            signal.signal(number, signal.SIG_DFL)


def drive(runs: list[ColumnRun], jobs: int) -> Iterator[None]:
    """Takes the runs to their end, and yields after each round of polling them."""
    while unfinished := [run for run in runs if not run.finished]:
        for run in unfinished[:jobs]:
            run.poll()
        yield
        time.sleep(_POLL_INTERVAL_S)


def _conformance_arguments(folder: Path) -> list[str]:
    """Keeps out the settings and conftest files of whatever project the package lies in."""
    suite = Path(__file__).with_name("conformance")
    settings = folder / "pytest.ini"
    settings.write_text("[pytest]\n")
    return [
        *("-c", str(settings), f"--rootdir={suite}", f"--confcutdir={suite}"),
        *("--import-mode=importlib", "-p", "no:cacheprovider", str(suite)),
    ]


def _drive_with_progress(runs: list[ColumnRun], jobs: int) -> bool:
    progress = Progress(runs, sys.stderr)
    try:
        for _ in drive(runs, jobs):
            progress.update()
    except KeyboardInterrupt:
        return True
    finally:
        progress.close()
    return False
