"""Which CUB each backend gets, and what unigpu's own refuses. The conformance suite runs it."""

import re
import string
import warnings

import numpy as np
import pytest

import unigpu
from unigpu._compiler.source import shipped
from unigpu.testing.conformance.support import KERNELS
from unigpu.testing.conformance.test_device_cub import INSTANCES

HEADERS = [name for name in shipped.names(stand_ins=True) if re.match(r"(hip)?cub/", name)]
NVIDIAS = "#ifdef UNIGPU_OWN_CUB\n#error not NVIDIA's\n#endif\n"
MAXIMUM = """
#include <cub/warp/warp_reduce.cuh>
__global__ void k(int* p) {
    __shared__ cub::WarpReduce<int>::TempStorage storage;
    *p = cub::WarpReduce<int>(storage).Reduce(*p, cub::Max());
}
"""


def compile_for_cuda(source, **settings):
    try:
        return unigpu.compile(source, target="cuda:sm_90", **settings)
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def nvidias_cub():
    try:
        compile_for_cuda(f"#include <cub/version.cuh>\n{NVIDIAS}")
    except unigpu.CompileError:
        pytest.skip("NVIDIA's CUB is not installed")


def test_nvidias_cub_takes_the_conformance_suites_kernels(nvidias_cub):
    source = (KERNELS / "cub.cuh").read_text() + NVIDIAS
    one_of_each = {name.partition("<")[0]: name for name in INSTANCES}
    log = compile_for_cuda(source, kernels=list(one_of_each.values())).log
    # CUB 2.8 deprecates the helpers that version 3 dropped.
    assert all("deprecated" in line for line in log.splitlines() if ": warning" in line)


def test_a_single_header_of_nvidias_gets_the_operators_that_it_dropped(nvidias_cub):
    assert compile_for_cuda(MAXIMUM + NVIDIAS).log == ""


def test_nvrtc_takes_our_own():
    source = f"#include <hipcub/hipcub.hpp>\n{MAXIMUM}static_assert(UNIGPU_OWN_CUB);"
    settings = {"include_dirs": [shipped.LIBRARY_STAND_INS], "options": ["-std=c++20"]}
    assert compile_for_cuda(source, **settings).log == ""


def test_the_users_macros_break_no_header():
    assert {"cub/cub.cuh", "hipcub/block/block_scan.hpp"} < set(HEADERS)
    source = "".join(f"#include <{name}>\n" for name in sorted(HEADERS))
    common = "BLOCK_SIZE BLOCK_THREADS BLOCK_DIM_X ITEMS_PER_THREAD WARP_SIZE WARPS RADIX_BITS TILE"
    defines = dict.fromkeys([*string.ascii_uppercase, *common.split()], "float")
    source += "#include <cooperative_groups.h>\n"  # It has classes for groups of lanes too.
    assert unigpu.compile(source, target="cpu", defines=defines).log == ""


def test_refusals_name_their_causes():
    source = """
    #include <cub/block/block_radix_sort.cuh>
    #include <cub/warp/warp_reduce.cuh>
    __global__ void k() {
        cub::WarpReduce<int, 64>::TempStorage storage;
        cub::WarpReduce<int, 64> too_wide(storage);
        cub::BlockRadixSort<float2, 32, 1> not_a_number;
        cub::BlockRadixSort<char, 1024, 64> too_many;
    }"""
    with pytest.raises(unigpu.CompileError) as caught:
        unigpu.compile(source, target="cpu")
    for cause in ("from 1 to warpSize lanes", "integers and floats", "fewer than 65536 keys"):
        assert re.search(f"error: .*unigpu: .*{cause}", caught.value.log)


@pytest.mark.parametrize(("library", "lanes"), [("cub", 32), ("hipcub", 64)])
def test_the_default_warp_is_that_of_the_librarys_vendor(library, lanes):
    source = f"""
        #include <{library}/{library}.{"cuh" if library == "cub" else "hpp"}>
        __global__ void k(int* out) {{
            __shared__ {library}::WarpReduce<int>::TempStorage room[2];
            int total = {library}::WarpReduce<int>(room[threadIdx.x / {lanes}]).Sum(1);
            if (threadIdx.x == 0) *out = total;
        }}"""
    device = unigpu.device("cpu+warp64")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel = device.compile(source)["k"]
    out = device.zeros(1, np.int32)
    kernel(out, grid=1, block=64)
    assert (out.item(), len(caught)) == (lanes, lanes == 32)
