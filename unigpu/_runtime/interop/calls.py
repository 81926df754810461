"""This module is the `Interop` that a device hands down to its arrays and kernels."""

from unigpu._runtime.interop.exporting import cuda_array_interface, dlpack_device, to_dlpack
from unigpu._runtime.interop.ipc import export_ipc
from unigpu._runtime.interop.locating import is_host_array
from unigpu._runtime.interop.operands import as_operand, as_source

__all__ = [
    "as_operand",
    "as_source",
    "cuda_array_interface",
    "dlpack_device",
    "export_ipc",
    "is_host_array",
    "to_dlpack",
]
