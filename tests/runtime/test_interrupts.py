"""An exception at each point in turn of a workload that uses every feature.

After each one, the same work must succeed on the same device, no two arrays may share memory, and
no lock may be left held. After a real Ctrl-C, nothing may have leaked either.
"""

import contextlib
import copy
import gc
import itertools
import signal
import sys
import threading
import time
import traceback
import types
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from gpu_like import GpuLikeDriver
from interrupts import every_point
from workloads import LIFETIMES, REDUCTIONS, SHAPE, WORKLOADS, X

import unigpu
from unigpu import _selection
from unigpu._compiler import translation
from unigpu._compiler.source.files import Dependencies
from unigpu._runtime.memory import pinning, staging
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import KERNELS, Latch, pattern

NUMBERS = itertools.count()
LIKE_A_GPU = "cpu+warp64"  # It has a GPU's plans, and is here given graphs and a texture unit.


class StrictDriver:
    """A real driver, which lists its live objects and notes each release of one that is gone."""

    def __init__(self, inner):
        self.live, self.misuse = Counter(), []
        for name in dir(inner):
            if not name.startswith("_"):
                setattr(self, name, getattr(inner, name))
        for sort, (make, destroy) in LIFETIMES.items():
            if hasattr(inner, make):
                setattr(self, make, self._maker(sort, getattr(inner, make)))
                setattr(self, destroy, self._destroyer(sort, getattr(inner, destroy)))

    def _maker(self, sort, make):
        def call(*arguments):
            handle = make(*arguments)
            self.live[sort, handle] = 1
            return handle

        return call

    def _destroyer(self, sort, destroy):
        def call(handle, *arguments):
            if not self.live.pop((sort, handle), 0):
                self.misuse.append((sort, handle))
            else:
                destroy(handle, *arguments)

        return call


def pools(device, given):
    arrays = [device.empty(nbytes, np.uint8) for nbytes in (1000, 5000, 300, 3 << 20)]
    del arrays[1::2]
    device.trim()
    arrays.append(device.empty(2000, np.uint8, kind="pinned"))
    arrays.clear()
    device.trim()


def streams(device, given):
    stream, x = device.create_stream(), device.asarray(X)
    y = device.full(X.shape, 7, np.uint32)
    stream.wait(device.default_stream)
    with stream:
        given.mix(y, x, X.size, **SHAPE)
    event = stream.record()
    del x
    stream.close()
    event.synchronize()
    return y.to_numpy(), 21 + X


def modules(device, given):
    module = device.load(given.variables)
    module["count"](grid=1, block=1)
    return module.variable("counter", np.int32).to_numpy(), [6]


def caches(device, given):
    """A compile that is not yet on disk, and a layout that is not yet planned."""
    size = 2 + next(NUMBERS)
    module = device.compile(f"// Never compiled before: {size}")
    device.empty((size, 2), np.uint8)[:, 0].fill(1)
    return module.variable("counter", np.int32).to_numpy(), [5]


def reductions(device, given):
    total, x = unigpu.reduction("sum", np.uint32), given.x
    y, bins = x.T.copy(), device.zeros(120, np.uint32)
    total.apply(y.T, x)
    total.scatter(bins, x.reshape(-1).view(np.int32), y.reshape(-1))
    return total.reduce(bins).item(), 2 * X.sum()


def host_memory(device, given):
    pinned = X.copy()
    with device.managed_numpy():
        managed = X.copy()
    with device.pin(pinned):
        given.mix(pinned, managed, X.size, **SHAPE)
    return pinned, 4 * X


def sharing(device, given):
    handle = copy.copy(given.x.export_ipc())
    # As if another process had made it.
    handle._memory = handle._memory._replace(name=handle._memory.name[::-1])
    imported = device.import_ipc(handle)
    return np.from_dlpack(device.asarray(imported, kind="pinned")).copy(), X


def staged_transfers(device, given):
    return device.asarray(given.large).to_numpy(), given.large


PARTS = [pools, streams, modules, caches, reductions, host_memory, staged_transfers, sharing]


@pytest.fixture(autouse=True)
def _sigint_raises():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def device(unigpu_device, monkeypatch):
    monkeypatch.setattr(pinning, "registries", {})
    real = unigpu_device._context
    place = Spec(real.backend, real.index, frozenset())
    config = unigpu.Config(zc_ib_size=512 << 10)
    driver = GpuLikeDriver(real.driver) if unigpu_device.target == LIKE_A_GPU else real.driver
    gc.freeze()  # Thousands of collections follow, which need not look at pytest's objects.
    yield _selection.make_device(place, StrictDriver(driver), config)
    gc.unfreeze()


def prepare(device):
    return types.SimpleNamespace(
        mix=device.compile(KERNELS / "work.cu")["mix"],
        variables=unigpu.compile(KERNELS / "module_variables.cu", target=device.target),
        x=device.asarray(X),
        large=pattern(600_000, np.uint8),
    )


def run_and_check(part, device, given):
    """On another thread, where a lock that was left held would stop it."""

    def work():
        if (results := part(device, given)) is not None:
            found, expected = results
            is_on_device = isinstance(found, unigpu.Array)
            np.testing.assert_array_equal(found.to_numpy() if is_on_device else found, expected)
        arrays = [device.empty(nbytes, np.uint8) for nbytes in (200, 512, 1000, 5000) * 3]
        spans = sorted((a.ptr, a.ptr + a.nbytes) for a in [*arrays, given.x])
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))

    failures = []
    with mock.patch.object(
        threading, "excepthook", lambda caught: failures.append(caught.exc_value)
    ):
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(20)
    assert not thread.is_alive(), traceback.format_stack(sys._current_frames()[thread.ident])[-3:]
    if failures:
        raise failures[0]


def settled(device):
    gc.collect()
    device.synchronize()
    device.trim()
    used = Counter({name: pool.usage().used_bytes for name, pool in device._context.pools.items()})
    pinned = [len(registry.ranges) for registry in pinning.registries.values()]
    return used, Counter(sort for sort, _ in device._context.driver.live), sum(pinned)


@pytest.mark.parametrize("real_signal", [False, True], ids=["any exception", "SIGINT"])
@pytest.mark.parametrize("part", PARTS + WORKLOADS, ids=lambda part: part.__name__)
def test_an_interruption_at_any_point_leaves_the_device_sound(
    device, part, real_signal, monkeypatch, tmp_path
):
    if part is sharing and device.backend != "cpu":
        pytest.skip("a GPU does not let a process import its own memory")
    if part is caches and device.target != "cpu":
        pytest.skip("the caches are the same for every device")
    if device.target.endswith("warp64") and part not in WORKLOADS:
        pytest.skip("the size of a warp makes no difference to the runtime")
    if part in REDUCTIONS and device.backend == "cpu" and device.target != LIKE_A_GPU:
        pytest.skip(f"{LIKE_A_GPU} takes all the steps that this device would")
    given, staged = prepare(device), part is staged_transfers
    if part is caches:
        monkeypatch.setenv("UNIGPU_CACHE_DIR", str(tmp_path))
        real = translation.translate

        def translate(program, *arguments):
            if "Never" in program.source:
                return given.variables, Dependencies()
            return real(program, *arguments)

        monkeypatch.setattr(translation, "translate", translate)
    with (
        mock.patch.object(staging, "SMALLEST_STAGED_BYTES", 1 if staged else 1 << 30),
        mock.patch.object(staging, "_gains_from_staging", always),
    ):
        run_and_check(part, device, given)
        expected, unnoticed = settled(device), 0
        points = (
            every_point(None, lambda: signal.raise_signal(signal.SIGINT))
            if real_signal
            else every_point()
        )
        for number, interrupted in enumerate(points, 1):
            # NumPy makes a MemoryError of whatever its allocator meets.
            with contextlib.suppress(KeyboardInterrupt, *[MemoryError] * (part is host_memory)):
                interrupted(part, device, given)
                deliver_pending_signal()
                unnoticed += real_signal
            assert device._context.resolve(None) is device.default_stream, number
            assert np._core.multiarray.get_handler_name() == "default_allocator", number
            device.synchronize()
            run_and_check(part, device, given)
            assert device._context.driver.misuse == [], number
            found = settled(device)
            assert found == expected if real_signal else found[0] == expected[0], number
    assert number > 30
    assert (
        unnoticed < number / 10
    )  # The last call is not interrupted, and a finalizer cannot raise.


def test_a_fault_outlives_an_interrupted_wait_for_the_device():
    device = unigpu.device("cpu")
    trap, stream = device.compile("__global__ void k() { __trap(); }")["k"], device.create_stream()
    with Latch(stream):
        trap(grid=1, block=1, stream=stream)
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            device.synchronize()
    time.sleep(0.1)  # Time for an abandoned wait to take the fault.
    with pytest.raises(unigpu.KernelError):
        stream.synchronize()


def always(*_):
    return True


def deliver_pending_signal():
    """Python looks for signals as a function starts."""
