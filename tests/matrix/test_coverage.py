"""`unigpu matrix --kernel-coverage`."""

import re

import pytest

# Each line that is marked must be listed, as one that ran (+) or did not (-).
KERNELS = """
__device__ __forceinline__ int helper(int x) {
  if (x > 100)  // +
    return x * 3;  // -
  return x + 1;  // +
}
__global__ void used(int* out) {
  int t = threadIdx.x;  // +
  __syncthreads();  // +
  if (warpSize + *out == 64) {
    out[1] = 64;  // +
  } else if (*out == 0) {
    out[1] = helper(t);  // +
  } else {
    atomicAdd(out, 7);  // -
    return;
  }
  for (int i = 0; i < *out; ++i) {  // +
    out[2] += i;  // -
  }
  switch (t) {
    case 0:
      out[3] = LANES;  // +
      break;
    case 5:
      out[3] = 5;  // -
  }
}
__global__ void unused(int* out) {
  *out = 1;  // -
}
__global__ void before_a_crash(int* out) {
  *out = 2;  // +
}
"""
TESTS = """
import os, pathlib, numpy as np, unigpu

def run(device, name):
    module = device.compile(pathlib.Path("k.cu"), defines={{"LANES": "{lanes}"}})
    module[name](out := device.zeros(4, np.int32), grid=1, block=1)
    return unigpu.reduction("sum", np.int32).reduce(out).item()

def test_used(unigpu_device):
    assert run(unigpu_device, "used") > 1

def test_crash(unigpu_device):
    run(unigpu_device, "before_a_crash")
    os._exit(3)
"""


@pytest.mark.parametrize("lanes", ["1", "__popcll(__activemask())"])
def test_lines_are_merged_over_columns_and_survive_a_crash(project, lanes):
    (project.folder / "k.cu").write_text(KERNELS)
    (project.folder / "test_k.py").write_text(TESTS.format(lanes=lanes))
    flags = ["--backends=cpu,cpu+warp64", "--kernel-coverage=out/k.info", "--html=k.html"]
    result = project.python("-m", "unigpu", "matrix", *flags, "test_k.py")
    assert result.returncode == 1, result.stderr

    saved = (project.folder / "out/k.info").read_text()
    assert re.findall(r"SF:(.*)", saved) == [str((project.folder / "k.cu").resolve())]
    counts = {int(line): int(count) for line, count in re.findall(r"DA:(\d+),(\d+)", saved)}
    marks = {n: line[-1] for n, line in enumerate(KERNELS.split("\n"), 1) if "//" in line}
    assert {n: "-+"[counts[n]] for n in marks if n in counts} == marks
    assert f"LF:{len(counts)}\nLH:{sum(counts.values())}\nend_of_record" in saved
    summary = rf"{sum(counts.values())} of {len(counts)} +k.cu, not 4, 15"
    assert re.search(summary, result.stdout)
    assert re.search(summary, (project.folder / "k.html").read_text())
