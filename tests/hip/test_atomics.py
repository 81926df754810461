"""Atomics on memory beyond the bus, where most of AMD's instructions do nothing."""

import os
import pickle
import signal

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import pattern, run_python

pytestmark = pytest.mark.skipif(
    "SIMULATED_AMD_TARGET" not in os.environ, reason="needs tests/simulated_amd/run"
)
# The chips that load and store where PCIe has no atomic operation.
EMULATES = os.environ.get("SIMULATED_AMD_TARGET", "").startswith(("gfx94", "gfx95", "gfx12"))
ADDS_FLOATS = os.environ.get("SIMULATED_AMD_TARGET", "").startswith(("gfx90a", "gfx11"))

RAW_OR = "__hip_atomic_fetch_or(p, 2, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)"
MEMORY = {
    "own": "device.zeros(1, 'i4')",
    "pinned": "device.zeros(1, 'i4', kind='pinned')",
    "managed": "device.zeros(1, 'i4', kind='managed')",
    "registered": "stack.enter_context(device.pin(np.zeros(1, 'i4')))",
    "peer": "other.zeros(1, 'i4')",
}


def run_planted(statement, memory, **options):
    source = f"#include <hip/hip_runtime.h>\n__global__ void planted(int* p) {{ {statement}; }}"
    return run_python(f"""
        import contextlib, numpy as np, unigpu
        (other, device), stack = unigpu.devices("hip"), contextlib.ExitStack()
        cell = {MEMORY[memory]}
        other.synchronize()
        device.compile({source!r}, **{options})["planted"](cell, grid=1, block=1)
        device.synchronize()
        print(device.asarray(cell).to_numpy()[0])
    """)


def assert_refused(result, complaint):
    assert result.returncode == -signal.SIGABRT, result.stderr
    assert "planted" in result.stderr
    assert complaint in result.stderr


@pytest.mark.parametrize("memory", MEMORY)
def test_the_simulation_refuses_an_instruction_that_would_do_nothing(memory):
    result = run_planted(RAW_OR, memory)
    if memory == "own" or EMULATES:
        assert result.stdout == "2\n", result.stderr
    else:
        assert_refused(result, f"atomic or on {'peer' if memory == 'peer' else 'host'} memory")


@pytest.mark.skipif(not ADDS_FLOATS, reason="the chip has no float addition that fails there")
@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("unsafeAtomicAdd", {"options": ["-munsafe-fp-atomics"]}),
        ("atomicAdd", {"options": ["-munsafe-fp-atomics"]}),
        ("atomicAdd", {"defines": {"UNIGPU_DEVICE_MEMORY_ATOMICS": 1}}),
    ],
)
def test_the_simulation_refuses_a_broken_promise(function, options):
    result = run_planted(f"{function}((float*)p, 1.0f)", "pinned", **options)
    assert_refused(result, "atomic fadd on host memory")


def test_a_modules_variables_are_the_devices_own_memory():
    result = run_planted(
        f"static __device__ int cells[4]; int* out = p; p = cells + *p; {RAW_OR}; *out = *p", "own"
    )
    assert result.stdout == "2\n", result.stderr


@pytest.mark.parametrize("function", ["atomicMax", "atomicXor", "atomicMax_system"])
def test_the_header_reaches_a_peers_memory(function):
    assert run_planted(f"{function}(p, 2)", "peer").stdout == "2\n"


@pytest.mark.parametrize(("name", "dtype"), [("max", "i4"), ("sum", "f4")])
def test_reductions_reach_a_peers_memory_from_another_process(name, dtype):
    """It has the kind, the device and the layout of the importer's own, which is updated first."""
    start, values = pattern(64, dtype), pattern(64, dtype, seed=1)
    exported = unigpu.device("hip:0").asarray(start)
    result = run_python(f"""
        import pickle, numpy as np, unigpu
        device = unigpu.device("hip:1")
        imported = device.import_ipc(pickle.loads({pickle.dumps(exported.export_ipc())!r}))
        op = unigpu.reduction({name!r}, {dtype!r})
        values, index = device.asarray(np.array({values.tolist()}, {dtype!r})), np.arange(64)
        for bins in (device.zeros(64, {dtype!r}), imported):
            op.apply(bins, values, exclusive=False)
            op.scatter(bins, device.asarray(index[::-1]), values)
        device.synchronize()
    """)
    assert result.returncode == 0, result.stderr
    ufunc = {"max": np.maximum, "sum": np.add}[name]
    np.testing.assert_array_equal(exported.to_numpy(), ufunc(ufunc(start, values), values[::-1]))
