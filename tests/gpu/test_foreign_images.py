"""PTX, cubins and fatbins from other toolchains, on a real NVIDIA GPU."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import unigpu

SAMPLES = Path(__file__).parents[1] / "compiler" / "samples"
RUST_PTX = (SAMPLES / "rust_style.ptx").read_bytes()
RUST_SIGNATURE = "const float* input, size_t length, struct { float* data; size_t length; } output"


@pytest.fixture(scope="module")
def gpu():
    try:
        return unigpu.device("cuda")
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))


def nvcc(folder, *options):
    program = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if program is None:
        pytest.skip("nvcc is not installed")
    output = folder / "image"
    subprocess.run([program, *options, SAMPLES / "foreign.cu", "-o", output], check=True)
    return output


@pytest.mark.parametrize(
    "options",
    [
        "-ptx -arch=compute_75",
        "-cubin -arch={own}",
        "-fatbin -arch={own} --no-compress",
        "-fatbin -arch={own} -Xfatbin=-compress-all",
        "-fatbin -arch=sm_75",
    ],
)
def test_files_made_by_nvcc_run(gpu, tmp_path, options):
    module = gpu.load(nvcc(tmp_path, *options.format(own=gpu.target.split(":")[1]).split()))
    x = np.arange(100, dtype=np.float32)
    y = gpu.asarray(x)
    saxpy = module.kernel("saxpy", signature="float, const float*, float*, int")
    saxpy(2, gpu.asarray(x), y, 100, grid=1, block=128)
    np.testing.assert_array_equal(y.to_numpy(), 3 * x)
    assert module.variable("calls", np.int32).to_numpy()[0] == 1

    signature = "char, struct { double scale; int count; }, double*"
    record = np.dtype([("scale", "f8"), ("count", "i4")], align=True)
    out = gpu.zeros(4, np.float64)
    ramp = module.kernel("_ZN5tools4rampEc5RangePd", signature=signature)
    ramp(5, np.array((0.5, 3), record)[()], out, grid=1, block=4)
    assert out.to_numpy().tolist() == [5, 5.5, 6, 0]

    with pytest.raises(ValueError, match="parameter 1 of saxpy has 4 bytes"):
        module.kernel("saxpy", signature="double, const float*, float*, int")
    with pytest.raises(KeyError, match="no kernel 'missing'"):
        module.kernel("missing", signature="")
    with pytest.raises(KeyError, match="no variable 'missing'"):
        module.variable("missing", np.int32)


def test_ptx_in_the_style_of_rust_runs(gpu):
    kernel = gpu.load(RUST_PTX).kernel("kernels::add_one", signature=RUST_SIGNATURE)
    x, out = np.arange(8, dtype=np.float32), gpu.zeros(8, np.float32)
    output_slice = np.array((out.ptr, 5), [("data", "u8"), ("length", "u8")])[()]
    kernel(gpu.asarray(x), 8, output_slice, grid=1, block=8)
    gpu.synchronize()
    assert out.to_numpy().tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


def test_invalid_ptx_shows_the_assemblers_log_and_the_line(gpu):
    wrong_space = RUST_PTX.replace(b"ld.param.u64 \t%rd2", b"ld.shared.u64 \t%rd2")
    with pytest.raises(unigpu.CompileError, match=r"24 \| ld\.shared\.u64") as caught:
        gpu.load(wrong_space)
    assert "line 24" in caught.value.log


def test_ptx_newer_than_the_driver_names_both_versions(gpu):
    with pytest.raises(unigpu.CompileError, match=r"(?s)99\.9.*current version is '\d+\.\d+'"):
        gpu.load(RUST_PTX.replace(b".version 7.0", b".version 99.9"))


def test_truncated_ptx_is_refused_and_the_device_goes_on(gpu):
    for length in range(RUST_PTX.index(b".entry"), len(RUST_PTX) - 2, 97):
        with pytest.raises(unigpu.CompileError):
            gpu.load(RUST_PTX[:length])
    assert gpu.load(RUST_PTX).handle


def test_a_binary_for_another_gpu_names_both(gpu):
    other = "cuda:sm_80" if gpu.target.startswith("cuda:sm_9") else "cuda:sm_90"
    binary = unigpu.compile("__global__ void k() {}", target=other)
    with pytest.raises(unigpu.CompileError, match=f"{other}.*{gpu.target}"):
        gpu.load(binary)
