"""C++ that has been through a preprocessor, with the file and line that each part came from."""

from __future__ import annotations

import bisect
import codecs
import functools
import os
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from unigpu._compiler.text import line_directive

_MARKER = re.compile(r'\n#(?:line)? (\d+)(?: "((?:[^"\\\n]|\\.)*)")?[ \d]*(?=\n)')
_RAW_STRING = r'R"(?P<end>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=end)"|\Z)'
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\\n]|\\(?s:.))*+{quote}?" for quote in "\"'")
_COMMENT = r"//(?:[^\n\\]|\\(?s:.))*|/\*(?s:.*?)(?:\*/|\Z)"
_DIRECTIVE = rf"\n[ \t]*#(?:{_COMMENT}|{_QUOTED}|[^\n\\]|\\(?s:.))*+"
_PRAGMA = r'_Pragma\s*\(\s*"(?:[^"\\\n]|\\.)*+"\s*\)'
# A number may hold quotes, as 1'000 does, which start no literal.
_NOT_CODE = re.compile(
    rf"{_COMMENT}|{_DIRECTIVE}|{_PRAGMA}"
    rf"|(?P<literal>{_RAW_STRING}|(?!(?<=[0-9a-fA-F])'\w(?!'))(?:{_QUOTED}))"
)


class Part(NamedTuple):
    """A run of lines from one file."""

    start: int
    end: int
    file: str
    line: int


class Code:
    """`text` is everything. `own` has the same length, and holds only the user's code.

    In `own`, literals are emptied, and directives, comments and the files for which `is_foreign`
    holds are blank. So its brackets can be counted.
    """

    def __init__(self, text: str, is_foreign: Callable[[str], bool]) -> None:
        self.text = text
        self._is_foreign = is_foreign
        self.parts = _parts(text)
        self.own_parts = [part for part in self.parts if not is_foreign(part.file)]

    @functools.cached_property
    def own(self) -> str:
        pieces, position = [], 0
        for start, end, _, _ in self.own_parts:
            pieces += [" " * (start - position), _NOT_CODE.sub(_mask, self.text[start:end])]
            position = end
        return "".join([*pieces, " " * (len(self.text) - position)])

    def own_text(self, is_wanted: Callable[[str], bool]) -> str:
        """What `own` holds of some of the files."""
        return "".join(self.own[p.start : p.end] for p in self.own_parts if is_wanted(p.file))

    def is_foreign_word(self, word: str) -> bool:
        """Whether the other files have it."""
        pattern = re.compile(rf"\b{re.escape(word)}\b")
        parts = (part for part in self.parts if self._is_foreign(part.file))
        return any(pattern.search(self.text, part.start, part.end) for part in parts)

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> Code:
        """With each span replaced, as source that can be compiled. Every line keeps its number.

        Spans must not overlap. Directives and foreign files inside them stay.
        """
        pending = sorted(edits, reverse=True)
        pieces = []
        for part in self.parts:
            pieces.append("\n" + line_directive(part.file, part.line).rstrip("\n"))
            position = part.start
            while pending and pending[-1][0] < part.end:
                start, end, replacement = pending[-1]
                is_inside = start < part.start
                start, stop = max(start, part.start), min(end, part.end)
                if not (is_inside and self._is_foreign(part.file)):
                    kept = re.findall(r"\n(?:#pragma +pack.*)?", self.text[start:stop])
                    pieces += [self.text[position:start], replacement * (not is_inside), *kept]
                    position = stop
                if end > part.end:
                    break
                pending.pop()
            pieces.append(self.text[position : part.end])
        return Code("".join([*pieces, "\n"]), self._is_foreign)

    def spans_of(self, file: str, line: int) -> list[tuple[int, int]]:
        """Where a line of a file stands in `text`: once for each time that it was included."""
        spans = []
        for part in self.own_parts:
            if part.file == file and part.line <= line:
                first = bisect.bisect_left(self._newlines, part.start) + line - part.line
                if first + 1 < len(self._newlines) and self._newlines[first] < part.end:
                    spans.append((self._newlines[first] + 1, self._newlines[first + 1]))
        return spans

    def place_of(self, position: int) -> str:
        """The file and line of a position in `text`."""
        part = next(
            (part for part in reversed(self.parts) if part.start <= position), self.parts[0]
        )
        return f"{part.file}:{part.line + self.text.count(chr(10), part.start + 1, position)}"

    @functools.cached_property
    def _newlines(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]


def files_in(text: str) -> list[str]:
    """The names in a preprocessor's line markers."""
    return [_file(name) for name in dict.fromkeys(m[2] for m in _MARKER.finditer(text)) if name]


def _parts(text: str) -> list[Part]:
    """Each starts with the line end that follows its marker."""
    parts, start, file, line = [], 0, "", 1
    for marker in _MARKER.finditer(text):
        parts.append(Part(start, marker.start(), file, line))
        start, file, line = marker.end(), _file(marker[2]) if marker[2] else file, int(marker[1])
    parts.append(Part(start, len(text), file, line))
    return [part for part in parts if text[part.start : part.end].strip()]


def _file(escaped: str) -> str:
    if "\\" not in escaped:
        return escaped
    return os.fsdecode(codecs.escape_decode(os.fsencode(escaped))[0])


def _mask(match: re.Match[str]) -> str:
    length = len(match[0])
    return f'"{" " * (length - 2)}"' if match["literal"] and length > 1 else " " * length
