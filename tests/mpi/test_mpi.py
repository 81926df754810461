"""`unigpu.mpi`. The checks themselves are in rank_checks.py."""

import pytest
from mpi_jobs import run_checks

import unigpu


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


def test_importing_starts_no_mpi_and_a_missing_one_names_the_fix(project):
    source = """
        import sys, unigpu.mpi
        print("mpi4py" in sys.modules)
        sys.modules["mpi4py"] = None
        try:
            unigpu.mpi.local_device(None)
        except unigpu.UnavailableError as error:
            print("unigpu[mpi]" in str(error))
    """
    assert project.script(source) == "False\nTrue\n"
