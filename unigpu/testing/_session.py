"""Reads the plugin's flags, and registers the parts that they call for."""

from __future__ import annotations

import importlib
import os
import sys
from argparse import Namespace

import pytest

import unigpu.cupy
from unigpu.backend.specs import parse_spec
from unigpu.testing._compile_only import CompileOnly
from unigpu.testing._items import COLUMN_OF_EVERY_TEST
from unigpu.testing._plan import Plan
from unigpu.testing._preflight import STAND_IN_FOLDER, preflight, variables_for
from unigpu.testing._pytest_output import ReportWriter, TerminalSummary
from unigpu.testing._recorder import Recorder
from unigpu.testing._relay import Relay
from unigpu.testing._report import STAND_IN, ColumnReport
from unigpu.testing._runner import Runner

_SESSION = pytest.StashKey["Session"]()


def session_of(config: pytest.Config, option: Namespace) -> Session:
    """The first call makes it. That comes before conftest.py loads, when `config.option` is not
    yet filled in, so the flags are passed as `option`."""
    if _SESSION not in config.stash:
        try:
            plan = Plan.from_flags(option, prefix="unigpu_")
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        Session(config, plan)
    return config.stash[_SESSION]


class Session:
    """The plugin's state in one run of pytest.

    If all tests are to run, making it decides what `unigpu.device()` and `import cupy` give.

    `known` is the result of the preflight, in a child whose parent has made it.
    """

    def __init__(self, config: pytest.Config, plan: Plan, known: ColumnReport | None = None):
        config.stash[_SESSION] = self
        self.recorder = Recorder(plan)
        self.runner = Runner(plan.devices, self.recorder.add, cupy=plan.cupy)
        self._config, self._plan = config, plan
        self._relay: Relay | None = None
        if plan.all_tests:
            patch = pytest.MonkeyPatch()
            config.add_cleanup(patch.undo)
            first, *others = plan.devices
            # A module keeps the device and the kernels that it got at import, so a process can
            # serve only one column.
            known = None if others else known or preflight(first, plan.cupy)
            if known and known.state == "ran":
                config.stash[COLUMN_OF_EVERY_TEST] = first
                self.recorder.add(known)
            else:
                self._relay = Relay(plan, self.recorder.report, config)
                # This process imports conftest.py too, but runs no test.
                needs_stand_in = plan.cupy and "cupy" not in sys.modules
                known = ColumnReport("cpu", cupy=STAND_IN if needs_stand_in else "")
            _join_column(known, patch)
        if plan.targets and not self._relay:
            compile_only = CompileOnly(plan.targets)
            config.add_cleanup(compile_only.close)
            config.pluginmanager.register(compile_only)

    def start(self) -> Runner:
        """Registers the hooks, once pytest has read all its options."""
        option, report = self._config.option, self.recorder.report
        relays = self._relay is not None and not option.collectonly
        parts: list[object] = [self._relay] if relays else [self.runner, self.recorder]
        is_xdist_worker = hasattr(self._config, "workerinput")
        if not is_xdist_worker and not option.collectonly:
            parts.append(TerminalSummary(report))
        if not is_xdist_worker and (option.unigpu_json or option.unigpu_html):
            try:
                parts.append(ReportWriter(report, option.unigpu_json, option.unigpu_html))
            except (ValueError, OSError) as error:
                raise pytest.UsageError(str(error)) from None
        for part in parts:
            self._config.pluginmanager.register(part)
        return self.runner


def _join_column(column: ColumnReport, patch: pytest.MonkeyPatch) -> None:
    for name, value in variables_for(column, os.environ).items():
        patch.setenv(name, value)
    if column.cupy == STAND_IN:
        try:
            unigpu.cupy.install()
        except RuntimeError as error:  # An earlier plugin has imported the real one.
            raise pytest.UsageError(str(error)) from None
        # multiprocessing gives its children our path in place of their own.
        if STAND_IN_FOLDER not in sys.path:
            patch.setattr(sys, "path", [STAND_IN_FOLDER, *sys.path])
    elif column.cupy and any(spec.device_index for spec in parse_spec(column.name)):
        importlib.import_module("cupy").cuda.Device(unigpu.device().index).use()
