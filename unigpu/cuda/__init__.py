"""The backend for NVIDIA GPUs, on cuda-python's driver API and NVRTC."""

from unigpu.backend import Backend
from unigpu.cuda.plugin import CudaBackend

backend: Backend = CudaBackend()

__all__ = ["backend"]
