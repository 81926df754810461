"""The error classes, and the limit on rank, as docs/errors.md states them."""

import pickle

import numpy as np
import pytest

import unigpu

ARGUMENTS = {"DriverError": ("cuda", "cuInit", 3, "NOT_INITIALIZED"), "CompileError": ("no", "log")}


@pytest.mark.parametrize("name", [name for name in unigpu.__all__ if name.endswith("Error")])
def test_every_error_is_ours_and_pickles_whole(name):
    error = getattr(unigpu, name)(*ARGUMENTS.get(name, ("what happened",)))
    error.add_note("a note")
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, unigpu.Error)
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_an_array_has_at_most_32_axes():
    device = unigpu.device("cpu")
    most = device.full((1,) * 31 + (3,), 5, np.int8)
    assert most.T.to_numpy().ravel().tolist() == [5] * 3
    for make in (
        lambda: device.empty((1,) * 33, np.int8),
        lambda: device.empty(most.shape, (np.int8, (1,))),
        lambda: most[None],
        lambda: most.reshape(1, *most.shape),
        lambda: most.broadcast_to((1, *most.shape)),
        lambda: most.view((np.int8, (1,))),
    ):
        with pytest.raises((ValueError, IndexError), match="at most 32"):
            make()
