"""`Device`: one open device, and the factory of everything that lives on it."""

from __future__ import annotations

import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from unigpu._runtime import dlpack, importing, layout, pinning, transfers
from unigpu._runtime.array import Array
from unigpu._runtime.host_memory import lend_to_checker
from unigpu._runtime.lifetime import Lifetime, watch_at_exit
from unigpu._runtime.native import DeviceBase, Lease, Resource, new_array
from unigpu._runtime.pool import MemoryInfo, Pool
from unigpu._runtime.stream import Stream, create_stream, wrap_stream
from unigpu._runtime.waiting import BlockingCall
from unigpu.backend import Checking, NativeLaunch, PeerAccess
from unigpu.backend.errors import ClosedError, KernelError, UnsupportedError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from os import PathLike

    from numpy.typing import DTypeLike, NDArray

    from unigpu._runtime.config import Config
    from unigpu._runtime.ipc import IpcHandle
    from unigpu._runtime.module import Module
    from unigpu.backend import DeviceProperties, Driver, MemoryKind

T = TypeVar("T")


class Device(DeviceBase):
    """One device, from `unigpu.device`. It and all that it makes work from any thread."""

    def __init__(
        self, backend: str, index: int, options: frozenset[str], driver: Driver, config: Config
    ) -> None:
        self._backend, self._index = backend, index
        self._driver, self._config, self._info = driver, config, driver.info
        self._spec = "+".join([f"{backend}:{index}", *sorted(options)])
        self._checker = driver if self.supports("check") and isinstance(driver, Checking) else None
        self._loans: set[tuple[Resource, int, int]] = set()
        self._dlpack_types = self._info.dlpack_device_types
        if self._dlpack_types[0] != dlpack.CPU:
            self._dlpack_type, self._dlpack_id = self._dlpack_types[0], index
        if isinstance(driver, NativeLaunch):
            entries = driver.launch_entry_points()
            self._launch_entry, self._context = entries.launch, entries.context
            self._get_current, self._set_current = entries.get_current, entries.set_current
        self._lock = threading.RLock()
        self._made_once: dict[object, Any] = {}
        self._peer_turn = itertools.count()
        self._wait_until_idle = BlockingCall(driver.synchronize)
        self._lifetime = Lifetime(self)
        self._default_stream = Stream(self, self._info.default_stream)
        self._pools = _make_pools(self, config)
        self._pools["device"].reserve(config.fb_mem_size)
        watch_at_exit(self)

    def __repr__(self) -> str:
        return f"<unigpu.Device {self._spec}, {self.name}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"a Device cannot be pickled or copied: call unigpu.device({self._spec!r})")

    @property
    def backend(self) -> str:
        """The backend's name, such as `"cuda"`."""
        return self._backend

    @property
    def index(self) -> int:
        """The device's number within its backend."""
        return self._index

    @property
    def name(self) -> str:
        """The model of the GPU or of the processor."""
        return self._info.name

    @property
    def target(self) -> str:
        """What to give `unigpu.compile` for a binary that this device can load."""
        return self._info.target

    @property
    def properties(self) -> DeviceProperties:
        """The warp size and the limits of a launch."""
        return self._info.properties

    @property
    def default_stream(self) -> Stream:
        """The vendor's legacy default stream, which CuPy and PyTorch also use."""
        return self._default_stream

    def supports(self, name: str) -> bool:
        """Whether the device has a capability, such as `"managed_memory"`."""
        return name in self._info.capabilities and (name != "ipc" or self._config.use_ipc)

    def create_stream(self, *, priority: int = 0) -> Stream:
        """A stream that is not ordered with any other. Does not block.

        A lower priority is more urgent, and one beyond the device's range is clamped.
        """
        return create_stream(self, priority)

    def wrap_stream(self, obj: Any) -> Stream:
        """Borrows another library's stream, which it keeps alive, or an int handle.

        Does not block. Raises `TypeError` for anything else.
        """
        return wrap_stream(self, obj)

    def synchronize(self) -> None:
        """Blocks until the device is idle, other libraries' streams included.

        Raises as `Stream.synchronize` does.
        """
        self._check_process()
        tickets = [(timeline, timeline.issued) for timeline in list(self._lifetime.timelines)]
        errors: list[Exception] = []
        try:
            self._wait_until_idle()
        except KernelError as error:
            errors.append(error)
        except Exception:
            for timeline, _ in tickets:  # The fault that lost the device comes first.
                timeline.raise_news()
            raise
        for timeline, ticket in tickets:
            try:
                if self._checker is not None:
                    timeline.wait(ticket)
                elif not errors:
                    timeline.advance(ticket, observed=True)
                timeline.raise_news()
            except (KernelError, IndexError) as error:
                errors.append(error)
        self._lifetime.collect(slow=True)
        for later in errors[1:]:
            errors[0].add_note(f"Also {type(later).__name__}: {later}")
        if errors:
            raise errors[0]

    def zeros(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        *,
        kind: MemoryKind = "device",
        stream: Stream | None = None,
    ) -> Array:
        """As `empty`, with the zeroing queued on `stream`."""
        queue, array = self._resolve_stream(stream), self.empty(shape, dtype, kind=kind)
        transfers.fill_bytes(array, b"\0", queue)
        return array

    def full(
        self,
        shape: int | Sequence[int],
        value: Any,
        dtype: DTypeLike,
        *,
        kind: MemoryKind = "device",
        stream: Stream | None = None,
    ) -> Array:
        """As `empty`, with the filling queued on `stream`."""
        array = self.empty(shape, dtype, kind=kind)
        array.fill(value, stream=stream)
        return array

    def asarray(
        self,
        obj: Any,
        dtype: DTypeLike | None = None,
        *,
        kind: MemoryKind | None = None,
        stream: Stream | None = None,
    ) -> Array:
        """Shares an array that is already on this device, and of `kind` if that is given.

        Anything else is copied into a new C-ordered array. Blocks while it copies host data.
        Only host data is converted to `dtype`: for other data a mismatch is a `TypeError`.
        """
        queue = self._resolve_stream(stream)
        wanted = None if dtype is None else layout.as_dtype(dtype)
        source = importing.as_source(
            obj, queue, None if wanted is None else wanted.base, converts=True
        )
        if wanted is not None and source.dtype != wanted:
            if isinstance(source, Array):
                raise TypeError(f"asarray converts only host data, not {source!r} to {wanted}")
            source = source.astype(wanted)
        if isinstance(source, Array) and source.device is self and kind in (None, source.kind):
            _ = source._lease
            return source if source is obj else importing.adopt(source, queue)
        array = self.empty(source.shape, source.dtype, kind="device" if kind is None else kind)
        transfers.copy(array, source, queue)
        return array

    def compile(
        self,
        source: str | PathLike[str],
        *,
        kernels: Iterable[str] = (),
        defines: Mapping[str, Any] | None = None,
        include_dirs: Iterable[str | PathLike[str]] = (),
        headers: Mapping[str, str] | None = None,
        options: Iterable[str] = (),
        warp_size: int | None = None,
        reductions: Iterable[Any] = (),
    ) -> Module:
        """Compiles CUDA or HIP C++, or takes it from the cache, and loads it. Blocks.

        A `str` is source text and a `Path` is a file. Raises `CompileError`.
        """
        from unigpu._runtime.loading import compile_module

        self._check_process()
        return compile_module(
            self,
            source,
            kernels=kernels,
            defines=defines,
            include_dirs=include_dirs,
            headers=headers,
            options=options,
            warp_size=warp_size,
            reductions=reductions,
        )

    def load(self, image: Any) -> Module:
        """Loads a `Binary`, or a saved one or a vendor's image as bytes or a path. Blocks.

        Raises `CompileError` for an image that this device cannot run.
        """
        from unigpu._runtime.loading import load_module

        self._check_process()
        return load_module(self, image)

    def memory_info(self) -> MemoryInfo:
        """The device's free and total bytes, and the state of each pool. Does not block."""
        self._check_process()
        self._lifetime.reclaim()
        usage = {kind: pool.usage() for kind, pool in self._pools.items()}
        return MemoryInfo(
            *self._driver.memory_info(), usage["device"], usage["pinned"], usage["managed"]
        )

    def trim(self) -> int:
        """Returns idle memory to the driver, and says how many bytes. May wait for the device."""
        self._check_process()
        self._lifetime.reclaim()
        self._lifetime.release(slow=True, spare_events=0)
        return sum(pool.trim() for pool in list(self._pools.values()))

    def pointer_kind(self, address: int) -> MemoryKind | None:
        """The kind of memory at `address`, whoever allocated it. None for ordinary memory."""
        self._check_process()
        if not 0 < operator.index(address) < 2**64:
            return None
        found = self._driver.pointer_info(operator.index(address))
        return None if found is None else found.kind

    def pin(self, array: NDArray[Any], /) -> AbstractContextManager[NDArray[Any]]:
        """`with dev.pin(array):` page-locks a NumPy array, for kernels and for direct copies.

        Either end of the block may wait for the device. Raises `ValueError` for more than
        `Config.hostreg_limit`, and for a range that lies partly in another pinned one.
        """
        return pinning.pin(self, array)

    def managed_numpy(self) -> AbstractContextManager[None]:
        """`with dev.managed_numpy():` makes this thread's new NumPy arrays managed memory.

        They go straight into kernels, and stay valid after the block.
        """
        from unigpu._runtime.managed_numpy import managed_numpy

        return managed_numpy(self)

    def import_ipc(self, handle: IpcHandle, /) -> Array:
        """Maps the array that another process on this machine gave to `export_ipc`. May block.

        Raises `ValueError` for a handle of another backend or of this process.
        """
        from unigpu._runtime.ipc import import_array

        return import_array(self, handle)

    def _allocate(self, shape: Any, dtype: DTypeLike, kind: MemoryKind) -> Array:
        """`empty`, where no free list has a block ready."""
        if not isinstance(kind, str) or kind not in self._free_lists:
            raise ValueError(f'kind must be "device", "pinned" or "managed", not {kind!r}')
        if kind == "managed":
            self._require("managed_memory")
        return _new_array(self, self._pools[kind], kind, shape, dtype)

    def _scratch(self, shape: Sequence[int], dtype: np.dtype[Any], stream: Stream) -> Array:
        """As `empty`, for first use on `stream`: it may be memory that the stream still uses."""
        nbytes = math.prod(shape) * dtype.itemsize
        lease = self._take_pending(nbytes, stream) if nbytes < layout.MAX_BYTES else None
        if lease is None:
            return self.empty(shape, dtype)
        return new_array(self, "device", lease, lease.resource.address, tuple(shape), None, dtype)

    def _bookkeeping_array(self, length: int, dtype: DTypeLike, kind: MemoryKind) -> Array:
        """As `empty`, for unigpu's own small needs, which the user's caps are not to fail."""
        pool = self._once(("pool", kind), lambda: Pool(self, kind, {}, segment_bytes=4096))
        self._pools["own " + kind] = pool
        return _new_array(self, pool, kind, length, dtype)

    def _reaches(self, array: Array) -> bool:
        """Whether this device's kernels and copies can use the array's memory."""
        other = array.device
        if other is self:
            return True
        if other._backend != self._backend:
            return False
        reached = array.kind != "device" or other._index == self._index or self._is_peer(other)
        if reached and self._checker is not None:
            lend_to_checker(self, array)
        return reached

    def _is_peer(self, other: Device) -> bool:
        driver = self._driver
        if not (self.supports("peer_access") and isinstance(driver, PeerAccess)):
            return False
        return self._once(("peer", other), lambda: driver.enable_peer_access(other._driver))

    def _peer_stream(self) -> Stream:
        """The next of the streams for copies from other devices."""
        turn = next(self._peer_turn) % self._config.d2d_streams
        priority = self._config.d2d_stream_priority
        return self._once(("peer stream", turn), lambda: create_stream(self, priority))

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """What `make` returns, made at most once for this device and then kept."""
        if key not in self._made_once:
            with self._lock:
                if key not in self._made_once:
                    self._made_once[key] = make()
        return cast(T, self._made_once[key])

    def _require(self, capability: str) -> None:
        if not self.supports(capability):
            raise UnsupportedError(
                f"{self._spec} ({self.name}) lacks the capability {capability!r}"
            )

    def _stream_error(self, stream: object) -> Exception:
        if not isinstance(stream, Stream):
            return TypeError(
                f"stream must be a unigpu Stream or None, not {type(stream).__name__}. "
                "Device.wrap_stream borrows another library's stream or a handle."
            )
        if stream.device is not self:
            return ValueError(f"the stream belongs to {stream.device._spec}, not to {self._spec}")
        return ClosedError("the stream was closed")


def _new_array(device: Device, pool: Pool, kind: MemoryKind, shape: Any, dtype: DTypeLike) -> Array:
    element = layout.as_dtype(dtype)
    lengths = layout.as_shape(
        layout.as_integers(shape, "a shape") + element.shape, element.base.itemsize
    )
    nbytes = math.prod(lengths) * element.base.itemsize
    lease = pool.allocate(nbytes) if nbytes else Lease(Resource(device))
    return new_array(device, kind, lease, lease.resource.address, lengths, None, element.base)


def _make_pools(device: Device, config: Config) -> dict[str, Pool]:
    growth = config.dynfb_max_size if config.use_dynamic_fb else 0
    device_limit = None if growth is None else config.fb_mem_size + growth
    limits: dict[MemoryKind, tuple[int | None, str]] = {
        "device": (device_limit, "-ll:fsize, -hip:dynfb and -hip:dynfb_max"),
        "pinned": (config.zc_mem_size, "-ll:zsize"),
        "managed": (config.uvm_mem_size, "-ll:msize"),
    }
    return {
        kind: Pool(device, kind, device._free_lists[kind], *limit) for kind, limit in limits.items()
    }
