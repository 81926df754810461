"""A fault on CUDA ends the context, so each case has a process of its own."""

import os

import pytest

from unigpu.testing.conformance.support import run_python

PROGRAM = '''
import gc
import numpy as np, unigpu

dev = unigpu.device()
module = dev.compile("""
    #include <assert.h>
    __global__ void bad_address(int* out) { out[1LL << 44] = 1; }
    __global__ void failed_assert(int* out) { assert(*out == 1); }
""")
stream, array = dev.create_stream(), dev.asarray(np.zeros(4, np.int32))
kernel = module[KERNEL]
kernel(array, grid=1, block=1, stream=stream)

def attempt(call):
    try:
        call()
    except unigpu.Error as error:
        print(type(error).__name__)

attempt(WAIT)
attempt(stream.synchronize)
attempt(dev.synchronize)
attempt(array.to_numpy)
attempt(lambda: dev.zeros(4, np.int32))
attempt(lambda: kernel(array, grid=1, block=1))
stream.close()
array.close()
del module, kernel
gc.collect()
'''


@pytest.mark.parametrize(
    ("kernel", "wait"),
    [
        ("bad_address", "stream.synchronize"),
        ("bad_address", "dev.synchronize"),
        ("failed_assert", "array.to_numpy"),
    ],
)
def test_one_kernel_error_then_device_lost_then_a_clean_exit(cuda, kernel, wait):
    source = PROGRAM.replace("KERNEL", repr(kernel)).replace("WAIT", wait)
    result = run_python(source, env=os.environ | {"UNIGPU_BACKEND": "cuda"})
    assert result.stdout.split() == ["KernelError", *["DeviceLostError"] * 5], result.stderr
    assert result.returncode == 0
    assert "Traceback" not in result.stderr
