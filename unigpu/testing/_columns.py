"""Decides which columns a test run has."""

from __future__ import annotations

import os
from dataclasses import dataclass

from unigpu.backend import registry
from unigpu.backend.specs import Spec, parse_spec, parse_target


@dataclass(frozen=True)
class Column:
    """A device spec to run the tests on or, if `compile_only`, a target to compile them for."""

    name: str
    required: bool = False
    compile_only: bool = False


def choose_columns(backends: str = "", require: str = "", compile_for: str = "") -> list[Column]:
    """The columns for the comma lists that these flags were given. Probes nothing.

    Raises `ValueError` for a name that cannot be right, so that a typing mistake is no skip.
    """
    required = _specs(require)
    chosen = _specs(backends)
    columns = []
    if not chosen:
        if from_environment := _specs(os.environ.get("UNIGPU_BACKEND", "")):
            columns.append(Column(",".join(map(str, from_environment)), required=True))
        else:
            gpus = [name for name in registry.backend_names() if name != "cpu"]
            chosen = _specs(",".join([*gpus, "cpu", "cpu+warp64"]), checked=False)
    for wanted in required:
        if not any(_covers(wanted, spec) for spec in chosen):
            chosen.append(wanted)
    columns += [Column(str(spec), any(_covers(r, spec) for r in required)) for spec in chosen]
    if compile_for.strip():
        columns += [Column(_target(text), compile_only=True) for text in compile_for.split(",")]
    return list(dict.fromkeys(columns))


def absence(column: Column) -> str | None:
    """Why the column's backend is absent, or None. A broken backend is not absent: it fails."""
    if column.compile_only or column.required:
        return None
    probe = registry.probe_backend(parse_spec(column.name)[0].backend)
    return probe.reason or "no device is visible" if probe.state == "absent" else None


def _covers(required: Spec, spec: Spec) -> bool:
    return spec == required or str(required) == spec.backend


def _specs(text: str, checked: bool = True) -> list[Spec]:
    specs = list(parse_spec(text)) if text.strip() else []
    for spec in specs if checked else ():
        _check_installed(spec.backend)
    return specs


def _target(text: str) -> str:
    target = parse_target(text)
    _check_installed(target.backend)
    if not target.architecture:
        raise ValueError(f"{text!r} names no architecture. Write 'cuda:sm_80' or 'hip:gfx90a'.")
    return str(target)


def _check_installed(name: str) -> None:
    if not registry.is_installed(name):
        installed = ", ".join(registry.backend_names())
        raise ValueError(f"there is no backend named {name!r}. Installed: {installed}.")
