"""Every launch is checked against the kernel's C++ signature, the same way on every backend."""

import ctypes

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

INTEGERS = {
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
}
REALS = {"__half": np.float16, "float": np.float32, "double": np.float64}
OTHERS = ["bool", "__nv_bfloat16", "float2", "float4", "int3", "Particle", "Table"]
PARTICLE = np.dtype([("tag", "i1"), ("mass", "f8"), ("cell", "i4")], align=True)
ONE = {"grid": 1, "block": 1}


@pytest.fixture(scope="module")
def module(unigpu_device):
    instances = [f"echo<{name}>" for name in (*INTEGERS, *REALS, *OTHERS)]
    return unigpu_device.compile(KERNELS / "launch.cu", kernels=instances)


@pytest.fixture
def echo(unigpu_device, module):
    def run(name, dtype, value, lanes=1):
        out = Guarded(unigpu_device, np.zeros(lanes, dtype))
        module[f"echo<{name}>"](out.array, value, **ONE)
        return out.read() if lanes > 1 else out.read()[0]

    return run


@pytest.fixture
def saxpy(unigpu_device, module):
    """Launches with good arguments, but for those given. The kernel has already run once."""
    good = {"a": 2.0, "x": unigpu_device.zeros(8, "f4"), "y": unigpu_device.zeros(8, "f4"), "n": 0}

    def run(grid=1, block=8, shared_bytes=0, **changes):
        module["saxpy"](
            *(good | changes).values(), grid=grid, block=block, shared_bytes=shared_bytes
        )

    run()
    return run


def test_saxpy(unigpu_device, module):
    x, y = pattern(1000, np.float32), pattern(1000, np.float32, 1)
    out = Guarded(unigpu_device, y)
    assert (
        module["saxpy"](2.0, unigpu_device.asarray(x), out.array, 1000, grid=4, block=256) is None
    )
    np.testing.assert_array_equal(out.read(), y + 2 * x)


def test_integers_arrive_up_to_their_limits_and_no_further(echo):
    for name, dtype in INTEGERS.items():
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        for value in (least, most, dtype(most), np.int8(7), True):
            assert echo(name, dtype, value) == value
        for value in (least - 1, most + 1, 10**5000):
            with pytest.raises(OverflowError, match=r"echo.*argument 2"):
                echo(name, dtype, value)


def test_reals_are_converted_to_the_declared_type(echo):
    for name, dtype in REALS.items():
        for value in (2.0, 0.1, -3, np.float64(0.3), np.float16(1.5), np.array(2.5), -np.inf):
            assert echo(name, dtype, value) == dtype(value)
        assert np.isnan(echo(name, dtype, float("nan")))
        assert np.signbit(echo(name, dtype, -0.0))
    for name, value in (("__half", 70000.0), ("float", 1e39), ("double", 10**400)):
        with pytest.raises(OverflowError, match="argument 2"):
            echo(name, REALS[name], value)


def test_bfloat16_is_rounded_to_nearest(echo):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    for value in (1.0, 0.1, -3.14159, 1e38, 1e-39, 257, bfloat16(7.5), np.inf):
        assert echo("__nv_bfloat16", bfloat16, value) == bfloat16(value)
    with pytest.raises(OverflowError):
        echo("__nv_bfloat16", bfloat16, 1e39)


def test_bool(echo):
    assert [echo("bool", bool, value) for value in (True, np.False_, 1)] == [True, False, True]
    with pytest.raises(OverflowError):
        echo("bool", bool, 2)


def test_arguments_of_mixed_sizes_keep_their_places(unigpu_device, module):
    out = unigpu_device.empty(6, np.float64)
    module["mixed"](out, 5, 0.25, -300, 1.5, True, 2**40, **ONE)
    assert out.to_numpy().tolist() == [5, 0.25, -300, 1.5, 1, 2**40]


def test_wrong_numbers_are_refused_by_name(saxpy):
    for value in (2.0, np.float32(2), "2", None, 1j):
        with pytest.raises(TypeError, match=r"saxpy.*argument 4 \(int n\)"):
            saxpy(n=value)
    with pytest.raises(OverflowError, match=r"saxpy.*\(int n\).*2147483648"):
        saxpy(n=2**31)
    for value in ("2", None, 1j, np.ones(2)):
        with pytest.raises(TypeError, match=r"\(float a\)"):
            saxpy(a=value)


def test_wrong_arrays_are_refused_by_name(unigpu_device, saxpy):
    square = unigpu_device.zeros((4, 4), np.float32)
    for value in (square.view(np.float64), square.view(np.int32), square.view(">f4")):
        with pytest.raises(TypeError, match=r"saxpy.*\(const float\* x\).*float32"):
            saxpy(x=value)
    for value in (square.T, square[:, :2], square[0, ::-1], square[0].broadcast_to((2, 4))):
        with pytest.raises(ValueError, match="View"):
            saxpy(x=value)
    with pytest.raises(ValueError, match="misaligned"):
        saxpy(x=square.reshape(-1).view(np.uint8)[1:33].view(np.float32))
    with pytest.raises(TypeError, match="host memory"):
        saxpy(x=np.zeros(8, np.float32))
    with pytest.raises(TypeError, match="c_void_p"):
        saxpy(x=square.ptr)
    with pytest.raises(TypeError, match="list"):
        saxpy(x=[1.0])


def test_read_only_data_goes_to_const_pointers_only(unigpu_device, saxpy):
    readonly = unigpu_device.zeros(8, np.float32).broadcast_to(8)
    saxpy(x=readonly, n=8)
    with pytest.raises(ValueError, match="read-only"):
        saxpy(y=readonly)


def test_a_closed_array_is_refused(unigpu_device, saxpy):
    array = unigpu_device.zeros(8, np.float32)
    array.close()
    with pytest.raises(unigpu.ClosedError):
        saxpy(x=array)


def test_void_pointers_take_any_dtype_none_and_raw_addresses(unigpu_device, module):
    out, array = unigpu_device.empty(1, np.uint64), unigpu_device.zeros(4, PARTICLE)
    cases = [(array[1:], array.ptr + 24), (None, 0), (ctypes.c_void_p(2**47 + 1), 2**47 + 1)]
    for value, address in [*cases, (ctypes.c_void_p(), 0)]:
        module["address_of"](out, value, **ONE)
        assert out.to_numpy()[0] == address


def test_vector_pointers_take_their_lanes_or_complex(unigpu_device, module):
    data = pattern(8, np.float32)
    for dtype in (np.float32, np.complex64):
        pairs = Guarded(unigpu_device, data.view(dtype))
        module["swap_pairs"](pairs.array, grid=1, block=4)
        np.testing.assert_array_equal(pairs.read().view("f4"), data.reshape(4, 2)[:, ::-1].ravel())
    with pytest.raises(ValueError, match="aligned to 8"):
        module["swap_pairs"](unigpu_device.asarray(data)[1:], **ONE)


def test_vectors_by_value(echo):
    assert echo("float4", np.float32, (1, 2.5, -3, 4), 4).tolist() == [1, 2.5, -3, 4]
    assert echo("int3", np.int32, (7, -8, 9), 3).tolist() == [7, -8, 9]
    assert echo("float2", np.complex64, 1 - 2j) == 1 - 2j
    for value in ((1, 2), 1, (1, 2, 3.5)):
        with pytest.raises(TypeError, match="argument 2"):
            echo("int3", np.int32, value, 3)


def test_structs(echo):
    particle = np.array((3, 1.5, -9), PARTICLE)
    assert echo("Particle", PARTICLE, particle) == particle
    assert echo("Particle", PARTICLE, particle[()]) == particle
    table = pattern((), [("values", np.int32, 500)])
    assert echo("Table", table.dtype, table) == table
    packed = np.dtype([("tag", "i1"), ("mass", "f8"), ("cell", "i4")])
    askew = np.dtype({"names": packed.names, "formats": ["i1", "f8", "i4"], "itemsize": 24})
    for dtype in (packed, askew):
        with pytest.raises(TypeError, match=r"argument 2.*align=True"):
            echo("Particle", PARTICLE, np.zeros((), dtype))
        with pytest.raises(TypeError, match=r"argument 1.*align=True"):
            echo("Particle", dtype, particle)
    with pytest.raises(TypeError):
        echo("Particle", PARTICLE, (3, 1.5, -9))


def test_views_take_any_layout(unigpu_device, module):
    host = pattern((6, 8), np.float32)
    array = unigpu_device.asarray(host)
    cases = [(array.T, host.T), (array[::-2, 1::3], host[::-2, 1::3])]
    for view, expected in [*cases, (array[2].broadcast_to((3, 8)), np.tile(host[2], (3, 1)))]:
        out = Guarded(unigpu_device, np.zeros(expected.shape, np.float32))
        module["gather"](out.array, view, **ONE)
        np.testing.assert_array_equal(out.read(), expected)
    module["negate"](array[::-1, 3], grid=1, block=6)
    host[:, 3] *= -1
    np.testing.assert_array_equal(array.to_numpy(), host)


def test_wrong_views_are_refused(unigpu_device, module):
    negate, array = module["negate"], unigpu_device.zeros((2, 2), np.float32)
    negate(array[0], **ONE)
    for value in (array, array[0].view(np.int32), None):
        with pytest.raises(TypeError, match="negate"):
            negate(value, **ONE)
    with pytest.raises(ValueError, match="read-only"):
        negate(array[0].broadcast_to(2), **ONE)
    with pytest.raises(ValueError, match="misaligned"):
        negate(unigpu_device.zeros(4, [("a", "f4"), ("b", "u1")])["a"], **ONE)


def test_argument_count_and_keywords(module):
    module["nothing"](**ONE)
    with pytest.raises(TypeError, match=r"nothing\(\) takes 0 argument\(s\), not 1"):
        module["nothing"](1, **ONE)
    with pytest.raises(TypeError, match=r"saxpy.*takes 4"):
        module["saxpy"](1.0, **ONE)
    with pytest.raises(TypeError, match="block"):
        module["nothing"](grid=1)
    with pytest.raises(TypeError, match="blocks"):
        module["nothing"](blocks=1, **ONE)
    with pytest.raises(TypeError, match="wrap_stream"):
        module["nothing"](stream=0, **ONE)


def test_grid_and_block_take_up_to_three_lengths(unigpu_device, module):
    out = unigpu_device.empty(6, np.uint32)
    for grid, block, expected in [
        (3, 5, [3, 1, 1, 5, 1, 1]),
        ((2, 3, 4), (5, 6, 7), [2, 3, 4, 5, 6, 7]),
        ([2, np.int64(3)], np.uint8(4), [2, 3, 1, 4, 1, 1]),
    ]:
        module["geometry"](out, grid=grid, block=block)
        assert out.to_numpy().tolist() == expected


def test_an_empty_grid_does_nothing_but_is_still_checked(unigpu_device, module, saxpy):
    out = unigpu_device.zeros(6, np.uint32)
    module["geometry"](out, grid=0, block=1)
    module["geometry"](out, grid=(0, 2), block=1)
    for grid in ((2, 0), (2, 0, 0), (2, 3, 0)):
        with pytest.warns(unigpu.PortabilityWarning, match="nothing runs"):
            module["geometry"](out, grid=grid, block=1)
    assert not out.to_numpy().any()
    saxpy(x=unigpu_device.empty(0, np.float32))
    with pytest.raises(TypeError):
        saxpy(grid=0, n=1.0)


def test_geometry_beyond_the_limits_is_refused_with_the_limit(unigpu_device, saxpy):
    limits = unigpu_device.properties
    for options, limit in [
        ({"block": limits.max_block[0] + 1}, limits.max_block[0]),
        ({"block": (limits.max_block[0], 2)}, limits.max_threads_per_block),
        ({"grid": limits.max_grid[0] + 1}, limits.max_grid[0]),
        ({"grid": (1, 2**70)}, limits.max_grid[1]),
        ({"shared_bytes": limits.max_shared_bytes + 1}, limits.max_shared_bytes),
    ]:
        with pytest.raises(ValueError, match=rf"saxpy.*\b{limit}\b"):
            saxpy(**options)
    for options in [{"grid": -1}, {"block": 0}, {"grid": ()}, {"block": (1,) * 4}]:
        with pytest.raises(ValueError, match="saxpy"):
            saxpy(**options)
    for options in [{"grid": 2.0}, {"block": (1, "2")}, {"shared_bytes": 1.0}]:
        with pytest.raises(TypeError, match="saxpy"):
            saxpy(**options)


def test_grid_times_block_is_limited(unigpu_device, saxpy):
    limits = unigpu_device.properties
    grid = limits.max_threads_per_axis // limits.max_block[0] + 1
    with pytest.raises(ValueError, match="limit"):
        saxpy(grid=grid, block=limits.max_block[0])


def test_shared_memory_above_48_kib_is_opted_into(unigpu_device, module):
    most = unigpu_device.properties.max_shared_bytes
    # cpu+warp64 has more than the GPUs that it stands for.
    portable = min(most, 64 << 10) if unigpu_device.properties.warp_size == 64 else most
    for nbytes in (48 << 10, portable - 1024, 1024):
        host = np.arange(nbytes // 4, dtype=np.int32)
        data = Guarded(unigpu_device, host)
        module["reverse"](data.array, host.size, grid=1, block=64, shared_bytes=nbytes)
        np.testing.assert_array_equal(data.read(), host[::-1] + 63 - host % 64)
    with pytest.raises(ValueError, match=str(most)):
        module["reverse"](data.array, 0, grid=1, block=64, shared_bytes=most)


def test_a_launch_is_done_with_a_numpy_array_when_it_returns(unigpu_device, module):
    for kind in ("pinned", "managed")[: 1 + unigpu_device.supports("managed_memory")]:
        x = pattern(4096, np.float32)
        y = np.asarray(unigpu_device.zeros(4096, np.float32, kind=kind))
        module["saxpy"](3.0, unigpu_device.asarray(x), y, y.size, grid=16, block=256)
        np.testing.assert_array_equal(y, 3 * x)


def test_a_reference_takes_an_array_as_a_pointer_does(unigpu_device):
    source = "__global__ void twice(const float& x, double& y) { y = 2 * x; }"
    x, y = unigpu_device.full(1, 1.5, np.float32), unigpu_device.zeros(1, np.float64)
    unigpu_device.compile(source)["twice"](x, y, grid=1, block=1)
    assert y.to_numpy().tolist() == [3]
