"""Enough of the C preprocessor to tell, before compiling, which kernels a program defines.

Its output is only a guess, which the compiler then confirms, so text that it does not understand
is passed over. It does not know the compiler's own macros: see `Preprocessor`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from unigpu._compiler.conditions import UndecidedError, evaluate
from unigpu._compiler.includes import MAX_INCLUDE_DEPTH
from unigpu.backend.errors import CompileError

MAX_EXPANDED_TOKENS = 4_000_000

_RAW_STRING = r'R"(?P<end>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=end)"|\Z)'
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\\n]|\\.)*+{quote}?" for quote in "\"'")
_NUMBER = r"\b\d(?:[eEpP][+-]|'?[\w.])*+"
_COMMENT = r"(?P<comment>//[^\n]*|/\*(?s:.*?)(?:\*/|\Z))"
# A number may hold quotes, as 1'000 does, which start no literal.
_COMMENT_OR_LITERAL = re.compile(rf"{_COMMENT}|\b\d\w*+(?:'\w+)+|{_RAW_STRING}|{_QUOTED}")
_TOKEN = re.compile(rf"{_QUOTED}|{_NUMBER}|[\w$]+|::|##|\.\.\.|&&|\|\||[=!<>]=|->|\S")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"\s*([\w$]+)(?:\(([^)]*)\))?(.*)")
_MAY_BE_PREDEFINED = re.compile(r"_|UNIGPU_|CU|HIP|NAN$|INFINITY$|M_PI$|NULL$")


class _Macro(NamedTuple):
    parameters: list[str] | None
    is_variadic: bool
    body: list[str]


class _EndOf(NamedTuple):
    """Follows a macro's expansion, after which the macro may expand again."""

    name: str


@dataclass
class _Chain:
    """An open `#if`, with its `#elif` and `#else`."""

    is_active: bool = False
    is_settled: bool = False
    undecided: int = 0


class Preprocessor:
    """One reading of a program.

    Of the branches of an `#if` that hang on unknown macros, it takes the one numbered `guess`, or
    none. `most_undecided` then says how many more readings there are.
    """

    def __init__(self, headers: Mapping[str, str], guess: int) -> None:
        self._headers = headers
        self._guess = guess
        self._macros: dict[str, _Macro] = {}
        self._expanding: set[str] = set()
        self._included_once: set[str] = set()
        self._budget = MAX_EXPANDED_TOKENS
        self.most_undecided = 0
        self.tokens: list[str] = []

    def read(self, text: str, name: str = "", depth: int = 0) -> None:
        """Adds to `tokens`."""
        text = _COMMENT_OR_LITERAL.sub(_blank, re.sub(r"\\[ \t]*\n", "", text))
        pieces = _DIRECTIVE.split(text)
        chains: list[_Chain] = []
        pending = _TOKEN.findall(pieces[0])
        for index in range(1, len(pieces), 3):
            directive, rest, following = pieces[index : index + 3]
            is_active = not chains or chains[-1].is_active
            if directive in ("if", "ifdef", "ifndef"):
                chains.append(_Chain(is_settled=not is_active))
            if chains and directive in ("if", "ifdef", "ifndef", "elif", "else"):
                self._branch(chains[-1], directive, rest, pieces[index + 3 : index + 5])
            elif chains and directive == "endif":
                chains.pop()
            elif is_active:
                self.tokens += self._expand(pending)
                pending = []
                self._obey(directive, rest, name, depth)
            if not chains or chains[-1].is_active:
                pending += _TOKEN.findall(following)
        self.tokens += self._expand(pending)

    def _branch(self, chain: _Chain, directive: str, rest: str, after: list[str]) -> None:
        chain.is_active = False
        if chain.is_settled:
            return
        if (
            directive == "ifndef"
            and after[:1] == ["define"]
            and after[1].split()[:1] == rest.split()
        ):
            chain.is_active = rest.strip() not in self._macros  # An include guard, or a default.
        else:
            forms = {"else": "1", "ifdef": f"defined {rest}", "ifndef": f"!defined {rest}"}
            try:
                chain.is_active = self._is_true(forms.get(directive, rest))
            except UndecidedError:
                chain.is_active = chain.undecided == self._guess
                chain.undecided += 1
                self.most_undecided = max(self.most_undecided, chain.undecided)
        chain.is_settled = chain.is_active

    def _is_true(self, condition: str) -> bool:
        def value_if_undefined(name: str) -> str:
            if _MAY_BE_PREDEFINED.match(name):
                raise UndecidedError
            return "0"

        def is_defined(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            return " 1 " if name in self._macros else f" {value_if_undefined(name)} "

        condition = re.sub(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))", is_defined, condition)
        tokens = [
            "1" if token == "true" else token for token in self._expand(_TOKEN.findall(condition))
        ]
        return bool(evaluate([value_if_undefined(t) if t.isidentifier() else t for t in tokens]))

    def _obey(self, directive: str, rest: str, name: str, depth: int) -> None:
        if directive == "define" and (match := _DEFINITION.match(rest)):
            parameters = None
            if match[2] is not None:
                words = match[2].split(",")
                parameters = [word.strip(" \t.") or "__VA_ARGS__" for word in words]
            is_variadic = "..." in (match[2] or "")
            self._macros[match[1]] = _Macro(parameters, is_variadic, _TOKEN.findall(match[3]))
        elif directive == "undef":
            self._macros.pop(rest.strip(), None)
        elif directive == "pragma" and rest.strip() == "once":
            self._included_once.add(name)
        elif directive == "include":
            spelled = rest.strip()
            if not spelled.startswith(("<", '"')):
                spelled = "".join(self._expand(_TOKEN.findall(rest)))
            header = spelled[1:-1]
            if header.startswith("/") and os.path.isfile(header):  # noqa: PTH113  It never raises.
                raise CompileError(
                    f"macros piece together the include {header}, so the cache would not see that "
                    "file change. Name it in one string, or pass its folder in include_dirs=."
                )
            if header in self._headers and header not in self._included_once:
                if depth > MAX_INCLUDE_DEPTH:
                    file = self._headers[header].partition("\n")[0].removeprefix("#line 1 ")
                    raise CompileError(
                        f"{file} is included more than {MAX_INCLUDE_DEPTH} files deep. "
                        "If it includes itself, give it a `#pragma once`."
                    )
                self._spend(len(self._headers[header]) // 64 + 16)
                self.read(self._headers[header], header, depth + 1)

    def _expand(self, tokens: list[str]) -> list[str]:
        if self._macros.keys().isdisjoint(tokens):
            return tokens
        output = []
        stack: list[str | _EndOf] = [*reversed(tokens)]
        while stack:
            token = stack.pop()
            if isinstance(token, _EndOf):
                self._expanding.discard(token.name)
                continue
            macro = None if token in self._expanding else self._macros.get(token)
            arguments = None if macro is None else self._pop_arguments(stack, macro)
            if macro is None or arguments is None:
                output.append(token)
                continue
            expansion = self._substitute(macro, arguments)
            self._spend(len(expansion) + 1)
            self._expanding.add(token)
            stack += [_EndOf(token), *reversed(expansion)]
        return output

    def _pop_arguments(
        self, stack: list[str | _EndOf], macro: _Macro
    ) -> dict[str, list[str]] | None:
        """None if the macro takes arguments and is not being called."""
        if macro.parameters is None:
            return {}
        while stack and isinstance(end := stack[-1], _EndOf):
            self._expanding.discard(end.name)
            stack.pop()
        if not stack or stack[-1] != "(":
            return None
        stack.pop()
        values: list[list[str]] = [[]]
        depth = 0
        while stack and ((token := stack.pop()) != ")" or depth):
            in_last = macro.is_variadic and len(values) == len(macro.parameters)
            if isinstance(token, _EndOf):
                self._expanding.discard(token.name)
            elif token == "," and not depth and not in_last:
                values.append([])
            else:
                depth += (token == "(") - (token == ")")
                values[-1].append(token)
        self._spend(sum(map(len, values)))
        return dict(zip(macro.parameters, values + [[]] * len(macro.parameters), strict=False))

    def _substitute(self, macro: _Macro, arguments: dict[str, list[str]]) -> list[str]:
        output: list[str] = []
        padded = ["", *macro.body, ""]
        for before, token, after in zip(padded, macro.body, padded[2:], strict=False):
            if token in ("##", "#"):
                continue
            if token not in arguments:
                piece = [token]
            elif before == "#":
                piece = ['"' + "".join(arguments[token]).replace('"', "") + '"']
            elif "##" in (before, after):
                piece = arguments[token] or [""]
            else:
                piece = self._expand(arguments[token])
            if before == "##" and output and piece and output[-1] != ",":
                piece = [output.pop() + piece[0], *piece[1:]]
                self._spend(len(piece[0]))
            output += piece
        return [token for token in output if token]

    def _spend(self, tokens: int) -> None:
        self._budget -= tokens
        if self._budget < 0:
            raise CompileError(
                f"the source's macros and includes expand to more than {MAX_EXPANDED_TOKENS:,} "
                "tokens. Look for one that repeats itself without end, or split the source."
            )


def _blank(match: re.Match[str]) -> str:
    if match["comment"]:
        return " "
    return '""' if match["end"] is not None else match[0]
