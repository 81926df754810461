"""Compares `astype` with NumPy's, for one pair of dtypes."""

import warnings

import numpy as np


def telling_values(given, wanted):
    """Extremes, ties and fractions, less those for which NumPy's result depends on the machine."""
    given, wanted, rng = np.dtype(given), np.dtype(wanted), np.random.default_rng(3)
    if given.kind == "b":
        # Any byte but 0 is true, except to ml_dtypes, whose bfloat16 has the kind "V".
        return np.array([0, 1, 2, 255][: 2 if wanted.kind == "V" else 4], np.uint8).view(bool)
    if given.kind in "iu":
        limits = np.iinfo(given)
        drawn = (
            rng.integers(limits.min, limits.max, 200, given)
            >> rng.integers(0, 64, 200, "u1") % limits.bits
        )
        return np.concatenate([np.array([limits.min, limits.max, 0, 1], given), drawn])
    special = [0, -0.0, 0.5, -0.5, 1.5, 2.5, 1 + 2**-11 + 2**-40, 65520, 1e-8, 1e-42, 2.0**63]
    values = np.r_[
        special, np.inf, -np.inf, np.nan, rng.normal(size=200) * 2.0 ** rng.integers(-3, 64, 200)
    ]
    with np.errstate(all="ignore"):
        real = values.astype("f8" if given.kind == "c" else given)
        if wanted.kind in "iu":
            limits, exact = np.iinfo(wanted), real.astype(np.float64)
            real = real[(exact > limits.min - 1.0) & (exact < float(limits.max))]
        if given.kind != "c":
            return real
        result = real.astype(given)
        result.imag = real[::-1]
        return result


def check_conversion(device, given, wanted):
    host = telling_values(given, wanted)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, converted = host.astype(wanted), device.asarray(host).astype(wanted).to_numpy()
    assert converted.dtype == expected.dtype
    wide = np.complex128 if expected.dtype.kind in "cV" else expected.dtype
    np.testing.assert_array_equal(converted.astype(wide), expected.astype(wide))
    if expected.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(converted[:2]), np.signbit(expected[:2]))
