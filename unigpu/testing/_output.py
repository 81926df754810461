"""Saves a report to the files that were asked for."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from unigpu.testing._coverage import Coverage, to_lcov
from unigpu.testing._page import to_html
from unigpu.testing._report import Report, to_json


class Files:
    """Checks the paths at once, so that a long run does not end with nowhere to go."""

    def __init__(self, json: Path | None, html: Path | None, lcov: Path | None = None) -> None:
        self._json, self._html, self._lcov = (x and x.absolute() for x in (json, html, lcov))
        paths = [path for path in (self._json, self._html, self._lcov) if path]
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                path.stat()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise ValueError(f"cannot save the report as {path}, which is a folder")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ValueError(f"cannot save the report as {path}: permission denied")
        for one, other in itertools.combinations(paths, 2):
            if one.resolve() == other.resolve():
                raise ValueError(f"two reports cannot both be saved as {one}")

    def replace_old(self, report: Report) -> None:
        """Saves only over the regular files that are already there."""
        for path, text in self._texts(report, None):
            if path.is_file():
                path.write_text(text, encoding="utf-8")

    def save(self, report: Report, coverage: Coverage | None = None) -> None:
        for path, text in self._texts(report, coverage):
            path.write_text(text, encoding="utf-8", errors="surrogateescape")

    def _texts(self, report: Report, coverage: Coverage | None) -> Iterator[tuple[Path, str]]:
        if self._json:
            yield self._json, to_json(report)
        if self._html:
            yield self._html, to_html(report, coverage)
        if self._lcov and coverage is not None:
            yield self._lcov, to_lcov(coverage)
