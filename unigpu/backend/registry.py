"""Finds, loads and probes the plugins in the entry point group `unigpu.backends`."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

from unigpu._lazy import importing
from unigpu.backend.compiler import Compiler
from unigpu.backend.errors import UnavailableError
from unigpu.backend.plugin import PROTOCOL_VERSION, Backend, Probe
from unigpu.backend.specs import Target, is_backend_name, parse_target

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = ("cuda", "hip", "cpu")
"""In order of preference. They load without a search of every installed package's metadata,
which is slow on a cluster's file system, and so no other package can take their names."""

_available: dict[str, Probe] = {}


def backend_names() -> tuple[str, ...]:
    """The built-in backends, then the other installed ones. Loads none of them."""
    return BUILT_IN + tuple(sorted(_entry_points().keys() - BUILT_IN))


def is_installed(name: str) -> bool:
    """Whether there is a backend of this name, working or not."""
    return name in BUILT_IN or name in _entry_points()


@functools.cache
def load_backend(name: str) -> Backend:
    """Imports one plugin. Raises `UnavailableError` if it is unknown or faulty."""
    if not is_installed(name):
        raise UnavailableError(
            f"there is no backend named {name!r}. Installed: {', '.join(backend_names())}."
        )
    if not is_backend_name(name):
        raise UnavailableError(
            f"the plugin {name!r} needs another name: a letter, then letters, digits, _ and -."
        )
    try:
        backend: Backend = (
            _import_built_in(name) if name in BUILT_IN else _entry_points()[name].load()
        )
        version = backend.protocol_version
    except (Exception, SystemExit) as error:
        raise UnavailableError(
            f"the {name} plugin failed to load ({_describe(error)}). Reinstall or remove it."
        ) from error
    if version != PROTOCOL_VERSION:
        raise UnavailableError(
            f"the {name} plugin was written for version {version!r} of the backend protocol, and "
            f"this unigpu has version {PROTOCOL_VERSION}. Upgrade the older of the two."
        )
    return backend


def _import_built_in(name: str) -> Any:
    with importing():
        return importlib.import_module(f"unigpu.{name}").backend


def probe_backend(name: str) -> Probe:
    """Probes one backend. Only success is remembered, since a user may yet fix a failure."""
    if name in _available:
        return _available[name]
    try:
        result = load_backend(name).probe()
        if not isinstance(result, Probe):
            raise TypeError(f"it returned a {type(result).__name__}, not a Probe")
    except UnavailableError as error:
        return Probe("broken" if is_installed(name) else "absent", str(error))
    except (Exception, SystemExit) as error:
        return Probe("broken", f"the {name} plugin's probe failed ({_describe(error)})")
    if result.state == "available":
        _available[name] = result
    return result


def probe() -> dict[str, Probe]:
    """Says, for each installed backend, whether it can be used here and if not, why.

    Loads the vendors' libraries but opens no device. Never raises.
    """
    return {name: probe_backend(name) for name in backend_names()}


def check_options(name: str, options: frozenset[str]) -> None:
    """Raises `ValueError` for an option that the backend does not have."""
    known = load_backend(name).options
    if unknown := options - known:
        choices = ", ".join(f"+{option}" for option in sorted(known)) or "none"
        raise ValueError(f"the {name} backend has no option +{min(unknown)}. It has {choices}.")


def compiler_for(target: str) -> Compiler:
    """The one compiler for a target such as `cuda:sm_90`. Needs no device and no driver."""
    return _compiler_for(parse_target(target))


@functools.cache
def _compiler_for(target: Target) -> Compiler:
    check_options(target.backend, target.options)
    return load_backend(target.backend).compiler(target.architecture, target.options)


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    with importing():
        from importlib import metadata

    found: dict[str, EntryPoint] = {}
    for distribution in metadata.distributions():
        try:
            entry_points = distribution.entry_points.select(group="unigpu.backends")
        except (OSError, TypeError, ValueError):
            continue  # One package's damaged metadata must not hide the others' plugins.
        for entry_point in entry_points:
            found.setdefault(entry_point.name.lower(), entry_point)
    return found


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
