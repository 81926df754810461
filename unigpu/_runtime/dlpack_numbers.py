"""DLPack's numbers for devices and streams, by which the runtime also tells vendors apart."""

from __future__ import annotations

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
HOST_TYPES = (CPU, CUDA_HOST, ROCM_HOST)
BACKENDS = {
    CPU: "cpu",
    **dict.fromkeys((CUDA, CUDA_HOST, CUDA_MANAGED), "cuda"),
    **dict.fromkeys((ROCM, ROCM_HOST), "hip"),
}

NO_ORDERING, CUDA_LEGACY_STREAM, CUDA_PER_THREAD_STREAM = -1, 1, 2


def stream_number(device_type: int, handle: int) -> int:
    """How a consumer names one of its streams."""
    return CUDA_LEGACY_STREAM if handle == 0 and device_type == CUDA else handle


def stream_handle(device_type: int, number: int | None, default: int) -> int:
    """The stream that a consumer named."""
    if number is None or number == (CUDA_LEGACY_STREAM if device_type == CUDA else 0):
        return default
    illegal = {CUDA: (0,), ROCM: (1, 2)}.get(device_type, ())
    if not 0 <= number < 2**64 or number in illegal:
        raise ValueError(f"DLPack does not allow stream={number} for this device")
    return number
