"""What the table and the web page both say about a report."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from unigpu.testing._report import OUTCOMES, STAND_IN, ColumnReport, Report, Result

_WORDS = {
    "failed": "FAIL",
    "passed": "pass",
    "compiled": "compiled",
    "xfailed": "xfail",
    "skipped": "skip",
}


def labels(report: Report) -> list[str]:
    """A heading for each column. Those that share a name, after a merge, are numbered."""
    totals = Counter(column.name for column in report)
    seen: Counter[str] = Counter()
    headings = []
    for column in report:
        seen[column.name] += 1
        headings.append(column.name + (f" #{seen[column.name]}" if totals[column.name] > 1 else ""))
    return headings


def labelled(report: Report) -> list[tuple[str, ColumnReport]]:
    """Each column with its heading."""
    return list(zip(labels(report), report, strict=True))


def rows(report: Report) -> dict[str, dict[str, list[str]]]:
    """The tests' ids, by file and then by function: one function's cases share a row."""
    files: dict[str, dict[str, list[str]]] = {}
    for test in dict.fromkeys(test for column in report for test in column.results):
        file, _, name = test.partition("::")
        function = name.partition("[")[0] or "(whole file)"
        files.setdefault(file, {}).setdefault(function, []).append(test)
    return files


def any_failed(report: Report, tests: list[str]) -> bool:
    results = (column.results.get(test) for column in report for test in tests)
    return any(result and result.outcome == "failed" for result in results)


def cell(column: ColumnReport, tests: list[str]) -> tuple[str, str]:
    """The outcome that sums up a row in a column, and its text, such as `FAIL 2/12`."""
    counts = Counter(column.results[test].outcome for test in tests if test in column.results)
    if not counts:
        return {"absent": ("skipped", "absent"), "broken": ("failed", "not run")}.get(
            column.state, ("skipped", "-")
        )
    outcome = min(counts, key=OUTCOMES.index)
    if len(tests) == 1:
        return outcome, _WORDS[outcome]
    if outcome == "failed":
        return outcome, f"{_WORDS[outcome]} {counts[outcome]}/{len(tests)}"
    return outcome, ", ".join(f"{_WORDS[name]} {counts[name]}" for name in OUTCOMES if counts[name])


def tally(results: Iterable[Result]) -> str:
    """Such as `2 failed, 40 passed`."""
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES if counts[outcome])


def status(column: ColumnReport) -> str:
    """What became of a column as a whole."""
    parts = [tally(column.results.values())]
    if allowed := sum(column.allowed.values()):
        parts.append(f"{allowed} finding{'s' * (allowed > 1)} allowed")
    if column.state != "ran":
        parts.append(f"{'absent' if column.state == 'absent' else 'BROKEN'}: {column.reason}")
    return "; ".join(filter(None, parts)) or "no results"


def hardware(column: ColumnReport) -> str:
    """What a column ran on, if it did."""
    if column.compile_only:
        return "compile-only: nothing was run"
    device = f"{column.device}, {column.target}" if column.device else ""
    return ", ".join(filter(None, [device, cupy(column)]))


def cupy(column: ColumnReport) -> str:
    """Which CuPy a column had, if the run provided one."""
    return {"": "", STAND_IN: "unigpu's stand-in for CuPy"}.get(column.cupy, f"CuPy {column.cupy}")


def verdict(report: Report) -> tuple[str, str]:
    """The outcome of the whole report, and a sentence that says it."""
    failed = [label for label, column in labelled(report) if column.failed]
    if failed:
        return "failed", f"FAILED in {', '.join(failed)}"
    ran = [
        label
        for label, column in labelled(report)
        if any(result.outcome == "passed" for result in column.results.values())
    ]
    return ("passed", f"Passed on {', '.join(ran)}") if ran else ("skipped", "No test ran")


def last_error(log: str) -> str:
    """How the last exception in pytest's traceback begins, or else the log."""
    exceptions = re.findall(r"^E .*(?:\nE(?: .*)?$)*", log, re.MULTILINE)
    if not exceptions:
        return log.partition("\n")[0]
    first, *rest = [line[1:].strip() for line in exceptions[-1].split("\n")]
    # NumPy's assertions begin their message on a later line.
    return " ".join([first, *list(filter(None, rest))[: first.endswith(":")]])


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey and a browser would hide."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
