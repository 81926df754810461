"""The exceptions of `cupy.cuda`."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from unigpu.cupy._device import device

INVALID_VALUE, INVALID_DEVICE, INVALID_HANDLE = 1, 101, 400


class _StatusError(RuntimeError):
    _messages: ClassVar[dict[int, str]]

    def __init__(self, status: int, cause: str = "") -> None:
        self.status, self._cause = status, cause
        message = self._messages.get(status, f"CUDA's error {status}")
        if device().backend == "hip":
            message = re.sub(
                r"^CUDA_ERROR_(\w+)", lambda name: "cudaError" + name[1].title(), message
            )
            message = message.replace("cudaError", "hipError").replace("_", "")
        super().__init__(f"{message} ({cause})" if cause else message)

    def __reduce__(self) -> Any:
        return type(self), (self.status, self._cause)


class CUDARuntimeError(_StatusError):
    _messages: ClassVar = {
        INVALID_VALUE: "cudaErrorInvalidValue: invalid argument",
        2: "cudaErrorMemoryAllocation: out of memory",
        20: "cudaErrorInvalidChannelDescriptor: invalid channel descriptor",
        26: "cudaErrorInvalidFilterSetting: linear filtering not supported for non-float type",
        INVALID_DEVICE: "cudaErrorInvalidDevice: invalid device ordinal",
        INVALID_HANDLE: "cudaErrorInvalidResourceHandle: invalid resource handle",
    }


class CUDADriverError(_StatusError):
    _messages: ClassVar = {
        INVALID_VALUE: "CUDA_ERROR_INVALID_VALUE: invalid argument",
        200: "CUDA_ERROR_INVALID_IMAGE: device kernel image is invalid",
        209: "CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available for execution",
        301: "CUDA_ERROR_FILE_NOT_FOUND: file not found",
        500: "CUDA_ERROR_NOT_FOUND: named symbol not found",
    }


class OutOfMemoryError(MemoryError):
    def __init__(self, size: int, total: int, limit: int = 0) -> None:
        self._numbers = size, total, limit
        cap = f", limit set to: {limit:,} bytes" if limit else ""
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes{cap})."
        )

    def __reduce__(self) -> Any:
        return type(self), self._numbers
