"""A module's `__device__` and `__constant__` variables, where the host can work on them."""

from __future__ import annotations

import numpy as np

from unigpu._runtime.arrays.array import Array
from unigpu._runtime.code.module import Module
from unigpu._runtime.queue.stream import Stream
from unigpu.cupy._cuda.memory import BaseMemory, MemoryPointer
from unigpu.cupy._device import note_launch, queue, wait_for_launches
from unigpu.cupy._kernels.launching import Argument


class Variables:
    """The host cannot reach a GPU's variable, so there it gets a mirror in managed memory.

    Each launch of the module's kernels copies the mirrors in before it, and back after it.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._shown: dict[int, BaseMemory] = {}
        self._mirrored: list[tuple[Array, Array]] = []

    def get(self, name: str) -> MemoryPointer:
        """Raises `KeyError` if there is no such variable."""
        variable = self._module.variable(name, np.uint8)
        if variable.ptr not in self._shown:
            shown, dev = variable, variable.device
            if dev.backend != "cpu" or variable._readonly:  # Writing a constant would crash.
                wait_for_launches()
                shown = dev.empty(variable.shape, np.uint8, kind="managed")
                shown.copy_from(variable, stream=queue())
                note_launch()
                if not variable._readonly:
                    self._mirrored.append((variable, shown))
            self._shown[variable.ptr] = BaseMemory._over(shown.ptr, shown.nbytes, shown, dev)
        return MemoryPointer(self._shown[variable.ptr], 0)

    def copy_in(self, stream: Stream) -> None:
        for variable, mirror in self._mirrored:
            variable.copy_from(mirror, stream=stream)

    def copy_back(self, stream: Stream) -> None:
        for variable, mirror in self._mirrored:
            mirror.copy_from(variable, stream=stream)
            note_launch()

    def redirect(self, argument: Argument) -> Argument:
        """Points into the variable instead of its mirror, where a kernel's writes would be lost."""
        if not self._mirrored or (argument.array is None and len(argument.data) != 8):
            return argument
        address = int.from_bytes(argument.data[:8], "little")
        address += 0 if argument.array is None else argument.array.ptr
        for variable, mirror in self._mirrored:
            if 0 <= (offset := address - mirror.ptr) < mirror.nbytes:
                return Argument(offset.to_bytes(8, "little") + argument.data[8:], variable)
        return argument
