"""Where CuPy's indexing differs from NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from unigpu.cupy._arrays.storage import Host, Stored


def on_host(key: Any) -> tuple[Any, bool]:
    """The key for NumPy, and whether it is basic. A basic one always gives a view."""
    if isinstance(key, str) or (isinstance(key, list) and key and isinstance(key[0], str)):
        return key, True
    parts, is_basic = [], True
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is slice:  # CuPy takes whatever has `__int__`, a 0-d array too.
            ends = part.start, part.stop, part.step
            part = slice(*(None if end is None else int(end) for end in ends))
        elif isinstance(part, bool | np.bool_ | list | tuple | range | Stored | np.ndarray):
            is_basic = False
        elif isinstance(part, int | float | np.number):
            part = int(part)
        elif part is not None and part is not ...:
            is_basic = False
        parts.append(part)
    if is_basic and not any(part is ... for part in parts):
        parts.append(...)
    return tuple(parts), is_basic


def with_wrapped_indices(action: Callable[..., Any], host: Host, key: Any, *values: Any) -> Any:
    """Runs `action(host, key, ...)`. As in CuPy, an array's index that is out of range wraps."""
    try:
        return action(host, key, *values)
    except IndexError:
        if not host.size:
            raise
    parts = [np.asarray(each) if isinstance(each, list | tuple | range) else each for each in key]
    widths = [_axes_taken(part) for part in parts]
    axis = 0
    for position, (part, width) in enumerate(zip(parts, widths, strict=True)):
        if isinstance(part, np.ndarray) and part.dtype.kind in "iu" and 0 <= axis < host.ndim:
            parts[position] = part.astype(np.int64) % host.shape[axis]
        axis += host.ndim - sum(widths) if part is ... else width
    return action(host, tuple(parts), *values)


def _axes_taken(part: Any) -> int:
    if part is None or part is ... or isinstance(part, bool | np.bool_):
        return 0
    return part.ndim if isinstance(part, np.ndarray) and part.dtype == bool else 1


def gather(host: Host, key: Any) -> Any:
    # Indexing would lay such a result out in another order than C's, and so cost one more copy.
    if (axis := _only_indexed_axis(host, key)) is not None:
        return host.take(key[-1], axis)
    found = host[key]
    # NumPy takes a 0-d index for an int, and gives a view.
    return found.copy() if np.may_share_memory(found, host) else found


def _only_indexed_axis(host: Host, key: Any) -> int | None:
    """The axis of a key like `[:, :, indices]` or `[..., indices]`, if `take` needs no copy."""
    *before, last = key
    if not (before and type(last) is np.ndarray and last.dtype.kind == "i"):
        return None
    if not (host.flags.c_contiguous and host.size and len(key) <= host.ndim):
        return None
    if len(before) == 1 and before[0] is ...:
        return host.ndim - 1
    is_whole = all(type(part) is slice and part == slice(None) for part in before)
    return len(before) if is_whole else None


def take(a: Host, indices: Any, axis: int | None = None, out: Host | None = None) -> Any:
    positions = np.asarray(indices, None if np.size(indices) else np.intp)
    try:
        return a.take(positions, axis, out)
    except np.exceptions.AxisError:
        raise
    except IndexError:  # NumPy's mode="wrap" subtracts in a loop, which can take hours.
        length = a.size if axis is None else np.atleast_1d(a).shape[axis]
        if not length:
            raise
        return a.take(positions.astype(np.int64) % length, axis, out)
