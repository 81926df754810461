"""mpi4py and the MPI under it: whether it is there, and what it can be given."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import TYPE_CHECKING, Any

from unigpu.backend.errors import UnavailableError

if TYPE_CHECKING:
    from unigpu._runtime.device import Device

# What Open MPI and MPICH call the question of whether they take a backend's device pointers.
_GPU_QUERIES = {
    "cuda": ("MPIX_Query_cuda_support",),
    "hip": ("MPIX_Query_rocm_support", "MPIX_Query_hip_support"),
}


def mpi_reaches(device: Device) -> bool:
    """Whether MPI can be given pointers to the device's own memory."""
    return not device._context.gpu_dlpack_type or _is_gpu_aware(device.backend)


@functools.cache
def _is_gpu_aware(backend: str) -> bool:
    if backend not in _GPU_QUERIES:
        return False
    if "CRAY MPICH" in mpi().Get_library_version():
        return os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1"
    library = ctypes.CDLL(mpi().__file__)  # Its look-ups go on to the MPI that it links to.
    queries = [getattr(library, name, None) for name in _GPU_QUERIES[backend]]
    return any(query() == 1 for query in queries if query is not None)


def private_duplicate(comm: Any) -> Any:
    """A duplicate that lives as long as `comm`, so that our messages never meet the program's."""
    duplicate = comm.Get_attr(_duplicate_key())
    if duplicate is None:
        duplicate = comm.Dup()
        comm.Set_attr(_duplicate_key(), duplicate)
    return duplicate


@functools.cache
def _duplicate_key() -> Any:
    return mpi().Comm.Create_keyval(delete_fn=lambda comm, key, duplicate: duplicate.Free())


def check_communicator(comm: Any) -> None:
    if not isinstance(comm, mpi().Comm):
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    if comm == mpi().COMM_NULL or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator that this rank belongs to")


@functools.cache
def mpi() -> Any:
    """Importing it starts MPI, which importing this module must not."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(
            f"mpi4py does not import ({error}). Run `pip install mpi4py`, and load your "
            "cluster's MPI module or run `pip install mpich`."
        ) from error
    return MPI
