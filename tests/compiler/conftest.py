"""Fixtures for the tests of the compiler layer."""

import os

import numpy as np
import pytest

import unigpu
from unigpu._compiler import cache
from unigpu.backend.registry import compiler_for


@pytest.fixture(scope="session")
def cpu():
    return unigpu.device("cpu")


@pytest.fixture(scope="session")
def nvrtc():
    """A target of the quickest compiler, for tests that need not run what they compile."""
    try:
        compiler_for("cuda:sm_90").identity()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
    return "cuda:sm_90"


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """A cold cache, whose folder does not exist yet."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("UNIGPU_CACHE_DIR", str(folder))
    monkeypatch.setattr(cache, "_in_memory", {})
    return folder


@pytest.fixture
def compiles(nvrtc, cache_folder, monkeypatch):
    """The requests that reach NVRTC, from a cold cache."""
    compiler, requests = compiler_for(nvrtc), []
    original = compiler.compile
    monkeypatch.setattr(compiler, "compile", lambda r: requests.append(r) or original(r))
    return requests


@pytest.fixture(
    params=["hip:gfx90a"] if "SIMULATED_AMD_TARGET" in os.environ else ["cpu", "cuda:sm_90"]
)
def target(request):
    """Each kind of compiler: hipRTC under tests/simulated_amd/run, and else the other two."""
    try:
        compiler_for(request.param).identity()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def write(tmp_path):
    """Writes files into a new folder, and gives the path of the last."""

    def write(files):
        for name, contents in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture(scope="session")
def value_of():
    """What a module's kernel stores through its one parameter."""

    def value_of(module, name="k", dtype=np.int32):
        out = module.device.zeros(1, dtype)
        module[name](out, grid=1, block=1)
        return out.item()

    return value_of
