"""The Nth call of the driver or of the cache fails, for every N, once or for good.

The workload is in parts, because the cost is the square of the length.
"""

import copy
import gc
import itertools
import os
import threading
import types
import warnings
from collections import Counter
from concurrent.futures import Future
from unittest import mock

import numpy as np
import pytest
from gpu_like import GpuLikeDriver
from live_objects import count
from workloads import LIFETIMES, SHAPE, WORKLOADS, X

import unigpu
from unigpu import _selection
from unigpu._compiler import cache, translation
from unigpu._compiler.source.files import Dependencies
from unigpu._runtime.memory import staging
from unigpu.backend import Driver, Graphs, HostRegistration, Ipc, PeerAccess, Textures
from unigpu.backend.specs import Spec
from unigpu.testing.conformance.support import KERNELS, pattern

_LIFETIMES = LIFETIMES | {"pin": ("register_host", "unregister_host")}
MAKERS = {make: sort for sort, (make, _) in _LIFETIMES.items()}
DESTROYERS = {destroy: sort for sort, (_, destroy) in _LIFETIMES.items()}
CACHE_CALLS = ("open", "fstat", "listdir", "replace", "unlink")
NATIVE_CALLS = ("launch_entry_points", "launch_error", "queue_", "flush_output")
SPANS = pytest.mark.parametrize("span", [1, 10**9], ids=["once", "for good"])
SOURCE_NUMBERS = itertools.count()


class FailingDriver:
    """A cpu driver, with every launch going through Python and its own count of live objects.

    One that is like a GPU has graphs and a texture unit, and is given a GPU's plans for reductions.
    """

    def __init__(self, *, like_gpu=False):
        inner = unigpu.device("cpu+warp64" if like_gpu else "cpu")._context.driver
        inner = GpuLikeDriver(inner) if like_gpu else inner
        self.info, self.failing, self.calls, self.live = inner.info, (), [], Counter()
        self._lock = threading.Lock()
        for name in dir(inner):
            if not name.startswith(("_", "info", *NATIVE_CALLS)):
                setattr(self, name, self._wrap(name, getattr(inner, name)))
        self.os = types.SimpleNamespace(**vars(os))
        for name in CACHE_CALLS:
            setattr(self.os, name, self._wrap(name, getattr(os, name)))

    def _wrap(self, name, method):
        def call(*args, **options):
            with self._lock:
                number = len(self.calls)
                self.calls.append(name)
            if number in self.failing:
                if name in CACHE_CALLS:
                    raise OSError(28, "injected")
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


def launches_and_copies(device, given):
    mix, stream = device.load(given.work)["mix"], device.create_stream()
    x, y = device.asarray(X), device.full(X.shape, 7, np.uint32, kind="managed")
    large = device.zeros(3 << 20, np.uint8, kind="pinned")
    stream.wait(device.default_stream)
    start = stream.record(timing=True)
    mix(y, x, X.size, **SHAPE, shared_bytes=100 << 10, stream=stream)
    y[:, ::2].copy_from(x[:, 1::2], stream=stream)
    assert stream.record(timing=True).elapsed_ms(since=start) >= 0
    assert stream.is_done
    stream.close()
    expected = 21 + X
    expected[:, ::2] = X[:, 1::2]
    np.testing.assert_array_equal(np.from_dlpack(y), expected)
    x.copy_from(unigpu.device("cpu").asarray(X + 1))
    np.testing.assert_array_equal(x.to_numpy(), X + 1)
    assert device.pointer_kind(large.ptr) == "pinned"
    large.close()
    device.memory_info()


def reductions(device, given):
    total, stream = unigpu.reduction("sum", np.uint32), device.create_stream()
    x, y = device.asarray(X, stream=stream), device.asarray(X.T, stream=stream)
    total.apply(y.T, x, exclusive=False, stream=stream)
    bins = device.zeros(120, np.uint32, stream=stream)
    total.scatter(bins, x.reshape(-1).view(np.int32), x.reshape(-1), stream=stream)
    assert total.reduce(bins, stream=stream).to_numpy() == X.sum()
    np.testing.assert_array_equal(y.to_numpy(), 2 * X.T)


def registered_kernels_on_a_borrowed_stream(device, given):
    op = unigpu.ReductionOp("marked", lhs=np.int32, identity=0, apply="lhs += rhs;")
    slots = ["apply_excl", "apply_nonexcl", "fold_excl", "fold_nonexcl"]
    kernels = dict.fromkeys(slots, device.load(given.registered)["basic<1>"])
    unigpu.register_reduction(unigpu.RedOpDesc(redop_id=op.id, device=device, **kernels))
    owner = device.create_stream()
    stream = device.wrap_stream(types.SimpleNamespace(ptr=owner.handle, owner=owner))
    x, y = (device.asarray(X.view(np.int32), stream=stream) for _ in range(2))
    op.apply(y, x, stream=stream)
    np.testing.assert_array_equal(y.to_numpy(), 2 * X + 1)


def peers(device, given):
    mix, y = device.load(given.work)["mix"], device.asarray(X)
    other = _selection.make_device(Spec("cpu", 1, frozenset()), FailingDriver(), unigpu.Config())
    x = other.asarray(X)
    try:
        mix(y, x, X.size, **SHAPE)
        x.copy_from(y)
    finally:
        other.synchronize()  # Its queued work holds `y`, and nothing else would look at it again.
    np.testing.assert_array_equal(x.to_numpy(), 4 * X)


def tasks(device, given):
    mix, x, y = device.load(given.work)["mix"], device.asarray(X), device.asarray(X)
    step = unigpu.stream_aware(lambda stream: mix(y, x, X.size, **SHAPE, stream=stream))
    with unigpu.Executor(device, streams=2) as pool:
        first = pool.submit(step, after=[device.default_stream.record()])
        second = pool.submit(step, after=[first])
        pool.submit(lambda: mix(y, x, X.size, **SHAPE), after=[second]).result()
    np.testing.assert_array_equal(y.to_numpy(), 40 * X)


def host_memory(device, given):
    mix, pinned = device.load(given.work)["mix"], X.copy()
    with device.managed_numpy():
        try:
            managed = X.copy()
        except MemoryError as error:  # NumPy's own, whatever the cause.
            raise unigpu.OutOfMemoryError from error
    with device.pin(pinned):
        mix(pinned, managed, X.size, **SHAPE)
    np.testing.assert_array_equal(pinned, 4 * X)


def ipc(device, given):
    x = device.asarray(X)
    handle = copy.copy(x.export_ipc())
    # As if another process had made it.
    handle._memory = handle._memory._replace(name=handle._memory.name[::-1])
    device.import_ipc(handle)[:4].fill(0)
    device.synchronize()
    np.testing.assert_array_equal(x.to_numpy(), np.vstack([0 * X[:4], X[4:]]))


def staged_transfers(device, given):
    with (
        mock.patch.object(staging, "SMALLEST_STAGED_BYTES", 1),
        mock.patch.object(staging, "_gains_from_staging", return_value=True),
    ):
        assert np.array_equal(device.asarray(given.large).to_numpy(), given.large)
    assert "staging" in device._context.pools


def cache_and_variables(device, given):
    with (
        mock.patch.dict(os.environ, UNIGPU_CACHE_DIR=str(given.cache_folder)),
        mock.patch.multiple(
            cache, os=device._context.driver.os, _in_memory={}, _bytes_until_sweep={}
        ),
        mock.patch.object(translation, "translate", return_value=(given.variables, Dependencies())),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "the compile cache")
        source = f"// Never compiled before: {next(SOURCE_NUMBERS)}"
        modules = [device.compile(source) for _ in range(2)]
    modules[1]["count"](grid=1, block=1)
    assert [module.variable("counter", np.int32).to_numpy()[0] for module in modules] == [5, 6]


PARTS = [launches_and_copies, reductions, tasks, host_memory, ipc, staged_transfers]
PARTS += [cache_and_variables, registered_kernels_on_a_borrowed_stream, peers]


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    gc.freeze()  # Hundreds of collections follow, which need not look at pytest's objects.
    yield types.SimpleNamespace(
        work=unigpu.compile(KERNELS / "work.cu", target="cpu"),
        variables=unigpu.compile(KERNELS / "module_variables.cu", target="cpu"),
        registered=unigpu.compile(KERNELS / "registered.cu", target="cpu", kernels=["basic<1>"]),
        large=pattern(1_300_000, np.uint8),
        cache_folder=tmp_path_factory.mktemp("cache"),
    )
    gc.unfreeze()


def make_device(*, like_gpu=False):
    config = unigpu.Config(zc_ib_size=1 << 20, d2d_streams=1)
    driver = FailingDriver(like_gpu=like_gpu)
    return _selection.make_device(Spec("cpu", 0, frozenset()), driver, config)


def run(part, device, given):
    """The error, if any. On a thread of its own, so that a lock that was left held would hang."""
    outcome = Future()

    def work():
        try:
            part(device, given)
            device.synchronize()
            device.trim()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(60)
    return outcome.exception(timeout=0)


def live_after_cleanup(device):
    gc.collect()
    device.synchronize()
    device.trim()
    gc.freeze()
    return +device._context.driver.live, count(device)


def as_part(workload):
    def part(device, given):
        array, expected = workload(device, given)
        np.testing.assert_array_equal(array.to_numpy(), expected)

    return part


def fail_each_call(part, given, span, prepare):
    """`prepare` gives a device in the same state each time, whose driver has no calls listed."""
    reference = prepare()
    assert run(part, reference, given) is None
    call_count, raised = len(reference._context.driver.calls), 0
    expected = live_after_cleanup(reference)
    for first in range(call_count):
        device = prepare()
        device._context.driver.failing = range(first, first + span)
        error = run(part, device, given)
        where = f"after call {first} failed, {device._context.driver.calls[first : first + 1]}"
        if not isinstance(error, unigpu.DriverError | unigpu.OutOfMemoryError | None):
            raise AssertionError(where) from error
        raised += error is not None
        device._context.driver.failing = ()
        if error := run(part, device, given):
            raise AssertionError(where) from error
        assert live_after_cleanup(device) == expected, where
    assert raised > call_count / 3  # The cache and housekeeping get over a failure.


def test_the_workload_makes_every_call(given):
    plain, like_gpu = make_device(), make_device(like_gpu=True)
    errors = [run(part, plain, given) for part in PARTS]
    errors += [run(as_part(workload), like_gpu, given) for workload in WORKLOADS]
    assert errors == [None] * len(errors)
    protocols = (Driver, Graphs, HostRegistration, Ipc, PeerAccess, Textures)
    expected = {name for protocol in protocols for name in vars(protocol) if name[0] != "_"}
    calls = {*plain._context.driver.calls, *like_gpu._context.driver.calls}
    assert (expected - {"info"} | set(CACHE_CALLS)) - calls == set()


@SPANS
@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_every_failure_is_typed_leaks_nothing_and_is_survived(given, part, span):
    fail_each_call(part, given, span, make_device)


@SPANS
@pytest.mark.parametrize("like_gpu", [False, True], ids=["cpu", "like a GPU"])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.__name__)
def test_so_is_every_failure_in_graphs_textures_and_reductions(given, workload, like_gpu, span):
    """On one device that has loaded their kernels, which would otherwise take most of the time."""
    part, device = as_part(workload), make_device(like_gpu=like_gpu)
    assert run(part, device, given) is None
    live_after_cleanup(device)

    def prepare():
        device._context.driver.calls.clear()
        return device

    fail_each_call(part, given, span, prepare)
