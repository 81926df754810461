"""NVIDIA's driver locks read-only pages only when it is told that they are."""

import numpy as np
import pytest

import unigpu
from unigpu.cuda import driver
from unigpu.testing.conformance.support import pattern

DATA = pattern(5000, np.int32)


@pytest.fixture
def file(tmp_path):
    DATA.tofile(tmp_path / "data")
    return tmp_path / "data"


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_the_permissions_of_a_mapping_are_found(file, mode):
    mapped = np.memmap(file, np.int32, mode)
    assert driver._is_read_only(mapped[4000:].ctypes.data) == (mode == "r")


def test_kernels_and_copies_read_a_pinned_read_only_file(cuda, file):
    api = cuda._context.driver._api
    if not api.device_attribute(driver._CAN_REGISTER_READ_ONLY, cuda.index):
        pytest.skip("this GPU's driver cannot lock read-only pages")
    mapped, out = np.memmap(file, np.int32, "r"), cuda.zeros(DATA.size, np.int32)
    total = unigpu.reduction("sum", np.int32)
    with cuda.pin(mapped):
        out.copy_from(mapped)
        total.apply(out, mapped)
        with pytest.raises(ValueError, match="read-only"):
            total.apply(mapped, out)
    assert cuda.pointer_kind(mapped.ctypes.data) is None
    np.testing.assert_array_equal(out.to_numpy(), 2 * DATA)
