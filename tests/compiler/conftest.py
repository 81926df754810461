"""Fixtures for the tests of the compiler layer."""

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
