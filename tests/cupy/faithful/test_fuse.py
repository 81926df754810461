"""`cupy.fuse`, as CuPy has it."""

import cupy
import numpy as np
import pytest


def distance(x, y):
    """Squared."""
    return cupy.sum((x - y) * (x - y))


@pytest.mark.parametrize("decorator", [cupy.fuse, cupy.fuse(), cupy.fuse(kernel_name="named")])
def test_a_fused_function_gives_what_the_plain_one_does(decorator):
    fused = decorator(distance)
    assert fused(cupy.arange(4.0), 1).item() == 6
    assert (fused.__name__, fused.__doc__) == ("distance", "Squared.")


def test_it_updates_in_place_and_takes_numpy_only_alone():
    @cupy.fuse
    def add(x, y):
        x += y

    on_device, on_host = cupy.arange(3), np.arange(3)
    add(on_device, 2)
    add(on_host, 2)
    assert on_device.tolist() == on_host.tolist() == [2, 3, 4]
    with pytest.raises((TypeError, AssertionError)):  # CuPy's own refusal is an assertion.
        add(on_device, on_host)
    with pytest.raises(TypeError):
        add(on_device, y=2)
