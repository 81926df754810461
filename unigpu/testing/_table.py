"""A report as text for a terminal."""

from __future__ import annotations

from unigpu.testing import _summary
from unigpu.testing._report import Report, clip

_LOGS_SHOWN = 10
_LOG_CHARACTERS_SHOWN = 4000
_WIDEST_ALIGNED_NAME = 72
_ANSI_COLOURS = {"failed": "1;31", "passed": "32", "compiled": "36", "xfailed": "33"}


def to_text(report: Report, colour: bool = False) -> str:
    """The failures' logs, the table, a line for each column and the verdict."""
    parts = [_failures(report), _table(report, colour), _legend(report)]
    parts.append(_paint(*_summary.verdict(report), colour))
    return "\n\n".join(filter(None, parts)) + "\n"


def _failures(report: Report) -> str:
    failures = [
        (label, test, result.log)
        for label, column in zip(_summary.labels(report), report, strict=True)
        for test, result in column.results.items()
        if result.outcome == "failed"
    ]
    blocks = [
        f"---- {test} on {label} ----\n{clip(log, _LOG_CHARACTERS_SHOWN).rstrip()}"
        for label, test, log in failures[:_LOGS_SHOWN]
    ]
    if rest := failures[_LOGS_SHOWN:]:
        names = [f"  {test} on {label}" for label, test, _ in rest]
        blocks.append("\n".join(["Also failed (--html and --json keep every log):", *names]))
    return _summary.printable("\n\n".join(blocks))


def _table(report: Report, colour: bool) -> str:
    files = _summary.rows(report)
    if not files:
        return ""
    header = [("", [("", _summary.printable(label)) for label in _summary.labels(report)])]
    if any(column.compile_only for column in report):
        header.append(("", [("", "compile-only" if c.compile_only else "") for c in report]))
    body: list[tuple[str, list[tuple[str, str]]]] = []
    for file, functions in files.items():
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
    return _summary.printable("\n".join(lines))


def _paint(outcome: str, text: str, colour: bool) -> str:
    text = _summary.printable(text)
    code = _ANSI_COLOURS.get(outcome) if colour else None
    return f"\x1b[{code}m{text}\x1b[0m" if code else text
