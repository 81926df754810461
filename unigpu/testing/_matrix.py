"""Runs the columns of `unigpu matrix`. This process itself never touches a driver."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from unigpu.testing._column_run import ColumnRun
from unigpu.testing._columns import Column
from unigpu.testing._progress import Progress
from unigpu.testing._report import Report

_POLL_INTERVAL_S = 0.1


def run_matrix(
    columns: Sequence[Column],
    paths: Sequence[str],
    pytest_arguments: Sequence[str],
    *,
    jobs: int,
    timeout_s: float | None,
) -> tuple[Report, bool]:
    """Runs the tests in `paths`, or else the conformance suite, `jobs` columns at a time.

    Returns the report, and whether Ctrl-C cut it short.
    """
    report = {column.name: column.report() for column in columns}
    targets = ",".join(column.name for column in columns if column.compile_only)
    with tempfile.TemporaryDirectory(prefix="unigpu-matrix-") as temporary:
        folder = Path(temporary)
        arguments = [
            *("--unigpu-compile-for=", f"--unigpu-compile-for={targets}"),
            *pytest_arguments,
            *(paths or _conformance_arguments(folder)),
        ]
        runs = [
            ColumnRun(column, arguments, report, folder / str(number), timeout_s)
            for number, column in enumerate(columns)
            if not column.compile_only
        ]
        interrupted = _drive(runs, jobs)
    return list(report.values()), interrupted


def _conformance_arguments(folder: Path) -> list[str]:
    """Keeps out the settings and conftest files of whatever project the package lies in."""
    suite = Path(__file__).with_name("conformance")
    settings = folder / "pytest.ini"
    settings.write_text("[pytest]\n")
    return [
        *("-c", str(settings), f"--rootdir={suite}", f"--confcutdir={suite}"),
        *("--import-mode=importlib", "-p", "no:cacheprovider", str(suite)),
    ]


def _drive(runs: list[ColumnRun], jobs: int) -> bool:
    progress = Progress(runs, sys.stderr)
    try:
        while unfinished := [run for run in runs if not run.finished]:
            for run in unfinished[:jobs]:
                run.poll()
            progress.update()
            time.sleep(_POLL_INTERVAL_S)
    except KeyboardInterrupt:
        return True
    finally:
        for run in runs:
            run.interrupt()
        progress.close()
    return False
