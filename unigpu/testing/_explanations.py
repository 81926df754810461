"""The checker's findings, the warnings and the advice that go with a report."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable

from unigpu.testing import _summary
from unigpu.testing._report import ColumnReport, Report

FINDINGS_TITLE = "Found by the checker"
CAUGHT = "Something caught a CheckError, so it failed no test:"
_WARNINGS_SHOWN = 10
_SKIP_REASONS_SHOWN = 5


def findings(report: Report) -> str:
    """Each finding once and whole, with the tests that it came from."""
    places = _grouped(
        (finding, f"  in {test} on {label}")
        for label, column in _summary.labelled(report)
        for test, result in column.results.items()
        for finding in result.findings
    )
    return "\n\n".join("\n".join([finding, *where]) for finding, where in places.items())


def allowed(report: Report) -> str:
    """Every place whose findings were allowed, so that a wide rule hides nothing."""
    return "\n".join(
        f"Allowed on {label}: {rule}, {'once' if count == 1 else f'{count} times'}"
        for label, column in _summary.labelled(report)
        for rule, count in column.allowed.items()
    )


def warnings(report: Report, limit: int | None = _WARNINGS_SHOWN) -> str:
    """Each warning once, with its columns. Those that hold a finding come first, with no limit."""
    columns = _grouped(
        (warning, label)
        for label, column in _summary.labelled(report)
        for warning in column.warnings
    )
    lines = [f"Warning on {', '.join(labels)}: {text}" for text, labels in columns.items()]
    others = [line for line in lines if CAUGHT not in line]
    if limit is not None and len(others) > limit:
        others[limit:] = [f"{len(others) - limit} more warnings are in the JSON and HTML reports."]
    return "\n".join([*(line for line in lines if CAUGHT in line), *others])


def skips(report: Report) -> str:
    """Why CuPy tests were skipped: a project that finds no GPU often skips all of its kernels."""
    reasons: Counter[str] = Counter()
    for column in report:
        if column.cupy:
            reasons |= Counter(r.log for r in column.results.values() if r.outcome == "skipped")
    lines = [
        f"{count} skipped: {textwrap.shorten(reason, 200) or 'no reason was given'}"
        for reason, count in reasons.most_common(_SKIP_REASONS_SHOWN)
    ]
    return "\n".join(lines)


def advice(report: Report, flag_prefix: str = "--") -> str:
    """Suggests the checker for the tests that failed on a cpu column and did not run under it."""
    checked = [(column, _cpu_options(column)) for column in report]
    checked = [(column, options) for column, options in checked if options and "check" in options]
    wanted: dict[str, str] = {}
    for column in report:
        options = _cpu_options(column)
        if options is None or "check" in options:
            continue
        for test in _failed_tests(column):
            if not any(
                test in other.results
                and (others == options | {"check"} or other.results[test].outcome == "failed")
                for other, others in checked
            ):
                wanted.setdefault(test, "+".join(["cpu", "check", *sorted(options)]))
    if not wanted:
        return ""
    specs = ",".join(dict.fromkeys(wanted.values()))
    return (
        "A race or a stray access in a kernel gives a wrong answer with no message. "
        f"To look for one, use {flag_prefix}backends={specs}"
    )


def _cpu_options(column: ColumnReport) -> set[str] | None:
    backend, *options = (column.target or column.name).split("+")
    return set(options) if backend == "cpu" and not column.compile_only else None


def _failed_tests(column: ColumnReport) -> list[str]:
    """Without the files that could not be collected."""
    return [test for test, r in column.results.items() if r.outcome == "failed" and "::" in test]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
