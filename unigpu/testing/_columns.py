"""Decides which columns a test run has."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from typing import Any

from unigpu.backend import registry
from unigpu.backend.errors import UnavailableError
from unigpu.backend.specs import Spec, Target, is_backend_name, parse_spec, parse_target
from unigpu.testing._report import ColumnReport


@dataclass(frozen=True)
class Column:
    """A device spec to run the tests on or, if `compile_only`, a target to compile them for."""

    name: str
    required: bool = False
    compile_only: bool = False

    def report(self, **fields: Any) -> ColumnReport:
        """A report on this column, or a part of one."""
        return ColumnReport(self.name, self.compile_only, **fields)


def choose_columns(
    backends: str = "", require: str = "", compile_for: str = "", *, all_tests: bool = False
) -> list[Column]:
    """The columns for the comma lists that these flags were given. Probes nothing.

    Raises `ValueError` for a name that cannot be right, so that a typing mistake is no skip.
    """
    required = _specs(require)
    chosen = _specs(backends)
    columns = []
    from_environment = [] if chosen else _specs(os.environ.get("UNIGPU_BACKEND", ""))
    if len(from_environment) > 1:
        columns.append(Column(",".join(map(str, from_environment)), required=True))
    elif from_environment:
        chosen, required = from_environment, required + from_environment
    elif not chosen:
        gpus = [n for n in registry.backend_names() if n != "cpu" and is_backend_name(n)]
        chosen = _specs(",".join([*gpus, "cpu", "cpu+warp64"]))
        chosen += _specs("cpu+check" if all_tests else "")
    for wanted in required:
        if not any(covers(wanted, spec) for spec in chosen):
            chosen.append(wanted)
    columns += [Column(str(spec), any(covers(r, spec) for r in required)) for spec in chosen]
    if compile_for.strip():
        columns += [Column(_target(text), compile_only=True) for text in compile_for.split(",")]
    columns = list(dict.fromkeys(columns))
    if len({column.name for column in columns}) < len(columns):
        raise ValueError("a compile-only column cannot have the name of a device's column")
    return columns


def absence(column: Column) -> str | None:
    """Why the column's backend is absent, or None. A broken backend is not absent: it fails."""
    if column.required:
        return None
    probe = registry.probe_backend(parse_spec(column.name)[0].backend)
    return (probe.reason or "no device is visible") if probe.state == "absent" else None


def covers(required: Spec, spec: Spec) -> bool:
    """Whether requiring `required` requires `spec`. A bare name covers all its backend's specs."""
    return spec == required or str(required) == spec.backend


def _specs(text: str) -> list[Spec]:
    specs = list(parse_spec(text)) if text.strip() else []
    for spec in specs:
        _check_names(spec)
    return specs


def _target(text: str) -> str:
    target = parse_target(text)
    _check_names(target)
    if not target.architecture:
        raise ValueError(f"{text!r} names no architecture. Write 'cuda:sm_80' or 'hip:gfx90a'.")
    with contextlib.suppress(UnavailableError):  # A missing compiler fails its own column.
        registry.compiler_for(str(target))
    return str(target)


def _check_names(spec: Spec | Target) -> None:
    if not registry.is_installed(spec.backend):
        installed = ", ".join(registry.backend_names())
        raise ValueError(f"there is no backend named {spec.backend!r}. Installed: {installed}.")
    if spec.options:
        with contextlib.suppress(UnavailableError):  # A faulty plugin fails its own column.
            registry.check_options(spec.backend, spec.options)
