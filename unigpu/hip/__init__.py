"""The backend for AMD GPUs, on hip-python and hipRTC."""

from unigpu.backend import Backend
from unigpu.hip.plugin import HipBackend

backend: Backend = HipBackend()

__all__ = ["backend"]
