"""Foreign arrays that the program keeps as ours."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from unigpu._runtime import dlpack_numbers as dlpack
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.interop import importing
from unigpu._runtime.interop.locating import Locate, context_at, offers_dlpack, place_of, spec_at
from unigpu._runtime.native.core import ArrayBase
from unigpu._runtime.queue.stream import Stream


def from_dlpack(obj: Any, stream: Stream | None, locate: Locate) -> Array:
    """What `unigpu.from_dlpack` does."""
    if isinstance(obj, ArrayBase):
        return _share_own(obj, stream)
    if not isinstance(obj, np.ndarray) and not offers_dlpack(obj):
        raise TypeError(
            f"from_dlpack takes an array with __dlpack__, not {type(obj).__name__}. "
            "Device.asarray copies other data."
        )
    given = stream._context if isinstance(stream, Stream) else None
    place = (dlpack.CPU, 0) if isinstance(obj, np.ndarray) else place_of(obj, given, locate)
    near = given or locate(spec_at(place))
    queue, home = near.resolve(stream), context_at(place, near)
    if isinstance(obj, np.ndarray):
        array = importing.wrap_numpy(obj, home)
    else:
        array = importing.wrap_dlpack(obj, place[0], home, queue)
    if home.checker.is_on and importing.is_ordinary(array):
        array._context.lend_to_checker(array)
    return adopt(array, queue)


def adopt(array: ArrayBase, stream: Stream) -> Array:
    """Makes an array that was imported for one operation fit to be kept."""
    resource = array._lease.resource
    resource.producer = None  # The producer's stream may be destroyed before the array is.
    if array._context is stream._context and stream._context.gpu_dlpack_type:
        resource.exported = True
        stream.retain(array)  # Waiting for the array then includes the producer's work.
    return cast(Array, array)


def _share_own(array: ArrayBase, stream: Stream | None) -> Array:
    home = array._context
    wanted = (stream._context if isinstance(stream, Stream) else home).resolve(stream)
    queue = wanted if wanted._context is home else home.resolve(None)
    home.order_after_uses(array._lease.resource, queue.handle)
    if queue is not wanted:
        wanted.wait(queue)
    return importing.alias(array, readonly=array._readonly)
