"""What the headers of complex numbers build beside, and what they refuse."""

import string

import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS


def log_of(source, target, **settings):
    try:
        return unigpu.compile(source, target=target, **settings).log
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "hip:gfx90a"])
def test_they_build_as_cpp20_under_short_macros_and_before_the_libraries_own(target, tmp_path):
    # On cuda, CuPy's own header works, and is used where the user points to it.
    for name in ["thrust/complex.h"] + ["cupy/complex.cuh"] * (not target.startswith("cuda")):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("#error This is the library's own header.\n")
    defines = dict.fromkeys([*string.ascii_uppercase, "Real", "Complex"], "float")
    if not target.startswith("cuda"):  # There it is NVIDIA's header.
        defines["WITH_LIBCUDACXX"] = "1"
    settings = {"defines": defines, "include_dirs": [tmp_path], "options": ["-std=c++20"]}
    assert log_of(KERNELS / "complex_classes.cu", target, **settings) == ""


def test_every_function_builds_for_nvidia_beside_its_thrust():
    source = '#include <thrust/pair.h>\n#include "complex_functions.cu"'
    log = log_of(source, "cuda:sm_90", include_dirs=[KERNELS], kernels=["functions<float>"])
    assert "unigpu/complex/" not in log


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("std::complex<int> z(4, 2); z /= z", "need complex<float> or complex<double>"),
        ("std::complex<float> z = std::complex<double>(1)", "conversion"),
        ("thrust::complex<float> z(1); z < z", "operator<|invalid operands"),
    ],
)
def test_what_the_libraries_lack_is_refused(statement, message):
    source = f"#include <thrust/complex.h>\n__global__ void k() {{ {statement}; }}"
    with pytest.raises(unigpu.CompileError, match=message):
        unigpu.compile(source, target="cpu")
