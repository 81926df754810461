"""The maths library, the conversions and the integer intrinsics give NVIDIA's results."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest

from unigpu.testing.conformance.expressions import (
    DOUBLE,
    FLOAT,
    INTEGERS,
    ROUNDINGS,
    Expressions,
    Table,
    saturated,
    with_partners,
)

RANDOM = np.random.default_rng(1)
ANGLES = (np.arange(64) + 0.5) * np.pi / 64
QUANTILE = NormalDist().inv_cdf


def of_x(function):
    return lambda x, y, z: function(x)


def of_xy(function):
    return lambda x, y, z: function(x, y)


def library(f):
    """Rows for operands between 0 and 1. `f` is the suffix of the functions' names."""
    same_name = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1 log log2"
    same_name += " log10 log1p cbrt erf erfc lgamma"
    unary = {name: getattr(math, name) for name in same_name.split()} | {
        "exp10": lambda x: 10**x,
        "tgamma": math.gamma,
        "rsqrt": lambda x: x**-0.5,
        "rcbrt": lambda x: 1 / math.cbrt(x),
        "sinpi": lambda x: math.sin(math.pi * min(x, 1 - x)),
        "cospi": lambda x: math.sin(math.pi * (0.5 - x)),
        "erfinv": lambda x: -QUANTILE((1 - x) / 2) / math.sqrt(2) if x > 0.05 else None,
        "erfcinv": lambda x: -QUANTILE(x / 2) / math.sqrt(2),
        "erfcx": lambda x: math.exp(x * x) * math.erfc(x),
        "normcdf": NormalDist().cdf,
        "normcdfinv": QUANTILE,
        "j0": lambda x: np.cos(x * np.sin(ANGLES)).mean(),
        "j1": lambda x: (np.sin(x * np.sin(ANGLES)) * np.sin(ANGLES)).mean(),
        "cyl_bessel_i0": lambda x: float(np.i0(x)),
        "cyl_bessel_i1": lambda x: (np.sinh(x * np.cos(ANGLES)) * np.cos(ANGLES)).mean(),
    }
    return {f"{name}{f}(x)": of_x(function) for name, function in unary.items()} | {
        f"acosh{f}(2 + x)": of_x(lambda x: math.acosh(2 + x)),
        f"y0{f}(x / x * 2)": of_x(lambda x: 0.5103756726497451),
        f"y1{f}(x / x)": of_x(lambda x: -0.7812128213002887),
        f"erfcx{f}(x / x * 30)": of_x(lambda x: 0.018795888861416751),
        f"pow{f}(x, y)": of_xy(math.pow),
        f"atan2{f}(x, -y)": of_xy(lambda x, y: math.atan2(x, -y)),
        f"hypot{f}(x, y)": of_xy(math.hypot),
        f"rhypot{f}(x, y)": of_xy(lambda x, y: 1 / math.hypot(x, y)),
        f"norm3d{f}(x, y, z)": math.hypot,
        f"rnorm3d{f}(x, y, z)": lambda *v: 1 / math.hypot(*v),
        "tangent_of(x)": of_x(math.tan),
        "sqrt(2) * pow(x, 2) + pow(2, 0.5) * fmax(y, 0.0)": of_xy(
            lambda x, y: math.sqrt(2) * (x * x + y)
        ),
    }


FAST = {
    **{f"__{name}f(x)": of_x(getattr(math, name)) for name in ("sin", "cos", "tan", "exp", "log")},
    "__log2f(x)": of_x(math.log2),
    "__log10f(x)": of_x(math.log10),
    "__exp10f(x)": of_x(lambda x: 10**x),
    "__powf(x, y)": of_xy(math.pow),
    "__fdividef(x, y)": of_xy(lambda x, y: x / y),
    "__frsqrt_rn(x)": of_x(lambda x: x**-0.5),
    "fast_tangent_of(x)": of_x(math.tan),
}


def exact(real, f, p):
    """Rows whose results are fixed to the bit. `p` is the letter in names such as __fadd_rn."""

    def typed(function):
        return lambda *v: float(function(*map(real, v[: function.nin])))

    def extreme(pick):
        return lambda x, y, z: None if x == y else float(pick(x, y))  # Either zero may come out.

    def fused(x, y, z):
        if not all(map(math.isfinite, (x, y, z))) or abs(x * y) > 1e308:
            return None
        total = Fraction(x) * Fraction(y) + Fraction(z)
        return (FLOAT if f else DOUBLE).round(total) if total else None

    def away(x):
        return math.copysign(math.floor(abs(Fraction(x)) + Fraction(1, 2)), x)

    names = ["sqrt", "fabs", "floor", "ceil", "trunc", "rint"]
    rows = {f"{name}{f}(x)": typed(getattr(np, name)) for name in names}
    rows |= {f"{name}{f}(x, y)": typed(getattr(np, name)) for name in ("fmod", "nextafter")}
    rows |= {
        f"copysign{f}(x, y)": of_xy(lambda x, y: None if math.isnan(y) else math.copysign(x, y)),
        f"round{f}(x)": of_x(lambda x: away(x) if math.isfinite(x) else x),
        f"fmin{f}(x, y)": extreme(np.fmin),
        "max(x, y)": extreme(np.fmax),
        f"fma{f}(x, y, z)": fused,
        f"ldexp{f}(x, -3)": of_x(lambda x: float(np.ldexp(real(x), -3))),
        "fraction_of(x)": of_x(lambda x: math.modf(x)[0]),
        "mantissa_of(x)": of_x(lambda x: math.frexp(x)[0]),
        "exponent_of(x)": of_x(lambda x: math.frexp(x)[1] if math.isfinite(x) else None),
        "isnan(x) + 2 * isinf(x) + 4 * isfinite(x)": of_x(
            lambda x: math.isnan(x) + 2 * math.isinf(x) + 4 * math.isfinite(x)
        ),
        f"__{p}add_rn(__{p}mul_rn(x, x), -y)": of_xy(
            lambda x, y: float(real(x) * real(x) - real(y))
        ),
        f"__{p}sub_rn(x * x, __{p}mul_rn(x, x))": of_x(
            lambda x: float(real(x) * real(x) - real(x) * real(x))
        ),
        f"__{p}div_rn(x, y)": typed(np.divide),
        f"__{p}rcp_rn(x)": typed(np.reciprocal),
        f"__{p}sqrt_rn(x)": typed(np.sqrt),
    }
    for mode in ROUNDINGS:
        for word in ("int", "uint", "ll", "ull"):
            rows[f"__{'float' if f else 'double'}2{word}_{mode}(x)"] = of_x(
                lambda x, m=mode, w=word: saturated(x, INTEGERS[w], m, from_double=not f)
            )
        if not f:
            rows[f"__double2float_{mode}(x)"] = of_x(lambda x, m=mode: FLOAT.round(x, m))
    if f:
        rows["__saturatef(x) + 1"] = of_x(
            lambda x: float(real(min(x, 1) if x > 0 else 0) + real(1))
        )
        rows["__uint_as_float(__float_as_int(x) ^ INT_MIN)"] = of_x(lambda x: -x)
    else:
        rows["__hiloint2double(__double2hiint(x), __double2loint(x))"] = of_x(float)
    return rows


def signed(x, bits=32):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def low(x):
    return x % 2**32


def to_reals():
    as_type = {"int": signed, "uint": low, "ll": lambda x: signed(x, 64), "ull": int}
    return {
        f"__{word}2{name}_{mode}(x)": of_x(lambda x, m=mode, t=cast, r=real: r.round(t(x), m))
        for word, cast in as_type.items()
        for name, real in (("float", FLOAT), ("double", DOUBLE))
        for mode in ROUNDINGS
        if name == "float" or "ll" in word
    }


def bytes_of(x):
    return low(x).to_bytes(4, "little")


def permuted(x, y, z):
    picked = [(bytes_of(x) + bytes_of(y))[z >> shift & 7] for shift in (0, 4, 8, 12)]
    return int.from_bytes(bytes(picked), "little")


def dot(x, y, cast):
    return sum(cast(a) * cast(b) for a, b in zip(bytes_of(x), bytes_of(y), strict=True))


INTEGER_ROWS = {
    "__popc(x)": of_x(lambda x: low(x).bit_count()),
    "__popcll(x)": of_x(int.bit_count),
    "__clz(x)": of_x(lambda x: 32 - low(x).bit_length()),
    "__clzll(x)": of_x(lambda x: 64 - x.bit_length()),
    "__ffs(x)": of_x(lambda x: low(x & -x).bit_length()),
    "__ffsll(x)": of_x(lambda x: (x & -x).bit_length()),
    "__brev(x)": of_x(lambda x: int(f"{low(x):032b}"[::-1], 2)),
    "__brevll(x)": of_x(lambda x: int(f"{x:064b}"[::-1], 2)),
    "__mulhi(x, y)": of_xy(lambda x, y: signed(x) * signed(y) >> 32),
    "__umulhi(x, y)": of_xy(lambda x, y: low(x) * low(y) >> 32),
    "__mul64hi(x, y)": of_xy(lambda x, y: signed(x, 64) * signed(y, 64) >> 64),
    "__umul64hi(x, y)": of_xy(lambda x, y: x * y >> 64),
    "__mul24(x, y)": of_xy(lambda x, y: signed(signed(x, 24) * signed(y, 24))),
    "__umul24(x, y)": of_xy(lambda x, y: low(x % 2**24 * (y % 2**24))),
    "__hadd(int(x), int(y))": of_xy(lambda x, y: signed(x) + signed(y) >> 1),
    "__rhadd(x, y)": of_xy(lambda x, y: signed(x) + signed(y) + 1 >> 1),
    "__uhadd(x, y)": of_xy(lambda x, y: low(x) + low(y) >> 1),
    "__urhadd(x, y)": of_xy(lambda x, y: low(x) + low(y) + 1 >> 1),
    "__sad(x, y, z)": lambda x, y, z: low(abs(signed(x) - signed(y)) + z),
    "__usad(x, y, z)": lambda x, y, z: low(abs(low(x) - low(y)) + z),
    "__byte_perm(x, y, z)": permuted,
    "__funnelshift_l(x, y, z)": lambda x, y, z: low((y << 32 | low(x)) << z % 32 >> 32),
    "__funnelshift_r(x, y, z)": lambda x, y, z: low((y << 32 | low(x)) >> z % 32),
    "__funnelshift_lc(x, y, z % 50)": lambda x, y, z: low(
        (y << 32 | low(x)) << min(z % 50, 32) >> 32
    ),
    "__funnelshift_rc(x, y, z % 50)": lambda x, y, z: low((y << 32 | low(x)) >> min(z % 50, 32)),
    "__dp4a(int(x), int(y), int(z))": lambda x, y, z: signed(dot(x, y, lambda b: signed(b, 8)) + z),
    "__dp4a(uint(x), uint(y), uint(z))": lambda x, y, z: low(dot(x, y, int) + z),
    "min(int(x), int(y))": of_xy(lambda x, y: min(signed(x), signed(y))),
    "min(int(x), uint(y))": of_xy(lambda x, y: min(low(x), low(y))),
    "max(int64_t(x), int64_t(y))": of_xy(lambda x, y: max(signed(x, 64), signed(y, 64))),
    "max(x, y)": of_xy(max),
    "abs(int(x) / 2)": of_x(lambda x: abs(signed(x)) // 2),
}

FRACTIONS = [*RANDOM.uniform(0.01, 0.95, 60), 1e-3, 0.25, 0.5, 0.75]
SIZES = [0, 0.3, 0.5, 1, 1.5, 2.5, 1e-40, 1e-20, 3e38, math.inf, math.nan]
SIZES += [2.0**power * (1 - less) for power in (31, 32, 63, 64) for less in (0, 2**-24)]
SIZES += list(RANDOM.uniform(0, 1, 40) * 2.0 ** RANDOM.integers(-4, 40, 40))
FLOATS = [sign * size for size in SIZES for sign in (1.0, -1.0)]
DOUBLES = [*FLOATS, 1e300, -1e300, 1e-310, -1e-60, 2**31 - 0.5, -(2**31) - 0.5, 2**32 - 0.5]
WORDS = [0, *(2**power + step for power in (0, 24, 25, 31, 32, 53, 54, 63) for step in (-1, 0, 1))]
WORDS += [-word % 2**64 for word in WORDS] + RANDOM.integers(0, 2**64, 78, np.uint64).tolist()

EXPRESSIONS = Expressions(
    "math_helpers.cuh",
    float_library=Table("float", with_partners(FRACTIONS, "f4"), library("f"), tolerance=2e-6),
    double_library=Table("double", with_partners(FRACTIONS, "f8"), library(""), tolerance=2e-14),
    fast=Table("float", with_partners(FRACTIONS, "f4"), FAST, tolerance=1e-5, absolute=1e-6),
    float_exact=Table("float", with_partners(FLOATS, "f4"), exact(np.float32, "f", "f")),
    double_exact=Table("double", with_partners(DOUBLES, "f8"), exact(np.float64, "", "d")),
    integers=Table("uint64_t", with_partners(WORDS, "u8"), INTEGER_ROWS),
    integers_to_reals=Table("uint64_t", with_partners(WORDS, "u8"), to_reals()),
)


@pytest.mark.unigpu_requires("compile")
@pytest.mark.parametrize("family", EXPRESSIONS.tables)
def test_functions(unigpu_device, family):
    EXPRESSIONS.check(unigpu_device, family)
