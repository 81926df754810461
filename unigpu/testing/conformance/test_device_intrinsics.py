"""SIMD intrinsics, inline PTX and 8-bit floats give NVIDIA's results."""

import bisect
import functools
import math
import operator

import numpy as np
import pytest

from unigpu.testing.conformance.expressions import Expressions, Table, with_partners

RANDOM = np.random.default_rng(0)
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def cut(value, bits, sign="u"):
    """The low bits of an integer, read as signed (`s`) or not."""
    half = 2 ** (bits - 1) * (sign == "s")
    return (int(value) + half) % 2**bits - half


def clamped(value, bits, sign):
    lowest = -(2 ** (bits - 1)) * (sign == "s")
    return min(max(value, lowest), lowest + 2**bits - 1)


def partwise(bits, sign, function, *, summed=False):
    """Applies a function to each part of three words."""

    def reference(*words):
        places = range(0, 32, bits)
        parts = [function(*(cut(word >> at, bits, sign) for word in words)) for at in places]
        if summed:
            return sum(parts)
        return sum(cut(part, bits) << at for part, at in zip(parts, places, strict=True))

    return reference


def simd_of_sign(bits, sign):
    tail, fit = f"{sign}{32 // bits}(x, y)", functools.partial(clamped, bits=bits, sign=sign)
    rows = {
        f"__vabsdiff{tail}": lambda a, b, _: abs(a - b),
        f"__vadd{sign}s{tail[1:]}": lambda a, b, _: fit(a + b),
        f"__vsub{sign}s{tail[1:]}": lambda a, b, _: fit(a - b),
        f"__vavg{tail}": lambda a, b, _: math.copysign(math.ceil(abs(a + b) / 2), a + b),
        f"__vmax{tail}": lambda a, b, _: max(a, b),
        f"__vmin{tail}": lambda a, b, _: min(a, b),
    }
    for name, compare in COMPARISONS.items():
        suffix = name + (tail[1:] if name in ("eq", "ne") else tail)
        rows[f"__vset{suffix}"] = lambda a, b, _, compare=compare: compare(a, b)
        rows[f"__vcmp{suffix}"] = lambda a, b, _, compare=compare: -compare(a, b)
    if sign == "u":
        rows[f"__vhadd{tail}"] = lambda a, b, _: (a + b) // 2
        rows[f"__vadd{tail[1:]}"] = lambda a, b, _: a + b
        rows[f"__vsub{tail[1:]}"] = lambda a, b, _: a - b
    else:
        rows[f"__vabs{32 // bits}(x)"] = lambda a, *_: abs(a)
        rows[f"__vabsss{32 // bits}(x)"] = lambda a, *_: fit(abs(a))
        rows[f"__vneg{32 // bits}(x)"] = lambda a, *_: -a
        rows[f"__vnegss{32 // bits}(x)"] = lambda a, *_: fit(-a)
    sums = {f"__vsad{tail}": partwise(bits, sign, rows[f"__vabsdiff{tail}"], summed=True)}
    return {row: partwise(bits, sign, function) for row, function in rows.items()} | sums


def dpx(bits, sign, pick):
    kind, name = sign + {16: "16x2", 32: "32"}[bits], pick.__name__
    rows = {
        f"__vi{name}3_{kind}(x, y, z)": pick,
        f"__viadd{name}_{kind}(x, y, z)": lambda a, b, c: pick(cut(a + b, bits, sign), c),
    }
    if sign == "s":
        both = rows | {f"__vi{name}_{kind}(x, y)": lambda a, b, _: pick(a, b)}
        for row, function in both.items():
            rows[row.replace("(", "_relu(")] = lambda *parts, f=function: max(f(*parts), 0)
    rows = {f"unsigned({row})": partwise(bits, sign, function) for row, function in rows.items()}
    chosen = partwise(bits, sign, lambda a, b, _: pick(a, b))
    is_first = partwise(bits, sign, lambda a, b, _: pick(a, b) == a)
    rows[f"TELLING(__vib{name}_{kind}, {'&high, ' * (bits == 16)}&low)"] = lambda *words: (
        chosen(*words) | is_first(*words) % 2 << 32 | is_first(*words) >> 16 << 33
    )
    return rows


def simd():
    rows = {}
    for sign in "su":
        rows |= simd_of_sign(8, sign) | simd_of_sign(16, sign)
        for bits in (16, 32):
            rows |= dpx(bits, sign, min) | dpx(bits, sign, max)
    return rows


def field(value, start, length, sign):
    start, length = start % 256, length % 256
    return cut(value >> start, length, sign) if length else 0


def ptx_of_type(bits, sign):
    """`low` is the low word of an operand, for the places and counts that have 32 bits."""
    t, b = f"{sign}{bits}", f"b{bits}"
    split = "mov.b64 {low, _}, %2; mov.b64 {other, _}, %3;"
    words = "{ .reg .b32 low, other, n; .reg .pred p; " + (
        split if bits == 64 else "mov.b32 low, %2; mov.b32 other, %3;"
    )
    widened = "mov.b64 %0, {n, 0};" if bits == 64 else "mov.b32 %0, n;"

    def highest(x):
        return (~x if x < 0 else x).bit_length() - 1

    def inserted(x, y, z):
        mask = (2 ** (z % 256) - 1) << y % 256
        return z & ~mask | x << y % 256 & mask

    rows = {
        f"add.{t} %0, %1, %2; sub.{t} %0, %0, -7;": lambda x, y, _: x + y + 7,
        f"min.{t} %0, %1, %2; max.{t} %0, %0, %3;": lambda x, y, z: max(min(x, y), z),
        f"mul.lo.{t} %0, %1, %2;": lambda x, y, _: x * y,
        f"mul.hi.{t} %0, %1, %2;": lambda x, y, _: x * y >> bits,
        f"mad.lo.{t} %0, %1, %2, %3;": lambda x, y, z: x * y + z,
        f"mad.hi.{t} %0, %1, %2, %3;": lambda x, y, z: (x * y >> bits) + z,
        f"{words} shr.{t} %0, %1, low; }}": lambda x, y, _: x >> min(cut(y, 32), bits),
        f"{words} bfe.{t} %0, %1, 5, 9; }}": lambda x, *_: field(x, 5, 9, sign),
        f"{words} and.b32 low, low, 127; and.b32 n, other, 127; bfe.{t} %0, %1, low, n; }}": (
            lambda x, y, z: field(x, y % 128, z % 128, sign)
        ),
        f"{words} bfind.{t} n, %1; {widened} }}": lambda x, *_: cut(highest(x), 32),
        f"{words} bfind.shiftamt.{t} n, %1; {widened} }}": lambda x, *_: cut(
            -1 if highest(x) < 0 else bits - 1 - highest(x), 32
        ),
    }
    for name, compare in COMPARISONS.items():
        rows[f"{words} setp.{name}.{t} p, %1, %2; selp.{t} %0, %3, 0x10, p; }}"] = (
            lambda x, y, z, compare=compare: z if compare(x, y) else 16
        )
    if sign == "s":
        return rows | {f"abs.{t} %0, %1; neg.{t} %0, %0;": lambda x, *_: -abs(x)}
    return rows | {
        f"and.{b} %0, %1, %2; xor.{b} %0, %0, %3; not.{b} %0, %0; or.{b} %0, %0, 9U;": (
            lambda x, y, z: ~(x & y ^ z) | 9
        ),
        f"{words} shl.{b} %0, %1, low; }}": lambda x, y, _: x << min(cut(y, 32), bits),
        f"{words} popc.{b} n, %1; {widened} }}": lambda x, *_: x.bit_count(),
        f"{words} clz.{b} n, %1; {widened} }}": lambda x, *_: bits - x.bit_length(),
        f"brev.{b} %0, %1;": lambda x, *_: int(f"{x:0{bits}b}"[::-1], 2),
        f"{words} and.b32 low, low, 255; and.b32 n, other, 255; bfi.{b} %0, %1, %3, low, n; }}": (
            inserted
        ),
        f"{words} setp.lt.{t} p, %1, %2; @p mov.{t} %0, 1; @!p mov.{t} %0, %3; }}": (
            lambda x, y, z: 1 if x < y else z
        ),
        f"{words} setp.hs.{t} p, %1, %2; not.pred p, p; selp.{t} %0, 1, 2, p; }}": (
            lambda x, y, _: 1 if x < y else 2
        ),
        f"add.cc.{t} %0, %1, %2; addc.cc.{t} %0, %3, 0; addc.{t} %0, %0, %1;": (
            lambda x, y, z: (middle := z + (x + y >> bits)) + (middle >> bits) + x
        ),
        f"sub.cc.{t} %0, %1, %2; subc.cc.{t} %0, %3, 0; subc.{t} %0, %0, %1;": (
            lambda x, y, z: (middle := z - (x < y)) - (middle < 0) - x
        ),
        f"mad.lo.cc.{t} %0, %1, %2, %3; madc.hi.{t} %0, %1, %2, 0;": (
            lambda x, y, z: x * y + z >> bits
        ),
    }


def permuted(x, y, z):
    def byte(selector):
        chosen = (y << 32 | x) >> 8 * (selector & 7) & 255
        return 255 * (chosen >> 7) if selector & 8 else chosen

    return sum(byte(z >> 4 * i & 15) << 8 * i for i in range(4))


def dot(x, y, sign):
    return partwise(8, sign, operator.mul, summed=True)(x, y)


HALVES = "{ .reg .b16 a, b; mov.b32 {a, b}, %1; "
PTX_OF_WORDS = {
    "lop3.b32 %0, %1, %2, %3, %4;": lambda x, y, z: x ^ y ^ z,
    "lop3.b32 %0, %1, %2, %3, 0xb8; // A comment; with a semicolon\\n\\t": (
        lambda x, y, z: y & z | ~y & x
    ),
    "lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) | 0xaa;": lambda x, y, z: x & y | z,
    "{ .reg .b32 r<2>; mov.b32 r1,%1; add.u32 r0, r1, 010 + (%4 << 1); mov.b32%0, r0; }": (
        lambda x, *_: x + 8 + 0x96 * 2
    ),
    "prmt.b32 %0, %1, %2, %3;": permuted,
    "shf.l.wrap.b32 %0, %1, %2, %3;": lambda x, y, z: (y << 32 | x) << z % 32 >> 32,
    "shf.r.wrap.b32 %0, %1, %2, %3;": lambda x, y, z: (y << 32 | x) >> z % 32,
    "shf.l.clamp.b32 %0, %1, %2, %3;": lambda x, y, z: (y << 32 | x) << min(z, 32) >> 32,
    "shf.r.clamp.b32 %0, %1, %2, %3;": lambda x, y, z: (y << 32 | x) >> min(z, 32),
    "dp4a.u32.u32 %0, %1, %2, %3;": lambda x, y, z: dot(x, y, "u") + z,
    "dp4a.s32.s32 %0, %1, %2, %3;": lambda x, y, z: dot(x, y, "s") + z,
    HALVES + "mul.hi.s16 a, a, b; shr.s16 b, b, 20; mov.b32 %0, {b, a}; }": lambda x, *_: (
        cut(x, 16, "s") * cut(x >> 16, 16, "s") >> 16 << 16 | 0xFFFF * (x >> 31)
    ),
    HALVES + "mad.wide.s16 %0, a, b, %2; }": lambda x, y, _: (
        cut(x, 16, "s") * cut(x >> 16, 16, "s") + y
    ),
    "{ .reg .u64 %%wide; mul.wide.u32 %%wide, %1, %2; mov.b64 {_, %0}, %%wide; }": (
        lambda x, y, _: x * y >> 32
    ),
}


def ptx_of_integers(bits):
    def reading(function, sign):
        return lambda *words: cut(function(*(cut(word, bits, sign) for word in words)), bits)

    rows = [(sign, ptx_of_type(bits, sign)) for sign in "su"] + [("u", PTX_OF_WORDS)] * (bits == 32)
    others = {
        32: {'PTX_OF("r", "mov.b32 %0, %1;", "r"(Complement{x}))': lambda x, *_: cut(~x, 32)},
        64: {'PTX_OF("l", "add.s64 %0, %1, %2;", "l"(x), "n"(-3))': lambda x, *_: x - 3},
    }
    return others[bits] | {
        f'PTX("{"r" if bits == 32 else "l"}", "{text}")': reading(function, sign)
        for sign, table in rows
        for text, function in table.items()
    }


def ptx_of_reals(bits):
    t, two = f"f{bits}", "0f40000000" if bits == 32 else "0d4000000000000000"
    rows = {
        f"add.{t} %0, %1, 1.5; mul.rn.{t} %0, %0, {two};": lambda x, *_: (x + 1.5) * 2,
        f"sub.rn.{t} %0, %1, %2; abs.{t} %0, %0; neg.{t} %0, %0;": lambda x, y, _: -abs(x - y),
        f"fma.rn.{t} %0, %1, %2, %3;": lambda x, y, z: x * y + z,
        f"div.rn.{t} %0, %1, %2; rcp.rn.{t} %0, %0;": lambda x, y, _: y / x,
        f"sqrt.rn.{t} %0, %1;": lambda x, *_: math.sqrt(x),
        f"min.{t} %0, %1, %2; max.{t} %0, %0, %3;": lambda x, y, z: max(min(x, y), z),
        f"{{ .reg .pred p; setp.lt.{t} p, %1, %2; selp.{t} %0, %3, -0.5, p; }}": (
            lambda x, y, z: z if x < y else -0.5
        ),
    }
    nan = "0f7fffffff" if bits == 32 else "0d7fffffffffffffff"
    for name, expected in {"ne": 1e-3, "neu": 0.5, "ltu": 0.5, "num": 1e-3, "nan": 0.5}.items():
        text = f"{{ .reg .pred p; setp.{name}.{t} p, %1, {nan}; selp.{t} %0, .5, 1e-3, p; }}"
        rows[text] = lambda *_, expected=expected: expected
    if bits == 32:
        rows["mul.ftz.rn.f32 %0, %1, %2;"] = lambda x, y, _: x * y
        approximate = {"ex2": math.exp2, "lg2": math.log2, "sin": math.sin, "cos": math.cos}
        approximate |= {"rsqrt": lambda x: x**-0.5, "rcp": lambda x: 1 / x, "sqrt": math.sqrt}
        for name, function in approximate.items():
            rows[f"{name}.approx.ftz.f32 %0, %1;"] = lambda x, *_, f=function: f(x)
        for flush, kept in (("", 2**-9), (".ftz", 0)):  # 2^-136 times 2^127.
            text = f"mul{flush}.f32 %0, 0f00002000, 0f7f000000;"
            rows[text] = lambda *_, kept=kept: float(kept)
    return {f'PTX("{"f" if bits == 32 else "d"}", "{text}")': f for text, f in rows.items()}


class Float8:
    """A format, from the list of its finite sizes. `past` is the next size, were there one."""

    def __init__(self, name):
        self.is_fnuz, self.has_infinity = name.endswith("fnuz"), name == "e5m2"
        steps, bias = (8, 7) if "e4m3" in name else (4, 15)
        *self.sizes, self.past = (
            math.ldexp(code % steps / steps + (code >= steps), max(code // steps, 1) - bias)
            / (1 + self.is_fnuz)
            for code in range({"e4m3": 128, "e5m2": 125}.get(name, 129))
        )

    def value(self, byte):
        code, sign = byte % 128, -1.0 if byte & 128 else 1.0
        if code < len(self.sizes) and not (self.is_fnuz and byte % 256 == 128):
            return sign * self.sizes[code]
        return sign * math.inf if self.has_infinity and code == len(self.sizes) else math.nan

    def round(self, x, *, saturates=True):
        if math.isnan(x):
            return x
        sizes = [*self.sizes, self.past]
        above = min(bisect.bisect_left(sizes, abs(x)), len(self.sizes))
        codes = [above] if abs(x) > self.past else [max(above - 1, 0), above]
        size = sizes[min(codes, key=lambda code: (abs(sizes[code] - abs(x)), code % 2))]
        if size == self.past:
            size = self.sizes[-1] if saturates else math.inf if self.has_infinity else math.nan
        return 0.0 if self.is_fnuz and size == 0 else math.copysign(size, x)


FLOAT8_TYPES = [("__nv", name) for name in ("e4m3", "e5m2")]
FLOAT8_TYPES += [("__hip", name) for name in ("e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz")]


def to_float8(vendor, name):
    form, (one, two, four) = Float8(name), (f"{vendor}_fp8{n}_{name}" for n in ("", "x2", "x4"))
    unsaturated = f"{vendor}_cvt_double_to_fp8(x, " + f"{vendor}_NOSAT, {vendor}_{name})".upper()

    def rounded(x, wide=np.float64):
        x = float(wide(x))
        return form.round(x, saturates=vendor == "__nv" or math.isfinite(x))

    return {
        f"float({one}(x))": lambda x, *_: rounded(x),
        f"float({one}(float(x)))": lambda x, *_: rounded(x, np.float32),
        f"float({one}(__double2half(x)))": lambda x, *_: rounded(x, np.float16),
        f"float(with_bits<{one}>({unsaturated}))": lambda x, *_: form.round(x, saturates=False),
        f"float2({two}(make_double2(x, y))).y": lambda _, y, __: rounded(y),
        f"float4({four}(make_float4(x, y, z, x))).z": lambda _, __, z: rounded(z, np.float32),
    }


def from_float8(vendor, name):
    value, one = Float8(name).value, f"with_bits<{vendor}_fp8_{name}>(x)"
    raw = f"{vendor}_cvt_fp8x2_to_halfraw2(x << 8, {vendor.upper()}_{name.upper()})"

    def whole(x, bits, sign):
        return 0 if math.isnan(value(x)) else int(clamped(value(x), bits, sign))

    return {
        f"float({one})": lambda x, *_: value(x),
        f"float(static_cast<__half>({one}))": lambda x, *_: value(x),
        f"__high2float(__half2({raw}))": lambda x, *_: value(x),
        f"float4(with_bits<{vendor}_fp8x4_{name}>(x << 16)).z": lambda x, *_: value(x),
        f"static_cast<int>({one})": lambda x, *_: whole(x, 32, "s"),
        f"static_cast<unsigned char>({one})": lambda x, *_: whole(x, 8, "u"),
    }


def near_float8s():
    """Every tie of every format, with the doubles on each side of it."""
    sizes = [[*form.sizes, form.past] for form in (Float8(name) for _, name in FLOAT8_TYPES)]
    ties = np.unique(np.concatenate([np.convolve(row, [0.5, 0.5], "valid") for row in sizes]))
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    ends = np.array([0, 1e-320, 1e-10, 1, 1e6, 1e300, np.inf])
    return np.concatenate([near * RANDOM.choice([-1, 1], near.size), ends, -ends, [np.nan]])


def words(bits):
    """Half have bytes at the ends of their ranges, and some are small enough to be a shift."""
    ends = RANDOM.choice(np.uint8([0, 1, 127, 128, 129, 255]), 8 * bits).view(f"u{bits // 8}")
    plain = [0, 2**bits - 1, 2 ** (bits - 1), *range(1, 70, 3), 32]
    chosen = [*ends, *plain, *RANDOM.integers(0, 2**bits, 64, np.uint64)]
    operands = with_partners(np.array(list(map(int, chosen)), ends.dtype), ends.dtype)
    operands[1, :8] = operands[0, :8]
    return operands


def of_each_float8(rows):
    return {row: f for kind in FLOAT8_TYPES for row, f in rows(*kind).items()}


REALS = RANDOM.uniform(0.1, 3, 64)
EXPRESSIONS = Expressions(
    "intrinsic_helpers.cuh",
    simd=Table("unsigned", words(32), simd()),
    ptx_32=Table("unsigned", words(32), ptx_of_integers(32)),
    ptx_64=Table("uint64_t", words(64), ptx_of_integers(64)),
    ptx_float=Table("float", with_partners(REALS, "f4"), ptx_of_reals(32), 1e-6, 2e-6),
    ptx_double=Table("double", with_partners(REALS, "f8"), ptx_of_reals(64), tolerance=1e-15),
    to_float8=Table("double", with_partners(near_float8s(), "f8"), of_each_float8(to_float8)),
    from_float8=Table("unsigned", with_partners(range(256), "u4"), of_each_float8(from_float8)),
)


@pytest.mark.unigpu_requires("compile")
@pytest.mark.parametrize("family", EXPRESSIONS.tables)
def test_intrinsics(unigpu_device, family):
    EXPRESSIONS.check(unigpu_device, family)
