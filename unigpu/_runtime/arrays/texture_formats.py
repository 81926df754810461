"""What a texture may be. NVIDIA's limits hold on every backend, so that a program moves."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from unigpu.backend import TextureFormat

# These two are in the order of the enums in unigpu/detail/textures.h.
ADDRESSES = ("clamp", "border", "wrap", "mirror")
DTYPES = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32")

_MOST_SAMPLED = {1: (131072,), 2: (65536, 131072), 3: (16384, 16384, 16384)}
_MOST_FETCHED = 2**28


def checked_format(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    *,
    filter: str,
    address: str | Sequence[str],
    normalized: bool,
    channels: int,
    scaled: bool,
) -> TextureFormat:
    """For the arguments of `Device.texture`. Raises `TypeError` or `ValueError`."""
    if filter not in ("nearest", "linear"):
        raise ValueError(f'filter must be "nearest" or "linear", not {filter!r}')
    for name, value in (("normalized", normalized), ("scaled", scaled)):
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}")
    _check_elements(dtype, is_linear=filter == "linear", is_scaled=scaled)
    lengths = _lengths(shape, operator.index(channels))
    addresses = _addresses(address, len(lengths), is_normalized=normalized)

    is_plain = len(lengths) == 1 and filter == "nearest" and not normalized
    most = (_MOST_FETCHED,) if is_plain else _MOST_SAMPLED[len(lengths)]
    if not all(0 < length <= limit for length, limit in zip(lengths, most, strict=True)):
        raise ValueError(
            f"this texture cannot have the shape {lengths}: each length is from 1 up to {most}"
        )
    return TextureFormat(
        extent=lengths[::-1],
        dtype=dtype.name,
        channels=operator.index(channels),
        address=addresses[::-1],
        is_linear=filter == "linear",
        is_normalized=bool(normalized),
        is_scaled=bool(scaled),
        is_fetch_only=is_plain and lengths > _MOST_SAMPLED[1],
    )


def _check_elements(dtype: np.dtype[Any], *, is_linear: bool, is_scaled: bool) -> None:
    if dtype.name not in DTYPES or not dtype.isnative:
        advice = "Convert it with astype."
        if dtype == np.complex64:
            advice = "Pass array[..., None].view(float32), with channels=2."
        raise TypeError(
            f"a texture holds float32, float16 or integers of up to 32 bits, not {dtype}. {advice}"
        )
    can_scale = dtype.kind != "f" and dtype.itemsize <= 2
    if is_scaled and not can_scale:
        raise ValueError(f"scaled=True is for integers of 8 or 16 bits, not {dtype}")
    if is_linear and dtype.kind != "f" and not is_scaled:
        advice = ", or pass scaled=True" if can_scale else ""
        raise ValueError(f'filter="linear" needs floats, not {dtype}: convert the array{advice}')


def _lengths(shape: tuple[int, ...], channels: int) -> tuple[int, ...]:
    if channels not in (1, 2, 4):
        raise ValueError(f"channels must be 1, 2 or 4, not {channels}")
    if channels > 1 and shape[-1:] != (channels,):
        raise ValueError(f"channels={channels} needs a last axis that long, not the shape {shape}")
    lengths = shape[:-1] if channels > 1 else shape
    if len(lengths) not in _MOST_SAMPLED:
        raise ValueError(
            f"a texture has 1, 2 or 3 axes beside its channels, but the array has the shape "
            f"{shape}, with channels={channels}"
        )
    return lengths


def _addresses(address: str | Sequence[str], rank: int, *, is_normalized: bool) -> tuple[str, ...]:
    addresses = tuple(address) if isinstance(address, tuple | list) else (address,) * rank
    if len(addresses) != rank or any(each not in ADDRESSES for each in addresses):
        raise ValueError(
            f"address must be one of {ADDRESSES}, or a tuple of {rank} of them, not {address!r}"
        )
    if not is_normalized and {"wrap", "mirror"} & set(addresses):
        raise ValueError(
            f"address={address!r} needs normalized=True: NVIDIA's hardware would clamp instead"
        )
    return tuple(map(str, addresses))
