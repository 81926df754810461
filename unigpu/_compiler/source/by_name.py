"""Hands a compiler every header by name: for a plugin that cannot read files, and for source that
includes none.

Conditions are not evaluated, so a file that is mentioned anywhere is taken along. One that is not
found is left for the compiler to report.
"""

from __future__ import annotations

import os
import posixpath
from collections import deque

from unigpu._compiler import text
from unigpu._compiler.program import Program
from unigpu._compiler.source import shipped
from unigpu._compiler.source.code import Code
from unigpu._compiler.source.files import Dependencies, Files
from unigpu._compiler.source.mentions import Mention, mentions, rewrite
from unigpu._compiler.source.unit import Unit, without_marks_on_lambdas


class NamedHeaders:
    """Each of the user's headers gets a name of its own, however it was spelled."""

    def __init__(self, program: Program, files: Files, *, stand_ins: bool) -> None:
        self._program, self._files = program, files
        self._given = dict(program.headers)
        self._shipped = shipped.names(stand_ins=stand_ins)
        self._names: dict[str, str] = {}
        self._pending: deque[str] = deque()
        self._tried: dict[str, None] = {}
        self._headers: dict[str, str] = {}
        self._body = self._rewritten(program.preamble, None) + text.line_directive(program.name)
        self._body += self._rewritten(program.source, program.path)
        self._body += "\n\n"  # Two, in case the text ends in a backslash.
        while self._pending:
            found = self._pending.popleft()
            contents = text.header(self._given[found], found) if found in self._given else None
            contents = self._rewritten(files.text(found) if contents is None else contents, found)
            self._headers[self._names[found]] = f"{text.line_directive(found)}{contents}\n"

    def unit(self, opening: str) -> Unit:
        source, own = opening + self._body, [*self._headers.values(), self._body]
        headers = dict(self._headers)
        pending = [mention.name for part in (opening, *own) for mention in mentions(part)]
        while pending:
            name = pending.pop()
            if name in self._shipped and name not in headers:
                headers[name], included = shipped.read(self._shipped[name])
                pending += included
        code = Code("\n" + "".join(own), lambda _: False)
        return Unit(source, code, has_no_directives(self._program), headers)

    def dependencies(self) -> Dependencies:
        read = (found for found in self._names if found not in self._given)
        return Dependencies(tuple(read), tuple(self._tried))

    def _rewritten(self, contents: str, origin: str | None) -> str:
        def spell(mention: Mention) -> str | None:
            found = self._find(mention.name, origin if mention.is_quoted else None)
            if found is None:
                return None
            if found not in self._names:
                self._names[found] = f"unigpu_header_{len(self._names)}.h"
                self._pending.append(found)
            if not mention.is_in_macro or mention.name.startswith(("/", "..")):
                return f"<{self._names[found]}>"
            self._headers[mention.name] = f"#include <{self._names[found]}>\n"
            return None

        return without_marks_on_lambdas(rewrite(contents, spell))

    def _find(self, name: str, origin: str | None) -> str | None:
        """A key of `headers=`, or a path."""
        name, home = name.replace("\\", "/"), posixpath.dirname(origin or "")
        for key in [posixpath.join(home, name)] * (origin in self._given) + [name]:
            if posixpath.normpath(key) in self._given:
                return posixpath.normpath(key)
        folders = [home] if origin and origin not in self._given else []
        ours = shipped.names(stand_ins=True).get(name)
        if ours is None or "/libraries/" in ours.removeprefix(str(shipped.ROOT)):
            folders += [*self._program.folders, *["/"] * name.startswith("/")]
        for path in (posixpath.join(folder, name) for folder in folders):
            self._tried[path] = None
            if self._files.exists(path):
                return os.path.realpath(path)
        return None


def has_no_directives(program: Program) -> bool:
    """If so, a preprocessor would leave the text as it is."""
    is_bare = not any(
        line and not line.startswith("#line") for line in program.preamble.split("\n")
    )
    return is_bare and not any(sign in program.source for sign in ("#", "%:", "\\\n"))
