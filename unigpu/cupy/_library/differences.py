"""Where CuPy's functions differ from NumPy's and SciPy's, beyond their parameters."""

from __future__ import annotations


def _in(module: str, names: str) -> set[str]:
    return {f"{module}.{name}" for name in names.split()}


# Functions that call the array's method of the name on the right.
METHODS = {
    **{
        name: name.removeprefix("cupy.")
        for name in _in(
            "cupy", "argmax argmin argsort clip dot ravel reshape squeeze sum swapaxes take"
        )
    },
    "cupy.around": "round",
}

# Their results are the host's, and not arrays on the device.
HOST_RESULTS = {
    *_in("cupy", "array2string array_repr array_str base_repr binary_repr"),
    *_in("cupy", "can_cast common_type result_type min_scalar_type shape ndim size isscalar"),
    *_in("cupy", "iscomplexobj isrealobj isfortran may_share_memory shares_memory"),
}

# They give a 0-d array where NumPy gives one of Python's numbers.
ARRAY_RESULTS = _in("cupy", "allclose array_equal array_equiv count_nonzero linalg.matrix_rank")

# Functions whose names start so choose their results' layout. All others give C's order.
KEEP_LAYOUT = (
    "cupy.linalg.eigh",
    "cupy.linalg.qr",
    "cupy.linalg.solve",
    "cupy.asfortranarray",
    "cupy.require",
    "cupy.astype",
)

# CuPy's name for a parameter, and NumPy's or SciPy's.
RENAMED = {"interpolation": "method", "tol": "rtol"}

# Parameters that change no result, and that the host's function lacks.
WITHOUT_EFFECT = {
    *("adaptive_index_dtype", "bias", "block_params", "blocking", "check_finite", "ddof"),
    *("float64_coords", "overwrite_x", "plan"),
}

# SciPy's mean something else. CuPy's generic filters take a kernel, and the state of its recursive
# filters has another form.
LACKING = {
    *_in("cupyx.scipy.ndimage", "generic_filter generic_filter1d"),
    *_in("cupyx.scipy.signal", "lfilter_zi lfiltic sosfilt_zi"),
}
LACKING_ARGUMENTS = {"zi"}

# Functions whose names start so take a tuple for `structure`, and mean ones of that shape.
STRUCTURE_MAY_BE_A_SHAPE = "cupyx.scipy.ndimage.binary_"
