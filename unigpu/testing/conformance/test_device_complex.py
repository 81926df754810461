"""The complex classes of CuPy, Thrust, PyCUDA, libcu++ and the standard library."""

import functools
import itertools

import numpy as np
import pytest

from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

DTYPES = [np.complex64, np.complex128]
# In units of epsilon. A GPU's real functions are off by up to 4, and a formula chains several.
TOLERANCE = 16


def from_parts(re, im, dtype=np.clongdouble):
    """`re + 1j * im` would lose the signs of zeros, and turn infinities into NaN."""
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z


def log1p(z):
    """NumPy's own loses the digits of a small argument."""
    re = np.where(abs(z) < 0.5, np.log1p(z.real * (2 + z.real) + z.imag**2) / 2, np.log(abs(1 + z)))
    return from_parts(re, np.arctan2(z.imag, 1 + z.real))


def expm1(z):
    return np.where(abs(z) < 1, np.expm1(z), np.exp(z) - 1)


def scaled_log(z, base):
    return from_parts(np.log(z).real / np.log(base), np.angle(z) / np.log(base))


# In the order of the kernel's rows. NumPy takes these from the C library, which follows Annex G.
ANNEX_G = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": lambda z: scaled_log(z, np.longdouble(2)),
    "log10": lambda z: scaled_log(z, np.longdouble(10)),
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
ROWS = [*ANNEX_G, "log1p", "expm1", "proj", "abs_and_arg", "divide", "pow", "polar"]


@functools.cache
def functions_module(device):
    kernels = ["functions<float>", "functions<double>"]
    return device.compile(KERNELS / "complex_functions.cu", kernels=kernels)


@functools.cache
def classes_module(device):
    return device.compile(KERNELS / "complex_classes.cu", defines={"WITH_LIBCUDACXX": 1})


def evaluate(device, z, w=None):
    """The results of every function, by name."""
    kernel = functions_module(device)[f"functions<{'float' if z.itemsize == 8 else 'double'}>"]
    out = Guarded(device, np.zeros((len(ROWS), z.size), z.dtype))
    operands = device.asarray(z), device.asarray(z if w is None else w)
    kernel(*operands, out.array, z.size, grid=-(-z.size // 64), block=64)
    return dict(zip(ROWS, out.read(), strict=True))


def errors(found, exact, *, by_part):
    """In epsilons of each part, or of the whole number. Infinite for a wrong infinity or NaN."""
    limits = np.finfo(found.dtype)
    worst = np.zeros(found.shape)
    for got, wanted in ((found.real, exact.real), (found.imag, exact.imag)):
        size = np.maximum(abs(wanted if by_part else exact), limits.tiny)
        error = np.nan_to_num(abs(got - wanted) / size / limits.eps, nan=np.inf)
        is_same = (got == wanted.astype(got.dtype)) | (np.isnan(got) & np.isnan(wanted))
        worst = np.maximum(worst, np.where(is_same, 0, error))
    return worst


def assert_close(name, z, found, exact, *, by_part=True, tolerance=TOLERANCE):
    excess = errors(found, exact, by_part=by_part) / tolerance
    at = excess.argmax()
    assert excess[at] <= 1, f"{name} of {z[at]!r} is {found[at]!r}, not {exact[at]!r}"


def special_numbers(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.5, 1, 2, np.log(limits.max) + 0.3, limits.max, np.inf]
    parts = [*sizes, *(-float(size) for size in sizes), np.nan]
    return from_parts(*np.array(list(itertools.product(parts, parts))).T, dtype)


def hard_numbers(dtype, count, seed=0):
    """`count` of each kind: plain, of any size, and near the cuts, |z| = 1 and exp's overflow."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)

    def between(least, most):
        return random.choice([-1, 1], count) * 2 ** random.uniform(least, most, count)

    def any_size():
        return between(limits.minexp - limits.nmant, limits.maxexp - 0.01)

    def small():
        return between(-2.5 * limits.nmant, 0)

    kinds = [
        from_parts(between(-4, 5), between(-4, 5)),
        from_parts(any_size(), any_size()),
        from_parts(between(-3, 30), small()),
        from_parts(between(0, 0) + small(), small()),
        np.exp(1j * between(-12, 2)),
        from_parts(between(-0.1, 1.2) * np.log(limits.max), any_size()),
    ]
    z = np.concatenate(kinds).astype(dtype)
    return np.where(random.random(z.size) < 0.5, z, from_parts(z.imag, z.real, dtype))


@pytest.fixture(params=DTYPES)
def dtype(request):
    if np.finfo(np.longdouble).nmant <= np.finfo(request.param).nmant:
        pytest.skip("the reference needs a long double that is wider than double")
    with np.errstate(all="ignore"):
        yield request.param


def test_each_part_is_accurate_near_cuts_and_overflow(unigpu_device, dtype):
    z = hard_numbers(dtype, 128)
    found, wide = evaluate(unigpu_device, z), z.astype(np.clongdouble)
    for name, reference in ANNEX_G.items():
        assert_close(name, z, found[name], reference(wide))
    assert_close("abs and arg", z, found["abs_and_arg"], from_parts(abs(wide), np.angle(wide)))
    assert_close("log1p", z, found["log1p"], log1p(wide), by_part=False)
    assert_close("expm1", z, found["expm1"], expm1(wide), by_part=False)


def test_zeros_infinities_and_nan_follow_annex_g(unigpu_device, dtype):
    z = special_numbers(dtype)
    found, wide = evaluate(unigpu_device, z), z.astype(np.clongdouble)
    for name, reference in ANNEX_G.items():
        got, exact = found[name], reference(wide)
        # The standard leaves most signs open where NaN comes in or out, or an angle is infinite.
        angle = z.imag if name in ("exp", "tanh") else z.real if name == "tan" else 0
        is_open = np.isnan(z) | np.isnan(exact) | np.isinf(angle)
        for result in (got, exact):
            result[is_open] = from_parts(abs(result.real), abs(result.imag))[is_open]
        assert_close(name, z, got, exact)
        for part in (np.real, np.imag):
            wrong = (np.signbit(part(got)) != np.signbit(part(exact))) & ~is_open
            assert not wrong.any(), f"{name} of {z[wrong]} has the wrong sign"
    projected = np.where(np.isinf(z), from_parts(np.inf, np.copysign(0, z.imag)), z)
    assert_close("proj", z, found["proj"], projected)


def test_a_quotient_overflows_only_if_it_must(unigpu_device, dtype):
    edges = special_numbers(dtype)
    edges = edges[np.isfinite(edges) & (edges != 0)]
    z = np.concatenate([hard_numbers(dtype, 32), edges, edges])
    w = np.concatenate([hard_numbers(dtype, 32, seed=1), edges[::-1], np.roll(edges, 17)])
    found, exact = evaluate(unigpu_device, z, w)["divide"], z.astype(np.clongdouble) / w
    fits = abs(exact) < np.finfo(dtype).max * 0.99
    assert_close("z / w", z[fits], found[fits], exact[fits], by_part=False, tolerance=4)
    assert np.isinf(found[abs(exact) / 2 > np.finfo(dtype).max]).all()


def test_quotients_and_powers_with_zero_and_infinity(unigpu_device, dtype):
    inf, nan = np.inf, np.nan
    cases = [
        ("divide", 1 - 2j, 0, complex(inf, -inf)),
        ("divide", 0, 0, complex(nan, nan)),
        ("divide", 1 + 2j, complex(inf, inf), 0),
        ("divide", complex(inf, -inf), 2, complex(inf, -inf)),
        ("pow", 0, 0, 1),
        ("pow", nan, 0, 1),
        ("pow", 0, 2 + 1j, 0),
        ("pow", 0, -1, complex(nan, nan)),
        ("pow", 1j, 2, -1),
        ("pow", 1 + 1j, -4, -0.25),
        ("pow", 1e30, 20, inf),
        ("polar", inf, 0, inf),
    ]
    names, *columns = zip(*cases, strict=True)
    z, w, wanted = np.array(columns, dtype)
    found = evaluate(unigpu_device, z, w)
    got = np.array([found[name][index] for index, name in enumerate(names)])
    np.testing.assert_array_equal(got.view(got.real.dtype), wanted.view(got.real.dtype))


def test_powers_and_polar(unigpu_device, dtype):
    random = np.random.default_rng(2)
    z, w = (from_parts(*random.uniform(-4, 4, (2, 192)), dtype) for _ in range(2))
    w[:64], w[64:128] = np.round(3 * w[:64].real), w[64:128].real
    found, wide = evaluate(unigpu_device, z, w), z.astype(np.clongdouble)
    exponent = w * np.log(wide)  # Its rounding error grows with it.
    tolerance = 4 * (1 + abs(exponent) + abs(w))
    assert_close("pow", z, found["pow"], np.exp(exponent), by_part=False, tolerance=tolerance)
    assert_close("polar", z, found["polar"], wide.real * np.exp(from_parts(0, w.real)))


@pytest.mark.parametrize(
    ("library", "own", "other"),
    [
        ("thrust", *DTYPES),
        ("cupy", *DTYPES[::-1]),
        ("std", *DTYPES),
        ("pycuda", *DTYPES[::-1]),
        ("libcudacxx", *DTYPES),
    ],
)
def test_each_class_is_a_parameter_and_fits_shared_memory(unigpu_device, library, own, other):
    kernel = classes_module(unigpu_device)[f"reverse_{library}"]
    host = pattern(8, own)
    data = Guarded(unigpu_device, host)
    kernel(data.array, own(2 - 3j), grid=1, block=8)
    scaled = host[::-1] * (2 - 3j)
    np.testing.assert_array_equal(data.read(), scaled.conj() + scaled.real)
    with pytest.raises(TypeError, match=np.dtype(own).name):
        kernel(unigpu_device.zeros(8, other), own(1), grid=1, block=8)


def test_mixed_operands_constants_and_the_files_own_overloads(unigpu_device):
    module = classes_module(unigpu_device)
    a, b = pattern(8, np.complex64) - 50, pattern(8, np.complex128, seed=5) - 50
    a[0], b[1], b[2], b[3] = a[0].real, a[1], a[2] + 1j, a[3] - 1j
    a[4] = a[4].conj()
    module.variable("offset", np.complex128).copy_from(np.array(5 - 7j))
    out = Guarded(unigpu_device, np.zeros((8, 16), np.complex128))
    total = unigpu_device.zeros(1, np.complex64)
    operands = unigpu_device.asarray(a), unigpu_device.asarray(b)
    module["mixed"](*operands, out.array, total, grid=1, block=8)
    columns = [
        *(a * b, 3 - a, b / 4 + 0.1, a * 2 + 1000, (a + b - 1) * 2j / 4),
        -a * np.tile([1 + 2j, 3 - 4j], 4) + (5 - 7j),
        a * a,
        (a < b) + 2 * (a >= a.real) + 1j * ((a == b) + 2 * (a.real != a)),
        *(np.minimum(a, b), np.maximum(a, b), np.rint(b / 4)),
        *(
            b + 0.5j,
            1j * a.real**2,
            2 * (a * a.conj()).real,
            1j * a.real**2 - a.real.astype(float) ** 4,
        ),
        np.full(8, 1 + 1j),
    ]
    np.testing.assert_array_equal(out.read(), np.stack(columns, axis=1))
    assert total.to_numpy()[0] == a.sum()
