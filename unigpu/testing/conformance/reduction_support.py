"""What the tests of reductions share: NumPy's version of each operator, and strided operands."""

import numpy as np

import unigpu
from unigpu.testing.conformance.support import Guarded, pattern

UFUNCS = {
    "sum": np.add,
    "diff": np.subtract,
    "prod": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "fmin": np.fmin,
    "fmax": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
FOLDS = {"diff": "sum", "div": "prod"}

# 24 bytes: no atomic instruction holds it, and no power of two divides an array of it evenly.
TALLY = np.dtype([("count", "i8"), ("total", "f8"), ("most", "i4"), ("bits", "u4")], align=True)
_ADD_TALLIES = """lhs.count += rhs.count; lhs.total += rhs.total;
                  lhs.most = greater(lhs.most, rhs.most); lhs.bits ^= rhs.bits;"""
tally = unigpu.ReductionOp(
    "tally",
    lhs=TALLY,
    identity=(0, 0, -(2**31), 0),
    preamble="__device__ inline int greater(int a, int b) { return a < b ? b : a; }",
    apply=_ADD_TALLIES,
    fold=_ADD_TALLIES,
)
TALLY_UFUNCS = {"count": np.add, "total": np.add, "most": np.maximum, "bits": np.bitwise_xor}

scaled = unigpu.ReductionOp(
    "scaled",
    lhs=np.uint64,
    rhs=np.uint32,
    identity=0,
    apply="lhs += uint64_t(rhs) * data.scale;",
    fold="lhs += rhs;",
    data={"scale": np.uint32(3)},
)

# The map x -> a * x + b, as two halves of a word. Composing is associative but does not commute.
composed = unigpu.ReductionOp(
    "composed",
    lhs=np.uint32,
    identity=1 << 16,
    apply="lhs = (lhs >> 16) * (rhs >> 16) << 16 | ((rhs >> 16) * lhs + rhs) & 0xffff;",
)


def compose(first, then):
    first, then = np.asarray(first, np.uint64), np.asarray(then, np.uint64)
    factor = then >> np.uint64(16)
    high = (first >> np.uint64(16)) * factor << np.uint64(16)
    return (high | (factor * first + then) & np.uint64(0xFFFF)).astype(np.uint32)


def make_maps(operand):
    """Odd factors, so that a long composition still depends on each map."""
    operand.host[...] = operand.host * np.uint32(2654435761) | np.uint32(1 << 16)
    operand.array.copy_from(operand.host)


def compositions(maps):
    """The inclusive scan along axis 0."""
    result, distance = maps.copy(), 1
    while distance < len(result):
        result[distance:] = compose(result[:-distance], result[distance:])
        distance *= 2
    return result


def applied(name, lhs, rhs):
    """What the built-in operator `name` makes of two NumPy arrays."""
    if name == "div" and lhs.dtype.kind in "iu":
        pairs = zip(lhs.tolist(), rhs.tolist(), strict=True)
        exact = [b and abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) for a, b in pairs]
        return np.array([value % 2**64 for value in exact], np.uint64).astype(lhs.dtype)
    wide = (x.astype(np.float32) if x.dtype.name == "bfloat16" else x for x in (lhs, rhs))
    with np.errstate(all="ignore"):
        return UFUNCS[name](*wide).astype(lhs.dtype)


def tally_into(lhs, rhs):
    for field, ufunc in TALLY_UFUNCS.items():
        ufunc(lhs[field], rhs[field], out=lhs[field])


class Operand:
    """The same view of the same data on a device and in NumPy, where `host` is to be updated."""

    def __init__(self, device, shape, dtype, view=lambda a: a, *, seed=0, offset=0, kind="device"):
        self._expected = pattern(shape, dtype, seed)
        self._guarded = Guarded(device, self._expected, offset=offset, kind=kind)
        self.array, self.host = view(self._guarded.array), view(self._expected)

    def check(self):
        """Also of the elements outside the view, and of the bytes around them."""
        np.testing.assert_array_equal(self._guarded.read(), self._expected, strict=True)
