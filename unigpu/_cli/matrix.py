"""`unigpu matrix`: runs tests on every backend, or merges such runs."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
from pathlib import Path

from _unigpu_pytest.flags import FLAGS
from unigpu.backend.errors import UnavailableError
from unigpu.backend.specs import parse_spec
from unigpu.testing import _coverage, _report, _summary
from unigpu.testing._columns import covers
from unigpu.testing._matrix import run_matrix
from unigpu.testing._output import Files
from unigpu.testing._plan import Plan
from unigpu.testing._report import ColumnReport, Report
from unigpu.testing._table import to_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "unigpu matrix [OPTION...] [PATH...] [-- PYTEST_ARGUMENT...]"
    parser.description = (
        "Runs each test that takes the pytest fixture unigpu_device, or with --all-tests or "
        "--cupy every test, once for each backend, in child processes, and prints a table of "
        "tests by backend. An absent backend is skipped, with its reason. Whatever follows -- "
        "goes to pytest."
    )
    parser.epilog = "The exit status is 1 if a test failed or a column is broken."
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        help="tests to run (default: the conformance suite; with --all-tests or --cupy, what "
        "pytest finds)",
    )
    for name, settings in FLAGS.items():
        parser.add_argument(f"--{name}", **settings)
    parser.add_argument(
        "--merge",
        metavar="FILE",
        type=Path,
        nargs="+",
        help="run nothing, and show these saved JSON reports side by side",
    )
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=_positive,
        help="columns to run at once (default: 1, or for the conformance suite one for each core)",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_positive,
        help="fail a test that takes longer, and go on with the next (default: no limit)",
    )
    parser.add_argument(
        "--kernel-coverage",
        metavar="FILE",
        type=Path,
        help="save the kernel lines that ran on cpu in lcov's format, and print a summary",
    )
    parser.add_argument(
        "--verbose",
        action="store_true",
        help="give each test a row, also in the files in which nothing failed",
    )


def run(arguments: argparse.Namespace) -> int:
    files = Files(arguments.json, arguments.html, arguments.kernel_coverage)
    with (
        _coverage.recording() if arguments.kernel_coverage else contextlib.nullcontext() as coverage
    ):
        report, interrupted = (_merge(arguments), False) if arguments.merge else _run(arguments)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    try:
        files.save(report, coverage)
    finally:
        if coverage is not None:
            print(_summary.printable(f"{_coverage.TITLE}\n{_coverage.to_text(coverage)}\n"))
        print(to_text(report, colour, arguments.verbose), end="")
    if interrupted:
        raise KeyboardInterrupt
    return int(any(column.failed for column in report))


def _run(arguments: argparse.Namespace) -> tuple[Report, bool]:
    plan = Plan.from_flags(arguments)
    for path in arguments.paths:
        if not Path(path.partition("::")[0]).exists():
            raise ValueError(f"there is no file or folder {path}")
    if any(argument.startswith(("--junitxml", "--junit-xml")) for argument in arguments.passed_on):
        raise ValueError("for JUnit XML run pytest itself, which takes these flags as --unigpu-...")
    if importlib.util.find_spec("pytest") is None:
        raise UnavailableError("running tests needs pytest: pip install pytest")
    is_conformance = not arguments.paths and not plan.all_tests
    jobs = arguments.jobs or (len(os.sched_getaffinity(0)) if is_conformance else 1)
    return run_matrix(
        plan, arguments.paths, arguments.passed_on, jobs=jobs, timeout_s=arguments.timeout
    )


def _merge(arguments: argparse.Namespace) -> Report:
    for_a_run = (
        "paths",
        "backends",
        "compile_for",
        "all_tests",
        "cupy",
        "jobs",
        "timeout",
        "kernel_coverage",
    )
    if arguments.passed_on or any(getattr(arguments, name) for name in for_a_run):
        raise ValueError(
            "--merge runs no tests: it goes only with --require, --json, --html and --verbose"
        )
    report = _report.merge(_report.load(path) for path in arguments.merge)
    ran = [column for column in report if _ran_a_test(column)]
    for required in parse_spec(arguments.require) if arguments.require else ():
        if not any(covers(required, spec) for column in ran for spec in parse_spec(column.name)):
            reason = "it is required, and it ran in none of the reports"
            missing = ColumnReport(str(required), state="broken", reason=reason)
            report = _report.merge([report, [missing]])
    return report


def _ran_a_test(column: ColumnReport) -> bool:
    outcomes = {result.outcome for result in column.results.values()}
    return column.state == "ran" and not column.compile_only and not outcomes <= {"skipped"}


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0 and below 10**9")
    return int(text)
