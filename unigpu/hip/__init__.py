"""The backend for AMD GPUs, on hip-python and hipRTC."""
