"""What went wrong in a stream's work, kept until a wait raises it."""

from __future__ import annotations

import ctypes
import math

from unigpu._runtime.native.core import ArrayBase, PendingErrorsBase
from unigpu.backend.errors import KernelError

_MESSAGES = {
    1: "scatter index {} is out of bounds for size {}, so its value was left out",
    2: "reduce_segments: offset {} is out of bounds for size {}",
    3: "reduce_segments: offset {} follows {}, but offsets must not decrease",
}


class PendingErrors(PendingErrorsBase):
    """A kernel's `fault` that polling came across, and the `index_reports` of scatters.

    A report is three int64 in pinned memory, which a kernel sets for a bad index or offset: twice
    the number of the message, less 1 if the value is negative; its bits; and the limit that it
    passed. Each is listed with the last ticket whose work may set it.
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
                value = fields[1] if fields[0] % 2 else fields[1] % 2**64
                error = IndexError(_MESSAGES[(fields[0] + 1) // 2].format(value, fields[2]))
                fields[0] = 0
                return error
        return None


def _fields(report: ArrayBase) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * 3).from_address(report._address)
