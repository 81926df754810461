"""The column and the row of a pytest item."""

from __future__ import annotations

import os
import re

import pytest

from unigpu.testing._columns import Column

COLUMN_OF_EVERY_TEST = pytest.StashKey[Column]()
"""In the stash of pytest's config, if the whole process belongs to one column."""


def column_of(item: pytest.Item) -> Column | None:
    """The column that a test runs in, if any."""
    return _parameter(item) or item.config.stash.get(COLUMN_OF_EVERY_TEST, None)


def takes_device(item: pytest.Item) -> bool:
    """True also where pytest cannot repeat the test for each column, as in a `TestCase`."""
    return "unigpu_device" in getattr(item, "fixturenames", ())


def row_of(node: pytest.Item | pytest.Collector) -> str:
    """The id in the report, which is pytest's without the column. If one of the test's own cases
    is also called `cpu`, that part is kept."""
    column = _parameter(node)
    row = (column and without_column(node.nodeid, column.name)) or node.nodeid
    if node.path.is_relative_to(node.config.rootpath):
        return row
    # Outside its rootdir, pytest gives the tests of different files the same ids.
    _, separator, name = row.partition("::")
    return os.path.relpath(node.path, node.config.invocation_params.dir) + separator + name


def without_column(nodeid: str, column: str) -> str | None:
    """A test's id without its column, or None if the id does not name that column."""
    file, separator, name = nodeid.partition("::")
    function, _, case = name.partition("[")
    match = re.search(rf"(?:^|(?<=-)){re.escape(column)}(?=-|\](@.*)?$)", case)
    if match is None:
        return None
    before, after = case[: match.start()], case[match.end() :]
    case = before + after[1:] if after.startswith("-") else before[:-1] + after
    return file + separator + function + ("" if case == "]" else f"[{case}")


def with_column(row: str, column: str) -> str:
    """The inverse of `without_column`."""
    file, separator, name = row.partition("::")
    function, bracket, case = name.partition("[")
    return f"{file}{separator}{function}[{column}{f'-{case}' if bracket else ']'}"


def _parameter(node: pytest.Item | pytest.Collector) -> Column | None:
    callspec = getattr(node, "callspec", None)
    column = callspec.params.get("unigpu_device") if callspec else None
    return column if isinstance(column, Column) else None
