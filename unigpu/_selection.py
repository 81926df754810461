"""Turns a spec, `UNIGPU_BACKEND` or neither into devices, and opens each of them once."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from unigpu._lazy import importing
from unigpu._runtime.arrays.array import Array
from unigpu._runtime.arrays.context import ArrayContext, CopyEngine
from unigpu._runtime.config import Config, current_config, freeze_config
from unigpu._runtime.device import Device
from unigpu._runtime.interop import sharing
from unigpu._runtime.native.core import uninterrupted
from unigpu._runtime.queue.stream import Stream
from unigpu.backend import Driver, registry
from unigpu.backend.errors import Error, ForkError, NoGPUWarning, UnavailableError
from unigpu.backend.specs import Spec, parse_spec

_CPU = Spec("cpu", None, frozenset())


class _State:
    """All that has been opened and chosen in this process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.drivers: dict[Spec, Driver] = {}
        self.devices: dict[Spec, Device] = {}
        self.chosen: dict[tuple[str | None, tuple[str, ...]], Device] = {}
        self.inherited: list[tuple[Spec, Driver]] = []
        self.warned_of_no_gpu = False


_state = _State()


def _after_fork() -> None:
    """The child may open the cpu afresh, but no vendor's driver survives a fork."""
    _state.lock = threading.RLock()
    _state.inherited += _state.drivers.items()
    _state.drivers, _state.devices, _state.chosen = {}, {}, {}


os.register_at_fork(after_in_child=_after_fork)


class _NoMatchError(UnavailableError):
    """One entry of a spec has no device to offer, so the next entry may be tried."""


def device(spec: str | None = None, *, require: Iterable[str] = ()) -> Device:
    """The first device that matches `spec` and has every capability in `require`.

    A spec is `BACKEND[:INDEX][+OPTION...]`, or a comma list of which the first available entry
    counts. Without one, `UNIGPU_BACKEND` is the spec. Without that, the order is cuda, hip, cpu,
    and landing on cpu gives one `NoGPUWarning`. The same device is always the same object.

    Raises `UnavailableError`, with the reason and the fix, or `ValueError` for a malformed spec.
    """
    request = (_spec_text(spec), (require,) if isinstance(require, str) else tuple(require))
    found = _state.chosen.get(request)
    if found is None:
        with _state.lock:
            found = _state.chosen[request] = _select(*request, limit=1)[0]
    return found


def devices(spec: str | None = None) -> list[Device]:
    """Opens and returns every device of the entry or backend that `device(spec)` would use.

    Blocks, and raises as `device` does.
    """
    with _state.lock:
        return _select(_spec_text(spec), (), limit=None)


def from_dlpack(obj: Any, *, stream: Stream | None = None) -> Array:
    """An `Array` that shares the memory of any DLPack producer, and keeps it alive.

    A NumPy array becomes an array of the cpu device. The producer's pending work is ordered before
    later work on `stream`, without blocking. Raises `TypeError` for an object with no `__dlpack__`.
    """
    return sharing.from_dlpack(obj, stream, locate)


def locate(spec: str | None) -> ArrayContext:
    """`device`, for the layers below this one."""
    return device(spec)._context


def make_device(place: Spec, driver: Driver, config: Config) -> Device:
    """Joins the runtime with what it needs from above."""
    return Device(place, driver, config, locate, lambda *operands: _copy_engine()(*operands))


@cache
def _copy_engine() -> CopyEngine:
    with importing():  # Most programs never need it, and it takes a while.
        from unigpu._algorithms.copying import copy
    return copy


def _spec_text(spec: str | None) -> str | None:
    if spec is not None and not isinstance(spec, str):
        raise TypeError(f"a device spec is a str such as 'cuda:1', not {type(spec).__name__}")
    return (spec or "").strip() or os.environ.get("UNIGPU_BACKEND", "").strip() or None


def _select(text: str | None, require: tuple[str, ...], limit: int | None) -> list[Device]:
    config = current_config()
    if text is None:
        return _select_best(config, require, limit)
    reasons = []
    entries = parse_spec(text)
    for spec in entries:
        try:
            return _matches(spec, config, require, limit)
        except _NoMatchError as error:
            reasons.append(str(error))
            if len(entries) > 1 and not registry.is_installed(spec.backend):
                warnings.warn(str(error), stacklevel=3)  # Probably a typing mistake.
    raise UnavailableError("\n".join(reasons))


def _select_best(config: Config, require: tuple[str, ...], limit: int | None) -> list[Device]:
    gpu_backends = [name for name in registry.BUILT_IN if name != _CPU.backend]
    reasons = []
    for name in gpu_backends:
        try:
            return _matches(Spec(name, None, frozenset()), config, require, limit)
        except _NoMatchError as error:
            reasons.append(str(error))
    broken = any(registry.probe_backend(name).state == "broken" for name in gpu_backends)
    if config.num_gpus or config.gpu_ids:
        reasons.insert(0, "The configuration (-ll:gpu, -ll:gpu_ids) asks for GPUs.")
    if config.num_gpus or config.gpu_ids or (broken and config.num_gpus != 0):
        raise UnavailableError("\n".join([*reasons, "Set UNIGPU_BACKEND=cpu to run with no GPU."]))
    try:
        found = _matches(_CPU, config, require, limit)
    except _NoMatchError as error:
        raise UnavailableError("\n".join([*reasons, str(error)])) from None
    if not _state.warned_of_no_gpu:
        advice = "No GPU is usable, so kernels run on the cpu. UNIGPU_BACKEND=cpu silences this."
        warnings.warn("\n".join([advice, *reasons]), NoGPUWarning, stacklevel=4)
        _state.warned_of_no_gpu = True
    return found


def _matches(
    spec: Spec, config: Config, require: tuple[str, ...], limit: int | None
) -> list[Device]:
    """At least one device. Opens no more than it must, since an open GPU costs memory."""
    if spec.backend != _CPU.backend and any(p.backend == spec.backend for p, _ in _state.inherited):
        raise ForkError(
            f"{spec.backend} was opened before this process was forked, and cannot be used in the "
            "child. Start children with multiprocessing.get_context('spawn')."
        )
    probe = registry.probe_backend(spec.backend)
    if probe.state != "available":
        raise _NoMatchError(f"{spec.backend} is {probe.state}: {probe.reason}")
    registry.check_options(spec.backend, spec.options)
    if spec.device_index is not None and spec.device_index >= probe.device_count:
        raise _NoMatchError(
            f"there is no {spec}: {spec.backend} has {probe.device_count} device(s), "
            "numbered from 0"
        )
    found: list[Device] = []
    reasons: list[str] = []
    for place in _allowed_places(spec, probe.device_count, config, reasons):
        candidate = _open_device(place, config)
        if missing := [name for name in require if not candidate.supports(name)]:
            reasons.append(f"{place} lacks {', '.join(map(repr, missing))}")
            continue
        found.append(candidate)
        if len(found) == limit:
            break
    if not found:
        why = "; ".join(reasons) or "it is left out by -ll:gpu, -ll:gpu_ids or -hip:skipgpus"
        raise _NoMatchError(f"{spec} has no suitable device: {why}")
    return found


def _allowed_places(spec: Spec, count: int, config: Config, reasons: list[str]) -> Iterator[Spec]:
    """The devices that `spec` matches and `config` admits. Says in `reasons` why any is unfit."""
    if spec.backend == _CPU.backend:
        config = Config()  # The fields that select GPUs leave the cpu alone.
    indices = config.gpu_ids or range(count)
    if max(indices, default=-1) >= count:
        raise _NoMatchError(
            f"-ll:gpu_ids names device {max(indices)}, but {spec.backend} has {count} device(s), "
            "numbered from 0"
        )
    places = [spec._replace(device_index=i) for i in indices if i >= config.skip_gpu_count]
    if config.num_gpus is not None:
        fit = (place for place in places if _is_fit(place, config, reasons))
        places = list(islice(fit, config.num_gpus))
        if len(places) < config.num_gpus:
            shortage = f"-ll:gpu asks for {config.num_gpus}, but {spec.backend} has {len(places)}"
            raise _NoMatchError("; ".join([f"{shortage} usable device(s)", *reasons]))
    for place in places:
        wanted = spec.device_index in (None, place.device_index)
        if wanted and _is_fit(place, config, reasons):
            yield place


def _is_fit(place: Spec, config: Config, reasons: list[str]) -> bool:
    # A device that is in use stays fit, however much of its memory we have taken since.
    if place in _state.devices or not (config.skip_busy_gpus or config.min_avail_mem):
        return True
    try:
        free_bytes, _ = _open_driver(place).memory_info()
    except Error as error:
        if not config.skip_busy_gpus:
            raise
        reasons.append(f"{place} is busy ({error})")
        return False
    if free_bytes < config.min_avail_mem:
        reasons.append(
            f"{place} has {free_bytes:,} bytes free, and -hip:minavailmem asks for "
            f"{config.min_avail_mem:,}"
        )
    return free_bytes >= config.min_avail_mem


@uninterrupted
def _open_driver(place: Spec) -> Driver:
    if place not in _state.drivers:
        backend = registry.load_backend(place.backend)
        _state.drivers[place] = backend.open(place.device_index or 0, place.options)
    return _state.drivers[place]


@uninterrupted
def _open_device(place: Spec, config: Config) -> Device:
    if place not in _state.devices:
        opened = make_device(place, _open_driver(place), config)
        freeze_config(config)
        _state.devices[place] = opened
    return _state.devices[place]
