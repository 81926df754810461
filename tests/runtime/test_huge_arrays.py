"""More than 2^32 one-byte elements, in a fill, a copy, an apply and a reduce."""

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import pattern

COUNT = 2**32 + 1001
PLACES = [0, 2**31 - 500, 2**32 - 500, COUNT - 1000]


def test_more_than_32_bits_of_elements(unigpu_device):
    if unigpu_device.target.startswith("cpu+"):
        pytest.skip("takes minutes where each element is a simulated thread's work")
    if unigpu_device.memory_info().free_bytes < 2 * COUNT + 2**31:
        pytest.skip("needs 10 GiB of free memory")
    source, marks = unigpu_device.full(COUNT, 3, np.uint8), {}
    for seed, place in enumerate(PLACES):
        marks[place] = pattern(500, np.uint8, seed)
        source[place : place + 500].copy_from(marks[place])
    doubled = unigpu_device.empty(COUNT, np.uint8)
    doubled.copy_from(source)
    unigpu.reduction("sum", np.uint8).apply(doubled, source)
    for place, mark in marks.items():
        expected = np.concatenate([2 * mark, np.full(500, 6, np.uint8)])
        np.testing.assert_array_equal(doubled[place : place + 1000].to_numpy(), expected)
    total = 2 * (3 * (COUNT - 2000) + sum(int(mark.sum()) for mark in marks.values()))
    assert unigpu.reduction("sum", np.uint64).reduce(doubled).to_numpy() == total
    del source, doubled
    unigpu_device.trim()
