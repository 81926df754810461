"""Launches that the cpu can run, but that a GPU refuses."""

from __future__ import annotations

from typing import NamedTuple

from unigpu.cpu.packing import KernelEntry

_STATIC_SHARED_BYTES = 48 << 10
_SHARED_BYTES_AT_64_LANES = 64 << 10
_PARAMETER_BYTES = 4 << 10
_CONSTANT_BYTES = 64 << 10


class Needs(NamedTuple):
    kernel: KernelEntry
    constant_bytes: int
    """Those of its whole module."""
    warp_size: int

    @property
    def static_shared_bytes(self) -> int:
        return sum(size for _, size in self.kernel.shared_variables)

    def refusal(self, threads: int, shared_bytes: int) -> str | None:
        """Why some GPU would not take this launch."""
        static, bound = self.static_shared_bytes, self.kernel.launch_bound
        parameter_bytes = max((offset + size for offset, size in self.kernel.parameters), default=0)
        conditions = {
            f"the block has {threads} threads, but its __launch_bounds__ allow {bound}": (
                0 < bound < threads
            ),
            f"it has {static} bytes of static shared memory, and NVIDIA's limit is "
            f"{_STATIC_SHARED_BYTES} (use `extern __shared__` with shared_bytes= for more)": (
                static > _STATIC_SHARED_BYTES
            ),
            f"it has {static + shared_bytes} bytes of shared memory, and AMD's limit at 64 lanes "
            f"is {_SHARED_BYTES_AT_64_LANES}": (
                self.warp_size == 64 and static + shared_bytes > _SHARED_BYTES_AT_64_LANES
            ),
            f"its parameters take {parameter_bytes} bytes, and not every GPU takes more than "
            f"{_PARAMETER_BYTES} (pass a pointer)": parameter_bytes > _PARAMETER_BYTES,
            f"its module has {self.constant_bytes} bytes of __constant__ variables, and NVIDIA's "
            f"limit is {_CONSTANT_BYTES} (use __device__)": self.constant_bytes > _CONSTANT_BYTES,
        }
        reasons = "; ".join(reason for reason, holds in conditions.items() if holds)
        return f"a GPU would refuse this launch: {reasons}" if reasons else None
