"""Every kernel in the package compiles for GPUs that this machine lacks, with the right signature.

The AMD targets need ROCm: they join in under tests/simulated_amd/run.
"""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import unigpu
from unigpu._algorithms.compiling import kernel_headers
from unigpu._compiler.build import build
from unigpu._compiler.catalog.signature import layout
from unigpu._compiler.names import template_of
from unigpu._compiler.program import make_program
from unigpu.backend.registry import compiler_for

PACKAGE = Path(unigpu.__file__).parent
# Those on which the conformance suite does not run.
NVIDIA = ["cuda:sm_80", "cuda:sm_100"]
AMD = ["hip:gfx942", "hip:gfx1200"]
CONFORMANCE = PACKAGE / "testing" / "conformance"
NEED_GENERATED_CODE = ("expressions.cu", "operator_table.cu", "operator_users.cu")
ON_CPU_ONLY = {"host_tiles_kernel"}
GENERATING_TESTS = ["test_device_math.py", "test_device_float16.py", "test_reduction_operators.py"]

# The planner picks its kernels by the layouts and sizes, so they are collected from real calls.
# A process of its own, since a kernel that an earlier test has loaded is not compiled again.
COLLECTOR = """
import pickle, sys
import numpy as np, pytest, unigpu
from unigpu._compiler.build import observers

programs = []
observers.append(lambda program, target: programs.append(program))
{}
with open(sys.argv[1], "wb") as file:
    pickle.dump(programs, file)
"""
REDUCTIONS = """
device = unigpu.device("cpu+warp64")
total = unigpu.reduction("sum", np.float32)
unigpu.reduction("diff", np.float64).descriptor(device)  # Its fold differs from its apply.
x, y = (device.zeros((128, 128), np.float32) for _ in range(2))
total.apply(y, x)
total.apply(y, x.T, exclusive=False)
for count in (128, 128 * 128):
    total.scatter(y[0], device.zeros(count, np.int32), x.reshape(-1)[:count])
total.scatter(y, device.zeros(128, np.uint8), x)
# A GPU runs the loops of the cpu for large elements.
for device in (device, unigpu.device("cpu")):
    x, y = (device.zeros((128, 128), np.float32) for _ in range(2))
    index = device.zeros(128, np.int64)
    total.apply(y[:, 1:], x[:, 1:])
    total.reduce(x, axis=0)
    total.scan(x)
    total.reduce_segments(x, index)
    total.scatter(y, index, x, deterministic=True)
device.synchronize()
"""


def has_rocm():
    try:
        compiler_for(AMD[0]).identity()
    except unigpu.UnavailableError:
        return False
    return True


TARGETS = NVIDIA + AMD * has_rocm()


def programs_of(workload, tmp_path_factory):
    path = tmp_path_factory.mktemp("programs") / "programs.pickle"
    subprocess.run([sys.executable, "-c", COLLECTOR.format(workload), path], check=True)
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def reduction_programs(tmp_path_factory):
    return programs_of(REDUCTIONS, tmp_path_factory)


@pytest.fixture(scope="module")
def conformance_programs(tmp_path_factory):
    arguments = ["-q", "--unigpu-backends=cpu", *(str(CONFORMANCE / t) for t in GENERATING_TESTS)]
    seen = programs_of(f"pytest.main({arguments!r})", tmp_path_factory)
    generated = [program for program in seen if Path(program.name).name in NEED_GENERATED_CODE]
    assert {Path(program.name).name for program in generated} == set(NEED_GENERATED_CODE)
    paths = [path for path in CONFORMANCE.rglob("*") if path.suffix in (".cu", ".hip")]
    return generated + [make_program(p) for p in paths if p.name not in NEED_GENERATED_CODE]


def checked_kernels(program, target):
    """The program's kernels, once their offsets and sizes have been compared with the image's."""
    binary, _ = build(program, target)
    recorded = compiler_for(target).inspect(binary.image).kernels
    kernels = binary._catalog.kernels
    for name, entry in kernels.items():
        assert layout(entry.parameters()) == recorded[entry.symbol], name
    assert len(kernels) == len(recorded) or binary._catalog.overloaded
    return list(kernels)


@pytest.mark.parametrize("target", TARGETS)
def test_the_reduction_kernels(reduction_programs, target, nvrtc):
    compiled = [checked_kernels(program, target) for program in reduction_programs]
    assert len(compiled[0]) == 12
    text = "".join(kernel_headers().values())
    shipped = set(re.findall(r"__global__[^{;]*?(\w+_kernel)\(", text))
    assert len(shipped) == text.count("__global__")
    templates = {template_of(name).rpartition("::")[2] for names in compiled for name in names}
    assert templates == shipped - ON_CPU_ONLY


@pytest.mark.parametrize("target", [t for t in TARGETS if t in (NVIDIA[0], AMD[-1])])
def test_the_conformance_suites_kernels(conformance_programs, target, nvrtc):
    assert sum(len(checked_kernels(program, target)) for program in conformance_programs) > 50
