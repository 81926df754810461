"""`astype` between every two dtypes that kernels know, where the conformance suite has a sample."""

import os

import ml_dtypes
import numpy as np
import pytest

from unigpu.testing.conformance.conversions import check_conversion

DTYPES = [*map(np.dtype, "?bBhHiIlLefdFD"), np.dtype(ml_dtypes.bfloat16)]
PAIRS = [(given, wanted) for given in DTYPES for wanted in DTYPES if given != wanted]
# Each pair is a compile, so one in sixteen runs unless ALL_CONVERSIONS is set.
STEP = 1 if os.environ.get("ALL_CONVERSIONS") else 16


@pytest.mark.parametrize("pair", PAIRS[::STEP], ids=lambda pair: "-".join(map(str, pair)))
def test_astype_gives_numpys_values(unigpu_device, pair):
    check_conversion(unigpu_device, *pair)
