"""What else is in the process, or in the environment, when a device is chosen."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

OUR_WORK = """
import numpy as np, unigpu
device = unigpu.device()
square = device.compile("__global__ void f(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }")["f"]
x = device.asarray(np.arange(4, dtype=np.int32))
square(x, grid=1, block=4)
print(x.to_numpy().sum())
"""
THEIR_WORK = {
    "mpi4py": "from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(14))",
    "cupy": "import cupy; print(int((cupy.arange(4) ** 2).sum()))",
    "torch": "import torch; print(int((torch.arange(4, device='cuda') ** 2).sum()))",
}


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=240)


@pytest.mark.parametrize("library", THEIR_WORK)
@pytest.mark.parametrize("first", ["theirs", "ours"])
def test_the_order_of_imports_makes_no_difference(unigpu_device, library, first):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    if library != "mpi4py" and unigpu_device.backend == "cpu":
        pytest.skip(f"{library} needs a GPU")
    steps = [THEIR_WORK[library], OUR_WORK][:: 1 if first == "theirs" else -1]
    assert python("-c", "\n".join(steps * 2)).split() == ["14"] * 4


def backend_with(device, **masks):
    facts = json.loads(python("-m", "unigpu", "info", "--json", **masks))
    assert masks.items() <= facts["environment"].items()
    return facts["backends"][device.backend]


def test_a_mask_that_hides_every_gpu_makes_it_absent(unigpu_device):
    hidden = backend_with(unigpu_device, CUDA_VISIBLE_DEVICES="-1", HIP_VISIBLE_DEVICES="-1")
    assert hidden["state"] == ("available" if unigpu_device.backend == "cpu" else "absent")


def test_cuda_masks_mean_what_the_driver_says(unigpu_device):
    if unigpu_device.backend != "cuda":
        pytest.skip("these masks are NVIDIA's")
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    uuid = subprocess.check_output(query, text=True).split()[0]
    assert backend_with(unigpu_device, CUDA_VISIBLE_DEVICES=uuid)["device_count"] == 1
    assert backend_with(unigpu_device, CUDA_VISIBLE_DEVICES="")["state"] == "absent"
