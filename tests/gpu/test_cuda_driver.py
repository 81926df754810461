"""What only NVIDIA's driver has: contexts, the PTX assembler, and faults that can be survived."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import unigpu
from unigpu.backend import registry
from unigpu.backend.errors import CompileError

PTX = """.version 7.0
.target sm_52
.address_size 64
.visible .entry kernel()
{
    .reg .b64 %address;
    BODY
    ret;
}
"""

# Each program runs in a process of its own, because contexts and faults belong to a process.
PRELUDE = f"""
import ctypes, sys, threading
import pytest
from cuda.bindings import driver as cu
from unigpu.backend import registry
from unigpu.backend.errors import *

def ok(result):
    assert result[0] == 0, result[0]
    return result[-1]

def current():
    return int(ok(cu.cuCtxGetCurrent()))

def create_context():
    ok(cu.cuInit(0))
    parameters = [None] if cu.CUDA_VERSION >= 13000 else []
    return int(ok(cu.cuCtxCreate(*parameters, 0, 0)))

def open_driver():
    return registry.load_backend("cuda").open(0, frozenset())

def launch(driver, body):
    module = driver.load_module({PTX!r}.replace("BODY", body).encode())
    driver.launch(driver.get_function(module, "kernel").handle, (1, 1, 1), (1, 1, 1), 0, 0, 0)

def owner(address):
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT
    return int(ok(cu.cuPointerGetAttribute(attribute, address)))
"""


@pytest.fixture(scope="module", autouse=True)
def _needs_a_gpu():
    probe = registry.probe_backend("cuda")
    if probe.state == "absent":
        pytest.skip(probe.reason)


@pytest.fixture(scope="module")
def driver():
    return registry.load_backend("cuda").open(0, frozenset())


def run(program, **environment):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(program)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_primary_context_is_used_and_never_left_current():
    run("""
        driver = open_driver()
        address = driver.allocate(4, "device")
        assert current() == 0
        assert owner(address) == int(ok(cu.cuDevicePrimaryCtxRetain(0)))

        foreign = create_context()
        launch(driver, "")
        assert owner(driver.allocate(4, "device")) == owner(address) != foreign
        with pytest.raises(OutOfMemoryError):
            driver.allocate(1 << 50, "device")
        assert current() == foreign
    """)


def test_a_current_context_is_adopted_and_no_other_is_made():
    run("""
        foreign = create_context()
        driver = open_driver()
        addresses = []
        thread = threading.Thread(target=lambda: addresses.append(driver.allocate(4, "device")))
        thread.start()
        thread.join()
        assert owner(addresses[0]) == foreign == current()
        assert not ok(cu.cuDevicePrimaryCtxGetState(0))
    """)


def test_an_adopted_primary_context_outlives_its_first_user():
    run("""
        ok(cu.cuInit(0))
        ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
        driver = open_driver()
        address = driver.allocate(4, "device")
        ok(cu.cuDevicePrimaryCtxRelease(0))
        driver.set_bytes(address, 1, 4, 0)
        driver.synchronize()
    """)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("mov.b64 %address, 64; st.global.u64 [%address], %address;", "invalid address"),
        ("trap;", "trapped"),
    ],
)
def test_a_fault_is_reported_once_and_loses_the_device(body, cause):
    run(f"""
        driver = open_driver()
        address, event = driver.allocate(4, "device"), driver.create_event(False)
        launch(driver, {body!r})
        driver.free(address, "device")  # It waits, and so is the first to hear of the fault.
        with pytest.raises(KernelError, match={cause!r}):
            driver.synchronize()
        for call in (driver.synchronize, driver.memory_info, lambda: driver.event_done(event)):
            with pytest.raises(DeviceLostError, match={cause!r}):
                call()
        driver.destroy_event(event)
        assert current() == 0
    """)


def test_printf_appears_once_an_event_is_seen_to_be_done():
    output = run("""
        import unigpu
        device = unigpu.device("cuda")
        module = device.compile(r'__global__ void greet() { printf("kernel\\n"); }')
        module["greet"](grid=1, block=1)
        device.default_stream.synchronize()
        ctypes.CDLL(None).fflush(None)
        print("host", flush=True)
    """)
    assert output == "kernel\nhost\n"


def test_hidden_gpus_are_absent():
    output = run('print(registry.probe_backend("cuda"))', CUDA_VISIBLE_DEVICES="")
    assert "state='absent'" in output
    assert "CUDA_VISIBLE_DEVICES=''" in output


def test_a_gpu_can_be_named_by_its_uuid():
    uuid = run("""
        import uuid
        ok(cu.cuInit(0))
        print(uuid.UUID(bytes=ok(cu.cuDeviceGetUuid(0)).bytes))
    """)
    output = run(
        'print(registry.probe_backend("cuda"))', CUDA_VISIBLE_DEVICES=f"GPU-{uuid.strip()}"
    )
    assert "device_count=1," in output


def test_invalid_ptx_shows_the_log_and_the_line():
    with pytest.raises(CompileError) as caught:
        unigpu.device("cuda").load(PTX.replace("BODY", "mov.b64 %address, %nowhere;").encode())
    assert "%nowhere" in caught.value.log
    assert "mov.b64 %address, %nowhere;" in str(caught.value)


def test_ptx_newer_than_the_driver_shows_both_versions(driver):
    with pytest.raises(CompileError, match=r"(?s)driver is for CUDA 1\d\.\d.*99\.0"):
        driver.load_module(PTX.replace("BODY", "").replace("7.0", "99.0").encode())


def test_parameter_layout(driver):
    ptx = PTX.replace("BODY", "").replace("kernel()", "kernel(.param .u32 a, .param .u64 b)")
    module = driver.load_module(ptx.encode())
    assert driver.parameter_layout(driver.get_function(module, "kernel").handle) == ((0, 4), (8, 8))
    driver.unload_module(module)


def test_an_image_for_another_gpu_is_refused(driver):
    other = "cuda:sm_90" if driver.info.target.startswith("cuda:sm_8") else "cuda:sm_80"
    binary = unigpu.compile(Path(__file__).with_name("driver_kernels.cu"), target=other)
    with pytest.raises(CompileError, match=driver.info.target):
        driver.load_module(binary.image)
