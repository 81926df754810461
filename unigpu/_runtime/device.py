"""`Device`: one open device, and the factory of everything that lives on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from unigpu._lazy import importing
from unigpu._runtime.arrays import fills, layout, transfers, views
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext, CopyEngine
from unigpu._runtime.interop import calls, ipc, sharing
from unigpu._runtime.interop.locating import Locate
from unigpu._runtime.interop.managed_numpy import managed_numpy
from unigpu._runtime.memory import pinning
from unigpu._runtime.native.core import DeviceBase
from unigpu._runtime.queue.graph import Graph, capture
from unigpu._runtime.queue.shutdown import watch_at_exit
from unigpu._runtime.queue.stream import Stream, create_stream, open_default_stream, wrap_stream

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from os import PathLike

    from numpy.typing import DTypeLike, NDArray

    from unigpu._runtime.arrays.ipc_handle import IpcHandle
    from unigpu._runtime.arrays.texture import Texture
    from unigpu._runtime.code.module import Module
    from unigpu._runtime.config import Config
    from unigpu._runtime.memory.context import MemoryInfo
    from unigpu.backend import DeviceProperties, Driver, MemoryKind
    from unigpu.backend.specs import Spec


class Device(DeviceBase):
    """One device, from `unigpu.device`. It and all that it makes work from any thread."""

    def __init__(
        self, place: Spec, driver: Driver, config: Config, locate: Locate, copy_engine: CopyEngine
    ) -> None:
        self._context = context = ArrayContext(
            *(self, place, driver, config, locate),
            array_type=Array,
            copy_engine=copy_engine,
            interop=calls,
        )
        open_default_stream(context)
        context.pools["device"].reserve(config.fb_mem_size)
        watch_at_exit(context)

    def __repr__(self) -> str:
        return f"<unigpu.Device {self._spec}, {self.name}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"a Device cannot be pickled or copied: call unigpu.device({self._spec!r})")

    @property
    def _spec(self) -> str:
        """What names this device to `unigpu.device`."""
        return self._context.spec

    @property
    def backend(self) -> str:
        """The backend's name, such as `"cuda"`."""
        return self._context.backend

    @property
    def index(self) -> int:
        """The device's number within its backend."""
        return self._context.index

    @property
    def name(self) -> str:
        """The model of the GPU or of the processor."""
        return self._context.info.name

    @property
    def target(self) -> str:
        """What to give `unigpu.compile` for a binary that this device can load."""
        return self._context.info.target

    @property
    def properties(self) -> DeviceProperties:
        """The warp size and the limits of a launch."""
        return self._context.info.properties

    @property
    def default_stream(self) -> Stream:
        """The vendor's legacy default stream, which CuPy and PyTorch also use."""
        return self._context.default_stream

    def supports(self, name: str) -> bool:
        """Whether the device has a capability, such as `"managed_memory"`."""
        return self._context.supports(name)

    def create_stream(self, *, priority: int = 0) -> Stream:
        """A stream that is not ordered with any other. Does not block.

        A lower priority is more urgent, and one beyond the device's range is clamped.
        """
        return create_stream(self._context, priority)

    def wrap_stream(self, obj: Any) -> Stream:
        """Borrows another library's stream, which it keeps alive, or an int handle.

        Does not block. Raises `TypeError` for anything else.
        """
        return wrap_stream(self._context, obj)

    def synchronize(self) -> None:
        """Blocks until the device is idle, other libraries' streams included.

        Raises as `Stream.synchronize` does.
        """
        self._context.synchronize()

    def capture(self) -> AbstractContextManager[Graph]:
        """`with dev.capture() as graph:` records what this thread queues here. Nothing runs.

        Within the block, whatever needs the host to wait, or names a stream, raises
        `UnsupportedError`. If the block ends with an exception, the graph is closed.
        """
        return capture(self._context)

    def zeros(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        *,
        kind: MemoryKind = "device",
        stream: Stream | None = None,
    ) -> Array:
        """As `empty`, with the zeroing queued on `stream`."""
        queue = self._context.resolve(stream)
        array = self._context.scratch(shape, dtype, queue, kind)
        fills.fill_bytes(array, b"\0", queue)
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
        """As `empty`, with `value` converted as by NumPy's `fill`, and written on `stream`."""
        queue = self._context.resolve(stream)
        array = self._context.scratch(shape, dtype, queue, kind)
        fills.fill(array, value, queue)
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
        queue = self._context.resolve(stream)
        wanted = None if dtype is None else layout.as_dtype(dtype)
        source = calls.as_source(obj, queue, None if wanted is None else wanted.base, converts=True)
        if wanted is not None and source.dtype != wanted:
            if isinstance(source, Array):
                raise TypeError(
                    f"asarray converts only host data, not {source!r} to {wanted}: use astype"
                )
            source = source.astype(wanted)
        if isinstance(source, Array) and source.device is self and kind in (None, source.kind):
            views.require_open(source)
            return source if source is obj else sharing.adopt(source, queue)
        array = self.empty(source.shape, source.dtype, kind="device" if kind is None else kind)
        transfers.copy(array, source, queue)
        return array

    def texture(
        self,
        array: Any,
        *,
        filter: str = "nearest",
        address: str | Sequence[str] = "clamp",
        normalized: bool = False,
        channels: int = 1,
        scaled: bool = False,
        stream: Stream | None = None,
    ) -> Texture:
        """A snapshot of a 1, 2 or 3-D array, whose last axis is x. The copy goes on `stream`.

        Blocks while it copies host data, and on cuda while it frees dropped textures. Raises
        `TypeError` or `ValueError` for what NVIDIA's hardware cannot do, on every backend.
        """
        with importing():
            from unigpu._runtime.arrays.texture import create_texture

        return create_texture(
            *(self._context, array, self._context.resolve(stream)),
            filter=filter,
            address=address,
            normalized=normalized,
            channels=channels,
            scaled=scaled,
        )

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
        with importing():
            from unigpu._runtime.code.loading import compile_module

        return compile_module(
            self._context,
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
        with importing():
            from unigpu._runtime.code.loading import load_module

        self._context.check_process()
        return load_module(self._context, image)

    def memory_info(self) -> MemoryInfo:
        """The device's free and total bytes, and the state of each pool. Does not block."""
        return self._context.memory_info()

    def trim(self) -> int:
        """Returns idle memory to the driver, and says how many bytes. May wait for the device."""
        return self._context.trim()

    def pointer_kind(self, address: int) -> MemoryKind | None:
        """The kind of memory at `address`, whoever allocated it. None for ordinary memory."""
        return self._context.pointer_kind(address)

    def pin(self, array: NDArray[Any], /) -> AbstractContextManager[NDArray[Any]]:
        """`with dev.pin(array):` page-locks a NumPy array, for kernels and for direct copies.

        Either end of the block may wait for the device. Raises `ValueError` for more than
        `Config.hostreg_limit`, and for a range that lies partly in another pinned one.
        """
        return pinning.pin(self._context, array)

    def managed_numpy(self) -> AbstractContextManager[None]:
        """`with dev.managed_numpy():` makes this thread's new NumPy arrays managed memory.

        They go straight into kernels, and stay valid after the block.
        """
        return managed_numpy(self._context)

    def import_ipc(self, handle: IpcHandle, /) -> Array:
        """Maps the array that another process on this machine gave to `export_ipc`. May block.

        Raises `ValueError` for a handle of another backend or of this process.
        """
        return ipc.import_ipc(self._context, handle)
