"""What the conformance tests share: data, guarded arrays, a latch and child processes."""

import functools
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np

KERNELS = Path(__file__).parent / "kernels"
GUARD_BYTES = 256
GUARD_VALUE = 0xA5
LATCH_TIMEOUT_SECONDS = 20


@functools.cache
def module_of(device, file_name):
    """A file of the folder `kernels`, compiled once for each device."""
    return device.compile(KERNELS / file_name)


def pattern(shape, dtype, seed=0):
    """Data that differs from place to place, in whole numbers below 120 that every dtype holds."""
    dtype = np.dtype(dtype)
    if dtype.names:
        data = np.zeros(shape, dtype)
        for number, name in enumerate(dtype.names):
            data[name] = pattern(data[name].shape, dtype[name].base, seed + 1000 + number)
        return data
    values = np.asarray(np.random.default_rng(seed).integers(0, 120, shape))
    if dtype.kind == "b":
        return np.asarray(values % 2 == 1)
    if dtype.kind == "c":
        return np.asarray(values + 1j * pattern(shape, np.int64, seed + 1), dtype)
    return values.astype(dtype)


class Guarded:
    """`array` is a copy of `data` on the device, between guard bytes and `offset` bytes askew."""

    def __init__(self, device, data, *, kind="device", offset=0):
        data = np.asarray(data)
        self._inside = slice(GUARD_BYTES + offset, GUARD_BYTES + offset + data.nbytes)
        self._shape, self._dtype = data.shape, data.dtype
        raw = np.full(self._inside.stop + GUARD_BYTES, GUARD_VALUE, np.uint8)
        raw[self._inside] = np.frombuffer(data.tobytes(), np.uint8)
        self._raw = device.asarray(raw, kind=kind)
        self.array = self._raw[self._inside].view(data.dtype).reshape(data.shape)

    def read(self):
        """The array's contents, after asserting that the guards are intact."""
        raw = self._raw.to_numpy()
        assert (raw[: self._inside.start] == GUARD_VALUE).all(), "bytes before the array changed"
        assert (raw[self._inside.stop :] == GUARD_VALUE).all(), "bytes after the array changed"
        return raw[self._inside].copy().view(self._dtype).reshape(self._shape)


class Latch:
    """`with Latch(stream) as latch:` holds the stream until `latch.open()` or the block's end.

    Compile and run every kernel once beforehand: loading one can wait for the whole device.
    A latch that nobody opens gives way after a while, and then fails the test.
    """

    def __init__(self, stream):
        self._stream = stream
        self._kernel = module_of(stream.device, "latch.cu")["latch"]
        self._gate = stream.device.empty(2, np.uint32, kind="pinned")
        self._flags = np.asarray(self._gate)
        self._flags[:] = 0
        self._timed_out = False
        self._timer = threading.Timer(LATCH_TIMEOUT_SECONDS, self._give_way)
        self._timer.daemon = True

    def __enter__(self):
        self._kernel(self._gate, grid=1, block=1, stream=self._stream)
        self._timer.start()
        return self

    def __exit__(self, *exception):
        self.open()
        self._timer.join()
        assert not self._timed_out, "something waited for the latched stream"

    @property
    def is_reached(self):
        """Whether the work queued before the latch is done, and the latch has started."""
        return bool(self._flags[1])

    def wait_until_reached(self):
        while not (self.is_reached or self._timed_out):
            time.sleep(0.001)

    def open_soon(self):
        """Opens it from another thread, so that a call made now succeeds only if it waits."""
        threading.Timer(0.03, self.open).start()

    def open(self):
        self._flags[0] = 1
        self._timer.cancel()

    def _give_way(self):
        self._timed_out = True
        self._flags[0] = 1


def run_python(source, *, env=None, timeout=120):
    """Runs a script in a new interpreter, where `unigpu.device()` is the test's device."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
