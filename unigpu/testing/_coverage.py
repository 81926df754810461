"""Which lines of the kernels ran, from what the cpu devices recorded."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import unigpu
from unigpu import _tracing
from unigpu.backend.errors import UnavailableError

Coverage = dict[Path, dict[int, bool]]
"""For each file, whether each of its lines that has code ran."""

TITLE = "Kernel lines that ran"

_PACKAGE = Path(unigpu.__file__).resolve().parent
_SUITE = _PACKAGE / "testing"
_FUNCTION = re.compile(r"[0-9a-f]+ <.*>:")
_PLACE = re.compile(r"(?:inlined by )?(/.*?):([0-9]+)(?: \(.*\))?")
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t(\S+)(.*)")
_LEAVING = frozenset({"jmp", "ret", "b", "br"})


@contextlib.contextmanager
def recording() -> Iterator[Coverage]:
    """For the processes that start inside the block. The result is filled in at its end."""
    if not shutil.which("objdump"):
        raise UnavailableError("kernel coverage needs objdump, which is part of binutils")
    coverage: Coverage = {}
    with tempfile.TemporaryDirectory(prefix="unigpu-coverage-") as folder:
        os.environ[_tracing.VARIABLE] = folder
        try:
            yield coverage
        finally:
            del os.environ[_tracing.VARIABLE]
        for hits in Path(folder).glob("*.hits"):
            _add_image(coverage, hits.with_suffix(".so"), hits.read_bytes())


def to_lcov(coverage: Coverage) -> str:
    """A line's count is 1 if it ran at all."""
    return "".join(
        f"SF:{path}\n"
        + "".join(f"DA:{number},{ran:d}\n" for number, ran in sorted(lines.items()))
        + f"LF:{len(lines)}\nLH:{sum(lines.values())}\nend_of_record\n"
        for path, lines in sorted(coverage.items())
    )


def to_text(coverage: Coverage) -> str:
    if not coverage:
        return "No kernel whose source is a file was loaded on cpu or cpu+warp64."
    rows = [
        _row(os.path.relpath(path), list(lines.values())) + _missed(lines)
        for path, lines in sorted(coverage.items())
    ]
    total = _row("in all", [ran for lines in coverage.values() for ran in lines.values()])
    return "\n".join([*rows, total])


def _row(name: str, ran: list[bool]) -> str:
    return f"{100 * sum(ran) // len(ran):3}% {sum(ran):5} of {len(ran):<5} {name}"


def _missed(lines: dict[int, bool]) -> str:
    runs = (list(run) for ran, run in itertools.groupby(sorted(lines), lines.get) if not ran)
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f", not {', '.join(spans)}" if spans else ""


def _add_image(coverage: Coverage, image: Path, hits: bytes) -> None:
    found: dict[str, dict[int, bool]] = {}
    for start, file, number in _lines_of_runs(image):
        lines = found.setdefault(file, {})
        lines[number] = lines.get(number, False) or any(hits[start : start + 1])
    for file, lines in found.items():
        path = Path(file).resolve()
        is_ours = path.is_relative_to(_PACKAGE) and not path.is_relative_to(_SUITE)
        if not is_ours and path.is_file():
            known = coverage.setdefault(path, {})
            known |= {number: ran or known.get(number, False) for number, ran in lines.items()}


def _lines_of_runs(image: Path) -> Iterator[tuple[int, str, int]]:
    """The start of each run of straight code, with each source line in it."""
    command = ["objdump", "-d", "-l", "--inlines", "--no-show-raw-insn", str(image)]
    listing = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env={**os.environ, "LC_ALL": "C"}
    )
    if listing.returncode:
        raise UnavailableError(f"objdump cannot read a kernel's code: {listing.stderr.strip()}")
    start: int | None = None
    waiting: list[tuple[str, int]] = []  # For the next instruction that is in a run.
    follows_hook = False
    for text in listing.stdout.splitlines():
        if _FUNCTION.fullmatch(text):
            start, waiting, follows_hook = None, [], False
        elif match := _PLACE.fullmatch(text):
            # A line is named only where it begins, and covers what has no line of its own after
            # that. So it belongs to the first run in which it has an instruction, and no later one.
            waiting.append((match[1], int(match[2])))
        elif match := _INSTRUCTION.fullmatch(text):
            if follows_hook:
                start = int(match[1], 16)
            follows_hook = _tracing.HOOK in match[3]
            if start is not None and not follows_hook:
                yield from ((start, *line) for line in waiting)
                waiting.clear()
            if match[2] in _LEAVING:
                start = None
