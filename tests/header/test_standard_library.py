"""Our standard library gives the answers of the host's, and stays out of a program's way."""

import ctypes
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu._compiler.source import shipped
from unigpu.backend.registry import compiler_for
from unigpu.cpu import toolchain
from unigpu.testing.conformance.test_standard_library import THRUST

ANSWERS = Path(__file__).parent / "standard_library" / "answers.cu"
ROOM = 200_000


def available(target):
    try:
        compiler_for(target).identity()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
    return target


def random_cases(rows=300):
    """As answers.cu reads them. Few different values make ties and runs likely."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, rng.choice([5, 33], rows))
    numbers = rng.integers(0, rng.choice([2, 4, 50], (rows, 1)), (rows, 32))
    return np.column_stack([lengths, rng.integers(0, lengths + 1), numbers]).astype(np.int32)


def answers_of_the_host(cases, standard, folder):
    library = folder / "answers.so"
    flags = ["-xc++", f"-std=gnu++{standard}", "-shared", "-fPIC", "-w", "-include", "cstring"]
    marks = ["-D__device__=", "-D__global__="]
    subprocess.run([*toolchain.find().command, *flags, *marks, ANSWERS, "-o", library], check=True)
    out = np.zeros(ROOM, np.uint64)
    ctypes.CDLL(str(library)).answers(out.ctypes, cases.ctypes, len(cases))
    return out


def answers_of(device, cases, standard, **defines):
    module = device.compile(ANSWERS, options=[f"-std=c++{standard}", "-O0"], defines=defines)
    out = device.zeros(ROOM, np.uint64)
    module["answers"](out, device.asarray(cases), len(cases), grid=1, block=1)
    return out.to_numpy()


def test_every_answer_is_that_of_the_hosts_library(tmp_path):
    cases = random_cases()
    expected = answers_of_the_host(cases, 20, tmp_path)
    assert 100 * len(cases) < expected[0] < ROOM
    # Every name of cuda::std leads to that of std, so this tries both.
    ours = answers_of(unigpu.device("cpu"), cases, 20, AS_CUDA_STD=1)
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "hip:gfx90a"])
def test_our_headers_are_quiet_under_the_users_short_macros(target):
    ours = ["cuda/functional", *(f"thrust/{n}.h" for n in ("pair", "tuple", "functional"))]
    ours += [f"cuda/std/{path.name}" for path in (shipped.LIBRARY_STAND_INS / "cuda/std").iterdir()]
    names = [n for n in ours if "complex" not in n] + ["new", "thrust/swap.h", "thrust/extrema.h"]
    binary = unigpu.compile(
        "".join(f"#include <{name}>\n" for name in sorted(names)),
        target=available(target),
        defines=dict.fromkeys(string.ascii_uppercase, "float"),
        include_dirs=[shipped.LIBRARY_STAND_INS],
        options=["-std=c++20"],
    )
    assert binary.log == ""


def test_nvrtc_takes_our_cuda_std_and_thrust():
    target, folders = available("cuda:sm_90"), [shipped.LIBRARY_STAND_INS]
    binary = unigpu.compile(THRUST, target=target, include_dirs=folders)
    assert binary.log == ""
    assert not binary._catalog.has_state, "a constant such as std::ignore was taken for a variable"


def test_our_std_fits_beside_nvidias_cuda_std():
    source = """
        #include <utility>
        #include <cuda/std/utility>
        __global__ void k(int* p) {
            const auto [a, b] = std::make_pair(p[0], p[1]);
            const auto [c, d] = cuda::std::make_pair(b, a);
            *p = c - d;
        }"""
    assert unigpu.compile(source, target=available("cuda:sm_90")).log == ""


@pytest.mark.parametrize(
    ("headers", "names"),
    [
        ("algorithm type_traits limits utility", "array tuple size data begin next less distance"),
        ("functional numeric array", "identity midpoint ssize byte count"),
        ("iostream", "count find fill copy"),
    ],
)
def test_a_program_keeps_the_names_that_its_headers_need_not_have(headers, names):
    source = "".join(f"#include <{header}>\n" for header in headers.split())
    source += "using namespace std;\n" + "".join(f"const int {n} = 1;\n" for n in names.split())
    source += "template <class T> __device__ T min(T a, T b, T c) { return a; }\n"
    total = " + ".join(names.split())
    source += f"__global__ void reduce(int* p) {{ *p = min(1, 2, 3) + {total}; }}\n"
    source += "__global__ void sort(int* p) { *p = std::max(1, 2); }"
    assert set(unigpu.compile(source, target="cpu")._catalog.kernels) == {"reduce", "sort"}


def test_an_index_beyond_an_array_is_a_fault_of_at():
    device = unigpu.device("cpu")
    source = "#include <array>\n__global__ void k(int* p) { *p = std::array{1, 2}.at(*p + 2); }"
    device.compile(source)["k"](device.zeros(1, np.int32), grid=1, block=1)
    with pytest.raises(unigpu.KernelError, match="index < size"):
        device.synchronize()
