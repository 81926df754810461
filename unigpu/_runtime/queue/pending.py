"""What went wrong in a stream's work, kept until a wait raises it."""

from __future__ import annotations

import ctypes
import math

from unigpu._runtime.native.core import ArrayBase, PendingErrorsBase
from unigpu.backend.errors import KernelError

_Report = ctypes.c_int64 * 3
REPORT_BYTES = ctypes.sizeof(_Report)

_MESSAGES = {
    1: "scatter index {} is out of bounds for size {}, so its value was left out",
    2: "reduce_segments: offset {} is out of bounds for size {}",
    3: "reduce_segments: offset {} follows {}, but offsets must not decrease",
}


class PendingErrors(PendingErrorsBase):
    """A kernel's `fault` that polling came across, and the `index_reports` of scatters.

    A report is three int64 in pinned memory, which a kernel sets for a bad index or offset:

    - twice the key in `_MESSAGES`, less 1 if the bad value is negative
    - the bad value's bits
    - the limit that it broke

    `index_reports` maps each report to the last ticket whose work may set it.
    """

    def __init__(self) -> None:
        self.own_report: ArrayBase | None = None
        """The one for scatters that run at once. Each graph has another."""

    def keep_fault(self, error: KernelError) -> None:
        if self.fault is None:
            self.fault = error.with_traceback(None)  # Its frames would keep arrays alive.

    def watch(self, report: ArrayBase, until: float = math.inf) -> None:
        """Waits look at the report until that ticket is done, or for good if once so asked."""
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
    return _Report.from_address(report._address)
