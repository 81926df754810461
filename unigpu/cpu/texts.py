"""Keeps the source that has no file inside a checked image, so that a finding can quote it."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from unigpu._allowing import Line
from unigpu.backend.elf import Elf

_SECTION = ".unigpu.texts"
_DIRECTIVE = re.compile(r'\s*#\s*(?:line\s+)?([0-9]+)(?:\s+"(.*?)")?')


def embedding(texts: Mapping[str, str]) -> str:
    """C++ that puts the texts into the image."""
    packed = base64.b64encode(zlib.compress(json.dumps(dict(texts)).encode())).decode()
    place = f'__attribute__((used, section("{_SECTION}")))'
    return f'{place} static const char __unigpu_texts[] = "{packed}";\n'


def text_of(code: bytes, line: Line) -> str | None:
    """One line of the source of the ELF file `code`, if it can be found."""
    found = {
        text.strip()
        for (file, number), text in _embedded_lines(code)
        if number == line.number and f"/{line.file}".endswith("/" + file.lstrip("/"))
    }
    if found:  # The parts of a link may all be called "<source>".
        return found.pop() if len(found) == 1 else None
    if Path(line.file).is_file():
        with contextlib.suppress(OSError, IndexError):
            text = Path(line.file).read_text(encoding="utf-8", errors="replace")
            return text.split("\n")[line.number - 1].strip()
    return None


def _embedded_lines(code: bytes) -> Iterator[tuple[Line, str]]:
    image = Elf(code)
    section = image.section(_SECTION)
    for packed in filter(None, image.contents(section).split(b"\0") if section else ()):
        for name, contents in json.loads(zlib.decompress(base64.b64decode(packed))).items():
            line = Line(name, 1)
            for text in contents.split("\n"):
                yield line, text
                if match := _DIRECTIVE.match(text):
                    line = Line(match[2] or line.file, int(match[1]))
                else:
                    line = Line(line.file, line.number + 1)
