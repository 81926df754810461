"""The backend that compiles kernels with the host's C++ compiler and runs them on its cores."""

from unigpu.backend import Backend
from unigpu.cpu.plugin import CpuBackend

backend: Backend = CpuBackend()

__all__ = ["backend"]
