"""`Config`, and the Realm-style command-line flags that fill it in."""

from __future__ import annotations

import operator
import os
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

MOST_STREAMS = 1024
_MIB = 1 << 20
_LARGEST = (1 << 63) - 1


@dataclass(frozen=True, kw_only=True)
class Config:
    """Process-wide settings, given to `unigpu.configure`. Sizes are in bytes, for each device.

    A bad value raises `ValueError`, naming the field and its flag.
    """

    num_gpus: int | None = None
    """How many GPUs to use; having fewer is an error. None: all."""
    gpu_ids: tuple[int, ...] | None = None
    """The indices of the GPUs to use, in order of preference. None: all."""
    skip_gpu_count: int = 0
    """Ignore this many GPUs, from the first."""
    skip_busy_gpus: bool = False
    """Pass over a GPU that cannot be opened."""
    min_avail_mem: int = 0
    """Pass over a GPU with less free memory."""
    fb_mem_size: int = 0
    """Device memory that the pool reserves when the device opens."""
    use_dynamic_fb: bool = True
    """Whether the pool may grow past `fb_mem_size`."""
    dynfb_max_size: int | None = None
    """By how much it may grow. None: no limit."""
    zc_mem_size: int | None = None
    """The cap on pinned arrays. None: no limit."""
    zc_ib_size: int = 256 * _MIB
    """The cap on pinned staging for transfers, which is taken when first needed."""
    uvm_mem_size: int | None = None
    """The cap on managed memory. None: the device's free memory."""
    hostreg_limit: int = 1024 * _MIB
    """The largest range that `Device.pin` accepts. 0: no limit."""
    task_streams: int = 12
    """An executor's default number of streams."""
    d2d_streams: int = 4
    """The number of streams for copies between devices."""
    d2d_stream_priority: int = -1
    """Their priority. Lower is more urgent."""
    task_context_sync: int = -1
    """A whole-device wait after each task: 0 never, 1 always, -1 by the kind of task."""
    use_ipc: bool = True
    """Whether arrays may be shared between processes."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            flag, kind = _FIELDS[field.name]
            try:
                object.__setattr__(self, field.name, kind.check(value))
            except (TypeError, ValueError):
                raise ValueError(
                    f"{field.name} ({flag}) must be {kind.value_help}, not {value!r}"
                ) from None

    @classmethod
    def from_argv(cls, argv: Iterable[str]) -> tuple[Config, list[str]]:
        """Reads the flags in `UNIGPU_FLAGS`, then those in `argv`; the last setting wins.

        Returns the configuration and the arguments that are not unigpu's, in their order.
        A missing or bad value raises `ValueError`, naming the flag.
        """
        if isinstance(argv, str):
            raise TypeError("argv must be a list of arguments, not one str: split it first")
        settings: dict[str, Any] = {}
        try:
            if unknown := _read_flags(os.environ.get("UNIGPU_FLAGS", "").split(), settings):
                raise ValueError(f"{unknown[0]!r} is not one of unigpu's flags")
        except ValueError as error:
            raise ValueError(f"in UNIGPU_FLAGS, {error}") from None
        remaining = _read_flags(list(argv), settings)
        return cls(**settings), remaining


class _Kind(NamedTuple):
    """A type of setting. Both functions raise `ValueError` or `TypeError` for bad input."""

    check: Callable[[Any], Any]
    value_help: str
    parse: Callable[[str], Any]
    flag_help: str


def _integer(least: int, most: int, description: str) -> _Kind:
    def check(value: Any) -> int:
        if isinstance(value, bool) or not least <= operator.index(value) <= most:
            raise ValueError
        return operator.index(value)

    return _Kind(check, description, int, description)


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+)(?:([kmgt])(?:i?b)?)?", text.lower())
    if match is None:
        raise ValueError
    return int(match[1]) << 10 * " kmgt".index(match[2] or "m")


def _check_switch(value: Any) -> bool:
    if value not in (False, True):
        raise ValueError
    return bool(value)


def _check_indices(value: Any) -> tuple[int, ...]:
    indices = tuple(_COUNT.check(index) for index in value)
    if not indices or len(set(indices)) < len(indices):
        raise ValueError
    return indices


_COUNT = _integer(0, _LARGEST, "a whole number, 0 or more")
_STREAMS = _integer(1, MOST_STREAMS, f"a whole number from 1 to {MOST_STREAMS}")
_SIZE = _Kind(
    _COUNT.check, "a whole number of bytes, 0 or more", _parse_size, "a size: 512 (MiB), 64k or 2g"
)
_SWITCH = _Kind(_check_switch, "True or False", int, "0 or 1")
_INDICES = _Kind(
    _check_indices,
    "a sequence of one or more distinct device indices",
    lambda text: [int(index) for index in text.split(",")],
    "a comma list of distinct device indices, such as 0,2",
)

_FIELDS = {
    "num_gpus": ("-ll:gpu", _COUNT),
    "gpu_ids": ("-ll:gpu_ids", _INDICES),
    "skip_gpu_count": ("-hip:skipgpus", _COUNT),
    "skip_busy_gpus": ("-hip:skipbusy", _SWITCH),
    "min_avail_mem": ("-hip:minavailmem", _SIZE),
    "fb_mem_size": ("-ll:fsize", _SIZE),
    "use_dynamic_fb": ("-hip:dynfb", _SWITCH),
    "dynfb_max_size": ("-hip:dynfb_max", _SIZE),
    "zc_mem_size": ("-ll:zsize", _SIZE),
    "zc_ib_size": ("-ll:ib_zsize", _SIZE),
    "uvm_mem_size": ("-ll:msize", _SIZE),
    "hostreg_limit": ("-hip:hostreg", _SIZE),
    "task_streams": ("-ll:streams", _STREAMS),
    "d2d_streams": ("-ll:d2d_streams", _STREAMS),
    "d2d_stream_priority": ("-ll:d2d_priority", _integer(-(2**31), 2**31 - 1, "a 32-bit integer")),
    "task_context_sync": ("-hip:contextsync", _integer(-1, 1, "-1, 0 or 1")),
    "use_ipc": ("-hip:ipc", _SWITCH),
}

_WITHOUT_EFFECT = {
    "-ll:ib_fsize": _SIZE,
    "-ll:gpuworkthread": _COUNT,
    "-ll:gpuworker": _COUNT,
    "-ll:pin": _COUNT,
    "-hip:callbacks": _COUNT,
    "-hip:maxctxsync": _COUNT,
    "-hip:mtdma": _COUNT,
}

_FLAGS: dict[str, tuple[str | None, _Kind]] = {
    **{flag: (name, kind) for name, (flag, kind) in _FIELDS.items()},
    **{flag: (None, kind) for flag, kind in _WITHOUT_EFFECT.items()},
}


def _read_flags(arguments: list[str], settings: dict[str, Any]) -> list[str]:
    """Stores each flag's value in `settings`, and returns the other arguments."""
    remaining = []
    pending = arguments[::-1]
    while pending:
        flag = pending.pop()
        spelling = flag.replace("-cuda:", "-hip:", 1)
        if spelling not in _FLAGS:
            remaining.append(flag)
            continue
        name, kind = _FLAGS[spelling]
        if name == "skip_busy_gpus" and pending[-1:] not in (["0"], ["1"]):
            pending.append("1")  # Realm gives this one flag no value.
        if not pending:
            raise ValueError(f"{flag} needs a value: {kind.flag_help}")
        text = pending.pop()
        try:
            value = kind.check(kind.parse(text))
        except ValueError:
            raise ValueError(f"{flag} takes {kind.flag_help}, not {text!r}") from None
        if name is None:
            message = f"{flag} tunes Realm's own threads or buffers and has no effect in unigpu"
            warnings.warn(message, stacklevel=3)
        else:
            settings[name] = value
    return remaining


_config: Config | None = None
_in_use = False


def configure(config: Config) -> None:
    """Sets the process's configuration, in place of `UNIGPU_FLAGS`.

    Raises `RuntimeError` if a device was already opened with a different one.
    """
    global _config
    if not isinstance(config, Config):
        raise TypeError(f"configure takes a unigpu.Config, not {type(config).__name__}")
    if _in_use and config != _config:
        raise RuntimeError(
            "a device is already open, so the configuration cannot change. "
            "Call unigpu.configure() before the first unigpu.device()."
        )
    _config = config


def current_config() -> Config:
    """What `configure` was given, else what `UNIGPU_FLAGS` says."""
    return _config or Config.from_argv([])[0]


def freeze_config(config: Config) -> None:
    """Records that a device was opened with `config`, which can then no longer change."""
    global _config, _in_use
    _config, _in_use = config, True
