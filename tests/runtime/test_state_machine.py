"""Random allocations, views, launches, copies, waits, closes and drops, against NumPy.

Eight threads share the streams and pass arrays among themselves. For a long run:

    STATE_MACHINE_STEPS=100000 pytest tests/runtime/test_state_machine.py --unigpu-backends cpu
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import module_of

STEPS = int(os.environ.get("STATE_MACHINE_STEPS", "2400"))
THREADS, STREAMS, MOST_ARRAYS, LENGTH = 8, 5, 24, 240


class Tracked:
    """An array, its model, and the stream that used it last."""

    def __init__(self, array, model, stream):
        self.array, self.model, self.stream = array, model, stream

    def order_before(self, stream, rng):
        if self.stream is stream:
            return
        if rng.random() < 0.2:
            self.array.synchronize()
        else:
            try:
                stream.wait(self.stream.record() if rng.random() < 0.5 else self.stream)
            except unigpu.ClosedError:
                self.array.synchronize()
        self.stream = stream

    def check(self):
        np.testing.assert_array_equal(self.array.to_numpy(), self.model)


class Machine:
    """One thread's share of the steps. An array belongs to whoever took it off `shelf`."""

    def __init__(self, device, streams, shelf, seed):
        self.device, self.streams, self.shelf = device, streams, shelf
        self.rng = random.Random(seed)
        self.mix = module_of(device, "work.cu")["mix"]
        self.kinds = ["device"] * 4 + ["pinned"] + ["managed"] * device.supports("managed_memory")

    def run(self, steps):
        actions = [self.launch] * 4 + [self.copy] * 3 + [self.fill, self.upload, self.read]
        actions += [self.wait, self.replace_stream, self.tidy]
        for _ in range(steps):
            stream = self.rng.choice(self.streams)
            held = [self.take(), self.take()]
            try:
                for tracked in held:
                    tracked.order_before(stream, self.rng)
                self.rng.choice(actions)(stream, *held)
            except unigpu.ClosedError as error:
                # Another thread closed it. An operation may then be half done, so start afresh.
                if "stream" not in str(error):
                    raise
                continue
            for tracked in held:
                self.put_back(tracked)

    def take(self):
        try:
            if self.rng.random() < 0.9:
                return self.shelf.pop(self.rng.randrange(MOST_ARRAYS // 2))
        except IndexError:
            pass
        model, kind = self.data(LENGTH * self.rng.choice([1, 1, 2, 9])), self.rng.choice(self.kinds)
        default = self.device.default_stream
        if self.rng.random() < 0.5:
            return Tracked(self.device.asarray(model, kind=kind), model, default)
        model[:] = model[0] * self.rng.randrange(2)
        return Tracked(self.device.full(model.size, model[0], np.uint32, kind=kind), model, default)

    def put_back(self, tracked):
        fate = self.rng.random()
        if fate < 0.05:
            view = tracked.array[1:]
            tracked.array.close()
            with pytest.raises(unigpu.ClosedError):
                view.fill(0)
        elif fate > 0.1 and len(self.shelf) < MOST_ARRAYS:
            self.shelf.append(tracked)

    def data(self, shape):
        return np.random.default_rng(self.rng.getrandbits(32)).integers(0, 2**32, shape, np.uint32)

    def window(self, tracked, length):
        start = self.rng.randint(0, tracked.model.size - length)
        return tracked.array[start : start + length], tracked.model[start : start + length]

    def view(self, tracked):
        """Some 6 by 10 view, of the array and of its model."""
        make = self.rng.choice(
            [
                lambda a: a[:60].reshape(6, 10),
                lambda a: a[:60].reshape(10, 6).T,
                lambda a: a.reshape(6, 20)[::-1, ::2],
            ]
        )
        return map(make, self.window(tracked, 120))

    def launch(self, stream, first, second):
        count = self.rng.randint(0, LENGTH)
        (out, expected), (data, model) = self.window(first, count), self.window(second, count)
        self.mix(out, data, count, grid=2, block=32, stream=stream)
        expected[:] = 3 * expected + model

    def copy(self, stream, first, second):
        (out, expected), (data, model) = (
            self.view(first),
            self.view(self.rng.choice([first, second])),
        )
        out.copy_from(data, stream=stream)
        expected[:] = model.copy()

    def fill(self, stream, first, second):
        (out, expected), value = self.view(first), self.rng.choice([0, self.rng.getrandbits(32)])
        out.fill(value, stream=stream)
        expected[:] = value

    def upload(self, stream, first, second):
        (out, expected), data = self.view(first), self.data(self.rng.choice([10, (6, 10)]))
        out.copy_from(data, stream=stream)
        expected[:] = data

    def read(self, stream, first, second):
        array, expected = self.view(first)
        np.testing.assert_array_equal(array.to_numpy(stream=stream), expected)
        second.check()

    def wait(self, stream, first, second):
        self.rng.choice([stream, stream.record(), first.array, self.device]).synchronize()

    def replace_stream(self, stream, first, second):
        position = self.rng.randrange(1, STREAMS)
        old, self.streams[position] = self.streams[position], self.device.create_stream()
        if self.rng.random() < 0.5:
            old.close()

    def tidy(self, stream, first, second):
        if self.rng.random() < 0.1:
            self.device.trim()
        else:
            self.device.memory_info()


def test_random_steps_agree_with_numpy(unigpu_device):
    streams = [unigpu_device.default_stream]
    streams += [unigpu_device.create_stream() for _ in range(STREAMS - 1)]
    shelf = []
    machines = [Machine(unigpu_device, streams, shelf, seed) for seed in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda machine: machine.run(STEPS // THREADS), machines))
    assert shelf
    for tracked in shelf:
        tracked.check()
