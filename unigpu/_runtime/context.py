"""What every layer of the runtime knows of a device.

Each layer extends the context of the one below it, and one object serves them all. So a layer sees,
and is typed against, only its own part.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from unigpu._runtime.config import Config
from unigpu._runtime.dlpack_numbers import CPU
from unigpu._runtime.native.core import ContextBase
from unigpu.backend import Driver, MemoryKind, NativeLaunch, NativeQueue
from unigpu.backend.errors import UnsupportedError
from unigpu.backend.specs import Spec

T = TypeVar("T")


class Context(ContextBase):
    """`locate` gives the context of the device that a spec names, as `unigpu.device` would."""

    def __init__(
        self,
        device: Any,
        place: Spec,
        driver: Driver,
        config: Config,
        locate: Callable[[str | None], Self],
    ) -> None:
        super().__init__(device, driver, place.device_index or 0)
        self.backend, self.spec = place.backend, str(place)
        self.info, self.config, self.locate = driver.info, config, locate
        self.dlpack_types = self.info.dlpack_device_types
        self.gpu_dlpack_type = 0 if self.dlpack_types[0] == CPU else self.dlpack_types[0]
        self.made_once: dict[object, Any] = {}
        self._lock = threading.RLock()
        if isinstance(driver, NativeLaunch):
            self.use_launch_entry_points(driver.launch_entry_points())
            if isinstance(driver, NativeQueue):
                self.use_queue_entry_points(driver.queue_entry_points())

    def supports(self, capability: str) -> bool:
        return capability in self.info.capabilities and (capability != "ipc" or self.config.use_ipc)

    def require(self, capability: str) -> None:
        if not self.supports(capability):
            raise UnsupportedError(
                f"{self.spec} ({self.info.name}) lacks the capability {capability!r}"
            )

    def pointer_kind(self, address: int) -> MemoryKind | None:
        self.check_process()
        if not 0 < operator.index(address) < 2**64:
            return None
        found = self.driver.pointer_info(operator.index(address))
        return None if found is None else found.kind

    def once(self, key: object, make: Callable[[], T]) -> T:
        """What `make` returns, made at most once for this device and then kept."""
        if key not in self.made_once:
            with self._lock:
                if key not in self.made_once:
                    self.made_once[key] = make()
        return cast(T, self.made_once[key])
