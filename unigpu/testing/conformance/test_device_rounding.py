"""Arithmetic that rounds up, down or toward zero is exact to the bit."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from unigpu.testing.conformance.expressions import DOUBLE, FLOAT, Expressions, Table, with_partners


def root(x):
    """Near enough that it rounds as the true root does."""
    scaled = int(x * 4**1200)
    below = math.isqrt(scaled)
    return Fraction(2 * below + (below**2 != scaled), 2**1201)


def rounded(form, mode, exact, on_floats):
    """`on_floats` gives the results that need no rounding: zeros, infinities and NaN."""

    def reference(*operands):
        plain = float(on_floats(*map(np.float64, operands)))
        try:
            result = exact(*(Fraction(v) if math.isfinite(v) else None for v in operands))
        except (TypeError, ValueError, ZeroDivisionError):
            return plain
        return form.round(result, mode) if result else plain

    return reference


def rows(form, letter, fma):
    found = {}
    for mode in ("rz", "ru", "rd"):
        # When rounding down, a sum is +0 only if both of its terms are.
        add = (lambda x, y: -(-x - y)) if mode == "rd" else operator.add
        operations = {
            f"__{letter}add_{mode}(x, y)": lambda x, y, _, add=add: add(x, y),
            f"__{letter}sub_{mode}(x, y)": lambda x, y, _, add=add: add(x, -y),
            f"__{letter}mul_{mode}(x, y)": lambda x, y, _: x * y,
            f"__{letter}div_{mode}(x, y)": lambda x, y, _: x / y,
            f"__{letter}rcp_{mode}(x)": lambda x, *_: 1 / x,
        }
        found |= {row: rounded(form, mode, f, f) for row, f in operations.items()}
        found[f"__{letter}sqrt_{mode}(x)"] = rounded(
            form, mode, lambda x, *_: root(x), lambda x, *_: np.sqrt(x)
        )
        found[f"__{fma}_{mode}(x, y, z)"] = rounded(
            form,
            mode,
            lambda x, y, z: x * y + z,
            lambda x, y, z, add=add: (
                z if np.isfinite([x, y]).all() > np.isfinite(z) else add(x * y, z)
            ),
        )
    return found


def operands(dtype):
    """Any bits, the ends of the range, numbers of one size, and sums that nearly cancel."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    ends = np.array([0, 1, limits.max, limits.tiny, limits.smallest_subnormal, np.inf], dtype)
    ends = np.concatenate([ends, -ends])
    pairs = np.stack([*np.meshgrid(ends, ends), random.choice(ends, (12, 12))]).reshape(3, -1)
    any_bits = np.frombuffer(random.bytes(100 * limits.bits // 8), dtype)
    alike, cancelling = random.normal(size=(2, 3, 60)).astype(dtype)
    cancelling[2] = -cancelling[0] * cancelling[1]
    return np.hstack([pairs, with_partners(any_bits, dtype), alike, cancelling])


EXPRESSIONS = Expressions(
    "math_helpers.cuh",
    floats=Table("float", operands(np.float32), rows(FLOAT, "f", "fmaf")),
    doubles=Table("double", operands(np.float64), rows(DOUBLE, "d", "fma")),
)


@pytest.mark.unigpu_requires("compile")
@pytest.mark.parametrize("family", EXPRESSIONS.tables)
def test_directed_rounding(unigpu_device, family):
    EXPRESSIONS.check(unigpu_device, family)
