"""A kernel's fault is one KernelError, and the device and the interpreter live on."""

import signal
from pathlib import Path

import numpy as np
import pytest

import unigpu

FAULTS = Path(__file__).parent / "kernels" / "faults.cu"
PREAMBLE = f"""
import ctypes, faulthandler, os, pathlib, resource, numpy as np, unigpu
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
dev = unigpu.device("cpu")
module = dev.compile(pathlib.Path({str(FAULTS)!r}))
out = dev.zeros(32, np.int32)
def fault():
    module["faults::commit"](1, out, grid=4, block=32)
    try:
        dev.synchronize()
    except unigpu.KernelError:
        print("caught", flush=True)
"""


@pytest.fixture
def device():
    return unigpu.device("cpu")


@pytest.fixture(scope="module")
def module():
    return unigpu.device("cpu").compile(FAULTS)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (1, "illegal memory access at address 0x8"),
        (2, r"thread \(5, 0, 0\): trap"),
        (3, r"thread \(5, 0, 0\): assertion `kind != 3` failed at \S*faults.cu:16"),
        (4, "stack overflow"),
        (5, "illegal memory access at address 0x5"),
        (6, "trap"),
        (7, "bad warp mask: 0xffffffff names lane 0, which waits at a barrier"),
    ],
)
def test_fault_is_raised_once_and_the_device_lives(device, build, kind, message):
    commit, out = build("cpu", "faults.cu")["faults::commit"], device.zeros(32, np.int32)
    for _ in range(3):
        commit(kind, out, grid=4, block=32)
        with pytest.raises(unigpu.KernelError, match=message) as caught:
            device.synchronize()
        assert str(caught.value).startswith("kernel faults::commit, block (2, 0, 0)")
        assert not isinstance(caught.value, unigpu.CheckError)
    out.fill(0)
    commit(0, out, grid=4, block=32)
    np.testing.assert_array_equal(out.to_numpy(), np.arange(32))


def test_fault_reaches_the_streams_that_waited_and_no_other(device, module):
    faulty, follower, other = (device.create_stream() for _ in range(3))
    before = faulty.record()
    module["faults::commit"](1, device.empty(32, np.int32), grid=4, block=32, stream=faulty)
    follower.wait(faulty)
    other.synchronize()
    before.synchronize()
    with pytest.raises(unigpu.KernelError):
        follower.synchronize()
    device.synchronize()


def test_fault_ends_the_blocks_that_spin_on_it(device, module):
    module["dies_holding_a_lock"](device.zeros(1, np.int32), grid=64, block=4)
    with pytest.raises(unigpu.KernelError, match="trap"):
        device.synchronize()


def test_long_overrun_ends_at_a_guard(project):
    script = """
module["runs_off_the_end"](out, 1, grid=1, block=1)
try:
    dev.synchronize()
except unigpu.KernelError:
    print(dev.asarray(np.arange(4)).to_numpy().sum())
"""
    assert project.script(PREAMBLE + script) == "6\n"


@pytest.mark.parametrize(
    "steps",
    [
        "faulthandler.enable(); fault(); fault()",
        "fault(); faulthandler.enable(); fault()",
        "fault(); faulthandler.enable(); faulthandler.disable(); faulthandler.enable(); fault()",
        "faulthandler.enable(); fault(); faulthandler.disable(); fault()",
    ],
)
def test_a_crash_of_the_host_still_reaches_faulthandler(project, steps):
    result = project.python("-c", f"{PREAMBLE}\n{steps}\nctypes.string_at(8)")
    assert result.stdout == "caught\n" * 2
    assert result.returncode == -signal.SIGSEGV
    assert result.stderr.count("Segmentation fault") == ("disable(); fault()" not in steps)


def test_forked_child_opens_a_device_of_its_own_while_the_parent_runs(project):
    script = """
stop = dev.zeros(2, np.int32, kind="pinned")
flags = np.asarray(stop)
module["counts_until_told"](stop, dev.zeros(2, np.uint64), 1, grid=1, block=1)
if os.fork() == 0:
    dev = unigpu.device("cpu")
    module, out = dev.compile(pathlib.Path(FAULTS)), dev.zeros(32, np.int32)
    fault()
    print(unigpu.device("cpu+check").full(3, 2, np.int32).to_numpy().sum(), flush=True)
    os._exit(0)
print(os.wait()[1], dev.default_stream.is_done)
flags[0] = 1
dev.synchronize()
"""
    output = project.script(f"FAULTS = {str(FAULTS)!r}\n{PREAMBLE}{script}")
    assert output == "caught\n6\n0 False\n"
