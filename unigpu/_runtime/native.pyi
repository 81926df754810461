from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from unigpu._runtime.array import Array
from unigpu._runtime.device import Device
from unigpu._runtime.stream import Stream
from unigpu._runtime.timeline import Timeline
from unigpu.backend import Dim3, FunctionInfo, MemoryKind

def stop_releasing() -> None: ...
def keep_forever(obj: object) -> None: ...
def yield_processor() -> None: ...

class TimelineBase:
    handle: int
    issued: int
    completed: int
    observed: int
    due: int
    dropped_bytes: int
    dropped: list[Resource]
    def stamp(self, *leases: Lease) -> None: ...
    def settle_dropped(self) -> None: ...

class StreamBase:
    _device: Device
    _timeline: Timeline
    _lease: Lease | None

@final
class Resource:
    device: Device
    address: int
    nbytes: int
    owner: Any
    """Kept alive with the resource. For a block of a pool, its `Segment`."""
    home: list[Resource] | None
    """The free list that it returns to."""
    cleanups: list[Callable[[], object]] | None
    """Called, last first and never in a finalizer, once it is dropped and idle."""
    exported: bool
    """Whether another library was given the memory."""
    producer: int | None
    """A foreign stream that must wait for each operation on the memory."""
    def __init__(
        self, device: Device, address: int = 0, nbytes: int = 0, owner: object = None
    ) -> None: ...
    def uses(self) -> list[tuple[Timeline, int]]: ...

@final
class Lease:
    resource: Resource
    def __init__(self, resource: Resource) -> None: ...

def set_array_type(cls: type[Array]) -> None: ...
def remember_dtype(spec: object, dtype: np.dtype[Any]) -> None: ...
def size_class(nbytes: int) -> int: ...
def contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]: ...
def new_array(
    device: Device,
    kind: MemoryKind,
    lease: Lease,
    address: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    dtype: np.dtype[Any],
    readonly: bool = False,
) -> Array: ...
def extents_overlap(a: Array, b: Array) -> bool: ...

class ArrayBase:
    @property
    def device(self) -> Device: ...
    @property
    def kind(self) -> MemoryKind: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def ptr(self) -> int: ...
    _readonly: bool
    _contiguous: bool
    _address: int
    _low: int
    _high: int
    _stride_bits: int
    _root: Array | None
    _lease: Lease
    _closed: bool
    _layout: object
    def _close(self) -> None: ...
    def _view(
        self,
        shape: Sequence[int],
        strides: Sequence[int],
        offset_bytes: int,
        dtype: np.dtype[Any],
        readonly: bool = False,
    ) -> Array: ...

class DeviceBase:
    _default_stream: Stream
    _released: list[Resource]
    _free_lists: dict[MemoryKind, dict[int, list[Resource]]]
    _dlpack_type: int
    _dlpack_id: int
    _launch_entry: int
    _get_current: int
    _set_current: int
    _context: int
    _inherited: bool
    def _check_process(self) -> None: ...
    def _resolve_stream(self, stream: Stream | None) -> Stream: ...
    def empty(
        self, shape: int | Sequence[int], dtype: DTypeLike, *, kind: MemoryKind = "device"
    ) -> Array: ...
    def _take_pending(self, nbytes: int, stream: Stream) -> Lease | None: ...

def remember_dlpack_dtype(code: int, bits: int, dtype: np.dtype[Any]) -> None: ...

@final
class Tensor:
    element: tuple[int, int, int]
    address: int
    def __init__(self, capsule: object) -> None: ...
    def to_array(self, device: Device, kind: MemoryKind, dtype: np.dtype[Any]) -> Array: ...

def exchange(obj: object, stream: Stream) -> Array | None: ...
def make_capsule(
    array: Array, place: tuple[int, int], code: int, versioned: bool, copied: bool
) -> object: ...

class SlotBase:
    least: int
    most: int
    alignment_mask: int
    writes: bool
    accepted_dtype: np.dtype[Any] | None
    numpy_type: type | None
    def __init__(self, form: str, size: int, rank: int) -> None: ...

class KernelBase:
    @property
    def device(self) -> Device: ...
    @property
    def handle(self) -> int: ...
    _max_threads_per_block: int
    _allowed_shared_bytes: int
    _slots: tuple[SlotBase, ...]
    def __init__(
        self, lease: Lease, function: FunctionInfo, slots: tuple[SlotBase, ...]
    ) -> None: ...
    def __call__(
        self,
        *args: object,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        stream: Stream | None = None,
    ) -> None: ...

def enable_vectorcall(cls: type[KernelBase]) -> None: ...

@final
class PreparedLaunch:
    def __init__(
        self,
        kernel: KernelBase,
        values: Sequence[bytes],
        pointers: Sequence[tuple[int, int]],
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
    ) -> None: ...
    def __call__(self, stream: Stream | None, *arrays: Array) -> None: ...

@final
class NumpyAllocator:
    handler: object
    def __init__(self, device: Device, allocate: Callable[[int], Lease]) -> None: ...

def set_numpy_handler(api: object, handler: object) -> object: ...
