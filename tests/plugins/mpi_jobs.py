"""Starts ranks on this machine, under a time limit."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

TIMEOUT_SECONDS = 200
CHECKS = Path(__file__).parents[1] / "mpi" / "rank_checks.py"


def _mpi_files():
    """mpiexec, and the library that belongs to it if that is the wheel's."""
    try:
        files = {file.name: str(file.locate().resolve()) for file in metadata.files("mpich")}
    except metadata.PackageNotFoundError:
        return shutil.which("mpiexec"), None
    return files["mpiexec.hydra"], files["libmpi.so.12"]


def run_ranks(count, *arguments, **environment):
    """What the ranks of a Python program print. `-m mpi4py` ends them all if one raises."""
    mpiexec, library = _mpi_files()
    if mpiexec is None or find_spec("mpi4py") is None:
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("needs mpi4py and mpiexec: pip install mpi4py mpich")
    settings = {"MPIEXEC_TIMEOUT": str(TIMEOUT_SECONDS)}
    if library is not None:
        # Shared memory and the loopback interface are all that ranks on one machine need.
        settings |= {"MPI4PY_LIBMPI": library, "UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}
    result = subprocess.run(
        [mpiexec, "-n", str(count), sys.executable, "-m", "mpi4py", *map(str, arguments)],
        env=os.environ | settings | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS + 10,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_checks(*specs):
    """Runs rank_checks.py with one rank on each spec, and gives the devices that they used."""
    *_, last_line = run_ranks(len(specs), CHECKS, *specs).splitlines()
    verdict, *devices = last_line.split()
    assert verdict == "passed"
    return devices
