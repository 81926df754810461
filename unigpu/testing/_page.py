"""A report as one web page, which has no script and loads nothing."""

from __future__ import annotations

import html
from pathlib import Path
from string import Template

from unigpu.testing import _coverage, _explanations, _summary
from unigpu.testing._report import ColumnReport, Report


def to_html(report: Report, coverage: _coverage.Coverage | None = None) -> str:
    """The page's text. All that comes from the report passes through `_escape`."""
    labels = _summary.labels(report)
    outcome, sentence = _summary.verdict(report)
    logs: list[str] = []
    bodies = [
        _file_section(file, functions, report, labels, logs)
        for file, functions in _summary.rows(report).items()
    ]
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.substitute(
        outcome=outcome,
        verdict=_escape(sentence),
        cards="\n".join(map(_card, labels, report)),
        findings=_section(_explanations.FINDINGS_TITLE, _explanations.findings(report)),
        allowed=_section("Allowed findings", _explanations.allowed(report)),
        coverage="" if coverage is None else _section(_coverage.TITLE, _coverage.to_text(coverage)),
        warnings=_section("Warnings", _explanations.warnings(report, limit=None)),
        advice=f"<p>{_escape(advice)}</p>" if (advice := _explanations.advice(report)) else "",
        headings="".join(map(_heading, labels, report)),
        bodies="\n".join(bodies),
        failures="\n".join(["<h2>Failures</h2>", *logs]) if logs else "",
        skips=_skips(report, labels),
    )


def _section(title: str, text: str) -> str:
    return f'<h2>{title}</h2><pre class="prose">{_escape(text)}</pre>' if text else ""


def _card(label: str, column: ColumnReport) -> str:
    outcome = "failed" if column.failed else _summary.cell(column, list(column.results))[0]
    origin = f"{column.host}, {column.started}, unigpu {column.unigpu_version}"
    return (
        f'<li class="{outcome}"><h3>{_escape(label)}</h3><p>{_escape(_summary.status(column))}</p>'
        f"<small>{_escape(_summary.hardware(column))}</small><small>{_escape(origin)}</small></li>"
    )


def _heading(label: str, column: ColumnReport) -> str:
    note = "<small>compile-only</small>" if column.compile_only else ""
    return f'<th scope="col">{_escape(label)}{note}</th>'


def _file_section(
    file: str, functions: dict[str, list[str]], report: Report, labels: list[str], logs: list[str]
) -> str:
    """One file's rows. Appends the logs that its cells link to."""
    lines = [f'<tbody><tr class="file"><th colspan="{len(report) + 1}">{_escape(file)}</th></tr>']
    for name, tests in functions.items():
        cells = []
        for label, column in zip(labels, report, strict=True):
            outcome, text = _summary.cell(column, tests)
            results = {test: column.results[test] for test in tests if test in column.results}
            failures = {test: r.log for test, r in results.items() if r.outcome == "failed"}
            if failures:
                text = f'<a href="#log{len(logs)}">{text}</a>'
            for test, log in failures.items():
                logs.append(
                    f'<details open id="log{len(logs)}"><summary>{_escape(test)} on '
                    f"<b>{_escape(label)}</b></summary><pre>{_escape(log)}</pre></details>"
                )
            cells.append(f'<td class="{outcome}">{text}</td>')
        lines.append(f'<tr><th scope="row">{_escape(name)}</th>{"".join(cells)}</tr>')
    return "\n".join([*lines, "</tbody>"])


def _skips(report: Report, labels: list[str]) -> str:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for label, column in zip(labels, report, strict=True):
        for test, result in column.results.items():
            if result.outcome in ("skipped", "xfailed"):
                by_reason.setdefault((label, result.log), []).append(test)
    blocks = []
    for (label, reason), tests in by_reason.items():
        listing = _escape("\n".join(tests))
        blocks.append(
            f"<details><summary>{len(tests)} on <b>{_escape(label)}</b>: {_escape(reason)}"
            f"</summary><pre>{listing}</pre></details>"
        )
    return "\n".join(["<h2>Skips and expected failures</h2>", *blocks]) if blocks else ""


def _escape(text: str) -> str:
    return html.escape(_summary.printable(text))
