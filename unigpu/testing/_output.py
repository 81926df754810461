"""Saves a report to the files that were asked for."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from unigpu.testing._page import to_html
from unigpu.testing._report import Report, to_json


class Files:
    """Checks the paths at once, so that a long run does not end with nowhere to go."""

    def __init__(self, json: Path | None, html: Path | None) -> None:
        wanted = [(json, to_json), (html, to_html)]
        self._outputs = [(path.absolute(), render) for path, render in wanted if path]
        for path, _ in self._outputs:
            with contextlib.suppress(FileNotFoundError):
                path.stat()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise ValueError(f"cannot save the report as {path}, which is a folder")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ValueError(f"cannot save the report as {path}: permission denied")
        if json and html and json.resolve() == html.resolve():
            raise ValueError(f"the JSON report and the web page cannot both be saved as {json}")

    def replace_old(self, report: Report) -> None:
        """Saves only over the regular files that are already there."""
        for path, render in self._outputs:
            if path.is_file():
                path.write_text(render(report), encoding="utf-8")

    def save(self, report: Report) -> None:
        for path, render in self._outputs:
            path.write_text(render(report), encoding="utf-8")
