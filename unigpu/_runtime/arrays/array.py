"""`Array`: a strided view of memory that a device can reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from numbers import Number
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from unigpu._runtime.arrays import fills, layout, transfers, views
from unigpu._runtime.arrays.host_views import host_view
from unigpu._runtime.arrays.ipc_handle import IpcHandle
from unigpu._runtime.native.core import ArrayBase, contiguous_strides
from unigpu._runtime.queue.stream import Stream


class Array(ArrayBase):
    """A strided view with NumPy's rules. Made by `Device.empty`, `zeros`, `full` and `asarray`.

    It has `shape`, `dtype`, `strides` (in bytes), `size`, `nbytes`, `ptr`, `kind` and `device`.
    Its memory is released when its last view is dropped and no queued work needs it.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("arrays are made by a device: use dev.empty, zeros, full or asarray")

    def __repr__(self) -> str:
        state = "closed" if self._closed else self.kind
        return f"<unigpu.Array {self.shape} {self.dtype}, {state}, on {self._context.spec}>"

    def __reduce__(self) -> Any:
        raise TypeError(
            "an Array cannot be pickled or copied this way: use copy(), to_numpy or export_ipc"
        )

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        """Views along the first axis."""
        return (self[position] for position in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("an Array has no truth value: test its size, or what to_numpy() gives")

    def __eq__(self, other: object) -> bool:
        """Python's default would make `a[0] == 0` false, whatever the array holds."""
        if other is not self and isinstance(other, Number | list | tuple | Array):
            raise TypeError("an Array has no comparisons: compare what to_numpy() gives, or use is")
        return True if other is self else NotImplemented

    __hash__ = ArrayBase.__hash__

    def __getitem__(self, key: Any) -> Array:
        """A view, by basic indexing or by a field's name. One element gives a 0-d view."""
        if (view := self._sliced(key)) is not None:
            return view
        if isinstance(key, str):
            fields = self.dtype.fields
            if fields is None or key not in fields:
                raise ValueError(f"{self.dtype} has no field named {key!r}")
            return self._typed_view(self.shape, self.strides, fields[key][1], fields[key][0])
        return self._view(*layout.index(self.shape, self.strides, key), self.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Queues NumPy's assignment to `self[key]`, which broadcasts and converts.

        Blocks only for an array or a list of host data. Raises `ValueError` if read-only.
        """
        transfers.assign(self[key], value, self._context.resolve(None))

    @property
    def real(self) -> Array:
        """A view of the real parts. For any other dtype than a complex one, of the whole."""
        return self._part(0) if self.dtype.kind == "c" else self[...]

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts. For any other dtype, read-only zeros, as in NumPy."""
        if self.dtype.kind == "c":
            return self._part(1)
        views.require_open(self)
        context, size = self._context, self.dtype.itemsize
        zeros = context.once(("zeros", size, self.kind), lambda: context.own_zeros(size, self.kind))
        return cast(Array, zeros._view(self.shape, (0,) * self.ndim, 0, self.dtype, True))

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._view(self.shape[::-1], self.strides[::-1], 0, self.dtype)

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """A view with the axes in the given order, or reversed.

        Raises `ValueError` unless the order names each axis once.
        """
        if not axes or (len(axes) == 1 and axes[0] is None):
            return self.T
        order = layout.permutation(_one_or_many(axes, "axes"), self.ndim)
        shape, strides = [self.shape[i] for i in order], [self.strides[i] for i in order]
        return self._view(shape, strides, 0, self.dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """A view with another shape. Raises `ValueError` where that would need a copy."""
        wanted = _one_or_many(shape, "a shape")
        lengths, strides = layout.reshape(self.shape, self.strides, self.dtype.itemsize, wanted)
        return self._view(lengths, strides, 0, self.dtype)

    def view(self, dtype: DTypeLike) -> Array:
        """A view of the same bytes as another dtype. Raises `ValueError` where NumPy would."""
        new = layout.as_dtype(dtype)
        sizes = self.dtype.itemsize, new.itemsize
        return self._typed_view(*layout.reinterpret(self.shape, self.strides, *sizes), 0, new)

    def broadcast_to(self, shape: int | Sequence[int]) -> Array:
        """A read-only view that repeats the array to fill `shape`, or else `ValueError`."""
        return cast(Array, views.broadcast(self, layout.as_shape(shape, self.dtype.itemsize)))

    def copy(self, *, stream: Stream | None = None) -> Array:
        """A new C-ordered array of the same kind, with the copying queued on `stream`."""
        return self.astype(self.dtype, stream=stream)

    def astype(self, dtype: DTypeLike, *, stream: Stream | None = None) -> Array:
        """As `copy`, with the values that NumPy's `astype` gives. Does not block.

        The first use of a pair of dtypes or of a layout loads a kernel, which may block.
        Raises `TypeError` unless the dtypes are equal, or both are numbers that kernels know.
        """
        queue, wanted = self._context.resolve(stream), layout.as_dtype(dtype)
        if wanted.shape:
            raise TypeError(f"astype cannot make the sub-array dtype {wanted}")
        result = self._context.scratch(self.shape, wanted, queue, self.kind)
        transfers.assign(result, self, queue)
        return result

    def copy_from(self, src: Any, *, stream: Stream | None = None) -> None:
        """Copies `src`, broadcast to this shape, from any layout, kind or device.

        Raises `TypeError` for another dtype. Blocks only for host data, and where the copy must
        go through the host. Overlapping arrays give NumPy's result. The first use of a layout that
        is not contiguous loads a kernel, which may block too.
        """
        transfers.copy(self, src, self._context.resolve(stream))

    def fill(self, value: Any, *, stream: Stream | None = None) -> None:
        """Sets every element to `value`, converted as NumPy's `fill` would. Does not block.

        An array with gaps, or one above 64 MiB, may need a kernel, whose first use may block.
        Raises `ValueError` for a read-only array.
        """
        fills.fill(self, value, self._context.resolve(stream))

    def to_numpy(
        self, *, out: NDArray[Any] | None = None, stream: Stream | None = None
    ) -> NDArray[Any]:
        """Waits as `synchronize` does, and copies the data to a new C-ordered array or to `out`.

        Raises as `synchronize` does, and `TypeError` or `ValueError` for an `out` that differs.
        """
        return transfers.to_numpy(self, out, self._context.resolve(stream))

    def item(self) -> Any:
        """Waits as `to_numpy` does, and gives the one element as a Python value.

        Raises `ValueError` unless the size is 1.
        """
        if self.size != 1:
            raise ValueError(f"item needs an array of one element, not of the shape {self.shape}")
        return transfers.to_numpy(self, None, self._context.resolve(None)).item()

    def synchronize(self) -> None:
        """Blocks until every stream has finished its work on this array's allocation.

        Raises as `Stream.synchronize` does.
        """
        self._context.wait_for(self._lease)

    def export_ipc(self) -> IpcHandle:
        """Waits as `synchronize` does, and gives a picklable handle for `Device.import_ipc`.

        This process must keep the array or the handle for as long as others use the memory.
        Raises `ValueError` for pinned and managed arrays, and for another library's memory.
        """
        return self._context.interop.export_ipc(self)

    def close(self) -> None:
        """Gives the memory up now, without blocking. Later use raises `ClosedError`.

        This closes the array's views too, while closing a view closes only that view. Queued work,
        and what NumPy or another library was given, keep the memory valid while they need it.
        """
        self._close()
        if not self._context.inherited:
            self._context.collect()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Waits, and shares pinned or managed memory. Device memory is a `TypeError`."""
        if self.kind == "device":
            raise TypeError(
                "NumPy cannot share device memory: use to_numpy() for a copy, or make the array "
                'with kind="pinned" or kind="managed"'
            )
        self.synchronize()
        shared = host_view(self)
        if copy is False and dtype is not None and np.dtype(dtype) != self.dtype:
            raise ValueError(f"converting {self.dtype} to {np.dtype(dtype)} needs a copy")
        return shared.astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._context.interop.dlpack_device(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares the memory, ordered before `stream`. The consumer keeps it alive."""
        return self._context.interop.to_dlpack(self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._context.interop.cuda_array_interface(self)

    def _part(self, position: int) -> Array:
        part = np.dtype(f"{self.dtype.byteorder}{self.dtype.char.lower()}")
        return self._view(self.shape, self.strides, position * part.itemsize, part)

    def _typed_view(
        self, shape: layout.Shape, strides: layout.Shape, offset: int, dtype: np.dtype[Any]
    ) -> Array:
        """A view in which a dtype that is itself an array becomes further axes."""
        inner = contiguous_strides(dtype.shape, dtype.base.itemsize)
        lengths = layout.as_shape(shape + dtype.shape, dtype.base.itemsize)
        return self._view(lengths, strides + inner, offset, dtype.base)


def _one_or_many(arguments: tuple[Any, ...], what: str) -> layout.Shape:
    return layout.as_integers(arguments[0] if len(arguments) == 1 else arguments, what)
