"""What must be known of a column before a project is imported: is it here, and with which CuPy?"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from unigpu.backend import registry
from unigpu.backend.specs import parse_spec
from unigpu.testing._columns import Column, absence
from unigpu.testing._report import STAND_IN, ColumnReport, clip, read_column

STAND_IN_FOLDER = str(Path(__file__).with_name("_cupy_path"))
_TIMEOUT_S = 300


def preflight(column: Column, cupy: bool) -> ColumnReport:
    """Asks a new process, so that no driver or unfit CuPy is left behind in this one."""
    unasked = column.report(cupy=STAND_IN if cupy else "")
    if all(spec.backend == "cpu" for spec in parse_spec(column.name)):
        return unasked
    path = os.pathsep.join(folder for folder in sys.path if folder != STAND_IN_FOLDER)
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__, json.dumps([asdict(column), cupy])],
            env={**os.environ, "PYTHONPATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        why = f"gave no answer in {_TIMEOUT_S} s"
    else:
        for line in answer.stdout.splitlines():
            if answer.returncode == 0 and line.startswith(__name__):
                return read_column(json.loads(line.removeprefix(__name__)))
        why = f"ended with status {answer.returncode}\n{clip(answer.stderr, 2000)}".strip()
    asked_for = "the backend and CuPy" if cupy else "the backend"
    return column.report(state="broken", reason=f"the process that probes {asked_for} {why}")


def variables_for(column: ColumnReport, environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment`, so that a process and its children belong to the column."""
    variables = {"UNIGPU_BACKEND": column.name}
    if column.cupy == STAND_IN:
        others = environment.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [STAND_IN_FOLDER, others]))
    return variables


def _probe(column: Column, cupy: bool) -> ColumnReport:
    if reason := absence(column):
        return column.report(state="absent", reason=reason)
    if not cupy:
        return column.report()
    try:
        return column.report(cupy=_real_cupy_version(column) or STAND_IN)
    except Exception as error:
        why = clip(f"{type(error).__name__}: {error}".strip(), 1000)
        warning = f"The installed CuPy does not work, so the stand-in was used. {why}"
        return column.report(cupy=STAND_IN, warnings=[warning])


def _real_cupy_version(column: Column) -> str | None:
    """None unless a CuPy is installed that is built for the column's vendor."""
    backends = [spec.backend for spec in parse_spec(column.name)]
    backend = next((b for b in backends if registry.probe_backend(b).state == "available"), None)
    if backend not in ("cuda", "hip") or importlib.util.find_spec("cupy") is None:
        return None
    cupy = importlib.import_module("cupy")
    if backend != ("hip" if cupy.cuda.runtime.is_hip else "cuda"):
        return None
    cupy.cuda.runtime.getDeviceCount()  # It raises if the driver is too old for this build.
    return str(cupy.__version__)


if __name__ == "__main__":
    _column, _cupy = json.loads(sys.argv[1])
    # The mark tells the answer from whatever the drivers print.
    print(f"\n{__spec__.name}{json.dumps(asdict(_probe(Column(**_column), _cupy)))}")
