"""How a texture's elements are stored and sampled, in CUDA's numbers."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from unigpu.cupy._cuda.errors import INVALID_VALUE, CUDARuntimeError

_INVALID_CHANNEL_DESCRIPTOR, _INVALID_FILTER_SETTING = 20, 26
# By the values of cudaTextureAddressMode and of cudaChannelFormatKind.
_ADDRESSES = ("wrap", "clamp", "mirror", "border")
_KINDS = {0: "i", 1: "u", 2: "f"}


class ChannelFormatDescriptor:
    """The bits of each channel, and their kind. As in CuPy, it is checked when it is used."""

    def __init__(self, x: int, y: int, z: int, w: int, f: int) -> None:
        self._format = dict(zip("xyzwf", map(operator.index, (x, y, z, w, f)), strict=True))

    def get_channel_format(self) -> dict[str, int]:
        return dict(self._format)

    def _element(self) -> tuple[np.dtype[Any], int]:
        """The dtype of a channel, and how many there are."""
        *bits, number = self._format.values()
        channels, kind = 4 - bits.count(0), _KINDS.get(number)
        is_even = channels in (1, 2, 4) and bits[:channels] == bits[:1] * channels
        if not (kind and is_even and bits[0] in ((16, 32) if kind == "f" else (8, 16, 32))):
            raise CUDARuntimeError(
                _INVALID_CHANNEL_DESCRIPTOR,
                f"a texel has 1, 2 or 4 equal channels of 8, 16 or 32 bits, unlike {self._format}",
            )
        return np.dtype(f"{kind}{bits[0] // 8}"), channels


class TextureDescriptor:
    """How a texture is sampled."""

    def __init__(
        self,
        addressModes: Sequence[int] | None = None,
        filterMode: int = 0,
        readMode: int = 0,
        sRGB: int | None = None,
        borderColors: Sequence[float] | None = None,
        normalizedCoords: int | None = None,
        maxAnisotropy: int | None = None,
    ) -> None:
        self._settings: dict[str, Any] = {
            "addressMode": tuple(map(operator.index, _padded(addressModes, 3, "addressModes"))),
            "filterMode": operator.index(filterMode),
            "readMode": operator.index(readMode),
            "sRGB": int(sRGB or 0),
            "borderColor": tuple(map(float, _padded(borderColors, 4, "borderColors"))),
            "normalizedCoords": int(normalizedCoords or 0),
            "maxAnisotropy": int(maxAnisotropy or 0),
        }

    def get_texture_desc(self) -> dict[str, Any]:
        return dict(self._settings)

    def _keywords(self, dtype: np.dtype[Any], rank: int, *, is_sampled: bool) -> dict[str, Any]:
        """Those of `Device.texture`. Linear memory is not sampled, so it ignores most settings."""
        settings = self._settings
        modes, switches = settings["addressMode"], (settings["filterMode"], settings["readMode"])
        if not (set(modes) <= {0, 1, 2, 3} and set(switches) <= {0, 1}):
            raise CUDARuntimeError(INVALID_VALUE, f"a mode is unknown in {settings}")
        if settings["sRGB"]:
            raise NotImplementedError("the stand-in's textures do not convert from sRGB")
        is_scaled = bool(settings["readMode"]) and dtype.kind != "f" and dtype.itemsize <= 2
        if not is_sampled:
            return {"scaled": is_scaled}

        is_linear, is_normalized = bool(settings["filterMode"]), bool(settings["normalizedCoords"])
        if is_linear and dtype.kind != "f" and not is_scaled:
            raise CUDARuntimeError(
                _INVALID_FILTER_SETTING, f"a linear filter needs floats, but this reads {dtype}"
            )
        addresses = [_ADDRESSES[mode] for mode in reversed(modes[:rank])]
        if "border" in addresses and any(settings["borderColor"]):
            raise NotImplementedError("the stand-in's textures have only borders of zero")
        if not is_normalized:  # The hardware then clamps instead of wrapping or mirroring.
            addresses = ["border" if each == "border" else "clamp" for each in addresses]
        return {
            "filter": "linear" if is_linear else "nearest",
            "address": addresses,
            "normalized": is_normalized,
            "scaled": is_scaled,
        }


def _padded(values: Sequence[Any] | None, count: int, name: str) -> list[Any]:
    given = [] if values is None else list(values)
    if len(given) > count:  # CuPy asserts this.
        raise AssertionError(f"{name} has at most {count} items, not {len(given)}")
    return given + [0] * (count - len(given))
