"""What array code costs on the stand-in for CuPy, beside NumPy in the same run.

UNIGPU_BACKEND=cpu python benchmarks/cupy_arrays.py [ELEMENTS]

The two take turns, and each figure is the least of 30 calls.
"""

import importlib
import math
import sys
import time

import numpy as np

import unigpu.cupy

OPERATIONS = [
    "a + b",
    "xp.add(a, b, out=b)",
    "xp.multiply(m.T, 1, out=m.T)",
    "xp.exp(a)",
    "xp.round(a)",
    "index**2",
    "a.sum()",
    "m.max(axis=0)",
    "a.astype('float64')",
    "a.copy()",
    "xp.ones(a.size, 'float32')",
    "xp.where(mask, a, b)",
    "a[mask]",
    "a[index]",
    "m[:, index[: len(m)] % len(m)]",
    "xp.concatenate([a, b])",
    "xp.cumsum(a)",
    "xp.sort(a)",
    "xp.fft.fft2(m)",
    "m @ m",
    # NumPy saves work here: it reuses a temporary, or keeps a layout where CuPy gives C's order.
    "a * b + a",
    "m.T * 2",
    "m.T + m.T",
]


def operands(xp, side):
    random = np.random.default_rng(0)
    a, b = (xp.asarray(random.random(side * side, np.float32)) for _ in range(2))
    index = xp.asarray(random.permutation(side * side))
    return {"xp": xp, "a": a, "b": b, "m": a.reshape(side, side), "mask": a > 0.5, "index": index}


def main():
    unigpu.cupy.install()
    side = math.isqrt(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    scopes = [operands(xp, side) for xp in (np, importlib.import_module("cupy"))]
    print(f"{side * side:,} float32 on {unigpu.device()!r}")
    print(f"{'':32}{'NumPy, us':>12}{'stand-in, us':>14}{'ratio':>8}")
    for operation in OPERATIONS:
        code, least = compile(operation, "<operation>", "eval"), [math.inf, math.inf]
        for _ in range(10):
            for turn, scope in enumerate(scopes):
                for _ in range(3):
                    start = time.perf_counter()
                    eval(code, scope)
                    least[turn] = min(least[turn], 1e6 * (time.perf_counter() - start))
        print(f"{operation:32}{least[0]:12.0f}{least[1]:14.0f}{least[1] / least[0]:8.2f}")


if __name__ == "__main__":
    main()
