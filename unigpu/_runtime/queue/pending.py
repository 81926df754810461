"""What went wrong in a stream's work, kept until a wait raises it."""

from __future__ import annotations

import ctypes
import math

from unigpu._runtime.native.core import ArrayBase, PendingErrorsBase
from unigpu.backend.errors import KernelError


class PendingErrors(PendingErrorsBase):
    """A kernel's `fault` that polling came across, and the `index_reports` of scatters.

    A report is three int64 in pinned memory, which a kernel sets for a bad index: 1 if that is
    negative and else 2, its bits, and the size. Each is listed with the last ticket whose work may
    set it.
    """

    def __init__(self) -> None:
        self.own_report: ArrayBase | None = None
        """The one for scatters that run at once. Each graph has another."""

    def keep_fault(self, error: KernelError) -> None:
        if self.fault is None:
            self.fault = error.with_traceback(None)  # Its frames would keep arrays alive.

    def watch(self, report: ArrayBase, until: float = math.inf) -> None:
        """One that is watched for good stays so."""
        if self.index_reports.get(report) != math.inf:
            self.index_reports[report] = until

    def take(self) -> Exception | None:
        """The next error, which is then forgotten."""
        fault, self.fault = self.fault, None
        if fault is not None:
            return fault
        reports = list(self.index_reports)  # Held, so that their memory stays valid.
        for fields in map(_fields, reports):
            if fields[0]:
                index = fields[1] if fields[0] == 1 else fields[1] % 2**64
                error = IndexError(
                    f"scatter index {index} is out of bounds for size {fields[2]}, "
                    "so its value was left out"
                )
                fields[0] = 0
                return error
        return None


def _fields(report: ArrayBase) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * 3).from_address(report._address)
