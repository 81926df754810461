"""The atomic functions, for the types of both vendors."""

import numpy as np
import pytest

from unigpu.testing.conformance.memory_kinds import KINDS
from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

pytestmark = pytest.mark.unigpu_requires("compile")

INTEGERS = {"int": "i4", "unsigned": "u4", "long": "i8", "long long": "i8", "uint64_t": "u8"}
NUMBERS = INTEGERS | {"float": "f4", "double": "f8"}
LAUNCH = {"grid": 4, "block": 96}
THREADS = 4 * 96


@pytest.fixture(scope="module")
def module(unigpu_device):
    kernels = [f"numbers<{name}>" for name in NUMBERS] + [f"bitwise<{name}>" for name in INTEGERS]
    return unigpu_device.compile(KERNELS / "atomics.cu", kernels=kernels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NUMBERS)
def test_arithmetic(unigpu_device, module, name, kind):
    dtype = np.dtype(NUMBERS[name])
    values = pattern(THREADS, dtype) - dtype.type(50)  # Unsigned ones wrap to the top of the range.
    values *= dtype.type(2**33 + 1 if dtype.itemsize == 8 else 1)
    cells = Guarded(unigpu_device, np.array([0, 0, 7, 7, 0, 0, 0, 0], dtype), kind=kind)
    # CUDA allows system scope on pinned memory only over a bus that has native atomics.
    for_system = (unigpu_device.backend, kind) != ("cuda", "pinned")
    module[f"numbers<{name}>"](cells.array, unigpu_device.asarray(values), for_system, **LAUNCH)
    found, total = cells.read(), values.sum(dtype=dtype)
    negated = (-values).sum(dtype=dtype)
    assert found[:5].tolist() == [total, negated, values.min(), values.max(), total]
    assert found[5:7].sum(dtype=dtype) == total
    assert found[7] == total


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", INTEGERS)
def test_bitwise(unigpu_device, module, name, kind):
    dtype = np.dtype(INTEGERS[name])
    values = pattern(THREADS, dtype) << dtype.type(8 * dtype.itemsize - 9)
    cells = Guarded(unigpu_device, np.array([-1, 0, 0]).astype(dtype), kind=kind)
    module[f"bitwise<{name}>"](cells.array, unigpu_device.asarray(values), **LAUNCH)
    union = np.bitwise_or.reduce(values)
    assert cells.read().tolist() == [~union, union, np.bitwise_xor.reduce(values)]


@pytest.mark.parametrize("kind", KINDS)
def test_counters_wrap_and_return_the_old_value(unigpu_device, module, kind):
    cells = unigpu_device.zeros(2, np.uint32, kind=kind)
    tickets = unigpu_device.empty((4, 96), np.uint32)
    module["counters"](cells, tickets, 9, **LAUNCH)
    assert cells.to_numpy().tolist() == [THREADS % 10, -THREADS % 10]
    assert (np.sort(tickets.to_numpy()) == np.arange(96)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_pointer_may_lead_to_shared_memory_or_not(unigpu_device, module, kind):
    values = pattern(96, np.uint32)
    cells = Guarded(unigpu_device, np.zeros((2, 3), np.uint32), kind=kind)
    module["either_memory"](cells.array, unigpu_device.asarray(values), grid=1, block=96)
    expected = [[part.max(), np.bitwise_xor.reduce(part), 48] for part in values.reshape(-1, 2).T]
    assert cells.read().tolist() == expected


def test_hips_unsafe_addition_on_device_and_shared_memory(unigpu_device, module):
    values = pattern(96, np.float32)
    sums = [unigpu_device.zeros(2, dtype) for dtype in (np.float32, np.float64, np.int32, "f2")]
    module["add_unsafely"](*sums, unigpu_device.asarray(values), grid=1, block=96)
    halves = [values[0::2].sum(), values[1::2].sum()]
    assert [each.to_numpy().tolist() for each in sums] == [halves, halves, halves, [48, 48]]


def test_16_bit_updates_leave_their_neighbours(unigpu_device, module):
    halves = Guarded(unigpu_device, np.arange(8, dtype=np.float16) * 2)
    shorts = Guarded(unigpu_device, np.array([5, 0, 6, 7], np.uint16))
    brains = unigpu_device.empty(2, np.float32)
    module["narrow"](halves.array, shorts.array, brains, grid=1, block=100)
    assert halves.read().tolist() == [0, 102, 4, 6, 108, 210, 12, 14]
    assert shorts.read().tolist() == [5, 300, 6, 7]
    assert brains.to_numpy().tolist() == [0, 100]


def test_nan_ends_a_sum_and_is_skipped_by_min_and_max(unigpu_device, module):
    values = unigpu_device.asarray(np.array([3, np.nan, -np.inf, 8, np.nan, -0.0], np.float32))
    cells = unigpu_device.asarray(np.array([0, np.nan, 0], np.float32))
    module["extremes"](cells, values, grid=1, block=6)
    np.testing.assert_array_equal(cells.to_numpy(), [np.nan, -np.inf, 8])


@pytest.mark.parametrize("kind", KINDS)
def test_a_thread_may_poll_for_one_of_another_warp(unigpu_device, module, kind):
    flag, message, received = (unigpu_device.zeros(1, np.int32, kind=kind) for _ in range(3))
    module["hand_off"](flag, message, received, grid=1, block=128)
    assert received.to_numpy()[0] == 42
