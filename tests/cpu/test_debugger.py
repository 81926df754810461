"""The real gdb, on a kernel."""

import re
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")

KERNEL = """__device__ int twice(int value) {
  int doubled = 2 * value;
  return doubled;
}
__global__ void store(int* out, int shift) {
  __syncthreads();
  int index = threadIdx.x + shift;
  out[index] = twice(index);
}"""
SCRIPT = """
import sys, pathlib, numpy as np, unigpu
path = pathlib.Path(sys.argv[1])
plain, checked = unigpu.device("cpu"), unigpu.device("cpu+check")
plain.compile("__global__ void other() {}")
store = plain.compile(path, options=["-G"])["store"]
store(plain.zeros(16, np.int32), 3, grid=1, block=8)
plain.synchronize()
store(None, 0, grid=1, block=8)
try:
    plain.synchronize()
except unigpu.KernelError:
    print("the fault was raised", flush=True)
checked.compile(path, options=["-G"])["store"](checked.zeros(8, np.int32), 1, grid=1, block=8)
try:
    checked.synchronize()
except unigpu.CheckError:
    print("the finding was raised", flush=True)
"""
# Each command, and what it must print.
SESSION = [
    ("set breakpoint pending on", ""),
    ("tbreak store.cu:3 if threadIdx.x == 5", ""),
    ("run", r"twice \(value=8\) at \S*store.cu:3\s+3\s+return doubled;"),
    ("print doubled", "= 16"),
    ("print threadIdx", "x = 5, y = 0, z = 0"),
    ("backtrace 2", r"#1 .* store \(out=\w+, shift=3\) at \S*store.cu:8"),
    ("continue", r"SIGSEGV[\s\S]*store \(out=0x0, shift=0\) at \S*store.cu:8"),
    ("break unigpu_on_failure", ""),
    ("continue", r"the fault was raised[\s\S]*unigpu_on_failure"),
    ("frame function store", r"store.cu:8"),
    ("print threadIdx.x", "= 7"),
    ("continue", r"the finding was raised[\s\S]*exited normally"),
]


def test_breakpoints_locals_a_backtrace_a_fault_and_a_finding(tmp_path):
    (tmp_path / "store.cu").write_text(KERNEL)
    commands = [word for command, _ in SESSION for word in ("-ex", command, "-ex", "echo @@@\\n")]
    program = [sys.executable, "-c", SCRIPT, tmp_path / "store.cu"]
    output = subprocess.run(
        [
            "gdb",
            "-nx",
            "-batch",
            "-iex",
            "set debuginfod enabled off",
            *commands,
            "--args",
            *program,
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    ).stdout
    if "ptrace: Operation not permitted" in output:
        pytest.skip("this machine does not let gdb trace a process")
    for (command, wanted), answer in zip(SESSION, output.split("@@@"), strict=False):
        assert re.search(wanted, answer), f"{command}:\n{output}"
    assert output.count("@@@") == len(SESSION), output
