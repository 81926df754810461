"""The results of a test matrix, and the JSON file that stores them."""

from __future__ import annotations

import json
import platform
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import unigpu

FORMAT = "unigpu-matrix"
FORMAT_VERSION = 1
"""Goes up only when an older reader would misread a file. Readers ignore fields they lack."""

MAX_REPORT_BYTES = 256 << 20
MAX_COLUMNS = 256
MAX_LOG_CHARACTERS = 20_000

OUTCOMES = ("failed", "passed", "compiled", "xfailed", "skipped")
"""From the one that matters most: where results are summed up, the first of them shows."""
STATES = ("ran", "absent", "broken")
STAND_IN = "stand-in"

_T = TypeVar("_T")


@dataclass(frozen=True)
class Result:
    """One test in one column. `log` explains a failure or a skip, and may be cut short.

    `findings` are the checker's explanations, which are always kept whole.
    """

    outcome: str
    seconds: float = 0.0
    log: str = ""
    findings: list[str] = field(default_factory=list)


@dataclass
class ColumnReport:
    """One column. It is `broken`, for `reason`, if it could not start or did not finish.

    `cupy` is the version of the real CuPy, or `STAND_IN`, if the run provided one.
    `allowed` counts the findings that rules allowed, by the narrowest rule for each.
    """

    name: str
    compile_only: bool = False
    state: str = "ran"
    reason: str = ""
    device: str = ""
    target: str = ""
    host: str = field(default_factory=platform.node)
    started: str = field(default_factory=lambda: time.strftime("%FT%TZ", time.gmtime()))
    unigpu_version: str = unigpu.__version__
    cupy: str = ""
    warnings: list[str] = field(default_factory=list)
    allowed: dict[str, int] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.state == "broken" or any(r.outcome == "failed" for r in self.results.values())

    def absorb(self, part: ColumnReport) -> None:
        """Adds what a later part of the same run says about this column."""
        if STATES.index(part.state) > STATES.index(self.state):
            self.state, self.reason = part.state, part.reason
        self.device = self.device or part.device
        self.target = self.target or part.target
        self.cupy = self.cupy or part.cupy
        self.warnings += [warning for warning in part.warnings if warning not in self.warnings]
        for rule, count in part.allowed.items():
            self.allowed[rule] = self.allowed.get(rule, 0) + count
        for test, result in part.results.items():
            self.results[test] = combine([self.results.get(test, result), result])


Report = list[ColumnReport]


def clip(log: str, limit: int = MAX_LOG_CHARACTERS) -> str:
    """Shortens a log from the middle, since its two ends say the most."""
    if len(log) <= limit:
        return log
    half = limit // 2
    return f"{log[:half]}\n[{len(log) - 2 * half:,} characters left out]\n{log[-half:]}"


def combine(results: Iterable[Result]) -> Result:
    """The result that matters most."""
    return min(results, key=lambda result: OUTCOMES.index(result.outcome))


def merge(reports: Iterable[Report]) -> Report:
    """Sets reports side by side. It drops exact copies of a column, and an absent column if another
    report has one of that name."""
    columns: Report = []
    for report in reports:
        columns += [column for column in report if column not in columns]
    _check_column_count(columns)
    present = {column.name for column in columns if column.state != "absent"}
    merged = []
    for column in columns:
        if column.state != "absent" or column.name not in present:
            merged.append(column)
            present.add(column.name)
    order = list(dict.fromkeys(column.name for column in columns))
    return sorted(merged, key=lambda column: order.index(column.name))


def to_json(report: Report) -> str:
    """The text of a report file. Logs are cut short if `load` would else refuse it."""
    text = _dump(report)
    return text if len(text) <= MAX_REPORT_BYTES else _dump(list(map(_with_short_logs, report)))


def load(path: Path) -> Report:
    """Reads a report file. Raises `OSError`, or `ValueError` for contents that are not one."""
    try:
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise ValueError(f"it is above the limit of {MAX_REPORT_BYTES >> 20} MiB")
        with path.open("rb") as file:
            return from_json(file.read(MAX_REPORT_BYTES))
    except ValueError as error:
        raise ValueError(f"cannot read the report {path}: {error}") from None


def from_json(text: str | bytes) -> Report:
    """The inverse of `to_json`. Raises `ValueError`."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError("it was not written by `unigpu matrix --json`")
    version = _field(data, "version", int)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, and this unigpu reads version {FORMAT_VERSION}. "
            "Upgrade unigpu."
        )
    columns = _field(data, "columns", list)
    _check_column_count(columns)
    return [read_column(column) for column in columns]


def _dump(report: Report) -> str:
    columns = [asdict(column) for column in report]
    data = {"format": FORMAT, "version": FORMAT_VERSION, "columns": columns}
    return json.dumps(data, indent=1) + "\n"


def _with_short_logs(column: ColumnReport) -> ColumnReport:
    results = {test: replace(r, log=clip(r.log, 200)) for test, r in column.results.items()}
    return replace(column, results=results)


def _check_column_count(columns: list[Any]) -> None:
    if not 1 <= len(columns) <= MAX_COLUMNS:
        raise ValueError(f"a report has 1 to {MAX_COLUMNS} columns, not {len(columns)}")


def read_column(data: object) -> ColumnReport:
    """The inverse of `dataclasses.asdict`. Raises `ValueError`."""
    texts = ("name", "reason", "device", "target", "host", "started", "unigpu_version")
    return ColumnReport(
        **{name: _field(data, name, str) for name in texts},
        compile_only=_field(data, "compile_only", bool),
        state=_choice(data, "state", STATES),
        cupy=_field(data, "cupy", str, missing=""),
        warnings=_texts(data, "warnings"),
        allowed=_counts(data, "allowed"),
        results={test: _read_result(r) for test, r in _field(data, "results", dict).items()},
    )


def _read_result(data: object) -> Result:
    outcome = _choice(data, "outcome", OUTCOMES)
    seconds = data.get("seconds") if isinstance(data, dict) else None
    if not isinstance(seconds, int | float) or not 0 <= seconds < 1e12:
        raise ValueError("the field 'seconds' is missing or is not a duration")
    return Result(outcome, float(seconds), _field(data, "log", str), _texts(data, "findings"))


def _field(data: object, name: str, kind: type[_T], missing: _T | None = None) -> _T:
    """`missing` is the value of a field that the first release did not write."""
    value = data.get(name, missing) if isinstance(data, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"the field {name!r} is missing or is not of type {kind.__name__}")
    return value


def _texts(data: object, name: str) -> list[str]:
    texts = _field(data, name, list, missing=[])
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"the field {name!r} is not a list of strings")
    return texts


def _counts(data: object, name: str) -> dict[str, int]:
    counts = _field(data, name, dict, missing={})
    if not all(isinstance(count, int) and 0 <= count < 1 << 63 for count in counts.values()):
        raise ValueError(f"the field {name!r} holds something that is not a count")
    return counts


def _choice(data: object, name: str, choices: tuple[str, ...]) -> str:
    value = _field(data, name, str)
    if value not in choices:
        raise ValueError(f"the field {name!r} is {value[:40]!r}, not one of {', '.join(choices)}")
    return value
