"""`cupy.memoize`, as CuPy has it."""

import cupy
import pytest


@pytest.mark.parametrize("for_each_device", [False, True])
def test_a_result_is_kept_until_the_memo_is_cleared(for_each_device):
    calls = []

    @cupy.memoize(for_each_device=for_each_device)
    def note(x, y=0):
        calls.append((x, y))

    note(1), note(1), note(1, y=2), note(1, y=2)
    cupy.clear_memo()
    note(1)
    assert calls == [(1, 0), (1, 2), (1, 0)]
    assert note.__name__ == "note"
    with pytest.raises(TypeError):
        note([])
