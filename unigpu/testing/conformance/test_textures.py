"""Textures give the values of the formulas in the CUDA Programming Guide, and of NVIDIA's hardware.

The guide does not say how weights are rounded, so its formulas are met with a tolerance.
texture_answers.json holds what `drawn_reads` gave on an H100, which is met to the last place.
"""

import functools
import gc
import itertools
import json
import random
from fractions import Fraction
from math import floor
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, Guarded, Latch, pattern

pytestmark = pytest.mark.unigpu_requires("compile")

# Each type that is read: its name in C++, by its dtype and its number of lanes.
READ_AS = {
    ("float32", 1): "float",
    ("float32", 2): "float2",
    ("float32", 4): "float4",
    ("int32", 1): "int",
    ("uint32", 2): "uint2",
    ("uint8", 4): "uchar4",
}
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
MODES = [("clamp", False), ("border", False)]
MODES += [(address, True) for address in ("clamp", "border", "wrap", "mirror")]


@functools.cache
def module(device):
    names = [f"{kernel}<{name}>" for kernel in ("sample", "fetch") for name in READ_AS.values()]
    return device.compile(KERNELS / "textures.cu", kernels=names)


def read(texture, points, dtype="float32", lanes=1):
    """Integers are fetched. Floats are sampled, and have a column for each axis of the array."""
    device, count = texture.device, len(points)
    out = Guarded(device, np.zeros((count, lanes), dtype))
    name, shape = READ_AS[dtype, lanes], {"grid": -(-count // 64), "block": 64}
    if points.dtype.kind == "i":
        indices = device.asarray(points, np.int32)
        module(device)[f"fetch<{name}>"](texture, indices, out.array, count, **shape)
    else:
        at = device.asarray(points[:, ::-1], np.float32)
        module(device)[f"sample<{name}>"](texture, at.shape[1], at, out.array, count, **shape)
    return out.read()


def neighbours(coordinate, length, address, *, normalized, linear):
    """Each texel along one axis, which is None on the border, with its weight."""
    at = Fraction(float(coordinate)) * (length if normalized else 1)
    first = floor(at - Fraction(1, 2)) if linear else floor(at)
    share = floor((at - Fraction(1, 2) - first) * 256 + Fraction(1, 2)) / 256 if linear else 0
    for index, weight in ((first, 1 - share), (first + 1, share)):
        turns, inside = divmod(index, length)
        texel = {
            "clamp": min(max(index, 0), length - 1),
            "border": None if turns else index,
            "wrap": inside,
            "mirror": length - 1 - inside if turns % 2 else inside,
        }[address]
        yield texel, weight


def expected(texels, points, addresses, **settings):
    """`texels` has a last axis of channels."""
    result = np.zeros((len(points), texels.shape[-1]))
    for row, point in zip(result, points, strict=True):
        axes = map(functools.partial(neighbours, **settings), point, texels.shape, addresses)
        for corner in itertools.product(*axes):
            where, weights = zip(*corner, strict=True)
            if None not in where:
                row += np.prod(weights) * texels[where].astype(np.float64)
    return result.astype(np.float32)


def draw_points(rng, lengths, *, normalized):
    """Up to three lengths beyond each edge, a quarter of them on centres and edges of texels."""
    points = np.where(rng.random((96, 1)) < 0.6, 0.2, 3) * rng.uniform(-1, 1, (96, len(lengths)))
    points = (points + rng.random(points.shape)) * lengths
    if not normalized:  # The unit's own rounding would decide on which side of an edge one lies.
        points[:24] = np.round(points[:24] * 2) / 2
    return (points / lengths if normalized else points).astype(np.float32)


def assert_blend(got, wanted, spread):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=3 * spread / 256)


def drawn_reads(device, seed, count):
    """Yields each texture's settings, `count` reads of it, and a unit in their last place."""
    rng = random.Random(seed)  # NumPy's streams may change between its versions.
    dtypes = itertools.cycle(["float32", "float16", "uint8", "int16", "int8", "float32", "uint16"])
    for rank, mode, filter in itertools.product([1, 2, 3], MODES, ["nearest", "linear"]):
        shape, dtype = [rng.randint(1, 5) for _ in range(rank)], np.dtype(next(dtypes))
        shape[rng.randrange(rank)] = int(2 ** rng.uniform(0, 14 if rank == 3 else 16))
        texels = np.frombuffer(rng.randbytes(2 * np.prod(shape)), np.int16).reshape(shape)
        texels = (texels / 16411 if dtype.kind == "f" else texels).astype(dtype)
        settings = {"filter": filter, "address": mode[0], "normalized": mode[1]}
        texture = device.texture(texels, scaled=dtype.kind != "f", **settings)
        reaches = [rng.choice([0.1, 0.1, 3]) for _ in range(count)]
        points = np.array([[rng.uniform(-r, 1 + r) for _ in shape] for r in reaches])
        points[::3] = np.round(points[::3] * shape * 2) / 2 / shape  # Centres and edges.
        reads = read(texture, points * (1 if mode[1] else shape)).ravel()
        unit = np.finfo(dtype).eps if dtype.kind == "f" else 1.01 / 32767
        yield f"{shape} {dtype} {settings}", reads, unit * (filter == "linear")


def test_the_values_that_an_nvidia_gpu_gave(unigpu_device):
    answers = json.loads(Path(__file__).with_name("texture_answers.json").read_text())
    for (name, got, unit), wanted in zip(drawn_reads(unigpu_device, 0, 12), answers, strict=True):
        np.testing.assert_allclose(got, np.float32(wanted), rtol=0, atol=unit, err_msg=name)


@pytest.mark.parametrize("filter", ["nearest", "linear"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_mode_gives_the_formulas_value(unigpu_device, rank, filter):
    rng = np.random.default_rng(rank)
    for (address, normalized), channels in zip(MODES, [1, 2, 4, 1, 1, 2], strict=True):
        lengths = rng.integers(1, 12, rank)
        texels = rng.uniform(-1, 1, (*lengths, channels)).astype(np.float32)
        texture = unigpu_device.texture(
            texels[..., 0] if channels == 1 else texels,
            **{"filter": filter, "address": address, "normalized": normalized},
            channels=channels,
        )
        points = draw_points(rng, lengths, normalized=normalized)
        wanted = expected(
            texels, points, [address] * rank, normalized=normalized, linear=filter == "linear"
        )
        got = read(texture, points, lanes=channels)
        assert_blend(got, wanted, 2 if filter == "linear" else 0)


def test_a_weight_has_eight_bits(unigpu_device):
    texture = unigpu_device.texture(np.float32([0, 256]), filter="linear")
    points = 0.5 + (np.arange(256)[:, None] + np.float32([0, 0.25, 0.75])) / 256
    got = read(texture, points.reshape(-1, 1)).reshape(256, 3)
    np.testing.assert_array_equal(got, np.arange(256)[:, None] + [0, 0, 1])


def test_each_axis_may_have_its_own_address(unigpu_device):
    rng, addresses = np.random.default_rng(4), ("mirror", "border", "wrap")
    texels = pattern((3, 5, 7, 1), np.float32)
    texture = unigpu_device.texture(texels[..., 0], address=addresses, normalized=True)
    points = draw_points(rng, (3, 5, 7), normalized=True)
    wanted = expected(texels, points, addresses, normalized=True, linear=False)
    np.testing.assert_array_equal(read(texture, points), wanted)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_read_whole(unigpu_device, dtype):
    limits = np.iinfo(dtype)
    texels = np.random.default_rng(5).integers(limits.min, limits.max, (6, 9), dtype)
    texels[0, :2] = limits.min, limits.max
    points = np.argwhere(np.ones_like(texels)) + 0.5
    got = read(unigpu_device.texture(texels), points, "int32")
    np.testing.assert_array_equal(got.reshape(6, 9), texels.astype(np.int32))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "float16"])
def test_every_narrow_value_becomes_its_float(unigpu_device, dtype):
    is_integer = dtype != "float16"
    texels = np.arange(256 ** np.dtype(dtype).itemsize, dtype=f"u{np.dtype(dtype).itemsize}")
    texels = texels.view(dtype)
    wanted = texels.astype(np.float32)
    if is_integer:
        wanted = np.maximum(wanted / np.float32(np.iinfo(dtype).max), -1)
    texture = unigpu_device.texture(texels.reshape(-1, 4), channels=4, scaled=is_integer)
    got = read(texture, np.arange(len(texels) // 4)[:, None] + 0.5, lanes=4)
    np.testing.assert_array_equal(got.ravel(), wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16"])
def test_narrow_values_are_blended(unigpu_device, dtype):
    rng, scaled = np.random.default_rng(6), dtype != "float16"
    texels = pattern((5, 6, 1), dtype) * (250 if dtype == "int16" else 1)
    floats = texels / np.float32(np.iinfo(dtype).max if scaled else 1)
    texture = unigpu_device.texture(texels[..., 0], filter="linear", scaled=scaled)
    points = draw_points(rng, (5, 6), normalized=False)
    wanted = expected(floats, points, ["clamp"] * 2, normalized=False, linear=True)
    assert_blend(read(texture, points), wanted, floats.max())


@pytest.mark.parametrize("length", [1000, 131073])
@pytest.mark.parametrize(("dtype", "lanes"), list(READ_AS))
def test_a_fetch_gives_its_texel_or_zero(unigpu_device, length, dtype, lanes):
    texels = pattern((length, lanes), dtype) + 1
    texture = unigpu_device.texture(texels[:, 0] if lanes == 1 else texels, channels=lanes)
    indices = np.array([0, 1, 999, length // 2, length - 1, length, -1, 2**31 - 1, -(2**31)])
    wanted = np.concatenate([texels[indices[:5]], np.zeros((4, lanes), dtype)])
    np.testing.assert_array_equal(read(texture, indices, dtype, lanes), wanted)


def test_a_texel_keeps_its_bits_and_spoils_no_neighbour(unigpu_device):
    texels = np.float32([-0.0, np.inf, 1.5, np.nan, 2.5, -np.inf, 1e-30, 3e38])
    centres = np.arange(8)[:, None] + 0.5
    assert read(unigpu_device.texture(texels), centres).tobytes() == texels.tobytes()
    blended = read(unigpu_device.texture(texels, filter="linear"), centres)
    np.testing.assert_array_equal(blended.ravel(), texels)


@pytest.mark.parametrize(("address", "normalized"), MODES)
def test_a_wild_coordinate_reads_nothing_outside(unigpu_device, address, normalized):
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 1e-45, -1e-45, 2, -2, 1.9999999]
    texture = unigpu_device.texture(
        np.ones((3, 1), np.float32), filter="linear", address=address, normalized=normalized
    )
    got = read(texture, np.float32(list(itertools.product(wild, wild))))
    assert ((got <= 1) & (got >= (0 if address == "border" else 1))).all()


@pytest.mark.parametrize("kind", ["device", "pinned"])
def test_it_is_a_snapshot_of_any_layout(unigpu_device, kind):
    data = pattern((9, 14), np.float32)
    array = unigpu_device.asarray(data, kind=kind)
    pairs = [(array, data), (array.T[::-2, 1:], data.T[::-2, 1:]), (data[::2].T, data[::2].T)]
    textures = [(unigpu_device.texture(given), wanted.copy()) for given, wanted in pairs]
    array.fill(0)
    data[...] = 0
    for texture, wanted in textures:
        assert (texture.shape, texture.dtype) == (wanted.shape, np.float32)
        points = np.argwhere(np.ones_like(wanted)) + 0.5
        np.testing.assert_array_equal(read(texture, points).ravel(), wanted.ravel())


def test_handles_can_lie_in_a_table(unigpu_device):
    textures = [unigpu_device.texture(np.float32([value, 0])) for value in (3, 5, 8)]
    table = unigpu_device.asarray([texture.handle for texture in textures], np.uint64)
    out = unigpu_device.zeros(3, np.float32)
    module(unigpu_device)["first_of_each"](table, out, grid=1, block=3)
    assert out.to_numpy().tolist() == [3, 5, 8]


@pytest.mark.parametrize("keeper", ["stream", "graph"])
def test_queued_work_keeps_it_alive(unigpu_device, keeper):
    device, data = unigpu_device, pattern(500, np.float32)
    stream, kernel = device.create_stream(), module(device)["sample<float>"]
    points = device.asarray(np.arange(500) + 0.5, np.float32)
    out, zeros = device.zeros(500, np.float32), device.zeros(500, np.float32)
    texture = device.texture(data)
    read(device.texture(zeros), np.zeros((1, 1)))
    device.synchronize()
    with Latch(stream):
        if keeper == "graph":
            with device.capture() as graph:
                kernel(texture, 1, points, out, 500, grid=2, block=256)
        else:
            kernel(texture, 1, points, out, 500, grid=2, block=256, stream=stream)
        texture.close()
        del texture
        gc.collect()
        usurpers = [device.zeros(500 + extra, np.float32) for extra in range(0, 16, 2)]
    if keeper == "graph":
        device.synchronize()
        usurpers += [device.texture(zeros) for _ in range(3)]
        graph.launch()
    np.testing.assert_array_equal(out.to_numpy(), data)


def test_a_launch_refuses_a_closed_or_misplaced_one(unigpu_device):
    texture, kernel = unigpu_device.texture(np.float32([1])), module(unigpu_device)["fetch<float>"]
    indices, out = unigpu_device.zeros(1, np.int32), unigpu_device.zeros(1, np.float32)
    with pytest.raises(TypeError, match=r"argument 3 .* is not a cudaTextureObject_t"):
        kernel(texture, indices, texture, 1, grid=1, block=1)
    with pytest.raises(TypeError, match=r"argument 4 .* is not a cudaTextureObject_t"):
        kernel(texture, indices, out, texture, grid=1, block=1)
    texture.close()
    with pytest.raises(unigpu.ClosedError, match=r"argument 1 .* closed texture"):
        kernel(texture, indices, out, 1, grid=1, block=1)
    with pytest.raises(unigpu.ClosedError):
        _ = texture.handle


def test_making_one_cannot_be_recorded(unigpu_device):
    array = unigpu_device.zeros(4, np.float32)
    with pytest.raises(unigpu.UnsupportedError, match="texture"), unigpu_device.capture():
        unigpu_device.texture(array)
