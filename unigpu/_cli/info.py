"""`unigpu info`: what this machine offers, and why anything is missing."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import platform
from typing import Any

import unigpu
from unigpu.backend import Probe, registry

# Shown as they are, never interpreted: only the driver knows what they hide together.
_VISIBILITY_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_PATHS = ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "ROCM_HOME", "CXX")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Shows each backend's state, the reason for it, and its libraries, capabilities and "
        "devices, then the environment variables that affect them."
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> int:
    facts = _gather()
    print(json.dumps(facts, indent=2) if arguments.json else _to_text(facts))
    return 0


def _gather() -> dict[str, Any]:
    others = [name for name in os.environ if name.startswith("UNIGPU_") or name in _PATHS]
    return {
        "version": 1,
        "unigpu_version": unigpu.__version__,
        "python_version": platform.python_version(),
        "platform": platform.platform(),
        "backends": {name: _backend(name, probe) for name, probe in registry.probe().items()},
        "environment": {n: os.environ.get(n) for n in [*_VISIBILITY_MASKS, *sorted(others)]},
    }


def _backend(name: str, probe: Probe) -> dict[str, Any]:
    count = probe.device_count if probe.state == "available" else 0
    return {
        "state": probe.state,
        "reason": probe.reason,
        "device_count": probe.device_count,
        "capabilities": sorted(probe.capabilities),
        "libraries": dict(probe.libraries),
        "versions": dict(probe.versions),
        "devices": [_device(name, index) for index in range(count)],
    }


def _device(backend: str, index: int) -> dict[str, Any]:
    # The bare driver, since a Device would obey UNIGPU_FLAGS and might reserve memory.
    try:
        driver = registry.load_backend(backend).open(index, frozenset())
        info, free_bytes = driver.info, driver.memory_info()[0]
    except Exception as error:
        return {"index": index, "error": f"{type(error).__name__}: {error}"}
    return {
        "index": index,
        "name": info.name,
        "target": info.target,
        "capabilities": sorted(info.capabilities),
        "free_memory_bytes": free_bytes,
        "properties": dataclasses.asdict(info.properties),
    }


def _to_text(facts: dict[str, Any]) -> str:
    lines = ["unigpu {unigpu_version}, Python {python_version}, {platform}".format_map(facts)]
    for name, backend in facts["backends"].items():
        entries = [
            ("reason", backend["reason"]),
            ("capabilities", ", ".join(backend["capabilities"])),
            ("versions", "\n".join(f"{k} {v}" for k, v in backend["versions"].items())),
            ("libraries", "\n".join(f"{k} {v}" for k, v in backend["libraries"].items())),
            *((f"{name}:{device['index']}", _describe(device)) for device in backend["devices"]),
        ]
        lines += ["", f"{name}: {backend['state']}"]
        for label, text in entries:
            for number, line in enumerate(text.splitlines()):
                lines.append(f"  {'' if number else label:<13} {line}")
    lines += ["", "environment"]
    for name, value in facts["environment"].items():
        lines.append(f"  {name} is not set" if value is None else f"  {name}={value!r}")
    return "\n".join(lines)


def _describe(device: dict[str, Any]) -> str:
    if "error" in device:
        return f"cannot be opened: {device['error']}"
    properties = device["properties"]
    return (
        f"{device['name']}\ntarget {device['target']}, "
        f"{properties['multiprocessor_count']} multiprocessors, {properties['warp_size']} lanes, "
        f"{device['free_memory_bytes'] / 2**30:.1f} of "
        f"{properties['total_memory_bytes'] / 2**30:.1f} GiB free"
    )
