"""More than 2^32 one-byte elements, in a fill, a copy, an apply and a reduce."""

import os

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import pattern

COUNT = 2**32 + 2001
PLACES = [0, 2**31 - 500, 2**32 - 500, COUNT - 1000]


@pytest.fixture(params=["cuda", "cpu"])
def device(request):
    if request.param == "cuda":
        return request.getfixturevalue("cuda")
    if not os.environ.get("HUGE_ARRAYS_ON_CPU"):
        pytest.skip("takes a minute and 9 GiB: set HUGE_ARRAYS_ON_CPU=1")
    return unigpu.device("cpu")


def test_more_than_32_bits_of_elements(device):
    if device.memory_info().free_bytes < 2 * COUNT + 2**31:
        pytest.skip("needs 10 GiB of free memory")
    source, marks = device.full(COUNT, 3, np.uint8), {}
    for seed, place in enumerate(PLACES):
        marks[place] = pattern(500, np.uint8, seed)
        source[place : place + 500].copy_from(marks[place])
    doubled = device.empty(COUNT, np.uint8)
    doubled.copy_from(source)
    unigpu.reduction("sum", np.uint8).apply(doubled, source)
    for place, mark in marks.items():
        expected = np.concatenate([2 * mark, np.full(500, 6, np.uint8)])
        np.testing.assert_array_equal(doubled[place : place + 1000].to_numpy(), expected)
    total = 2 * (3 * (COUNT - 2000) + sum(int(mark.sum()) for mark in marks.values()))
    assert unigpu.reduction("sum", np.uint64).reduce(doubled).to_numpy() == total
    del source, doubled
    device.trim()
