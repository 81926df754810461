"""Ranges reach a listener through NVIDIA's own NVTX library, and a stand-in for rocTX."""

import os
import subprocess
from pathlib import Path

import pytest

import unigpu
from unigpu._runtime import profiling
from unigpu.testing.conformance.support import run_python

PROGRAM = """
    import contextlib, unigpu

    @unigpu.profiler_range("inner é\\0")
    def fail():
        raise KeyError

    with unigpu.profiler_range("outer"), contextlib.suppress(KeyError):
        print(unigpu.device().full(3, 7, "int32").to_numpy(), flush=True)
        fail()
"""
HEARD = ["push outer", "[7 7 7]", "push inner é\\0", "pop", "pop"]


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    library = tmp_path_factory.mktemp("rocm") / "lib" / "libroctx64.so.4"
    library.parent.mkdir()
    source = Path(__file__).with_name("listener.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def test_nvtx_passes_ranges_to_an_attached_profiler(unigpu_device, listener):
    if profiling._load("nvtx", profiling._NVTX) is None:
        needed = os.environ.get("CI") or unigpu_device.backend == "cuda"
        (pytest.fail if needed else pytest.skip)("needs NVTX: pip install nvidia-nvtx")
    result = run_python(PROGRAM, env=os.environ | {"NVTX_INJECTION64_PATH": str(listener)})
    assert (result.stdout.splitlines(), result.stderr) == (HEARD, "")


def test_roctx_is_found_under_rocm_path(project, listener):
    printed = project.script(PROGRAM, UNIGPU_BACKEND="cpu", ROCM_PATH=str(listener.parents[1]))
    assert printed.splitlines() == HEARD


def test_an_attached_profiler_with_no_nvtx_library_warns(monkeypatch):
    monkeypatch.setenv("NVTX_INJECTION64_PATH", "profiler.so")
    monkeypatch.setattr(profiling, "_NVTX", profiling._NVTX._replace(names=("no-such-library.so",)))
    monkeypatch.setattr(profiling, "_tracers", profiling._tracers.__wrapped__)
    span = unigpu.profiler_range("unheard")
    with pytest.warns(UserWarning, match="pip install nvidia-nvtx"), span:
        pass


def test_a_range_needs_a_name():
    with pytest.raises(TypeError, match="must be a str, not function"):
        unigpu.profiler_range(lambda: None)
