"""`Kernel`: a loaded function, and the limits on its launches."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unigpu._compiler.warning import warn_user
from unigpu._runtime.arrays.layout import as_integers
from unigpu._runtime.code.arguments import Slot
from unigpu._runtime.code.image import LoadedImage
from unigpu._runtime.native.core import KernelBase, PreparedLaunch, enable_vectorcall
from unigpu.backend import Dim3, KernelResources, LaunchReview

if TYPE_CHECKING:
    from unigpu._compiler.catalog.signature import Parameter

_SHARED_BYTES_WITHOUT_ASKING = 48 << 10


@dataclass(frozen=True)
class KernelAttributes:
    """What a kernel uses, as it was compiled for its device."""

    max_threads_per_block: int
    static_shared_bytes: int
    local_bytes: int | None
    """For each thread, as `registers` is. None where the backend cannot say."""
    registers: int | None


class Kernel(KernelBase):
    """A kernel of a `Module`, which it keeps loaded. It has `name`, `device` and `handle`.

    `kernel(*args, grid, block, shared_bytes=0, stream=None)` checks each argument against the C++
    signature and queues the launch, which keeps its arrays alive. It blocks only if an argument is
    a NumPy array, or if the stream is thousands of launches behind. A refused argument is a
    `TypeError`, `ValueError` or `OverflowError` that names the parameter, and nothing is queued.
    """

    name: str

    def __init__(
        self, image: LoadedImage, name: str, symbol: str, parameters: Sequence[Parameter]
    ) -> None:
        """Raises `KeyError` if the image has no such symbol."""
        context = image.context
        context.check_process()
        function = context.driver.get_function(image.handle, symbol)
        slots = tuple(Slot(context, name, i, parameter) for i, parameter in enumerate(parameters))
        super().__init__(image.lease, function, slots)
        self.name = name
        self._parameters = tuple(parameters)
        self._static_shared_bytes = function.static_shared_bytes
        self._image = image
        usual = min(_SHARED_BYTES_WITHOUT_ASKING, self._context.info.properties.max_shared_bytes)
        self._granted_shared_bytes = max(0, usual - function.static_shared_bytes)
        self._reviewer = context.driver if isinstance(context.driver, LaunchReview) else None
        # A launch that asks for more than this goes through `_check_geometry`.
        self._allowed_shared_bytes = -1 if self._reviewer else self._granted_shared_bytes

    def __repr__(self) -> str:
        return f"<unigpu.Kernel {self._declaration()} on {self._context.spec}>"

    @property
    def attributes(self) -> KernelAttributes:
        """Its limit on a block, and the memory and registers that it uses. Does not block."""
        self._context.check_process()
        driver, local_bytes, registers = self._context.driver, None, None
        if isinstance(driver, KernelResources):
            local_bytes, registers = driver.kernel_resources(self.handle)
        return KernelAttributes(
            self._max_threads_per_block, self._static_shared_bytes, local_bytes, registers
        )

    def _prepare(
        self,
        values: Sequence[bytes],
        pointers: Sequence[tuple[int, int]],
        grid: Dim3,
        block: Dim3,
        shared_bytes: int = 0,
    ) -> PreparedLaunch:
        """A launch to call as `prepared(stream, *arrays)`. `pointers` names, for each array, a
        parameter and a byte offset in it: the array's address is added to the value there."""
        return PreparedLaunch(
            self, values, pointers, *self._within_limits(grid, block, shared_bytes)
        )

    def _declaration(self) -> str:
        return f"{self.name}({', '.join(map(str, self._parameters))})"

    def _call_error(self, args: tuple[object, ...], unknown: dict[str, object]) -> TypeError:
        form = "kernel(*args, grid=grid, block=block, shared_bytes=0, stream=None)"
        if (len(args) == 3 and isinstance(args[2], tuple | list)) or "args" in unknown:
            problem = "was called in CuPy's form, kernel(grid, block, args)"
        elif unknown:
            problem = f"takes no keyword {min(unknown)!r}"
        else:
            problem = "needs the keywords grid and block"
        return TypeError(f"{self.name} {problem}. Call it as {form}")

    def _count_error(self, count: int) -> TypeError:
        return TypeError(
            f"{self._declaration()} takes {len(self._parameters)} argument(s), not {count}"
        )

    def _check_geometry(self, grid: Any, block: Any, shared_bytes: Any) -> tuple[Dim3, Dim3, int]:
        blocks, threads, nbytes = self._within_limits(grid, block, shared_bytes)
        lengths = as_integers(grid, f"{self.name}: grid")
        if lengths[0] and not lengths[-1]:
            warn_user(
                f"{self.name}: grid={grid!r} has no blocks, so nothing runs. CuPy would take 0 "
                "for 1: if that is meant, write 1."
            )
        review = self._reviewer and self._reviewer.review_launch
        if review and (refusal := review(self.handle, math.prod(threads), nbytes)):
            warn_user(f"{self.name}: {refusal}")
        else:
            self._allowed_shared_bytes = max(self._allowed_shared_bytes, nbytes)
        return blocks, threads, nbytes

    def _within_limits(self, grid: Any, block: Any, shared_bytes: Any) -> tuple[Dim3, Dim3, int]:
        limits = self._context.info.properties
        blocks = self._dim3(grid, "grid", 0, limits.max_grid)
        threads = self._dim3(block, "block", 1, limits.max_block)
        most = limits.max_threads_per_block if self._reviewer else self._max_threads_per_block
        if math.prod(threads) > most:
            own = most < limits.max_threads_per_block
            raise ValueError(
                f"{self.name}: block={block!r} has {math.prod(threads)} threads, but the limit is "
                f"{most}" + (", from the kernel's registers or __launch_bounds__" if own else "")
            )
        for axis, count, width in zip("xyz", blocks, threads, strict=True):
            if count * width > limits.max_threads_per_axis:
                raise ValueError(
                    f"{self.name}: grid times block is {count * width} along {axis}, but the limit "
                    f"is {limits.max_threads_per_axis}. Launch fewer blocks, and loop in them."
                )
        return blocks, threads, self._allow_shared(shared_bytes)

    def _dim3(self, value: Any, what: str, least: int, limits: Dim3) -> Dim3:
        lengths = as_integers(value, f"{self.name}: {what}")
        if not 1 <= len(lengths) <= 3:
            raise ValueError(f"{self.name}: {what} takes one to three lengths, not {len(lengths)}")
        x, y, z = (*lengths, 1, 1)[:3]
        for axis, length, limit in zip("xyz", (x, y, z), limits, strict=True):
            if not least <= length <= limit:
                raise ValueError(
                    f"{self.name}: {what} is {length} along {axis}, but must be from {least} to "
                    f"the limit of {limit}"
                )
        return x, y, z

    def _allow_shared(self, shared_bytes: Any) -> int:
        try:
            nbytes = operator.index(shared_bytes)
        except TypeError:
            raise TypeError(
                f"{self.name}: shared_bytes must be an int, not {type(shared_bytes).__name__}"
            ) from None
        total = self._context.info.properties.max_shared_bytes
        limit = total - self._static_shared_bytes
        if not 0 <= nbytes <= limit:
            raise ValueError(
                f"{self.name}: shared_bytes is {nbytes}, but must be from 0 to {limit}: the "
                f"device's limit is {total}, of which {self._static_shared_bytes} are static"
            )
        if nbytes > self._granted_shared_bytes:
            self._granted_shared_bytes = self._image.allow_shared_bytes(self.handle, nbytes)
        return nbytes


enable_vectorcall(Kernel)
