"""__half and __nv_bfloat16 round as IEEE 754 says, and their functions give NVIDIA's results."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from unigpu.testing.conformance.expressions import (
    BFLOAT16,
    HALF,
    INTEGERS,
    ROUNDINGS,
    Expressions,
    Table,
    saturated,
    with_partners,
)

pytestmark = pytest.mark.unigpu_requires("compile")

RANDOM = np.random.default_rng(2)
FORMATS = {"half": HALF, "bfloat16": BFLOAT16}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def decode(bits, word):
    with np.errstate(invalid="ignore"):
        wide = bits.view(np.float16) if word == "half" else (bits.astype("u4") << 16).view("f4")
        return wide.astype(np.float64)


def sample_bits(word):
    """Zeros, subnormals, the largest value, infinity, NaN and ordinary numbers, in both signs."""
    one, infinity = (0x3C00, 0x7C00) if word == "half" else (0x3F80, 0x7F80)
    sizes = [0, 1, 3, 0x7F, 0x3FF, 0x400, one, one + 1, infinity - 1, infinity, 0x7FFF]
    sizes += [*RANDOM.integers(0, infinity, 13), *RANDOM.integers(one - 600, one + 2000, 40)]
    return [size | sign for size in sizes for sign in (0, 0x8000)]


def arithmetic(word):
    rounded = FORMATS[word].round

    def operation(function):
        return lambda x, y, z: rounded(float(function(np.float64(x), y)))

    def fused(x, y, z):
        if not all(map(math.isfinite, (x, y, z))):
            return x * y + z
        total = Fraction(x) * Fraction(y) + Fraction(z)
        return rounded(total) if total else None

    def extreme(function):
        return lambda x, y, z: None if x == y else float(function(x, y))

    rows = {
        "x + y": operation(np.add),
        "__hsub(x, y)": operation(np.subtract),
        "__hmul(x, y)": operation(np.multiply),
        "x / y": operation(np.divide),
        "-x": lambda x, y, z: -x,
        "__habs(x)": lambda x, y, z: abs(x),
        "__hfma(x, y, z)": fused,
        "__hadd_rn(__hmul_rn(x, y), z)": lambda x, y, z: rounded(rounded(x * y) + z),
        "__habs(__hadd_sat(x, y))": lambda x, y, z: rounded(min(x + y, 1.0)) if x + y > 0 else 0.0,
        "__hmin(x, y)": extreme(np.fmin),
        "__hmax(x, y)": extreme(np.fmax),
        "__hmax_nan(x, y)": extreme(np.maximum),
        "hfloor(x)": lambda x, y, z: float(np.floor(x)),
        "hrint(x)": lambda x, y, z: float(np.rint(x)),
        "__hisnan(x)": lambda x, y, z: math.isnan(x),
        "__hisinf(x)": lambda x, y, z: (x == math.inf) - (x == -math.inf),
        "x != y": lambda x, y, z: x != y,
        "__hadd2(pair(z, x), pair(z, y)).y": operation(np.add),
        "(pair(x, z) * pair(y, z)).x": operation(np.multiply),
        "__high2float(__hfma2(pair(z, x), pair(x, y), pair(y, z)))": fused,
        "__low2float(__lowhigh2highlow(pair(x, y)))": lambda x, y, z: y,
        "__hlt2(pair(y, x), pair(x, y)).y": lambda x, y, z: float(x < y),
        "__hblt2(pair(x, y), pair(y, z))": lambda x, y, z: x < y < z,
        "__hlt2_mask(pair(x, y), pair(y, z))": lambda x, y, z: (
            (x < y) * 0xFFFF + (y < z) * 0xFFFF0000
        ),
        "pair(x, y) != pair(x, z)": lambda x, y, z: math.isnan(x) and y != z,
    }
    for name, compare in COMPARISONS.items():
        rows[f"__h{name}(x, y)"] = lambda x, y, z, c=compare: x == x and y == y and c(x, y)
        rows[f"__h{name}u(x, y)"] = lambda x, y, z, c=compare: x != x or y != y or c(x, y)
    for mode in ROUNDINGS:
        for name in ("short", "uint", "ll"):
            rows[f"__{word}2{name}_{mode}(x)"] = lambda x, y, z, m=mode, n=name: saturated(
                x, INTEGERS[n], m
            )
    return rows


def approximations():
    names = ("sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tanh")
    return {f"h{name}(x)": lambda x, y, z, n=name: getattr(math, n)(x) for name in names} | {
        "hrcp(x)": lambda x, y, z: 1 / x,
        "h2rsqrt(pair(y, x)).y": lambda x, y, z: x**-0.5,
    }


def narrowing(source):
    rows = {}
    for word, real in FORMATS.items():
        modes = ROUNDINGS if source != "double" else {"": None}
        for mode in modes:
            rows[f"__{source}2{word}{'_' * bool(mode)}{mode}(x)"] = (
                lambda x, y, z, r=real, m=mode or "rn": r.round(x, m)
            )
    return rows


def near_ties(nudge):
    """Midpoints between neighbours in each format, and the numbers just beside them."""
    points = [0.0, math.inf, math.nan, 1e-10, 1e-44, 65519.0, 65520.0, 1e5, 3.4e38]
    for word in FORMATS:
        bits = np.array([0, 1, 0x3FF, *RANDOM.integers(0, 0x7BFF, 8)], np.uint16)
        ties = (decode(bits, word) + decode(bits + 1, word)) / 2
        points += [tie * (1 + step) for tie in ties for step in (-nudge, 0, nudge)]
    return [sign * point for point in points for sign in (1, -1)]


def tables():
    whole = [0, 1, 2049, 2051, 65519, 65520, 2**31 + 2**23 + 1, 2**62 + 2**54 + 1, 2**63 - 1]
    found = {
        "from_float": Table("float", with_partners(near_ties(2**-22), "f4"), narrowing("float")),
        "from_double": Table("double", with_partners(near_ties(2**-40), "f8"), narrowing("double")),
        "from_integer": Table(
            "int64_t", with_partners([*whole, *(-n for n in whole)], "i8"), narrowing("ll")
        ),
    }
    for word, cpp_type in (("half", "__half"), ("bfloat16", "__nv_bfloat16")):
        one = 0x3C00 if word == "half" else 0x3F80
        bits = with_partners(sample_bits(word), "u2")
        # A product that is a tie, and a tiny addend: rounding through float goes the wrong way.
        tie = [[one + 1], [0x4200 if word == "half" else 0x4040], [0x8001]]
        bits = np.concatenate([bits, np.array(tie, "u2")], axis=1)
        found[f"{word}_arithmetic"] = Table(
            cpp_type, bits, arithmetic(word), values=decode(bits, word)
        )
        bits = with_partners(one + RANDOM.integers(-200, 60, 32), "u2")
        found[f"{word}_maths"] = Table(
            cpp_type,
            bits,
            approximations(),
            tolerance=2.0 ** (2 - FORMATS[word].digits),
            absolute=1e-5,
            values=decode(bits, word),
        )
    return found


EXPRESSIONS = Expressions("float16_helpers.cuh", **tables())


@pytest.mark.parametrize("family", EXPRESSIONS.tables)
def test_functions(unigpu_device, family):
    EXPRESSIONS.check(unigpu_device, family)


def test_every_half_converts_both_ways(unigpu_device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    widened = unigpu_device.empty(halves.size, np.float32)
    narrowed = unigpu_device.empty(halves.size, np.float16)
    EXPRESSIONS.module(unigpu_device)["round_trip"](
        unigpu_device.asarray(halves), widened, narrowed, halves.size, grid=1, block=1
    )
    with np.errstate(invalid="ignore"):
        expected = halves.astype(np.float32)
        np.testing.assert_array_equal(widened.to_numpy(), expected)
        np.testing.assert_array_equal(narrowed.to_numpy(), (expected * 0.75).astype(np.float16))
