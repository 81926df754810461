"""Random launches, copies, reductions, textures, graphs, waits, closes and drops, against NumPy.

Eight threads share the streams and pass arrays among themselves. For a long run:

    STATE_MACHINE_STEPS=100000 pytest tests/runtime/test_state_machine.py --unigpu-backends cpu
"""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import live_objects
import numpy as np
import pytest
from gpu_like import GpuLikeDriver
from workloads import texture_reader

import unigpu
from unigpu import _selection
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.reduction_support import composed, compositions
from unigpu.testing.conformance.support import module_of

STEPS = int(os.environ.get("STATE_MACHINE_STEPS", "2400"))
THREADS, STREAMS, MOST_ARRAYS, LENGTH = 8, 5, 24, 240


class Tracked:
    """An array, its model, and the stream that used it last.

    It may own a graph that writes it, with the updates of the model that a replay stands for, and a
    texture that was last read into it, with its texels.
    """

    def __init__(self, array, model, stream):
        self.array, self.model, self.stream = array, model, stream
        self.graph = self.updates = self.texture = self.texels = None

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
        self.read_texture = texture_reader(device)

    def run(self, steps):
        actions = [self.queue_at_once] * 10 + [self.replay] * 2 + [self.upload, self.read]
        actions += [self.wait, self.replace_stream, self.tidy]
        for _ in range(steps):
            stream = self.rng.choice(self.streams)
            held = [self.take(), self.take()]
            try:
                for tracked in held:
                    tracked.order_before(stream, self.rng)
                self.rng.choice(actions)(stream, *held)
            except unigpu.ClosedError as error:
                # Another thread closed it. The step may then be half done, so start afresh.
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

    # A command changes `first` and may read `second`. It gives a function that queues it on a
    # stream, and one that updates the model. The second refers to nothing on the device.

    def command(self, stream, first, second):
        commands = [self.launch] * 4 + [self.copy] * 3 + [self.fill, self.sample]
        commands += [self.scan, self.segments, self.scatter]
        return self.rng.choice(commands)(stream, first, second)

    def launch(self, stream, first, second):
        count = self.rng.randint(0, LENGTH)
        (out, expected), (data, model) = self.window(first, count), self.window(second, count)
        return (
            partial(self.mix, out, data, count, grid=2, block=32),
            lambda: np.copyto(expected, 3 * expected + model),
        )

    def copy(self, stream, first, second):
        out, expected = self.view(first)
        data, model = self.view(self.rng.choice([first, second]))
        return partial(out.copy_from, data), lambda: np.copyto(expected, model.copy())

    def fill(self, stream, first, second):
        (out, expected), value = self.view(first), self.rng.choice([0, self.rng.getrandbits(32)])
        return partial(out.fill, value), partial(expected.fill, value)

    def sample(self, stream, first, second):
        """From an earlier snapshot, or from a new one of `second`."""
        if first.texture is None or self.rng.random() < 0.5:
            if first.texture is not None and self.rng.random() < 0.5:
                first.texture.close()
            data, model = self.view(second)
            first.texture, first.texels = self.device.texture(data, stream=stream), model.copy()
        out, expected = self.window(first, 60)
        return (
            partial(self.read_texture, first.texture, out, grid=6, block=10),
            partial(np.copyto, expected, first.texels.ravel()),
        )

    def scan(self, stream, first, second):
        out, expected = self.view(first)
        data, model = self.view(self.rng.choice([first, second]))
        return (
            partial(composed.scan, data, out=out),
            lambda: np.copyto(expected, compositions(model)),
        )

    def segments(self, stream, first, second):
        (out, expected), (data, model) = self.window(first, 4), self.window(second, LENGTH)
        offsets = np.int32(sorted(self.rng.sample(range(LENGTH + 1), 5)))

        def update():
            expected[:] = [compositions(model[a:b])[-1] for a, b in itertools.pairwise(offsets)]

        given = self.device.asarray(offsets, stream=stream)
        return partial(composed.reduce_segments, data, given, out=out), update

    def scatter(self, stream, first, second):
        """Of rows. In order it sums fractions, whose bits show the order, and else integers."""
        out, expected = self.view(first)
        # Atomics on the other kinds of memory would be one more kernel to compile.
        in_order = out.kind != "device" or self.rng.random() < 0.4
        name, ufunc = ("sum", np.add) if in_order else ("diff", np.subtract)
        index = self.data(20).astype(np.int64) % 6
        rows = (self.data((20, 10)) % 1000 / (7 if in_order else 1)).astype(np.float32)
        given = [self.device.asarray(each, stream=stream) for each in (index, rows)]

        def queue(stream):
            out.fill(0, stream=stream)
            op = unigpu.reduction(name, np.float32)
            op.scatter(out.view(np.float32), *given, deterministic=in_order, stream=stream)

        def update():
            expected.fill(0)
            ufunc.at(expected.view(np.float32), index, rows)

        return queue, update

    # Actions

    def queue_at_once(self, stream, first, second):
        queue, update = self.command(stream, first, second)
        queue(stream=stream)
        update()

    def replay(self, stream, first, second):
        if first.graph is None or self.rng.random() < 0.3:
            self.record(stream, first)
        first.graph.launch(stream)
        for update in first.updates:
            update()

    def record(self, stream, first):
        """A new graph, which may begin with the old one. It alone keeps what it reads alive."""
        model = self.data(LENGTH)
        hidden = Tracked(self.device.asarray(model, stream=stream), model, stream)
        queue, update = self.command(stream, first, hidden)
        old, updates = first.graph, [update]
        with self.device.capture() as first.graph:
            if old is not None and self.rng.random() < 0.7:
                old.launch()
                updates = first.updates + updates
            queue(stream=None)
        first.updates = updates
        if old is not None and self.rng.random() < 0.5:
            old.close()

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


def run_machines(device):
    streams = [device.default_stream] + [device.create_stream() for _ in range(STREAMS - 1)]
    shelf = []
    machines = [Machine(device, streams, shelf, seed) for seed in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda machine: machine.run(STEPS // THREADS), machines))
    assert shelf
    for tracked in shelf:
        tracked.check()


def test_random_steps_agree_with_numpy(unigpu_device):
    device = unigpu_device
    if device.target == "cpu+warp64":  # It would otherwise take the same paths as the plain cpu.
        driver = GpuLikeDriver(device._context.driver)
        device = _selection.make_device(Spec("cpu", 0, frozenset()), driver, unigpu.Config())
    before = live_objects.count(device)
    run_machines(device)
    assert not live_objects.leaks(device, before)
