"""The names of files in a text's directives.

No condition is evaluated and no macro expanded, so this finds more than a compiler includes. It
tells which paths to watch, and which files to have ready. The compiler alone picks among them.
"""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from unigpu._compiler.source.files import Files

_MAX_PARENTS = 8
_GAP = r"(?:[ \t]|\\\n|/\*(?s:.*?)\*/)*+"
_DIRECTIVE = re.compile(
    rf"#{_GAP}(include(?:_next)?|if|elif|define)\b{_GAP}((?:[^\n\\]|\\(?s:.))*)"
)
_ASKS_FOR_PIECED_NAME = re.compile(r"__has_include\s*\(\s*(?:\w+\s*\(|#)")
_BEFORE_DIRECTIVE = re.compile(r"(?:^|\*/)[ \t]*$")
_FILE = r'"[^"\n]{1,4096}"|<[^>\n]{1,4096}>'
_SUFFIX = r"\.(?:h|hh|hpp|hxx|cuh|inc|inl|ipp|tcc|def|cu|hip|c|cc|cpp)\b"
# In a macro, a name may be turned into a string only later.
_FILE_IN_MACRO = re.compile(
    rf'"[^"\n]{{1,4096}}"|<[\w./+-]{{1,4096}}>|(?<![\w./+-])[\w./+-]+{_SUFFIX}'
)


class Mention(NamedTuple):
    name: str
    is_quoted: bool
    is_in_macro: bool
    """If so, any file may come to include it."""
    start: int
    end: int


def mentions(text: str) -> Iterator[Mention]:
    for directive in _DIRECTIVE.finditer(text):
        before = text[max(directive.start() - 256, 0) : directive.start()].rpartition("\n")[2]
        if not _BEFORE_DIRECTIVE.search(before):
            continue
        literal = directive[1].startswith("include") and re.match(_FILE, directive[2])
        for match in [literal] if literal else _FILE_IN_MACRO.finditer(directive[2]):
            spelled, start = match[0], directive.start(2) + match.start()
            name = spelled[1:-1] if spelled[0] in '"<' else spelled
            if literal or re.fullmatch(r"[\w./\\ +-]+", name):
                is_in_macro = directive[1] == "define"
                yield Mention(name, spelled[0] != "<", is_in_macro, start, start + len(spelled))


def rewrite(text: str, spell: Callable[[Mention], str | None]) -> str:
    """`text`, with each mention replaced for which `spell` has another spelling."""
    parts, position = [], 0
    for mention in mentions(text):
        if (spelled := spell(mention)) is not None:
            parts += [text[position : mention.start], spelled]
            position = mention.end
    return "".join([*parts, text[position:]])


class Lookups:
    """The paths at which a compiler may look for the files that some texts mention."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._homes: dict[str, None] = {}
        self._in_macros: dict[str, None] = {}
        self._asks_for_pieced_name = False
        self.names: dict[str, None] = {}
        """An ordered set, as `paths` is."""
        self.paths: dict[str, None] = {}

    def add_text(self, text: str, home: str | None) -> list[str]:
        """`home` is the folder of the text's file. Returns the paths that are new."""
        found: list[str] = []
        self._asks_for_pieced_name |= bool(_ASKS_FOR_PIECED_NAME.search(text))
        if home is not None and home not in self._homes:
            self._homes[home] = None
            found += self._try(self._in_macros, [home])
        for mention in mentions(text):
            name = mention.name.replace("\\", "/")
            if mention.is_in_macro:
                found += self.add_name(name)
            else:
                self.names[name] = None
                beside = [home] if home is not None and mention.is_quoted else []
                found += self._try([name], [*beside, *self._folders])
        return found

    def add_name(self, name: str) -> list[str]:
        """For a name that any of the files may have included."""
        if name in self._in_macros:
            return []
        self.names[name] = self._in_macros[name] = None
        return self._try([name], [*self._homes, *self._folders])

    def follow(self, files: Files, known: Iterable[str] = ()) -> list[str]:
        """Every file at one of the paths, and every one that those mention in turn."""
        pending = [*self.paths, *known]
        found: dict[str, None] = {}
        while pending:
            path = pending.pop()
            # Files that include each other through `..` have no end of spellings.
            if path not in found and path.count("/..") < _MAX_PARENTS and files.exists(path):
                found[path] = None
                pending += self.add_text(files.text(path), posixpath.dirname(path))
        return list(found)

    def folders_to_list(self) -> list[str]:
        """Those in which any new file may matter, each with a slash at its end."""
        folders = (
            dict.fromkeys([*self._homes, *self._folders]) if self._asks_for_pieced_name else ()
        )
        return [tidy(f"{folder}/") for folder in folders]

    def explain(self, path: str) -> None:
        """For a file that was read, although no text holds its whole name."""
        for folder in [*self._homes, *self._folders]:
            if path.startswith(f"{folder.rstrip('/')}/"):
                self.add_name(path[len(folder) :].lstrip("/"))

    def _try(self, names: Iterable[str], folders: Sequence[str]) -> list[str]:
        new = []
        for name in names:
            for folder in ["/"] if name.startswith("/") else folders:
                path = tidy(posixpath.join(folder, name))
                if path not in self.paths and not path.endswith("/"):
                    self.paths[path] = None
                    new.append(path)
        return new


def digest_of_mentioned(text: str) -> str:
    """Changes with each file that `text` may include by an absolute path."""
    lookups, files = Lookups(()), Files(())
    lookups.add_text(text, None)
    return hashlib.sha256("\0".join(map(files.text, lookups.follow(files))).encode()).hexdigest()


def tidy(path: str) -> str:
    """One spelling for a path. `..` stays, because the folder before it may be a link."""
    return re.sub(r"/(?:\.?/)+", "/", path)
