"""`with stream:`, which changes what `stream=None` means."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Latch, module_of


def test_a_streams_block_changes_what_none_means_and_nests(unigpu_device):
    module_of(unigpu_device, "latch.cu")
    outer, inner = unigpu_device.create_stream(), unigpu_device.create_stream()
    held, free = (unigpu_device.empty(4, np.uint8) for _ in range(2))
    with Latch(outer):
        with outer as entered:
            with inner:
                free.fill(1)
                assert free.to_numpy().tolist() == [1] * 4
            held.fill(2)
            with ThreadPoolExecutor(1) as pool:  # Another thread is not affected.
                assert pool.submit(lambda: free.copy().to_numpy()).result().tolist() == [1] * 4
        assert entered is outer
        free.fill(4)
        assert free.to_numpy().tolist() == [4] * 4
        assert not outer.is_done
    assert held.to_numpy().tolist() == [2] * 4
    inner.close()
    with pytest.raises(unigpu.ClosedError), inner:
        pass


def test_a_block_leaves_a_tasks_stream_alone_and_may_end_out_of_order(unigpu_device):
    module_of(unigpu_device, "latch.cu")
    first, second = unigpu_device.create_stream(), unigpu_device.create_stream()

    def within(stream):
        with stream:
            yield

    def body():
        own, blocks = unigpu.task_stream(), [within(first), within(second)]
        for block in blocks:
            next(block)
        blocks[0].close()
        with Latch(first), Latch(own):
            assert unigpu_device.full(1, 5, np.uint8).item() == 5
        return unigpu.task_stream() is own

    with unigpu.Executor(unigpu_device, streams=1) as pool:
        assert pool.submit(body).result()


def test_an_asyncio_task_does_not_keep_a_block_that_has_ended(unigpu_device):
    async def later():
        return unigpu_device.full(1, 5, np.uint8).item()

    async def main():
        with unigpu_device.create_stream() as stream:
            task = asyncio.create_task(later())
        stream.close()
        return await task

    assert asyncio.run(main()) == 5
