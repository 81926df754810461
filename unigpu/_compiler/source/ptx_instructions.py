"""C++ for one instruction of inline PTX. It calls CUDA's intrinsics and `unigpu/detail/ptx.h`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

NAMESPACE = "::unigpu::detail::ptx::"
CARRY = "unigpu_carry"
"""The variable that stands for the carry flag."""
CONSTANT = "constant"
"""The kind of an operand with the constraint `n`."""

_TYPES = {
    **{f"s{bits}": f"::int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"{kind}{bits}": f"::uint{bits}_t" for kind in "ub" for bits in (8, 16, 32, 64)},
    **{"f32": "float", "f64": "double", "pred": "bool"},
}
_INTEGER, _BITS, _REAL = r"[su](?:16|32|64)", r"b(?:16|32|64)", r"f(?:32|64)"
_ANY = r"[subf](?:16|32|64)"
_FENCES = {
    "cta": "::__threadfence_block();",
    "gpu": "::__threadfence();",
    "sys": "::__threadfence_system();",
}

# Each of these is a function of ptx.h, with `_` for `.`. The values are the types of the result and
# the sources: `T` is the instruction's own, and `wide` is twice as wide.
_FUNCTIONS = {
    rf"(add|sub|min|max|mul\.(lo|hi))\.{_INTEGER}|(and|or|xor)\.({_BITS}|pred)": "T T T",
    rf"mad\.(lo|hi)\.{_INTEGER}|prmt\.b32": "T T T T",
    r"mul\.wide\.[su](16|32)": "wide T T",
    r"mad\.wide\.[su](16|32)": "wide T T wide",
    rf"(abs|neg)\.s(16|32|64)|not\.({_BITS}|pred)|brev\.b(32|64)|mov\.({_ANY}|pred)": "T T",
    rf"shl\.{_BITS}|shr\.({_BITS}|{_INTEGER})": "T T u32",
    r"(popc|clz)\.b(32|64)|bfind(\.shiftamt)?\.[su](32|64)": "u32 T",
    r"bfe\.[su](32|64)": "T T u32 u32",
    r"bfi\.b(32|64)": "T T T u32 u32",
    r"lop3\.b32": f"T T T T {CONSTANT}",
    rf"selp\.{_ANY}": "T T T pred",
    rf"setp\.((eq|ne)\.{_ANY}|[lg][te]\.({_INTEGER}|{_REAL})|(lo|ls|hi|hs)\.u(16|32|64)"
    rf"|(equ|neu|[lg][te]u|num|nan)\.{_REAL})": "pred T T",
}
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
    # With no count of threads, each of the 16 barriers is for the whole block.
    r"(bar(\.cta)?\.sync|barrier(\.cta)?\.sync(\.aligned)?) (1[0-5]|\d)": "::__syncthreads();",
    r"membar\.cta|fence(\.sc|\.acq_rel)?\.cta": _FENCES["cta"],
    r"membar\.gl|fence(\.sc|\.acq_rel)?\.gpu": _FENCES["gpu"],
    r"membar\.sys|fence(\.sc|\.acq_rel)?\.sys": _FENCES["sys"],
    r"prefetchu?(\.global)?\.L[12](::evict_\w+)? ?\[.+\]": "",
    r'\.pragma ?"nounroll"': "",
}
_CARRYING = re.compile(r"(add|sub|mad)(c)?(?:\.(lo|hi))?(\.cc)?\.[su](?:32|64)")
# What a load and a store may say, in any order, beside the type and the length of a vector.
_SHARED = rf"volatile|(?:relaxed|acquire|release)\.(?:{'|'.join(_FENCES)})"
_HINTS = r"global|weak|L1::(?:no_allocate|evict_(?:normal|unchanged|first|last))"
_MODIFIERS = {
    "ld": re.compile(rf"{_HINTS}|{_SHARED}|nc|ca|cg|cs|lu|cv|L2::(?:64|128|256)B"),
    "st": re.compile(rf"{_HINTS}|{_SHARED}|wb|cg|cs|wt"),
}
_WHOLE_NUMBER = r"(?:0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+)U?"
_DECIMAL = r"-?(?:[0-9]++\.[0-9]*+|\.[0-9]++|[0-9]++(?=[eE]))(?:[eE][-+]?[0-9]+)?"


class Register(NamedTuple):
    variable: str
    kind: str
    """A type of PTX, such as `b32` or `pred`, or `CONSTANT`."""


class UnknownPtxError(Exception):
    """This PTX has no translation."""


class Translator:
    """For the instructions of one asm statement, in their order.

    `register` finds a register by its name, or raises `UnknownPtxError`. An operand of a type
    that NVIDIA's assembler would refuse has no translation.
    """

    def __init__(self, register: Callable[[str], Register]) -> None:
        self._register = register
        self._carry_is_from = ""

    def statement(self, instruction: str) -> str:
        """Raises `UnknownPtxError`, with the instruction."""
        try:
            if guarded := re.fullmatch(r"@ ?(!?) ?([%$\w]+) (.+)", instruction):
                condition = _call("mov", "bool", [self._source(guarded[2], "pred")])
                return f"if ({guarded[1]}{condition}) {{ {self._statement(guarded[3])} }}"
            return self._statement(instruction)
        except UnknownPtxError:
            raise UnknownPtxError(instruction) from None

    def _statement(self, instruction: str) -> str:
        for pattern, statement in _STATEMENTS.items():
            if re.fullmatch(pattern, instruction):
                return statement
        opcode = re.split(r"[^\w.:]", instruction, maxsplit=1)[0]
        rest = instruction[len(opcode) :]
        if re.search(r"\w \w", rest):
            raise UnknownPtxError
        operands = _split(rest.replace(" ", ""))
        if opcode.startswith(("ld.", "st.")):
            return self._access(opcode, operands)
        if re.fullmatch(r"mov\.b(16|32|64)", opcode) and "{" in rest:
            return self._move_of_parts(opcode[4:], operands)
        if match := re.fullmatch(r"shfl\.sync\.(up|down|bfly|idx)\.b32", opcode):
            return self._shuffle(match[1], operands)
        if opcode.startswith("mov.") and (special := _special_register(operands[-1], opcode[4:])):
            target, _ = _exactly(2, operands)
            return f"{self._target(target, opcode[4:])} = {special};"
        return self._computation(opcode, operands)

    def _computation(self, opcode: str, operands: Sequence[str]) -> str:
        stem, _, own = opcode.rpartition(".")
        if own not in _TYPES:
            raise UnknownPtxError
        for pattern, signature in _FUNCTIONS.items():
            if re.fullmatch(pattern, opcode):
                wide = own[0] + ("32" if own.endswith("16") else "64")
                kinds = signature.replace("T", own).replace("wide", wide).split()
                target, *sources = self._typed(operands, kinds)
                name = re.sub(r"^(and|or|xor|not)$", r"bit_\1", stem).replace(".", "_")
                return f"{target} = {_call(name, _TYPES[own], sources)};"
        target, *sources = self._typed(operands, [own] * len(operands))
        if (match := _CARRYING.fullmatch(opcode)) and (match[2] or match[4]):
            return f"{target} = {self._carrying(match, _TYPES[own], sources)};"
        flushes = own == "f32" and ".ftz." in opcode and not opcode.startswith("tanh")
        plain = opcode.replace(".ftz", "", 1) if flushes else opcode
        flush = f"{NAMESPACE}flushed" * flushes
        for pattern, expression in _EXPRESSIONS.items():
            if re.fullmatch(pattern, plain) and expression.count("{") == len(sources):
                typed = (f"{flush}({_call('mov', _TYPES[own], [source])})" for source in sources)
                return f"{target} = {flush}({expression.format(*typed)});"
        raise UnknownPtxError

    def _carrying(self, match: re.Match[str], kind: str, sources: Sequence[str]) -> str:
        operation, reads_carry, half, sets_carry = match.groups()
        if (operation == "mad") != bool(half) or len(sources) != 2 + bool(half):
            raise UnknownPtxError
        if half:
            operation, sources = "add", [_call(f"mul_{half}", kind, sources[:2]), *sources[2:]]
        # The flag does not outlive the asm statement. Nor may an addition read a subtraction's
        # flag, or the reverse: a GPU stores a borrow inverted, and this does not.
        if reads_carry and self._carry_is_from != operation:
            raise UnknownPtxError
        self._carry_is_from = operation if sets_carry else self._carry_is_from
        flags = [CARRY if reads_carry else "false", f"&{CARRY}" if sets_carry else "nullptr"]
        return _call(f"{operation}_carrying", kind, [*sources, *flags])

    def _access(self, opcode: str, operands: Sequence[str]) -> str:
        """A load or a store."""
        operation, *words = re.split(r"\.(?!(?:cta|gpu|sys)\b)", opcode)
        is_load = operation == "ld"
        place, data = _exactly(2, operands)[:: -1 if is_load else 1]
        names = _parts(data)
        if len(names) > 1:
            words = _without(words, f"v{len(names)}")
        own = next((word for word in words if word in _TYPES and word != "pred"), "")
        words = _without(words, own)
        order = next((word for word in words if re.fullmatch(_SHARED, word)), "")
        if (
            not all(map(_MODIFIERS[operation].fullmatch, words))
            or order.startswith("release" if is_load else "acquire")
            or ("nc" in words and "global" not in words)
            or len(names) not in (1, 2, 4)
            # Another thread could see half of a vector, which is moved element by element.
            or (order and len(names) > 1)
        ):
            raise UnknownPtxError

        vector = f"{NAMESPACE}Vector<{_TYPES[own]}, {len(names)}>"
        steps = [f"auto unigpu_at = reinterpret_cast<{vector}*>({self._address(place)});"]
        is_coherent = bool(order or {"cg", "cv", "wt"} & {*words})
        for number, name in enumerate(names):
            at = f"&unigpu_at->elements[{number}]"
            if not is_load:
                value = self._source(name, own, may_be_wider=True)
                steps.append(f"::__st{'wt' if is_coherent else 'wb'}({at}, {value});")
            elif name != "_":
                target = self._target(name, own, may_be_wider=True)
                steps.append(f"{target} = ::__ld{'cv' if is_coherent else 'g'}({at});")
        if order.startswith(("acquire", "release")):
            steps.insert(len(steps) if is_load else 0, _FENCES[order[-3:]])
        return f"{{ {' '.join(steps)} }}"

    def _address(self, operand: str) -> str:
        if not (match := re.fullmatch(r"\[([%$\w]+)(?:\+(.+))?\]", operand)):
            raise UnknownPtxError
        base, offset = self._source(match[1], "u64"), self._source(match[2] or "0", CONSTANT)
        return _call("add", "::uint64_t", [base, offset])

    def _move_of_parts(self, own: str, operands: Sequence[str]) -> str:
        """Packs or unpacks a register. The first part is the lowest."""
        target, source = _exactly(2, operands)
        parts = _parts(target if "{" in target else source)
        size = int(own[1:]) // len(parts)
        if f"b{size}" not in _TYPES or len(parts) not in (1, 2, 4):
            raise UnknownPtxError
        if "{" in target:
            whole = _call("mov", "::uint64_t", [self._source(source, own)])
            return " ".join(
                f"{self._target(part, f'b{size}')} = {whole} >> {size * number};"
                for number, part in enumerate(parts)
                if part != "_"
            )
        typed = (_call("mov", _TYPES[f"b{size}"], [self._source(p, f"b{size}")]) for p in parts)
        shifted = (f"::uint64_t({part}) << {size * number}" for number, part in enumerate(typed))
        return f"{self._target(target, own)} = {' | '.join(shifted)};"

    def _shuffle(self, mode: str, operands: Sequence[str]) -> str:
        value, _, flag = operands[0].partition("|")
        target, *arguments = self._typed([value, *operands[1:]], ["b32"] * 5)
        arguments.append(f"&{self._target(flag, 'pred')}" if flag else "nullptr")
        return f"{target} = {_call('shuffle', f'{NAMESPACE}Shuffle::{mode}', arguments)};"

    def _typed(self, operands: Sequence[str], kinds: Sequence[str]) -> list[str]:
        """The target's variable, and then the sources."""
        target, *sources = _exactly(len(kinds), operands)
        return [self._target(target, kinds[0]), *map(self._source, sources, kinds[1:])]

    def _target(self, name: str, kind: str, *, may_be_wider: bool = False) -> str:
        register = self._register(name)
        if not _holds(register.kind, kind, may_be_wider=may_be_wider):
            raise UnknownPtxError
        return register.variable

    def _source(self, operand: str, kind: str, *, may_be_wider: bool = False) -> str:
        """An expression for a `Register` of ptx.h that holds the operand."""
        is_real = kind[0] == "f"
        if match := re.fullmatch(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})", operand):
            bits, own = (f"0x{match[1]}u", "f32") if match[1] else (f"0x{match[2]}ull", "f64")
            if not is_real and kind != f"b{own[1:]}":
                raise UnknownPtxError
            value = f"::unigpu::detail::bit_cast<{_TYPES[own]}>({bits})"
        elif is_real and re.fullmatch(_DECIMAL, operand):
            value = operand
        elif is_real or not (value := self._constant(operand)):
            return self._target(operand, kind, may_be_wider=may_be_wider)
        cast = _TYPES[kind] if is_real or kind == "pred" else ""
        return f"{NAMESPACE}Register({cast}({value}))"

    def _constant(self, operand: str) -> str:
        """An integer expression as C++, or nothing if it is not one.

        It has only the operators that give the same bits for signed and unsigned numbers.
        """
        tokens = []
        for token in re.findall(r"[%$\w]+|<<|.", operand):
            if re.fullmatch(_WHOLE_NUMBER, token):
                tokens.append(f"{token.rstrip('U')}ull")
            elif token == "WARP_SZ":
                tokens.append(f"({NAMESPACE}lane(), 32ull)")
            elif token in ("<<", *"+-*&|^~()"):
                tokens.append(token)
            elif (register := self._register(token)).kind == CONSTANT:
                tokens.append(register.variable)
            else:
                return ""
        return " ".join(tokens) if operand.count("(") == operand.count(")") else ""


def _holds(register: str, kind: str, *, may_be_wider: bool) -> bool:
    """Whether a register of the first type may be an operand of the second."""
    if {register, kind} & {"pred", CONSTANT}:
        return register == kind == "pred"
    if "b" not in (register[0], kind[0]) and "f" in (register[0], kind[0]):
        return register == kind
    spare_bits = int(register[1:]) - int(kind[1:])
    return spare_bits >= 0 if may_be_wider else spare_bits == 0


def _split(text: str) -> list[str]:
    """The operands, of which a vector in braces is one."""
    operands = re.findall(r"\{[^{}]*+\}|[^,]++", text)
    if not operands or ",".join(operands) != text:
        raise UnknownPtxError
    return operands


def _parts(operand: str) -> list[str]:
    return operand.removeprefix("{").removesuffix("}").split(",")


def _exactly(count: int, operands: Sequence[str]) -> Sequence[str]:
    if len(operands) != count:
        raise UnknownPtxError
    return operands


def _without(words: list[str], word: str) -> list[str]:
    if words.count(word) != 1 or not word:
        raise UnknownPtxError
    return [other for other in words if other != word]


def _special_register(name: str, kind: str) -> str | None:
    """Its value, if a `mov` of this type can read it."""
    match = re.fullmatch(r"%(n?)(tid|ctaid)\.([xyz])", name)
    if match and re.fullmatch(r"[sub](16|32)", kind):
        variables = {"tid": ("threadIdx", "blockDim"), "ctaid": ("blockIdx", "gridDim")}
        return f"unsigned({variables[match[2]][bool(match[1])]}.{match[3]})"
    if re.fullmatch(r"[sub]64", kind):
        return {"%clock64": "::clock64()", "%globaltimer": f"{NAMESPACE}steady_clock()"}.get(name)
    lane = f"{NAMESPACE}lane()"
    words = {
        "%laneid": lane,
        "%lanemask_eq": f"1u << {lane}",
        "%lanemask_lt": f"(1u << {lane}) - 1",
        "%lanemask_le": f"(2u << {lane}) - 1",
        "%lanemask_ge": f"~0u << {lane}",
        "%lanemask_gt": f"~1u << {lane}",
        "%clock": "::clock64()",
    }
    return words.get(name) if re.fullmatch(r"[sub]32", kind) else None


def _call(function: str, kind: str, arguments: Sequence[str]) -> str:
    return f"{NAMESPACE}{function}<{kind}>({', '.join(arguments)})"
