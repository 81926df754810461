"""Rewrites the asm statements in a user's source as C++, for the backends that cannot run PTX.

A statement with anything that has no translation is left as it is, for the compiler to report.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unigpu._compiler.source.code import Code
from unigpu._compiler.source.declarations import UnbalancedError, group_end
from unigpu._compiler.source.ptx_instructions import (
    CARRY,
    CONSTANT,
    NAMESPACE,
    Register,
    Translator,
    UnknownPtxError,
)

_ASM = re.compile(r"\b(?:asm|__asm|__asm__)\s*+(?:_*volatile_*\s*+)?(?=\()")
_LITERALS = r'(?:\s*+" *")++'
_TEMPLATE = re.compile(_LITERALS)
_OPERAND = re.compile(rf"([\s:,]*+)({_LITERALS})\s*+(?=\()")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(?s:(.)))")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|(\Z))")
# For each constraint, the register's type in PTX and in C++.
_HELD = {
    "h": ("b16", "::uint16_t"),
    "r": ("b32", "::uint32_t"),
    "l": ("b64", "::uint64_t"),
    "f": ("f32", "float"),
    "d": ("f64", "double"),
    "n": (CONSTANT, "::uint64_t"),
}
_PIECE = re.compile(r"\s*+(?:([{}])|([^;]*+);)")
_DECLARATION = re.compile(r"\.reg ?\.(pred|[sub](?:8|16|32|64)|f(?:16|32|64))\b(.+)")
_DECLARED = re.compile(r" ?([%$]?[$\w]+) ?(?:< ?([0-9]{1,3}) ?> ?)?")
_REGISTER = f"[[maybe_unused]] {NAMESPACE}Register"
_MAX_SCOPES = 64

_Edit = tuple[int, int, str]


class _Operand(NamedTuple):
    access: str
    """`=` or `+` if it is written."""
    letter: str
    start: int
    end: int
    """Its expression, with the brackets, lies between these."""


def edits(code: Code) -> list[_Edit]:
    """The spans to replace. The operands' expressions stay where they are."""
    return [edit for _, found in _statements(code) if isinstance(found, list) for edit in found]


def unknown_instructions(code: Code) -> Iterator[str]:
    """The first one of each statement that has any, after its file and line. Each comes once."""
    seen = set()
    for start, found in _statements(code):
        # The assembly of other processors has no dot in its opcodes.
        if isinstance(found, str) and found not in seen and re.match(r"(@.*? )?\w+\.\w", found):
            seen.add(found)
            yield f"{code.place_of(start)}: `{found}`"


def _statements(code: Code) -> Iterator[tuple[int, list[_Edit] | str]]:
    """Where each starts, and its edits or else the instruction that has no translation."""
    for match in _ASM.finditer(code.own):
        try:
            yield match.start(), list(_edits_of_statement(code, *match.span()))
        except UnknownPtxError as error:
            yield match.start(), str(error)
        except UnbalancedError:  # The file cannot compile, whatever becomes of the rest.
            return


def _edits_of_statement(code: Code, start: int, opener: int) -> Iterator[_Edit]:
    if not (template := _TEMPLATE.match(code.own, opener + 1)):
        raise UnknownPtxError
    operands = list(_operands(code, template.end()))
    end = group_end(code.own, opener)
    clobbers = code.own[operands[-1].end if operands else template.end() : end - 1]
    if re.search(r'[^\s:,"]', clobbers):
        raise UnknownPtxError
    body = _body(_joined(code, *template.span()), operands)
    if not body:
        # With no instruction it only hinders the optimiser. Other compilers take it as it is,
        # unless it has a constraint that only NVIDIA's has.
        if all(operand.letter in "rn" for operand in operands):
            raise UnknownPtxError
        body = ['asm volatile("" ::: "memory");'] * ('"' in clobbers)

    text, results = f"do {{ [[maybe_unused]] bool {CARRY} = false; ", ""
    for number, operand in enumerate(operands):
        register, target = f"unigpu_operand_{number}", f"unigpu_target_{number}"
        held = _HELD[operand.letter][1]
        read = f"{NAMESPACE}operand<{held}>"
        if operand.access:
            yield start, operand.start, f"{text}auto& {target} = "
            text = f"; {_REGISTER} {register}{f' = {read}({target})' * (operand.access == '+')}; "
            results += f"{NAMESPACE}result<{held}>({target}, {register}); "
        else:
            declared = f"{_REGISTER} {register} = {read}"
            if operand.letter == "n":
                declared = f"[[maybe_unused]] constexpr auto {register} = static_cast<{held}>"
            yield start, operand.start, f"{text}{declared}("
            text = "); "
        start = operand.end
    yield start, end, f"{text}{' '.join(body)} {results}}} while (false)"


def _operands(code: Code, position: int) -> Iterator[_Operand]:
    """The outputs follow the first colon, and the inputs the second."""
    colons = 0
    while literal := _OPERAND.match(code.own, position):
        colons += literal[1].count(":")
        constraint = re.fullmatch(r"([=+]?)&?([hrlfdn])", _joined(code, *literal.span(2)))
        if not constraint or colons != (1 if constraint[1] else 2):
            raise UnknownPtxError
        if constraint[1] and constraint[2] == "n":
            raise UnknownPtxError
        position = group_end(code.own, literal.end())
        yield _Operand(constraint[1], constraint[2], literal.end(), position)


def _joined(code: Code, start: int, end: int) -> str:
    """The text of neighbouring string literals."""
    found = re.compile(r'" *"').finditer(code.own, start, end)
    return "".join(
        literal.partition("(")[2].rpartition(")")[0]
        if literal.startswith("R")
        else _ESCAPE.sub(_unescaped, literal[1:-1])
        for literal in (code.text[match.start() : match.end()] for match in found)
    )


def _unescaped(escape: re.Match[str]) -> str:
    if not escape[3]:
        return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
    return {"n": "\n", "\n": "", **dict.fromkeys("trvf", " ")}.get(escape[3], escape[3])


def _body(template: str, operands: Sequence[_Operand]) -> list[str]:
    """The instructions, as statements that have no line end."""
    scopes = ChainMap(
        {
            f"%{number}": Register(f"unigpu_operand_{number}", _HELD[operand.letter][0])
            for number, operand in enumerate(operands)
        }
    )

    def register(name: str) -> Register:
        if name not in scopes:
            raise UnknownPtxError
        return scopes[name]

    # A comment that is never closed stays, so that the statement is refused.
    text = _COMMENT.sub(lambda comment: " " if comment[1] is None else "/*", template)
    text = " ".join(text.replace("%%", "%").split())
    statements: list[str] = []
    translator, position = Translator(register), 0
    while piece := _PIECE.match(text, position):
        position, brace, instruction = piece.end(), piece[1], (piece[2] or "").strip()
        if brace == "{" and len(scopes.maps) < _MAX_SCOPES:
            scopes = scopes.new_child()
        elif brace == "}" and len(scopes.maps) > 1:
            scopes = scopes.parents
        elif declaration := _DECLARATION.fullmatch(instruction):
            for name in _declared_names(declaration[2]):
                scopes[name] = Register(f"unigpu_register_{len(statements)}", declaration[1])
                statements.append(f"{_REGISTER} {scopes[name].variable};")
        elif instruction or brace:
            statements.append(translator.statement(instruction))
    if position < len(text) or len(scopes.maps) > 1:
        raise UnknownPtxError
    return statements


def _declared_names(listed: str) -> Iterator[str]:
    """`r<2>` declares `r0` and `r1`."""
    for item in listed.split(","):
        if not (declared := _DECLARED.fullmatch(item)):
            raise UnknownPtxError
        name, count = declared.groups()
        yield from [f"{name}{number}" for number in range(int(count))] if count else [name]
