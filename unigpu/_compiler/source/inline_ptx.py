"""Rewrites the asm statements in a user's source as C++, for the backends that cannot run PTX.

A statement with anything that has no translation is left as it is, for the compiler to report.
"""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from unigpu._compiler.source.code import Code
from unigpu._compiler.source.declarations import UnbalancedError, group_end
from unigpu._compiler.source.ptx_instructions import CARRY, NAMESPACE, Translator, UnknownPtxError

_ASM = re.compile(r"\b(?:asm|__asm|__asm__)\s*+(?:_*volatile_*\s*+)?(?=\()")
_LITERALS = r'(?:\s*+" *")++'
_TEMPLATE = re.compile(_LITERALS)
_OPERAND = re.compile(rf"[\s:,]*+({_LITERALS})\s*+(?=\()")
_HELD = {"h": "::uint16_t", "r": "::uint32_t", "l": "::uint64_t", "f": "float", "d": "double"}
_PIECE = re.compile(r"\s*+(?:([{}])|([^;]*+);)")
_DECLARATION = re.compile(r"\.reg ?\.(?:pred|[subf](?:8|16|32|64)) (%?\w+(?: ?, ?%?\w+)*)")
_GUARDED = re.compile(r"@(!?)(%?\w+) (.+)")
_REGISTER = f"{NAMESPACE}Register"


class _Operand(NamedTuple):
    access: str
    """`=` or `+` if it is written."""
    letter: str
    start: int
    end: int
    """Its expression, with the brackets, lies between these."""


def edits(code: Code) -> list[tuple[int, int, str]]:
    """The spans to replace. The operands' expressions stay where they are."""
    found: list[tuple[int, int, str]] = []
    for match in _ASM.finditer(code.own):
        with contextlib.suppress(UnknownPtxError, UnbalancedError, UnicodeError):
            found += list(_edits_of_statement(code, *match.span()))
    return found


def unknown_instructions(code: Code) -> Iterator[str]:
    """The first one of each statement that has any, after its file and line."""
    for match in _ASM.finditer(code.own):
        try:
            list(_edits_of_statement(code, *match.span()))
        except UnknownPtxError as error:
            if re.match(r"\w+\.\w", str(error)):  # Other assembly has no such suffixes.
                yield f"{code.place_of(match.start())}: `{error}`"
        except (UnbalancedError, UnicodeError):
            continue


def _edits_of_statement(code: Code, start: int, opener: int) -> Iterator[tuple[int, int, str]]:
    if not (template := _TEMPLATE.match(code.own, opener + 1)):
        raise UnknownPtxError
    position, operands = template.end(), []
    while literal := _OPERAND.match(code.own, position):
        constraint = re.fullmatch(r"([=+]?)&?([hrlfdn])", _joined(code, *literal.span(1)))
        if not constraint or constraint[0] in ("=n", "+n"):
            raise UnknownPtxError
        position = group_end(code.own, literal.end())
        operands.append(_Operand(constraint[1], constraint[2], literal.end(), position))
    end = group_end(code.own, opener)
    if re.search(r'[^\s:,"]', code.own[position : end - 1]):  # Only clobbers may follow.
        raise UnknownPtxError

    text, results = f"do {{ [[maybe_unused]] bool {CARRY} = false; ", ""
    for number, operand in enumerate(operands):
        register, target = f"unigpu_operand_{number}", f"unigpu_target_{number}"
        held = _HELD.get(operand.letter)
        read = f"{NAMESPACE}operand<{held}>" if held else _REGISTER
        declared = f"[[maybe_unused]] {_REGISTER} {register}"
        if operand.access:
            yield start, operand.start, f"{text}auto& {target} = "
            text = f"; {declared}{f' = {read}({target})' * (operand.access == '+')}; "
            results += f"{NAMESPACE}result<{held}>({target}, {register}); "
        else:
            yield start, operand.start, f"{text}{declared} = {read}("
            text = "); "
        start = operand.end
    body = _body(_joined(code, *template.span()), len(operands))
    yield start, end, f"{text}{body} {results}}} while (false)"


def _joined(code: Code, start: int, end: int) -> str:
    """The text of neighbouring string literals."""
    found = re.compile(r'" *"').finditer(code.own, start, end)
    return "".join(
        literal[literal.index("(") + 1 : literal.rindex(")")]
        if literal.startswith("R")
        else codecs.decode(literal[1:-1], "unicode_escape")
        for literal in (code.text[match.start() : match.end()] for match in found)
    )


def _body(template: str, count: int) -> str:
    """The instructions, as statements on one line."""
    scopes = [{f"%{number}": f"unigpu_operand_{number}" for number in range(count)}]

    def register(name: str) -> str:
        for scope in reversed(scopes):
            if name in scope:
                return scope[name]
        raise UnknownPtxError

    text = " ".join(re.sub(r"//.*|/\*(?s:.*?)\*/", " ", template).replace("%%", "%").split())
    statements: list[str] = []
    translator, position = Translator(register), 0
    while piece := _PIECE.match(text, position):
        position, brace, instruction = piece.end(), piece[1], (piece[2] or "").strip()
        if brace == "{":
            scopes.append({})
        elif brace and len(scopes) > 1:
            scopes.pop()
        elif declared := _DECLARATION.fullmatch(instruction):
            for name in declared[1].replace(" ", "").split(","):
                scopes[-1][name] = f"unigpu_register_{len(statements)}"
                statements.append(f"[[maybe_unused]] {_REGISTER} {scopes[-1][name]};")
        elif guarded := _GUARDED.fullmatch(instruction):
            condition = f"{guarded[1]}{NAMESPACE}mov<bool>({register(guarded[2])})"
            statements.append(f"if ({condition}) {{ {translator.statement(guarded[3])} }}")
        elif instruction or brace:
            statements.append(translator.statement(instruction))
    # One with no instruction is a hint to the compiler, which any compiler takes.
    if position < len(text) or len(scopes) > 1 or not statements:
        raise UnknownPtxError
    return " ".join(statements)
