"""A report as text for a terminal."""

from __future__ import annotations

import textwrap

from unigpu.testing import _explanations, _summary
from unigpu.testing._report import Report, Result, clip

_LOGS_SHOWN = 10
_LOG_CHARACTERS_SHOWN = 4000
_ERROR_CHARACTERS_SHOWN = 160
_WIDEST_ALIGNED_NAME = 72
_SEE_FINDINGS = "The checker found a bug in this test, which is explained at the top."
_ANSI_COLOURS = {"failed": "1;31", "passed": "32", "compiled": "36", "xfailed": "33"}


def to_text(report: Report, colour: bool = False, verbose: bool = False) -> str:
    """The checker's findings, the failures' logs, the table, a line for each column, the verdict.

    A file in which nothing failed has one row, unless `verbose`.
    """
    findings = _explanations.findings(report)
    before = [
        findings and f"==== {_explanations.FINDINGS_TITLE} ====\n{findings}",
        _failures(report),
    ]
    after = [
        _legend(report),
        _explanations.skips(report),
        _explanations.allowed(report),
        _explanations.warnings(report),
        _explanations.advice(report),
    ]
    parts = [
        *map(_summary.printable, before),
        _table(report, colour, verbose),
        *map(_summary.printable, after),
        _paint(*_summary.verdict(report), colour),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _failures(report: Report) -> str:
    """A test that fails with the same error in several columns is shown once."""
    failures: dict[tuple[str, str], tuple[list[str], Result]] = {}
    for label, column in _summary.labelled(report):
        for test, result in column.results.items():
            if result.outcome == "failed":
                key = test, _summary.last_error(result.log)
                labels, _ = failures.setdefault(key, ([], result))
                labels.append(label)
    # The few logs go first to errors that differ, since one cause often fails many tests.
    first_with = {error: test for test, error in reversed(failures)}
    ranked = sorted(failures, key=lambda key: first_with[key[1]] != key[0])
    shown = set(ranked[:_LOGS_SHOWN])
    explained = {test for c in report for test, result in c.results.items() if result.findings}
    blocks, names = [], []
    for (test, error), (labels, result) in failures.items():
        name = f"{test} on {', '.join(labels)}"
        if (test, error) in shown:
            log = clip(result.log, _LOG_CHARACTERS_SHOWN).rstrip()
            note = f"\n{_SEE_FINDINGS}" if test in explained and not result.findings else ""
            blocks.append(f"---- {name} ----\n{log}{note}")
        else:
            names.append(f"  {name}: {textwrap.shorten(error, _ERROR_CHARACTERS_SHOWN)}")
    if names:
        blocks.append("\n".join(["Also failed (--html and --json keep every log):", *names]))
    return "\n\n".join(blocks)


def _table(report: Report, colour: bool, verbose: bool) -> str:
    files = _summary.rows(report)
    if not files:
        return ""
    header = [("", [("", _summary.printable(label)) for label in _summary.labels(report)])]
    if any(column.compile_only for column in report):
        header.append(("", [("", "compile-only" if c.compile_only else "") for c in report]))
    body: list[tuple[str, list[tuple[str, str]]]] = []
    for file, functions in files.items():
        every_test = [test for tests in functions.values() for test in tests]
        if not verbose and not _summary.any_failed(report, every_test):
            cells = [_summary.cell(column, every_test) for column in report]
            body.append((_summary.printable(file), cells))
            continue
        body.append((_summary.printable(file), []))
        body += [
            (_summary.printable(f"  {name}"), [_summary.cell(column, tests) for column in report])
            for name, tests in functions.items()
        ]
    lines = header + body + (header if len(body) > 40 else [])
    first = min(max(len(name) for name, cells in lines if cells), _WIDEST_ALIGNED_NAME)
    widths = [max(len(cells[i][1]) for _, cells in lines if cells) for i in range(len(report))]

    def line(name: str, cells: list[tuple[str, str]]) -> str:
        start = name.ljust(first) if len(name) <= first or not cells else f"{name}\n{'':{first}}"
        painted = [
            _paint(outcome, text, colour) + " " * (width - len(text))
            for (outcome, text), width in zip(cells, widths, strict=False)
        ]
        return "  ".join([start, *painted]).rstrip()

    return "\n".join(line(name, cells) for name, cells in lines)


def _legend(report: Report) -> str:
    labels = _summary.labels(report)
    width = max(map(len, labels)) + 2
    several_hosts = len({column.host for column in report}) > 1
    lines = []
    for label, column in zip(labels, report, strict=True):
        notes = [_summary.hardware(column), f"on {column.host}" if several_hosts else ""]
        text = _summary.status(column)
        if any(notes):
            text += f" ({', '.join(filter(None, notes))})"
        lines.append(label.ljust(width) + text.replace("\n", "\n" + " " * width))
    return "\n".join(lines)


def _paint(outcome: str, text: str, colour: bool) -> str:
    text = _summary.printable(text)
    code = _ANSI_COLOURS.get(outcome) if colour else None
    return f"\x1b[{code}m{text}\x1b[0m" if code else text
