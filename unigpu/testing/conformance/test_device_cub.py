"""CUB's warp and block classes, against NumPy. Only what CUB documents is asserted."""

import functools
import itertools
import math

import numpy as np
import pytest

from unigpu.testing.conformance.support import KERNELS, Guarded

pytestmark = pytest.mark.unigpu_requires("compile")

INITIAL = 0x1235_6789
BLOCK = (5, 7, 3)
"""It ends in a short warp at either warp size."""
SORTS = {"float": np.float32, "short": np.int16}
INSTANCES = [
    *["warps<warpSize>", "warps<8>", "warps<7>", "reductions<5, 7, 3>", "scans<5, 7, 3>"],
    *["tiles<48, 2, 2, 0, 1, 2, 3, 4, 5>", "exchanges<128, 8, false>", "exchanges<128, 3, true>"],
    *["differences<70>", *(f"sorts<{key}, 35, 2, 3>" for key in SORTS)],
]


@functools.cache
def compile_cub(device):
    return device.compile(KERNELS / "cub.cuh", kernels=INSTANCES)


@pytest.fixture
def module(unigpu_device):
    return compile_cub(unigpu_device)


def words(count, seed=0):
    """The factors of the maps are odd, so that a long composition still depends on each one."""
    return np.random.default_rng(seed).integers(0, 2**32, count, np.uint32) | np.uint32(1 << 16)


def compose(f, g):
    return ((f >> 16) * (g >> 16) % 2**16) << 16 | ((g >> 16) * f + g) % 2**16


def composed(values, initial=None):
    """The inclusive scan, after `initial` if there is one."""
    return list(itertools.accumulate(map(int, values), compose, initial=initial))


def sums(values):
    """The exclusive scan, and then the total."""
    return [0, *np.cumsum(values, dtype=np.uint32)]


def launch(device, module, name, values, shape, *arguments, block, offset=0):
    source = Guarded(device, values, offset=offset)
    rows = Guarded(device, np.zeros(shape, values.dtype), offset=offset)
    module[name](source.array, rows.array, *arguments, grid=1, block=block)
    return rows.read()


@pytest.fixture
def run(unigpu_device, module):
    return functools.partial(launch, unigpu_device, module)


@pytest.mark.parametrize("lanes", ["warpSize", "8", "7"])
def test_warp_reductions_and_scans(unigpu_device, module, run, lanes):
    assert module.warp_size == unigpu_device.properties.warp_size
    check_warps(run, lanes, module.warp_size if lanes == "warpSize" else int(lanes))


def test_hipcub_with_warps_of_32_lanes(unigpu_device):
    module = unigpu_device.compile(
        KERNELS / "cub.cuh", kernels=["warps<warpSize>"], defines={"AS_HIPCUB": 1}, warp_size=32
    )
    check_warps(functools.partial(launch, unigpu_device, module), "warpSize", 32)


def check_warps(run, lanes, width):
    values, valid = words(128), width // 2 + 1
    rows = run(f"warps<{lanes}>", values, (13, 128), valid, INITIAL, block=(16, 8))
    for start in range(0, 128, 32 if width & (width - 1) else width):
        x, got = values[start : start + width], rows[:, start : start + width].tolist()
        assert [row[0] for row in got[:3]] == [sums(x)[-1], composed(x[:valid])[-1], x.max()]
        flagged = np.flatnonzero(x % 5 == 0)
        for head, end in itertools.pairwise(sorted({0, *flagged, width})):
            assert got[3][head] == sums(x[head:end])[-1]
        for head, end in itertools.pairwise(sorted({0, *(flagged + 1), width})):
            assert got[4][head] == composed(x[head:end])[-1]
        seeded = composed(x, INITIAL)
        assert got[5:8] == [sums(x)[1:], sums(x)[:-1], sums(x)[-1:] * width]
        assert got[8:12] == [seeded[:-1], composed(x)[-1:] * width, seeded[1:], seeded[:-1]]
        assert got[12] == [x[valid - 1]] * width


@pytest.mark.parametrize("valid", [1, 33, 64, 105])
def test_block_reductions(run, valid):
    threads = math.prod(BLOCK)
    x = words(3 * threads, valid)
    rows = run("reductions<5, 7, 3>", x, (4, threads), valid, block=BLOCK)
    tied = x[:threads] % 7
    expected = [composed(x)[-1], sums(x[:valid])[-1], tied.argmax(), tied.argmin()]
    assert rows[:, 0].tolist() == expected


@pytest.mark.parametrize("threads", [1, 45, 200])
def test_a_block_with_fewer_threads_than_its_reduction_allows(run, threads):
    x = np.random.default_rng(threads).random(threads, np.float32) + 1
    assert run("short_block", x, 1, block=threads)[0] == x.min()


def test_block_scans(run):
    threads = math.prod(BLOCK)
    values = words(3 * threads)
    rows = run("scans<5, 7, 3>", values, (10, threads), INITIAL, block=BLOCK)
    x = values[:threads]
    assert rows[:2].tolist() == [sums(x)[:-1], sums(x)[-1:] * threads]
    assert rows[2:4].tolist() == [composed(x, INITIAL)[:-1], composed(x)[-1:] * threads]
    assert rows[4:7].ravel().tolist() == composed(values)
    assert rows[7:].ravel().tolist() == composed(values, INITIAL)[1:]


@pytest.mark.parametrize(("valid", "offset"), [(192, 0), (192, 4), (131, 0), (1, 0)])
def test_loads_and_stores_by_every_algorithm(unigpu_device, run, valid, offset):
    if offset and unigpu_device.backend == "cuda":
        pytest.skip("NVIDIA's CUB 3.0 faults when it vectorises from a pointer that is not aligned")
    x = words(valid)
    name = "tiles<48, 2, 2, 0, 1, 2, 3, 4, 5>"
    rows = run(name, x, (6, 2, 192), valid, block=(48, 2), offset=offset)
    filled = np.pad(x, (0, 192 - valid), constant_values=7)
    for algorithm, (loaded, stored) in enumerate(rows):
        is_striped = algorithm == 1
        np.testing.assert_array_equal(loaded, striped(filled, 96) if is_striped else filled)
        np.testing.assert_array_equal(stored, np.pad(x, (0, 192 - valid)))


def striped(tile, threads):
    """The items of each thread in turn."""
    return tile.reshape(-1, threads).T.ravel()


@pytest.mark.parametrize(("count", "is_sliced"), [(8, False), (3, True)])
def test_exchanges(unigpu_device, module, run, count, is_sliced):
    x, kept = words(128 * count), 300
    places = np.random.default_rng(1).permutation(x.size).astype(np.int32)
    name = f"exchanges<128, {count}, {str(is_sliced).lower()}>"
    rows = run(name, x, (4, x.size), unigpu_device.asarray(places), kept, block=128)
    scattered, lanes = x[np.argsort(places)], module.warp_size
    if not is_sliced:
        np.testing.assert_array_equal(rows[0], np.pad(scattered[:kept], (0, x.size - kept)))
    by_warp = np.concatenate([striped(part, lanes) for part in x.reshape(-1, lanes * count)])
    np.testing.assert_array_equal(rows[1:], [scattered, by_warp, striped(x, 128)])


def test_adjacent_differences(run):
    x, valid = words(210), 100
    left, right = run("differences<70>", x, (2, 210), valid, INITIAL, block=70)
    np.testing.assert_array_equal(left, [x[0], *np.diff(x[:valid]), *x[valid:]])
    np.testing.assert_array_equal(right, x - np.append(x[1:], np.uint32(INITIAL)))


@pytest.mark.parametrize(("key", "bits"), [("float", None), ("short", None), ("short", (3, 8))])
def test_sorts_are_stable(unigpu_device, run, key, bits):
    rng = np.random.default_rng(2)
    choices = np.append(rng.normal(0, 5000, 60), [0.0, -0.0] * 5).astype(SORTS[key])
    x, order = rng.choice(choices, 210), unigpu_device.empty(210, np.int32)
    begin, end = bits or (0, 8 * x.itemsize)
    keys = run(f"sorts<{key}, 35, 2, 3>", x, 210, order, begin, end, block=(35, 2))
    assert keys.tobytes() == np.sort(x, kind="stable").tobytes()
    compared = x % 2**end >> begin if bits else x
    np.testing.assert_array_equal(order.to_numpy(), np.argsort(-compared, kind="stable"))


def test_shuffles_and_lanes(module, run):
    x, thread = words(128), np.arange(128)
    rows, own = run("shuffles", x, (5, 128), block=128), thread % 8
    sources = [thread - 2 * (own >= 3), thread + 2 * (own <= 4), thread - own + 3]
    np.testing.assert_array_equal(rows[:3], x[np.array(sources)])
    warp, lane = np.divmod(thread, module.warp_size)
    after = module.warp_size - 1 - lane
    np.testing.assert_array_equal(rows[3:], [lane + 100 * warp, lane + 100 * after])
