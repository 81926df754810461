"""`unigpu.mpi`. The checks themselves are in rank_checks.py."""

import subprocess
from types import SimpleNamespace

import pytest
from mpi_jobs import run_checks

import unigpu
from unigpu.mpi import _library


def test_five_ranks_on_the_cpu_variants(unigpu_device):
    if not unigpu_device.supports("host_loops"):
        pytest.skip("runs once, in the column cpu")
    devices = run_checks("cpu", "cpu+check", "cpu", "cpu+warp64", "cpu")
    assert devices == ["cpu:0", "cpu:0+check", "cpu:0", "cpu:0+warp64", "cpu:0"]


def test_gpu_ranks_beside_a_cpu_rank(unigpu_device):
    gpu = unigpu_device.backend
    if gpu == "cpu":
        pytest.skip("runs in the column of each GPU backend")
    second = 1 % unigpu.probe()[gpu].device_count
    assert run_checks(gpu, "cpu", gpu) == [f"{gpu}:0", "cpu:0", f"{gpu}:{second}"]


def test_mpi_itself_says_whether_it_is_gpu_aware(tmp_path, monkeypatch):
    source, library = tmp_path / "mpi.c", tmp_path / "mpi.so"
    source.write_text(
        "int MPIX_Query_cuda_support() { return 0; } int MPIX_Query_hip_support() { return 1; }"
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    mpi = SimpleNamespace(__file__=str(library), Get_library_version=lambda: "MPICH")
    monkeypatch.setattr(_library, "mpi", lambda: mpi)
    is_aware = _library._is_gpu_aware.__wrapped__
    assert [is_aware(backend) for backend in ("cuda", "hip", "toy")] == [False, True, False]
    mpi.Get_library_version = lambda: "MPI VERSION : CRAY MPICH version 8.1"
    for setting in ("0", "1"):
        monkeypatch.setenv("MPICH_GPU_SUPPORT_ENABLED", setting)
        assert is_aware("hip") == (setting == "1")


def test_importing_starts_no_mpi_and_a_missing_one_names_the_fix(project):
    source = """
        import sys, unigpu.mpi
        print("mpi4py" in sys.modules)
        sys.modules["mpi4py"] = None
        try:
            unigpu.mpi.local_device(None)
        except unigpu.UnavailableError as error:
            print("pip install mpi4py" in str(error))
    """
    assert project.script(source) == "False\nTrue\n"
