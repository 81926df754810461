"""What only a second device shows."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unigpu
from unigpu.hip import libraries
from unigpu.testing.conformance.support import Latch, run_python

SOURCE = """
__device__ int offset = 100;
__global__ void add(const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x] + offset; }
"""
X = np.arange(200, dtype=np.int32) ** 2
KINDS = ("device", "pinned", "managed")


@pytest.fixture(scope="module")
def pair():
    if unigpu.probe()["hip"].device_count < 2:
        pytest.skip("needs two AMD devices")
    return unigpu.device("hip:0"), unigpu.device("hip:1")


def add(module, x, y, **options):
    module["add"](x, y, grid=1, block=X.size, **options)
    return y.to_numpy()


def test_each_device_has_its_own_memory(pair):
    for device in pair:
        array = device.zeros(4, np.int32)
        assert device._context.driver.pointer_info(array.ptr).device_index == device.index


def test_each_device_has_its_own_modules(pair):
    modules = [device.compile(SOURCE) for device in pair]
    assert modules[0]["add"].handle != modules[1]["add"].handle
    modules[1].variable("offset", np.int32).fill(7)
    for device, module, offset in zip(pair, modules, (100, 7), strict=True):
        y = add(module, device.asarray(X), device.empty(X.size, np.int32))
        np.testing.assert_array_equal(y, X + offset)


def test_each_device_has_its_own_descriptors(pair):
    op = unigpu.ReductionOp("adds", lhs=np.int32, identity=0, apply="lhs += rhs;")
    impostor = unigpu.ReductionOp("subtracts", lhs=np.int32, identity=0, apply="lhs -= rhs;")
    descriptor = dataclasses.replace(impostor.descriptor(pair[1]), redop_id=op.id)
    with pytest.raises(ValueError, match="hip:1"):
        unigpu.register_reduction([dataclasses.replace(descriptor, device=pair[0])])
    unigpu.register_reduction([descriptor])
    for device, expected in zip(pair, (X, -X), strict=True):
        y = device.zeros(X.size, np.int32)
        op.apply(y, device.asarray(X))
        np.testing.assert_array_equal(y.to_numpy(), expected)


def test_a_stream_of_the_other_device_is_refused(pair):
    first, second = pair
    x = first.asarray(X)
    with pytest.raises(ValueError, match="hip:1"):
        add(first.compile(SOURCE), x, x, stream=second.create_stream())


def test_peers_copy_and_compute_directly(pair):
    first, second = pair
    if not first.supports("peer_access"):
        pytest.skip("the devices are not peers")
    x, y = first.asarray(X), second.empty(X.size, np.int32)
    y.copy_from(x)
    np.testing.assert_array_equal(y.to_numpy(), X)
    np.testing.assert_array_equal(add(second.compile(SOURCE), x, y), X + 100)
    assert second._context.driver.enable_peer_access(first._context.driver)  # for the second time
    assert second._context.driver.enable_peer_access(second._context.driver)
    assert not second._context.driver.enable_peer_access(unigpu.device("cpu")._context.driver)


@pytest.mark.skipif("SIMULATED_AMD_TARGET" not in os.environ, reason="needs the simulation")
def test_devices_that_are_not_peers_copy_through_the_host_and_refuse_each_others_arrays():
    program = f"""
        import numpy as np, pytest, unigpu
        first, second = unigpu.devices("hip")
        assert not second.supports("peer_access")
        assert not second._context.driver.enable_peer_access(first._context.driver)
        x, y = first.asarray(np.arange(9, dtype="i4")), second.zeros(9, "i4")
        y.copy_from(x)
        print(y.to_numpy())
        with pytest.raises(TypeError, match="hip:0"):
            second.compile({SOURCE!r})["add"](x, y, grid=1, block=9)
    """
    result = run_python(program, env=os.environ | {"SIMULATED_AMD_NO_PEER_ACCESS": "1"})
    assert (result.returncode, result.stdout) == (0, "[0 1 2 3 4 5 6 7 8]\n"), result.stderr


def test_a_stream_waits_for_an_event_of_the_other_device(pair):
    held, waiting = (device.create_stream() for device in pair)
    with Latch(held):
        waiting.wait(held.record())
        after = waiting.record()
        pair[1].create_stream().record().synchronize()
        assert not after.is_done
    after.synchronize()


@pytest.mark.parametrize("source_kind", KINDS)
@pytest.mark.parametrize("destination_kind", KINDS)
def test_a_direct_copy_between_devices_does_not_block(pair, source_kind, destination_kind):
    first, second = pair
    if not first.supports("peer_access"):
        pytest.skip("the devices are not peers")
    x, y = first.asarray(X, kind=source_kind), second.empty(X.size, np.int32, kind=destination_kind)
    held = [device.create_stream() for device in pair]
    latches = [Latch(stream) for stream in held]
    with latches[0], latches[1]:
        x[:9].fill(-5, stream=held[0])
        y.copy_from(x, stream=held[1])
    np.testing.assert_array_equal(y.to_numpy(), [*[-5] * 9, *X[9:]])


@pytest.mark.parametrize("callers", [0, 1])
def test_the_callers_current_device_and_last_error_are_left_alone(pair, callers):
    hip, device = libraries.bindings(), pair[1 - callers]

    def work():
        hip.hipSetDevice(callers)
        y = add(device.compile(SOURCE), device.asarray(X), device.empty(X.size, np.int32))
        np.testing.assert_array_equal(y, X + 100)
        assert hip.hipGetDevice()[1] == callers
        with pytest.raises(unigpu.OutOfMemoryError):
            device._context.driver.allocate(1 << 50, "device")
        assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)
        assert hip.hipGetDevice()[1] == callers

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def test_hip_works_beside_cpu(pair):
    gpu, cpu = pair[1], unigpu.device("cpu")
    on_gpu, on_cpu = gpu.asarray(X), cpu.empty(X.size, np.int32)
    add(gpu.compile(SOURCE), on_gpu, on_gpu)
    on_cpu.copy_from(on_gpu)
    add(cpu.compile(SOURCE), on_cpu, on_cpu)
    on_gpu.copy_from(on_cpu)
    np.testing.assert_array_equal(on_gpu.to_numpy(), X + 200)
    with pytest.raises(TypeError, match="cpu"):
        add(gpu.compile(SOURCE), on_cpu, on_gpu)
    with pytest.raises(TypeError, match="hip:1"):
        add(cpu.compile(SOURCE), on_gpu, on_cpu)


def test_a_graph_copies_from_a_peer_and_the_other_device_is_not_recorded(pair):
    first, second = pair
    source, target = second.zeros(300, np.int32), first.zeros((2, 300), np.int32)
    with first.capture() as graph:
        target[0] = source
        target[1] = source[::-1]
        source[0] = 5
    second.synchronize()
    assert not target.to_numpy().any()
    graph.launch()
    assert target.to_numpy()[:, ::299].tolist() == [[5, 0], [0, 5]]
