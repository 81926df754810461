"""C++ for one instruction of inline PTX. It calls CUDA's intrinsics and `unigpu/detail/ptx.h`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

NAMESPACE = "::unigpu::detail::ptx::"
CARRY = "unigpu_carry"
"""The variable that stands for the carry flag."""

_TYPES = {
    **{f"s{bits}": f"::int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"{kind}{bits}": f"::uint{bits}_t" for kind in "ub" for bits in (8, 16, 32, 64)},
    **{"f32": "float", "f64": "double", "pred": "bool"},
}
_INTEGER, _BITS, _REAL = r"[su](?:16|32|64)", r"b(?:16|32|64)", r"f(?:32|64)"
_ANY = r"[subf](?:16|32|64)"
_SCOPE = r"\.(?:cta|gpu|sys)"

# Each of these is a function of ptx.h, with `_` for `.`.
_FUNCTIONS = re.compile(
    rf"(?:add|sub|min|max|m(?:ul|ad)\.(?:lo|hi))\.{_INTEGER}|m(?:ul|ad)\.wide\.[su](?:16|32)"
    rf"|(?:abs|neg)\.s(?:16|32|64)|(?:and|or|xor|not|shl|shr)\.{_BITS}|(?:and|or|xor)\.pred"
    rf"|shr\.{_INTEGER}|(?:popc|clz|brev|bfi)\.b(?:32|64)|(?:lop3|prmt)\.b32"
    rf"|(?:bfe|bfind(?:\.shiftamt)?)\.[su](?:32|64)|(?:mov|selp|setp\.(?:eq|ne|[lg][te]))\.{_ANY}"
)
# The operands are `{0}` and on, in the instruction's type.
_EXPRESSIONS = {
    r"shf\.l\.wrap\.b32": "::__funnelshift_l({0}, {1}, {2})",
    r"shf\.r\.wrap\.b32": "::__funnelshift_r({0}, {1}, {2})",
    r"shf\.l\.clamp\.b32": "::__funnelshift_lc({0}, {1}, {2})",
    r"shf\.r\.clamp\.b32": "::__funnelshift_rc({0}, {1}, {2})",
    r"dp4a\.(s32\.s32|u32\.u32)": "::__dp4a({0}, {1}, {2})",
    r"activemask\.b32": "(" + NAMESPACE + "lane(), unsigned(::__activemask()))",
    r"add(\.rn)?\.f32": "::__fadd_rn({0}, {1})",
    r"sub(\.rn)?\.f32": "::__fsub_rn({0}, {1})",
    r"mul(\.rn)?\.f32": "::__fmul_rn({0}, {1})",
    r"add(\.rn)?\.f64": "::__dadd_rn({0}, {1})",
    r"sub(\.rn)?\.f64": "::__dsub_rn({0}, {1})",
    r"mul(\.rn)?\.f64": "::__dmul_rn({0}, {1})",
    rf"(fma|mad)\.rn\.{_REAL}": "::fma({0}, {1}, {2})",
    rf"div\.rn\.{_REAL}|div\.(approx|full)\.f32": "{0} / {1}",
    rf"rcp\.rn\.{_REAL}|rcp\.approx\.f32": "1 / {0}",
    rf"sqrt\.rn\.{_REAL}|sqrt\.approx\.f32": "::sqrt({0})",
    rf"min\.{_REAL}": "::fmin({0}, {1})",
    rf"max\.{_REAL}": "::fmax({0}, {1})",
    rf"abs\.{_REAL}": "::fabs({0})",
    rf"neg\.{_REAL}": "-{0}",
    r"rsqrt\.approx\.f32": "::rsqrtf({0})",
    r"ex2\.approx\.f32": "::exp2f({0})",
    r"lg2\.approx\.f32": "::log2f({0})",
    r"sin\.approx\.f32": "::sinf({0})",
    r"cos\.approx\.f32": "::cosf({0})",
    r"tanh\.approx\.f32": "::tanhf({0})",
}
# Whole instructions that have no result.
_STATEMENTS = {
    r"trap": "::__trap();",
    r"bar(rier)?\.sync(\.aligned)? 0": "::__syncthreads();",
    r"membar\.cta|fence(\.sc|\.acq_rel)?\.cta": "::__threadfence_block();",
    r"membar\.gl|fence(\.sc|\.acq_rel)?\.gpu": "::__threadfence();",
    r"membar\.sys|fence(\.sc|\.acq_rel)?\.sys": "::__threadfence_system();",
    r"prefetch(\.global)?\.L[12] \[.+\]": "",
}
_CARRYING = re.compile(r"(add|sub|mad)(c)?(?:\.(lo|hi))?(\.cc)?\.[su](?:32|64)")
_MEMORY = re.compile(
    rf"(ld|st)(?:\.(?:global|nc|ca|cs|lu|wb|(?P<bypass>cg|cv|wt)|(?P<shared>volatile|relaxed{_SCOPE})"
    rf"|(?P<ordered>(?:acquire|release){_SCOPE})))*(?P<vector>\.v[24])?\.(?:{_ANY}|[sub]8)"
)


class UnknownPtxError(Exception):
    """This PTX has no translation."""


class Translator:
    """For the instructions of one asm statement, in their order.

    `register` gives the variable for the name of a register, or raises `UnknownPtxError`.
    """

    def __init__(self, register: Callable[[str], str]) -> None:
        self._register = register
        self._carry_is_from = ""

    def statement(self, instruction: str) -> str:
        """Raises `UnknownPtxError`, with the instruction."""
        try:
            return self._statement(instruction)
        except UnknownPtxError:
            raise UnknownPtxError(instruction) from None

    def _statement(self, instruction: str) -> str:
        for pattern, statement in _STATEMENTS.items():
            if re.fullmatch(pattern, instruction):
                return statement
        opcode, _, rest = instruction.partition(" ")
        operands = re.findall(r"\{.*?\}|[^,]+", rest.replace(" ", ""))
        if opcode.rpartition(".")[2] not in _TYPES or not operands:
            raise UnknownPtxError
        if match := _MEMORY.fullmatch(opcode):
            return self._access(match, operands)
        if re.fullmatch(r"mov\.b(32|64)", opcode) and "{" in rest:
            return self._move_of_parts(int(opcode[5:]), operands)
        if match := re.fullmatch(r"shfl\.sync\.(up|down|bfly|idx)\.b32", opcode):
            return self._shuffle(match[1], operands)
        sources = [self._source(operand, opcode) for operand in operands[1:]]
        return f"{self._register(operands[0])} = {self._value(opcode, sources)};"

    def _value(self, opcode: str, sources: Sequence[str]) -> str:
        stem, _, suffix = opcode.rpartition(".")
        kind = _TYPES[suffix]
        if _FUNCTIONS.fullmatch(opcode):
            name = re.sub(r"^(and|or|xor|not)$", r"bit_\1", stem).replace(".", "_")
            return _call(name, kind, sources)
        if (match := _CARRYING.fullmatch(opcode)) and (match[2] or match[4]):
            return self._carrying(match, kind, sources)
        flush = f"{NAMESPACE}flushed" * opcode.endswith(".ftz.f32")
        typed = [f"{flush}({_call('mov', kind, [source])})" for source in sources]
        for pattern, expression in _EXPRESSIONS.items():
            is_same = re.fullmatch(pattern, opcode.replace(".ftz.f32", ".f32"))
            if is_same and len(re.findall(r"\{\d\}", expression)) == len(typed):
                return f"{flush}({expression.format(*typed)})"
        raise UnknownPtxError

    def _carrying(self, match: re.Match[str], kind: str, sources: Sequence[str]) -> str:
        operation, reads_carry, half, sets_carry = match.groups()
        if (operation == "mad") != bool(half):
            raise UnknownPtxError
        if half:
            operation, sources = "add", [_call(f"mul_{half}", kind, sources[:2]), *sources[2:]]
        # Each statement has a flag of its own, and a GPU's borrow is no carry.
        if reads_carry and self._carry_is_from != operation:
            raise UnknownPtxError
        self._carry_is_from = operation if sets_carry else self._carry_is_from
        flags = [CARRY if reads_carry else "false", f"&{CARRY}" if sets_carry else "nullptr"]
        return _call(f"{operation}_carrying", kind, [*sources, *flags])

    def _access(self, match: re.Match[str], operands: Sequence[str]) -> str:
        is_load, is_shared = match[1] == "ld", match["shared"] or match["ordered"]
        place, data = (operands[-1], operands[0]) if is_load else (operands[0], operands[-1])
        address = re.fullmatch(r"\[([%\w]+)(?:\+(-?\w+|%\d+))?\]", place)
        # Another thread could see half of a vector, which is moved element by element.
        if not address or len(operands) != 2 or (is_shared and match["vector"]):
            raise UnknownPtxError
        kind = _TYPES[match[0].rpartition(".")[2]]
        start = _call(
            "add", "::uint64_t", [self._source(part, "") for part in address.groups(default="0")]
        )
        steps = [f"auto unigpu_at = reinterpret_cast<{kind}*>({start});"]
        is_coherent = is_shared or match["bypass"]
        for number, name in enumerate(data.strip("{}").split(",")):
            at = f"unigpu_at + {number}"
            if is_load:
                steps.append(
                    f"{self._register(name)} = ::__ld{'cv' if is_coherent else 'g'}({at});"
                )
            else:
                value = self._source(name, match[0])
                steps.append(f"::__st{'wt' if is_coherent else 'wb'}({at}, {value});")
        if match["ordered"]:
            steps.insert(len(steps) if is_load else 0, "::__threadfence_system();")
        return f"{{ {' '.join(steps)} }}"

    def _move_of_parts(self, bits: int, operands: Sequence[str]) -> str:
        """Packs or unpacks a register. The first part is the lowest."""
        if len(operands) != 2:
            raise UnknownPtxError
        target, source = operands
        parts = (target if "{" in target else source).strip("{}").split(",")
        size = bits // len(parts)
        if f"b{size}" not in _TYPES:
            raise UnknownPtxError
        if "{" in target:
            whole = _call("mov", "::uint64_t", [self._source(source, "")])
            return " ".join(
                f"{self._register(part)} = {whole} >> {size * number};"
                for number, part in enumerate(parts)
                if part != "_"
            )
        typed = (_call("mov", _TYPES[f"b{size}"], [self._source(part, "")]) for part in parts)
        shifted = (f"::uint64_t({part}) << {size * number}" for number, part in enumerate(typed))
        return f"{self._register(target)} = {' | '.join(shifted)};"

    def _shuffle(self, mode: str, operands: Sequence[str]) -> str:
        target, _, flag = operands[0].partition("|")
        arguments = [self._source(operand, "") for operand in operands[1:]]
        arguments.append(f"&{self._register(flag)}" if flag else "nullptr")
        call = _call("shuffle", f"{NAMESPACE}Shuffle::{mode}", arguments)
        return f"{self._register(target)} = {call};"

    def _source(self, operand: str, opcode: str) -> str:
        """A `Register` that holds the operand."""
        is_real = opcode.endswith(("f32", "f64"))
        if match := re.fullmatch(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})", operand):
            bits = f"0x{match[1]}u" if match[1] else f"0x{match[2]}ull"
            value = f"::unigpu::detail::bit_cast<{'float' if match[1] else 'double'}>({bits})"
        elif re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", operand) and is_real:
            value = operand
        elif (match := re.fullmatch(r"(-?(?:0[xX][0-9a-fA-F]+|0b[01]+|\d+))U?", operand)) and (
            not is_real
        ):
            value = f"{match[1]}ull"
        elif special := _special_register(operand):
            value = special
        else:
            return self._register(operand)
        cast = _TYPES[opcode[-3:]] if is_real else ""
        return f"{NAMESPACE}Register({cast}({value}))"


def _special_register(name: str) -> str | None:
    if match := re.fullmatch(r"%(n?)(tid|ctaid)\.([xyz])", name):
        variables = {"tid": ("threadIdx", "blockDim"), "ctaid": ("blockIdx", "gridDim")}
        return f"unsigned({variables[match[2]][bool(match[1])]}.{match[3]})"
    lane = f"{NAMESPACE}lane()"
    return {
        "%laneid": lane,
        "WARP_SZ": f"({lane}, 32)",
        "%lanemask_eq": f"1u << {lane}",
        "%lanemask_lt": f"(1u << {lane}) - 1",
        "%lanemask_le": f"(2u << {lane}) - 1",
        "%lanemask_ge": f"~0u << {lane}",
        "%lanemask_gt": f"~1u << {lane}",
        "%clock": "::clock64()",
        "%clock64": "::clock64()",
        "%globaltimer": f"{NAMESPACE}steady_clock()",
    }.get(name)


def _call(function: str, kind: str, arguments: Sequence[str]) -> str:
    return f"{NAMESPACE}{function}<{kind}>({', '.join(arguments)})"
