"""Source means on cpu what it means on a GPU, with either host compiler."""

import uuid
import warnings

import numpy as np
import pytest

import unigpu
from unigpu.cpu import flags, host

CASTS = {
    f"cast<{real}, {integer}>": (real_dtype, integer_dtype)
    for real, real_dtype in (("float", "f4"), ("double", "f8"))
    for integer, integer_dtype in (
        ("int", "i4"),
        ("int64_t", "i8"),
        ("unsigned", "u4"),
        ("uint64_t", "u8"),
    )
}
DIVISIONS = {"divide<int>": "i4", "divide<int64_t>": "i8", "divide<uint16_t>": "u2"}
DIVISIONS |= {"divide<uint8_t>": "u1"}


@pytest.fixture
def device():
    return unigpu.device("cpu")


@pytest.fixture
def module(build):
    return build("cpu", "semantics.cu", kernels=(*CASTS, *DIVISIONS))


def check_cast(device, module, name):
    real, integer = CASTS[name]
    limits = np.iinfo(integer)
    values = np.array([0, 1.9, -1.9, 2**31, 2**32, 2**63, 2**64, -3e30, np.inf, -np.inf] * 7, real)
    expected = [int(min(max(float(value), limits.min), limits.max)) for value in values]
    out = device.empty(values.size + 1, integer)
    with_nan = device.asarray(np.append(values, np.array(np.nan, real)))
    module[name](with_nan, out, out.size, grid=1, block=1)
    assert out.to_numpy().tolist() == [*expected, 0]


@pytest.mark.parametrize("name", CASTS)
def test_casts_to_integers_saturate(device, module, compiler, name):
    lacks_instruction = host.machine() == "x86_64" and "avx512f" not in host.features()
    if CASTS[name][1].startswith("u") and "clang" not in compiler and lacks_instruction:
        pytest.skip("g++ has no conversion to unsigned of its own without AVX-512")
    check_cast(device, module, name)


@pytest.mark.skipif(host.machine() != "x86_64", reason="needs an x86-64 processor")
def test_signed_casts_saturate_on_the_oldest_processors(device, build):
    names = tuple(name for name, (_, integer) in CASTS.items() if integer.startswith("i"))
    module = build("cpu", "semantics.cu", kernels=names, options=("-march=x86-64",))
    for name in names:
        check_cast(device, module, name)


@pytest.mark.parametrize("name", DIVISIONS)
def test_integer_division_never_traps(device, module, name):
    dtype = np.dtype(DIVISIONS[name])
    least = np.iinfo(dtype).min
    dividends = np.array([7, 100, least], dtype)
    divisors = np.array([0, 7, -1]).astype(dtype)
    out = device.empty((3, 2), dtype)
    module[name](device.asarray(dividends), device.asarray(divisors), out, grid=1, block=3)
    assert out.to_numpy()[1:].tolist() == [[14, 2], [least, 0]]


def test_signed_integers_wrap_and_types_may_be_punned(device, module):
    word, out = device.zeros(1, np.int32), device.full(2, 9, np.int32)
    module["wraps"](2**31 - 1, out, grid=1, block=1)
    module["puns"](word, word.view(np.float32), out[1:], grid=1, block=1)
    assert out.to_numpy().tolist() == [1, 0]


def test_shared_memory_does_not_survive_a_launch(device, module):
    out = device.empty(17, np.float32)
    for writes in (False, True, False):
        module["leaves_shared_behind"](out, writes, grid=1, block=8, shared_bytes=32)
        np.testing.assert_array_equal(out.to_numpy(), [1 if writes else np.nan] * 16 + [0])


def test_static_shared_memory_is_counted_for_each_kernel(device, module):
    limit, out = device.properties.max_shared_bytes, device.empty(100, np.int32)
    module["wraps"](0, out, grid=1, block=1, shared_bytes=limit)
    module["reverses"](out, grid=1, block=100, shared_bytes=limit - 400)
    np.testing.assert_array_equal(out.to_numpy(), np.arange(100)[::-1])
    with pytest.raises(ValueError, match="shared"):
        module["reverses"](out, grid=1, block=100, shared_bytes=limit - 399)


def test_locals_survive_barriers_and_exited_threads_are_not_awaited(device, module):
    out = device.zeros((3, 1024), np.int32)
    module["large_frames"](out, 3000, grid=3, block=1024)
    thread = np.arange(1024)
    stays = thread % 3 != 1
    expected = np.where(stays, thread * (2999 - thread) + stays.sum(), 0)
    np.testing.assert_array_equal(out.to_numpy(), [expected] * 3)


def test_lanes_reconverge_after_a_branch(device, module):
    out = device.empty((40, 2), np.uint64)
    module["reconverges"](out, grid=1, block=40)
    warps = [0xFFFFFFFF] * 32 + [0xFF] * 8
    expected = [[(lane % 4 == 0) * (0x11111111 & warp), warp] for lane, warp in enumerate(warps)]
    assert out.to_numpy().tolist() == expected


@pytest.fixture
def build_with_gcc(build, compiler):
    if "clang" in compiler:
        pytest.skip("with Clang, lanes are grouped by source line")
    return build


@pytest.fixture(params=["cpu", "cpu+warp64+check"])
def branches(request, build_with_gcc):
    return build_with_gcc(request.param, "branches.cu")


def test_shuffles_without_a_mask_do_not_mix_two_calls_of_a_helper(device, build_with_gcc):
    out = device.zeros(32, np.int32)
    build_with_gcc("cpu", "maskless.cu")["sums_twice"](out, grid=1, block=32)
    assert out.to_numpy().tolist() == [16 * 16 + 16] * 32


def test_a_helper_called_from_two_branches_sees_each_branch_alone(branches):
    counts, thirds, others = (branches.device.zeros(n, np.int32) for n in (2, 100, 100))
    branches["partitions"](counts, thirds, others, grid=1, block=100)
    assert counts.to_numpy().tolist() == [34, 66]
    assert sorted(thirds.to_numpy()[:34]) == list(range(0, 100, 3))
    assert sorted(others.to_numpy()[:66]) == [thread for thread in range(100) if thread % 3]


def test_lanes_meet_again_at_the_next_call_of_a_helper(branches):
    n = branches.warp_size
    out = branches.device.zeros((n, 5), np.int32)
    branches["rejoins"](out, 3, grid=1, block=n)
    expected = [
        [n // 2 + 100, 2 * n, 3 * n + 3, 0, 2 * n],
        *([0, 2 * n, 3 * n, halves * n // 2, 2 * n] for halves in (3, 5, 6)),
    ]
    assert out.to_numpy().tolist() == expected * (n // 4)


@pytest.mark.parametrize("how", range(5))
def test_every_way_to_poll_lets_the_awaited_thread_run(device, build, how):
    flag, seen = device.zeros(1, np.int32), device.zeros(1, np.int32)
    build("cpu", "polls.cu")["polls"](flag, how, seen, grid=1, block=64)
    assert seen.to_numpy()[0] == 1


def test_accesses_through_restricted_pointers_keep_to_their_side_of_a_barrier(device, module):
    scratch, out = device.zeros(64, np.int32), device.zeros(64, np.int32)
    module["swaps_restricted"](scratch, out, grid=1, block=64)
    np.testing.assert_array_equal(out.to_numpy(), np.arange(64) ^ 1)


def test_clang_is_said_to_confuse_branches(monkeypatch):
    real = flags.warnings_for
    monkeypatch.setattr(
        flags, "warnings_for", lambda r, tools: real(r, tools._replace(clang_major=17))
    )
    warnings.simplefilter("error", unigpu.PortabilityWarning)
    with pytest.raises(unigpu.PortabilityWarning, match="CXX=g"):
        unigpu.compile(
            f"// {uuid.uuid4()}\n__global__ void k() {{ __activemask(); }}", target="cpu"
        )


def test_an_index_that_would_wrap_on_a_path_never_taken_still_links():
    source = """__global__ void k(unsigned* x) {
        __shared__ unsigned v[32];
        v[threadIdx.x] = threadIdx.x;
        __syncthreads();
        unsigned sum = 0;
        for (unsigned k = 0; k < __ffs(x[0]) - 1; ++k) sum ^= v[k];
        x[1 + threadIdx.x] = sum;
    }"""
    device = unigpu.device("cpu")
    x = device.full(33, 1 << 7, np.uint32)
    device.compile(source)["k"](x, grid=1, block=32)
    assert x.to_numpy()[1:].tolist() == [np.bitwise_xor.reduce(np.arange(7))] * 32
