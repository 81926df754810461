"""Source that is not quite standard, and that its authors never saw fail."""

import numpy as np

from unigpu.testing.conformance.support import module_of, pattern

VALUES = pattern(256, np.int32)


def run(device, name):
    out = device.empty(64, np.int32)
    module_of(device, "idioms.cu")[name](device.asarray(VALUES), out, grid=1, block=64)
    return out.to_numpy().tolist()


def test_lax_language(unigpu_device):
    assert run(unigpu_device, "lax_language") == list(np.arange(64) + VALUES[:64] + VALUES[0])


def test_vectors_over_arrays(unigpu_device):
    assert run(unigpu_device, "vectors_over_arrays") == list(VALUES[:64] + 3)


def test_copies_and_partitions_of_groups(unigpu_device):
    expected = [
        100 * np.sum(tile % 3 == value % 3) + np.sum(tile[:lane] % 2 == value % 2)
        for tile in VALUES[:64][::-1].reshape(2, 32)
        for lane, value in enumerate(tile)
    ]
    assert run(unigpu_device, "partitions") == expected


def test_a_spin_on_the_clock_ends(unigpu_device):
    ticks, elapsed = 1 << 22, unigpu_device.empty(1, np.int64)
    module_of(unigpu_device, "idioms.cu")["timed_spin"](ticks, elapsed, grid=1, block=1)
    assert elapsed.to_numpy()[0] >= ticks
