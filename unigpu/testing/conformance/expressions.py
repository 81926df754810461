"""Runs tables of C++ expressions on a device, and gives exact references for rounded results."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from unigpu.testing.conformance.support import KERNELS


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` maps C++ expressions of x, y and z to Python functions of the same three numbers.

    `operands` has the shape (3, n) and holds the bytes of `operand_type`; `values` is what the
    Python functions get, if not the same. A function returns None where any result is right.
    """

    operand_type: str
    operands: np.ndarray
    rows: dict
    tolerance: float = 0
    absolute: float = 0
    values: np.ndarray | None = None


class Expressions:
    """Named tables, which share one module on each device. It includes the file `helpers`."""

    def __init__(self, helpers, **tables):
        self.tables = tables
        kernels = " ".join(
            f"KERNEL({name}, {table.operand_type}, {' '.join(f'ROW({row})' for row in table.rows)})"
            for name, table in tables.items()
        )
        headers = {"rows.h": f'#include "{helpers}"\n#define KERNELS {kernels}\n'}
        self.module = functools.cache(
            lambda device: device.compile(
                KERNELS / "expressions.cu", headers=headers, include_dirs=[KERNELS]
            )
        )

    def check(self, device, name):
        """Fails with the first wrong element of every wrong row."""
        table = self.tables[name]
        count = table.operands.shape[1]
        results = device.empty((len(table.rows), count), np.int64)
        operands = device.asarray(table.operands)
        self.module(device)[name](operands, results, count, grid=-(-count // 64), block=64)
        wrong = []
        for (row, expected), bits in zip(_expected(table).items(), results.to_numpy(), strict=True):
            found = zip(bits.tolist(), bits.view(np.float64).tolist(), expected, strict=True)
            for index, (integer, real, wanted) in enumerate(found):
                if not _agrees(integer, real, wanted, table):
                    got = real if isinstance(wanted, float) else integer
                    wrong.append(f"{row} of {_values(table)[index]}: {got}, expected {wanted}")
                    break
        assert not wrong, "\n".join(wrong)


@functools.cache
def _values(table):
    return (table.operands if table.values is None else table.values).T.tolist()


@functools.cache
def _expected(table):
    with np.errstate(all="ignore"):
        return {
            row: [reference(*operands) for operands in _values(table)]
            for row, reference in table.rows.items()
        }


def _agrees(integer, real, wanted, table):
    if wanted is None:
        return True
    if not isinstance(wanted, float):
        return (integer - int(wanted)) % 2**64 == 0
    if math.isnan(wanted):
        return math.isnan(real)
    if table.tolerance or table.absolute:
        return math.isclose(real, wanted, rel_tol=table.tolerance, abs_tol=table.absolute)
    return real == wanted and math.copysign(1, real) == math.copysign(1, wanted)


def with_partners(values, dtype):
    """Operands for a table: x runs through `values`, and y and z through them in other orders."""
    values = np.asarray(values, dtype)
    random = np.random.default_rng(0)
    return np.stack([values, random.permutation(values), random.permutation(values)])


ROUNDINGS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}
INTEGERS = {
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "ll": np.int64,
    "ull": np.uint64,
}


@dataclass(frozen=True)
class Format:
    """A binary floating-point format."""

    digits: int
    max_exponent: int

    def round(self, exact, mode="rn"):
        """The value of the format that an int, float or Fraction rounds to."""
        if exact == 0 or (isinstance(exact, float) and not math.isfinite(exact)):
            return float(exact)
        top, bottom = Fraction(exact).as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent += abs(exact) >= Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, 3 - self.max_exponent) - self.digits)
        size = abs(ROUNDINGS[mode](Fraction(exact) / step) * step)
        largest = 2**self.max_exponent - 2 ** (self.max_exponent - self.digits)
        if size > largest:
            size = math.inf if mode in ("rn", "ru" if exact > 0 else "rd") else largest
        return float(size) if exact > 0 else -float(size)


HALF, BFLOAT16, FLOAT, DOUBLE = Format(11, 16), Format(8, 128), Format(24, 128), Format(53, 1024)


def saturated(x, dtype, mode, *, from_double=False):
    """CUDA's conversion of a float to an integer."""
    limits = np.iinfo(dtype)
    if math.isnan(x):
        top_bit = limits.min or 2 ** (limits.bits - 1)
        return top_bit if from_double or limits.bits == 64 else 0
    return ROUNDINGS[mode](min(max(x, limits.min), limits.max))
