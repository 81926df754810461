"""Memory shared between processes, and copies between devices."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import Guarded, Latch, module_of, pattern, run_python

needs_ipc = pytest.mark.unigpu_requires("ipc")

SERVER = """
import pickle, sys, numpy as np, unigpu
scope = {"dev": unigpu.device(), "np": np, "unigpu": unigpu}
while request := pickle.load(sys.stdin.buffer):
    try:
        scope.update(request[1], result=None)
        exec(request[0], scope)
        reply = scope["result"]
    except Exception as error:
        reply = error
    sys.stdout.buffer.write(pickle.dumps(reply))
    sys.stdout.buffer.flush()
"""


@pytest.fixture(scope="module")
def other_process(unigpu_device):
    """`other_process(code, **names)` runs code there, and gives what it assigns to `result`."""
    command, pipe = [sys.executable, "-c", SERVER], subprocess.PIPE
    environment = os.environ | {"UNIGPU_BACKEND": unigpu_device._spec}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:

        def run(code, **names):
            child.stdin.write(pickle.dumps((code, names)))
            child.stdin.flush()
            if isinstance(reply := pickle.load(child.stdout), Exception):
                raise reply
            return reply

        yield run
        child.communicate(pickle.dumps(None), timeout=60)
    assert child.returncode == 0


@needs_ipc
def test_pooled_arrays_and_their_views_arrive_as_they_are(unigpu_device, other_process):
    record = np.dtype([("tag", "u1"), ("value", "f8")], align=True)
    hosts = [pattern((6, 50), np.int32, 1), pattern(40, record), pattern(700_001, np.float32, 2)]
    arrays = [unigpu_device.asarray(host) for host in hosts]
    views = [
        (0, lambda a: a),
        (0, lambda a: a[::-2, 7:40:3].T),
        (0, lambda a: a[2, 3, ...]),
        (0, lambda a: a[:0]),
        (1, lambda a: a[5:]),
        (1, lambda a: a["value"]),
        (2, lambda a: a[600_000:]),
    ]
    handles = [view(arrays[number]).export_ipc() for number, view in views]
    code = "result = [a.to_numpy() for a in [dev.import_ipc(h) for h in handles]]"
    for found, (number, view) in zip(other_process(code, handles=handles), views, strict=True):
        np.testing.assert_array_equal(found, view(hosts[number]), strict=True)


@needs_ipc
def test_writes_are_seen_both_ways_and_keep_to_the_array(unigpu_device, other_process):
    host = pattern(1000, np.int32)
    guarded = Guarded(unigpu_device, host)
    code = """
first, second = dev.import_ipc(handle), dev.import_ipc(handle)
first.close()
dev.trim()
second.fill(-5)
second.synchronize()
"""
    other_process(code, handle=guarded.array[100:200].export_ipc())
    host[100:200] = -5
    np.testing.assert_array_equal(guarded.read(), host)
    guarded.array.fill(8)
    guarded.array.synchronize()
    assert other_process("result = second.to_numpy().tolist(); del second") == [8] * 100


@needs_ipc
def test_export_waits_and_its_handle_keeps_the_memory(unigpu_device, other_process):
    iota, stream = module_of(unigpu_device, "work.cu")["iota"], unigpu_device.create_stream()
    array = unigpu_device.empty(500, np.int32)
    iota(array, 0, 500, grid=1, block=64, stream=stream)
    with Latch(stream) as latch:
        iota(array, 9, 500, grid=1, block=64, stream=stream)
        latch.open_soon()
        handle = array.export_ipc()
        assert stream.is_done
    del array
    unigpu_device.full(500, -1, np.int32).synchronize()
    found = other_process("result = dev.import_ipc(handle).to_numpy()", handle=handle)
    np.testing.assert_array_equal(found, np.arange(9, 509))


@needs_ipc
def test_new_memory_at_an_old_address_is_mapped_afresh(unigpu_device, other_process):
    for value in range(3):
        array = unigpu_device.full(1 << 20, value, np.int32)
        code = "result = dev.import_ipc(handle)[-2:].to_numpy().tolist()"
        assert other_process(code, handle=array.export_ipc()) == [value] * 2
        del array
        unigpu_device.trim()
    code = "dev.trim(); result = [sort for sort, _ in dev._context.ledger.live].count('import')"
    assert other_process(code) == 0


@needs_ipc
def test_what_cannot_be_shared_is_refused(unigpu_device, other_process):
    array = unigpu_device.zeros(4, np.int32)
    with pytest.raises(ValueError, match="pinned memory"):
        unigpu_device.empty(4, np.int32, kind="pinned").export_ipc()
    with pytest.raises(ValueError, match="this process"):
        unigpu_device.import_ipc(pickle.loads(pickle.dumps(array.export_ipc())))
    with pytest.raises(TypeError, match="export_ipc"):
        unigpu_device.import_ipc(b"handle")
    with pytest.raises(ValueError, match="read-only"):
        other_process("dev.import_ipc(h).fill(1)", h=array.broadcast_to((2, 4)).export_ipc())


@pytest.fixture(scope="module")
def neighbours(unigpu_device):
    """Other devices: one of the same backend where there is one, and a cpu."""
    candidates = [*unigpu.devices(unigpu_device.backend)[:2], unigpu.device("cpu+warp64")]
    return [device for device in candidates if device is not unigpu_device]


def test_copies_between_devices_take_any_layout(unigpu_device, neighbours):
    host = pattern((40, 30), np.float64)
    assert neighbours
    for other in neighbours:
        for source, target in ((unigpu_device, other), (other, unigpu_device)):
            array, guarded = source.asarray(host), Guarded(target, np.zeros((30, 40)))
            guarded.array.copy_from(array.T)
            np.testing.assert_array_equal(guarded.read(), host.T)
            np.testing.assert_array_equal(target.asarray(array[3:]).to_numpy(), host[3:])


def test_a_copy_between_devices_follows_the_sources_work(unigpu_device, neighbours):
    iota, stream = module_of(unigpu_device, "work.cu")["iota"], unigpu_device.create_stream()
    source = unigpu_device.empty(500, np.int32)
    iota(source, 0, 500, grid=1, block=64, stream=stream)
    for first, other in enumerate(neighbours, 1):
        target = other.asarray(source)
        target.synchronize()
        with Latch(stream) as latch:
            iota(source, first, 500, grid=1, block=64, stream=stream)
            latch.open_soon()
            target.copy_from(source)
            source.fill(0)  # Later work on the source must not overtake the copy.
            np.testing.assert_array_equal(target.to_numpy(), np.arange(first, first + 500))
        source.synchronize()


def test_use_ipc_turns_sharing_off(unigpu_device):
    source = """
        import unigpu
        dev = unigpu.device()
        for call in (dev.empty(1, "f").export_ipc, lambda: dev.import_ipc(None)):
            try:
                call()
            except unigpu.UnsupportedError as error:
                print("-hip:ipc" in str(error), dev.supports("ipc"))
    """
    result = run_python(source, env=os.environ | {"UNIGPU_FLAGS": "-hip:ipc 0"})
    assert result.stdout == "True False\n" * 2, result.stderr
