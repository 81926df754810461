"""Shuffles, votes, reductions and cooperative groups, at the device's warp size and at 32 lanes."""

import functools
import warnings

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, pattern

pytestmark = pytest.mark.unigpu_requires("compile")

THREADS = 192


@functools.cache
def compile_warps(device, warp_size):
    return device.compile(KERNELS / "warps.cu", warp_size=warp_size)


@pytest.fixture(params=["own", "32"])
def module(unigpu_device, request):
    lanes = unigpu_device.properties.warp_size if request.param == "own" else 32
    compiled = compile_warps(unigpu_device, lanes)
    assert compiled.warp_size == lanes
    return compiled


def by_group(values, size, function):
    """For each thread, `function` of the values of its group of `size` neighbours."""
    groups = [values[start : start + size] for start in range(0, len(values), size)]
    return [function(group) for group in groups for _ in group]


def ballot(votes):
    return sum(int(bool(vote)) << lane for lane, vote in enumerate(votes))


def test_shuffles(unigpu_device, module):
    values = np.arange(THREADS) * (2**33 + 1) - 5
    thread, lanes = np.arange(THREADS), module.warp_size
    rows = unigpu_device.empty((8, THREADS), np.int64)
    for operand, width in [(0, lanes), (1, lanes), (lanes - 3, lanes), (5, 8), (9, 8), (3, 1)]:
        module["shuffles"](
            unigpu_device.asarray(values), rows, operand, width, grid=1, block=THREADS
        )
        first = thread - thread % width
        last = first + width - 1
        sources = [
            first + operand % width,
            np.where(thread - operand >= first, thread - operand, thread),
            np.where(thread + operand <= last, thread + operand, thread),
            np.where(thread ^ operand <= last, thread ^ operand, thread),
        ]
        np.testing.assert_array_equal(rows.to_numpy(), values[np.array(sources * 2)])


def test_votes(unigpu_device, module):
    values = pattern(THREADS, np.int32) + 8
    values[40] = 7
    lanes = module.warp_size
    rows = unigpu_device.empty((12, THREADS), np.uint64)
    module["votes"](unigpu_device.asarray(values), rows, grid=1, block=THREADS)

    def per_warp(function):
        return by_group(values, lanes, function)

    warps = list(zip(values, per_warp(lambda warp: warp), strict=True))
    assert rows.to_numpy().tolist() == [
        [thread % lanes for thread in range(THREADS)],
        *[per_warp(lambda warp: ballot(warp & 1))] * 2,
        *[per_warp(lambda warp: 2 if 7 in warp else 1)] * 2,
        [ballot(warp % 4 == value % 4) for value, warp in warps],
        *[per_warp(lambda warp: 7 not in warp)] * 2,
        [w[w % 2 == 1][0] if value % 2 else (w[w % 2 == 0] > 50).sum() for value, w in warps],
        per_warp(sum),
        [(values & 1).sum()] * THREADS,
        [2] * THREADS,
    ]


@pytest.mark.parametrize("block", [(1, 1), (20, 1), (64, 1), (11, 9), (32, 32)], ids=str)
def test_warp_and_block_reductions_keep_the_order(unigpu_device, module, block):
    threads = block[0] * block[1]
    values = pattern(threads, np.uint32, seed=3)
    rows = unigpu_device.empty((5, threads), np.uint32)
    module["reductions"](unigpu_device.asarray(values), rows, grid=1, block=block)

    def composed(group):
        return functools.reduce(lambda a, b: (3 * a + b) % 2**32, group)

    listed = values.tolist()
    assert rows.to_numpy().tolist() == [
        by_group(listed, module.warp_size, sum),
        by_group(listed, module.warp_size, composed),
        [sum(listed)] * threads,
        [sum(listed) + threads] * threads,
        [composed(listed)] * threads,
    ]


@pytest.mark.parametrize(
    "count",
    [
        "__popc(__ballot_sync(0xffffffff, vote))",
        "__popc(__ballot(vote))",
        "[=] { unsigned votes = __ballot_sync(~0ull, vote); return __popc(votes); }()",
    ],
    ids=["mask", "argument", "variable"],
)
def test_a_32_bit_set_of_lanes_gives_32_lane_warps(unigpu_device, count):
    source = f"""__global__ void count(int* out) {{
        bool vote = threadIdx.x % 3 == 0;
        out[threadIdx.x] = {count};
    }}"""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiled = unigpu_device.compile(source)
    warned = any(issubclass(item.category, unigpu.PortabilityWarning) for item in caught)
    assert warned == (unigpu_device.properties.warp_size == 64)
    assert compiled.warp_size == 32
    out = unigpu_device.empty(128, np.int32)
    compiled["count"](out, grid=1, block=128)
    assert out.to_numpy().tolist() == by_group(np.arange(128) % 3 == 0, 32, sum)


@pytest.fixture(scope="module")
def groups(unigpu_device):
    return unigpu_device.compile(KERNELS / "groups.cu", kernels=["tiles<4>", "tiles<32>"])


@pytest.mark.parametrize("size", [4, 32])
def test_tiles(unigpu_device, groups, size):
    values, thread = pattern(96, np.int32), np.arange(96)
    rows = unigpu_device.empty((12, 96), np.int64)
    groups[f"tiles<{size}>"](unigpu_device.asarray(values), rows, grid=1, block=(16, 6))
    rank = thread % size
    sums = values.reshape(-1, size).cumsum(axis=1).ravel()
    expected = [
        thread,
        [96 // size] * 96,
        values[thread - rank + 2],
        values[thread - (rank > 0)],
        values[thread + (rank < size - 1)],
        values[thread ^ 1],
        by_group(values & 1, size, ballot),
        by_group(values, size, max),
        sums,
        sums - values,
        rank,
        thread,
    ]
    np.testing.assert_array_equal(rows.to_numpy(), expected)


def test_coalesced_threads(unigpu_device, groups):
    values = pattern(THREADS, np.int32)
    kept, count = unigpu_device.zeros(THREADS, np.int32), unigpu_device.zeros(1, np.int32)
    groups["keep_odd"](unigpu_device.asarray(values), kept, count, grid=1, block=THREADS)
    assert sorted(kept.to_numpy()[: count.to_numpy()[0]]) == sorted(values[values % 2 == 1])
