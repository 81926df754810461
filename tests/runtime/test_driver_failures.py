"""The Nth call of the driver fails, for every N, once or for good, under a broad workload."""

import gc
import threading
from collections import Counter

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, pattern

MAKERS = {"allocate": "memory", "create_stream": "stream", "create_event": "event"}
MAKERS |= {"load_module": "module", "register_host": "pin"}
DESTROYERS = {"free": "memory", "destroy_stream": "stream", "destroy_event": "event"}
DESTROYERS |= {"unload_module": "module", "unregister_host": "pin"}
X = pattern((8, 16), np.uint32)


class FailingDriver:
    """The cpu driver, with every launch going through Python and its own count of live objects."""

    def __init__(self, failing=()):
        inner = unigpu.device("cpu")._driver
        self.info, self.failing, self.calls, self.live = inner.info, failing, 0, Counter()
        self._lock = threading.Lock()
        for name in dir(inner):
            if not name.startswith(("_", "launch_", "info")):
                setattr(self, name, self._wrap(name, getattr(inner, name)))

    def _wrap(self, name, method):
        def call(*args, **options):
            with self._lock:
                number, self.calls = self.calls, self.calls + 1
            if number in self.failing:
                if name == "allocate" and number % 2:
                    raise unigpu.OutOfMemoryError("injected")
                raise unigpu.DriverError("cpu", name, 999, "injected")
            result = method(*args, **options)
            while name.endswith("_done") and not result:  # So that each run makes the same calls.
                result = method(*args)
            with self._lock:
                self.live[MAKERS.get(name)] += name in MAKERS
                self.live[DESTROYERS.get(name)] -= name in DESTROYERS
            return result

        return call


def workload(device, binary, total):
    mix = device.load(binary)["mix"]
    stream = device.create_stream()
    x, y = device.asarray(X), device.full(X.shape, 7, np.uint32, kind="managed")
    large = device.zeros(3 << 20, np.uint8, kind="pinned")
    stream.wait(device.default_stream)
    start = stream.record(timing=True)
    mix(y, x, X.size, grid=1, block=32, stream=stream)
    y[:, ::2].copy_from(x[:, 1::2], stream=stream)
    total.apply(y, x, exclusive=False, stream=stream)
    bins = device.zeros(120, np.uint32, stream=stream)
    index = x.reshape(-1).view(np.int32)
    total.scatter(bins, index, x.reshape(-1), stream=stream)
    assert stream.record(timing=True).elapsed_ms(since=start) >= 0
    stream.close()
    expected = 21 + X
    expected[:, ::2] = X[:, 1::2]
    np.testing.assert_array_equal(np.from_dlpack(y), expected + X)
    assert total.reduce(bins).to_numpy() == X.sum()
    assert device.pointer_kind(large.ptr) == "pinned"
    large.close()
    device.memory_info()
    device.synchronize()
    device.trim()


def live_after_cleanup(device):
    gc.collect()
    device.synchronize()
    device.trim()
    return +device._driver.live


def make_device(driver):
    return unigpu.Device("cpu", 0, frozenset(), driver, unigpu.Config())


@pytest.fixture(scope="module")
def inputs():
    gc.freeze()  # Hundreds of collections follow, which need not look at pytest's objects.
    yield unigpu.compile(KERNELS / "work.cu", target="cpu"), unigpu.reduction("sum", np.uint32)
    gc.unfreeze()


@pytest.mark.parametrize("span", [1, 10**9], ids=["once", "for good"])
def test_every_failure_is_typed_leaks_nothing_and_is_survived(inputs, span):
    reference = make_device(FailingDriver())
    workload(reference, *inputs)
    call_count = reference._driver.calls
    workload(reference, *inputs)
    expected, raised = live_after_cleanup(reference), 0
    for first in range(call_count):
        device = make_device(FailingDriver(range(first, first + span)))
        try:
            workload(device, *inputs)
        except (unigpu.DriverError, unigpu.OutOfMemoryError):
            raised += 1
        device._driver.failing = ()
        # On another thread, where a lock that was left held would hang.
        errors = []
        again = threading.Thread(target=run_into, args=(errors, device, inputs), daemon=True)
        again.start()
        again.join(60)
        assert (again.is_alive(), errors) == (False, []), f"after call {first} failed"
        assert live_after_cleanup(device) == expected, f"after call {first} failed"
    assert call_count > 60
    assert raised > call_count / 2  # Housekeeping that fails once is retried, and not raised.


def run_into(errors, device, inputs):
    try:
        workload(device, *inputs)
    except Exception as error:
        errors.append(error)
