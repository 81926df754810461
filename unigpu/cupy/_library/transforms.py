"""The FFTs of `cupy.fft`, `cupyx.scipy.fft` and `fftpack`, with CuPy's dtypes and layouts."""

from __future__ import annotations

import functools
import importlib.util
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.calls import Call, unsupported
from unigpu.cupy._arrays.storage import Host, as_axis
from unigpu.cupy._library import plans, wrapping

_NAME = re.compile(r"(i?)([rh]?)fft([2n]?)")
_OPPOSITE_NORM = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def find(module: str, name: str, parameters: str) -> Callable[..., Any] | None:
    parts = _NAME.fullmatch(name)
    # fftpack's real transforms pack their results in another way, so those are left to SciPy.
    if parts is None or (parts[2] and module.endswith("fftpack")):
        return None
    signature, is_inverse, family = wrapping.parse(parameters), bool(parts[1]), parts[2]

    def transform(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        a, lengths, axes, *_ = bound.args
        if not isinstance(a, ndarray):
            raise unsupported(a, f"{module}.{name}")
        norm, plan = bound.arguments.get("norm"), bound.arguments.get("plan")
        if norm not in _OPPOSITE_NORM:
            raise ValueError(f'Invalid norm value {norm}: use "backward", "ortho" or "forward".')
        if not parts[3]:
            lengths, axes = [lengths], [axes]
        if family == "h":  # The real transform in the other direction, of the conjugate.
            real = _Transform(a, lengths, axes, "R2C" if is_inverse else "C2R")
            found = real.run(a.conj(), not is_inverse, _OPPOSITE_NORM[norm], plan, False)
            return found.conj()
        kind = "C2C" if not family else "C2R" if is_inverse else "R2C"
        overwrite = bound.arguments.get("overwrite_x", False)
        return _Transform(a, lengths, axes, kind).run(a, is_inverse, norm, plan, overwrite)

    return wrapping.named(transform, module, name, signature)


@functools.cache
def _engine() -> Any:
    """SciPy's computes in single precision, as cuFFT does. NumPy's takes twice the memory."""
    return importlib.import_module("scipy.fft") if importlib.util.find_spec("scipy") else np.fft


def _many(value: Any) -> list[Any] | None:
    return None if value is None else list(value) if np.iterable(value) else [value]


class _Transform:
    def __init__(self, a: ndarray, lengths: Any, axes: Any, kind: str) -> None:
        lengths, axes = _many(lengths), _many(axes)
        if axes is None:
            axes = range(-(a.ndim if lengths is None else len(lengths)), 0)
        lengths = [None] * len(axes) if lengths is None else lengths
        if len(lengths) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        self.kind, self.axes = kind, [as_axis(axis, a.ndim) for axis in axes]
        given = [a.shape[axis] for axis in self.axes]
        if kind != "C2C" and not given:
            raise IndexError("a real transform needs an axis")
        if kind == "C2R":
            given[-1] = 2 * (given[-1] - 1)
        self.lengths = [own if n is None else int(n) for own, n in zip(given, lengths, strict=True)]
        real, whole = ("f", "F") if a.dtype.char in "efF" else ("d", "D")
        self.dtypes = "".join(real if letter == "R" else whole for letter in kind[::2])
        self.order = "F" if a.flags.fnc else "C"

    @property
    def fits_one_plan(self) -> bool:
        return self.order == "C" or self.kind == "C2C"

    def is_one_block(self, ndim: int) -> bool:
        """Whether one plan of cuFFT's covers the axes: up to three neighbours, at either end."""
        axes = sorted(self.axes)
        are_neighbours = axes == list(range(axes[0], axes[0] + len(axes)))
        return len(axes) <= 3 and are_neighbours and (axes[0] == 0 or axes[-1] == ndim - 1)

    def plan(self, a: ndarray) -> plans.Plan1d | plans.PlanNd:
        fft_type = next(number for number, kinds in plans.TYPES.items() if kinds == self.dtypes)
        batch = math.prod(n for axis, n in enumerate(a.shape) if axis not in self.axes)
        if len(self.axes) == 1:
            return plans.Plan1d(self.lengths[0], fft_type, batch)
        if not (self.fits_one_plan and self.is_one_block(a.ndim)):
            raise ValueError(
                f"cuFFT has no plan for the axes {self.axes}. It takes up to three neighbours "
                "that include the first or the last, and real transforms only in C's order."
            )
        is_fortran = self.order == "F"
        shape = [
            n for _, n in sorted(zip(self.axes, self.lengths, strict=True), reverse=is_fortran)
        ]
        halved = [*shape[:-1], shape[-1] // 2 + 1]
        sides = {"C2C": (shape, shape), "R2C": (shape, halved), "C2R": (halved, shape)}[self.kind]
        is_batch_outermost = (0 if is_fortran else a.ndim - 1) in self.axes
        layouts: list[Any] = []
        for side in sides:
            layouts += [side, 1, math.prod(side)] if is_batch_outermost else [side, batch, 1]
        last_size = None if self.kind == "C2C" else sides[1][-1]
        layouts += [fft_type, batch, self.order, max(self.axes), last_size]
        return plans.PlanNd(shape, *layouts)

    def run(self, a: ndarray, is_inverse: bool, norm: Any, plan: Any, overwrite: bool) -> Any:
        if not self.axes:
            return a
        if plan is not None and plans.get_current_plan() is not None:
            raise RuntimeError("Use the cuFFT plan either as a context manager or as an argument.")
        if (plan := plan or plans.get_current_plan()) is not None:
            self._check(plan, a)
        is_at_once = len(self.axes) > 1 and self.fits_one_plan and self.is_one_block(a.ndim)
        # One axis at a time, CuPy swaps each with the last, and gives a view that undoes the swap.
        swapped = -1 if is_at_once else self.axes[-2 if self._ends_complex else -1]
        is_swapped = swapped not in (-1, a.ndim - 1)
        is_direct = a.flags.forc if is_at_once else a.flags.c_contiguous and a.base is None
        fits = a.dtype.char * 2 == self.dtypes and self.lengths == [a.shape[i] for i in self.axes]
        in_place = overwrite and fits and is_direct and not is_swapped

        def on_host(x: Host) -> Host:
            found = self._transformed(x, is_inverse, norm, in_place)
            if in_place:
                if not np.may_share_memory(x, found):
                    np.copyto(x, found)
                return x
            order: Any = self.order if is_at_once else "C"
            return np.asarray(found.swapaxes(swapped, -1), self.dtypes[1], order)

        _engine()  # Imported before the call, inside which NumPy allocates the device's memory.
        result = Call(None, is_at_once)(on_host, [a], {})
        return result.swapaxes(swapped, -1) if is_swapped else result

    @property
    def _ends_complex(self) -> bool:
        return self.kind == "R2C" and len(self.axes) > 1

    def _transformed(self, x: Host, is_inverse: bool, norm: str | None, overwrite: bool) -> Any:
        if min(self.lengths) < 1:
            raise ValueError(f"Invalid number of FFT data points {self.lengths} specified.")
        name = ("i" if is_inverse else "") + ("fftn" if self.kind == "C2C" else "rfftn")
        module, unscaled = _engine(), "forward" if is_inverse else "backward"
        options = {"overwrite_x": True} if overwrite and module is not np.fft else {}
        source = x.astype(self.dtypes[0], copy=False)
        found = getattr(module, name)(source, self.lengths, self.axes, unscaled, **options)
        if (norm or "backward") != unscaled:  # Scaled once, at the end, to round as CuPy does.
            count = math.prod(self.lengths)
            found *= 1 / (math.sqrt(count) if norm == "ortho" else count)
        return found

    def _check(self, plan: Any, a: ndarray) -> None:
        needed = self.plan(a)
        facts = [
            (type(each).__name__, each.shape, each.fft_type, each.order)
            + ((each.batch,) if isinstance(each, plans.Plan1d) else ())
            for each in (plan, needed)
        ]
        is_axis_by_axis = isinstance(plan, plans.Plan1d) and len(self.axes) > 1
        if facts[0] != facts[1] and not is_axis_by_axis:
            raise ValueError(f"The cuFFT plan {facts[0]} does not match the transform {facts[1]}.")


def get_fft_plan(
    a: ndarray, shape: Sequence[int] | None = None, axes: Any = None, value_type: str = "C2C"
) -> Any:
    if not a.flags.forc:
        raise ValueError("Input array a must be contiguous")
    if value_type not in ("C2C", "R2C", "C2R"):
        raise ValueError(f'value_type must be "C2C", "R2C" or "C2R", not {value_type!r}')
    return _Transform(a, shape, axes, value_type).plan(a)
