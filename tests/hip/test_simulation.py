"""The simulated devices act like AMD's wherever a bug in a kernel or in unigpu would show."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import run_python

pytestmark = pytest.mark.skipif(
    "SIMULATED_AMD_TARGET" not in os.environ, reason="needs tests/simulated_amd/run"
)
KERNELS = Path(__file__).with_name("lockstep_kernels.cu")
X = np.arange(512, dtype=np.int32) ** 2


@pytest.fixture(scope="module")
def device():
    return unigpu.device("hip")


@pytest.fixture(scope="module")
def module(device):
    return device.compile(KERNELS)


def run_with_kernels(statements):
    return run_python(f"""
        import pathlib, unigpu
        device = unigpu.device("hip")
        module = device.compile(pathlib.Path({str(KERNELS)!r}))
        {statements}
        device.synchronize()
    """)


def test_the_devices_have_the_architecture_that_was_asked_for():
    target = os.environ["SIMULATED_AMD_TARGET"]
    lanes = 64 if target.startswith("gfx9") else 32
    found = [(device.target, device.properties.warp_size) for device in unigpu.devices("hip")]
    assert found == [(f"hip:{target}", lanes)] * 2


def test_a_kernel_that_assumes_32_lanes_is_wrong_on_64(device, module):
    totals = device.zeros(2, np.int32)
    module["sum_of_any_width"](device.asarray(X), totals[:1], grid=2, block=256)
    module["sum_assuming_32_lanes"](device.asarray(X), totals[1:], grid=2, block=256)
    right, assuming = totals.to_numpy()
    assert right == X.sum()
    if device.properties.warp_size == 32:
        assert assuming == right
    else:
        assert assuming == X.reshape(-1, 64)[:, :32].sum() != right


def test_lanes_part_and_meet_again(device, module):
    lanes = np.arange(module.warp_size)
    turns = (lanes * 7 % 5).astype(np.int32)
    expected = np.zeros((lanes.size, 3), np.int32)
    expected[::4, 0], expected[:, 2] = lanes.size // 4, lanes.size
    for turn in range(turns.max()):
        looping = turn < turns
        branching = looping & ((lanes + turn) % 2 == 1)
        expected[:, 1] += looping * looping.sum() + 100 * branching * branching.sum()
    counts = device.zeros(expected.shape, np.int32)
    module["diverge"](device.asarray(turns), counts, grid=1, block=lanes.size)
    np.testing.assert_array_equal(counts.to_numpy(), expected)


def test_volatile_accesses_run_in_lockstep(device, module):
    total = device.zeros(1, np.int32)
    module["sum_through_volatile"](device.asarray(X), total, grid=1, block=module.warp_size)
    assert total.to_numpy()[0] == X[: module.warp_size].sum()


def test_a_naive_lock_starves_the_rest_of_a_wavefront(device, module):
    state = device.zeros(2, np.int32)
    module["take_lock_naively"](state[:1], state[1:], 500, grid=1, block=module.warp_size)
    assert state.to_numpy().tolist() == [0, 1]


def test_a_wavefront_may_spin_on_another(device, module):
    flags = device.zeros(2, np.int32)
    module["wait_for_last_wavefront"](flags, grid=1, block=256)
    assert flags.to_numpy().tolist() == [7, 8]


def test_amds_maths_library_reduces_huge_arguments(device, module):
    x = 1.2345 * 10.0 ** np.arange(-5, 308)
    y, z = device.empty(x.size, np.float64), device.empty(x.size, np.float32)
    module["sine"](device.asarray(x), y, z, grid=1, block=x.size)
    np.testing.assert_allclose(y.to_numpy(), np.sin(x), rtol=1e-15)
    single = x[x < 1e38].astype(np.float32).astype(np.float64)
    np.testing.assert_allclose(z.to_numpy()[: single.size], np.sin(single), rtol=5e-7)


def test_integer_division_never_faults(device, module):
    x, y = device.asarray(np.array([0, -1, -(2**31), 4], np.int32)), device.empty(4, np.int32)
    module["divide"](x, y, grid=1, block=4)
    assert y.to_numpy()[2:].tolist() == [1, -(2**29)]


def test_amds_allocator_serves_kernels(device):
    source = """__global__ void kernel(int* x) {
        volatile int* mine = (int*)malloc(16);
        *mine = threadIdx.x;
        __syncthreads();
        x[threadIdx.x] = *mine;
        free((void*)mine);
    }"""
    x = device.zeros(100, np.int32)
    device.compile(source)["kernel"](x, grid=1, block=100)
    np.testing.assert_array_equal(x.to_numpy(), np.arange(100))


def test_printf_goes_through_amds_runtime():
    result = run_with_kernels('module["print_lanes"](grid=1, block=70)')
    assert sorted(result.stdout.splitlines()) == sorted(f"lane {i} of many 0.5" for i in range(70))


@pytest.mark.parametrize("index", [-1, 1024])
def test_guard_pages_surround_an_allocation(index):
    result = run_with_kernels(
        "import ctypes; page = ctypes.c_void_p(device._context.driver.allocate(4096, 'device')); "
        f"module['write_at'](page, {index}, grid=1, block=1)"
    )
    assert result.returncode == -signal.SIGABRT
    assert "memory access fault" in result.stderr
    assert "write_at" in result.stderr


def test_a_trap_ends_the_process():
    result = run_with_kernels('module["give_up"](grid=1, block=1)')
    assert result.returncode == -signal.SIGABRT
    assert "trapped" in result.stderr


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("*x = __builtin_amdgcn_s_getpc();", "the intrinsic llvm.amdgcn.s.getpc"),
        ('asm volatile("s_nop 0");', 'the assembly "s_nop 0"'),
    ],
)
def test_what_is_not_simulated_fails_loudly(device, capfd, statement, complaint):
    with pytest.raises(unigpu.CompileError):
        device.compile(f"__global__ void kernel(long long* x) {{ {statement} }}")
    assert complaint in capfd.readouterr().err


def test_built_in_variables_convert_to_dim3(device):
    source = "__global__ void k(int* x) { const dim3 b = blockIdx; x[b.x] = b.x + 1; }"
    x = device.zeros(3, np.int32)
    device.compile(source)["k"](x, grid=3, block=1)
    assert x.to_numpy().tolist() == [1, 2, 3]


def test_a_saved_binary_runs_in_another_process(device, tmp_path):
    source = "__global__ void answer(int* x) { *x = 42; }"
    unigpu.compile(source, target=device.target).save(tmp_path / "saved")
    result = run_python(f"""
        import pathlib, unigpu
        device = unigpu.device("hip")
        x = device.zeros(1, "i4")
        device.load(pathlib.Path({str(tmp_path / "saved")!r}))["answer"](x, grid=1, block=1)
        print(x.to_numpy())
    """)
    assert result.stdout == "[42]\n", result.stderr
