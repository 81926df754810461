"""What the portability header accepts and refuses, beyond the conformance suite."""

import shutil
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS

PACKAGE = Path(unigpu.__file__).parent
WIDE = "cpu+warp64"


def kernel(body, preamble=""):
    return f"{preamble}\n__global__ void k(unsigned long long* p) {{ {body}; }}"


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
@pytest.mark.parametrize("standard", [14, 20])
def test_every_header_builds_without_a_warning(target, standard):
    try:
        binary = unigpu.compile(
            KERNELS / "dialects.cu", target=target, options=[f"-std=c++{standard}"]
        )
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
    assert "warning" not in binary.log


def test_the_users_short_macros_break_no_header():
    roots = [PACKAGE / "include" / name for name in ("compat", "toolkit", "libraries/standard")]
    names = [path.relative_to(root) for root in roots for path in root.rglob("*") if path.is_file()]
    source = "".join(f"#include <{name}>\n" for name in sorted(names) if "rocwmma" not in name.name)
    defines = dict.fromkeys(string.ascii_uppercase, "float")
    assert unigpu.compile(source, target="cpu", defines=defines).log == ""


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++ to compile for Arm")
def test_every_header_builds_for_arm(tmp_path):
    names = ("", "compat", "toolkit", "libraries/standard")
    folders = [PACKAGE / "include" / name for name in names]
    command = [
        *["clang++", "--target=aarch64-linux-gnu", "-xc++", "-std=gnu++17", "-nostdinc", "-c"],
        *["-DUNIGPU_WARP_SIZE=32", "-DUNIGPU_NATIVE_WARP_SIZE=32", "-o", tmp_path / "arm.o"],
        *(f"-I{folder}" for folder in folders),
        *["-include", PACKAGE / "cpu" / "prelude.h", "-include", "unigpu/portability.h", "-"],
    ]
    source = (KERNELS / "dialects.cu").read_text() + kernel("*p = __dadd_rn(p[0], p[1])")
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "body",
    [
        "__syncwarp(0xffffffff)",
        "*p = __shfl_xor_sync(-1, *p, 1)",
        "unsigned lanes = __activemask(); *p = lanes",
        "*p = __ffs(__match_any_sync(~0ull, *p))",
        "unsigned seen = 0; seen |= __ballot(*p); *p = seen",
    ],
)
def test_64_lanes_refuse_a_32_bit_set_of_lanes(body):
    with pytest.raises(unigpu.CompileError, match="32-bit warp mask"):
        unigpu.compile(kernel(body), target=WIDE, warp_size=64)


def test_a_ballot_of_64_lanes_acts_as_an_integer():
    device = unigpu.device(WIDE)
    body = """
        auto votes = __ballot(threadIdx.x % 3 == 0);
        if (threadIdx.x || !votes || votes == 0) return;
        p[0] = votes;
        p[1] = unsigned(votes) + (votes >> 32);
        p[2] = __popcll(~votes) + __ffsll(votes);
        votes &= votes - 1;
        p[3] = votes;
        p[4] = p[0] > 5 ? votes : 0ull
    """
    out = device.zeros(5, np.uint64)
    device.compile(kernel(body), warp_size=64)["k"](out, grid=1, block=64)
    votes = sum(1 << lane for lane in range(0, 64, 3))
    folded = votes % 2**32 + (votes >> 32)
    assert out.to_numpy().tolist() == [votes, folded, 43, votes - 1, votes - 1]


@pytest.mark.parametrize(
    ("preamble", "body", "message"),
    [
        (
            "#include <mma.h>\nusing namespace nvcuda::wmma;",
            "fragment<accumulator, 16, 16, 4, float> sum",
            "no fragment of this shape",
        ),
        ("#include <rocwmma/rocwmma.hpp>", "", "rocWMMA"),
        (
            "#include <cooperative_groups.h>",
            "cooperative_groups::this_grid().sync()",
            "two kernels",
        ),
        (
            "#include <cooperative_groups.h>\nusing namespace cooperative_groups;",
            "tiled_partition<128>(this_thread_block())",
            "at most the warp size",
        ),
        ("", "unigpu::View<int, 2> v; v(1) = 0", "one index for each dimension"),
    ],
)
def test_a_refusal_names_its_cause(preamble, body, message):
    with pytest.raises(unigpu.CompileError, match=f"unigpu: .*{message}"):
        unigpu.compile(kernel(body, preamble), target="cpu")


def test_a_shuffle_wider_than_the_warp_is_a_fault():
    device = unigpu.device("cpu")
    module = device.compile(kernel("*p = __shfl_xor(1, 32, 64)"))
    module["k"](device.zeros(1, np.uint64), grid=1, block=64)
    with pytest.raises(unigpu.KernelError, match="width <= warpSize"):
        device.synchronize()


def test_ndebug_removes_assertions():
    device = unigpu.device("cpu")
    source, out = kernel("assert(*p == 1); *p = 2"), device.zeros(1, np.uint64)
    device.compile(source, defines={"NDEBUG": 1})["k"](out, grid=1, block=1)
    assert out.to_numpy()[0] == 2
    device.compile(source)["k"](out, grid=1, block=1)
    with pytest.raises(unigpu.KernelError, match=r"\*p == 1"):
        device.synchronize()
