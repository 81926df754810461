"""Reads the plugin's flags, and registers the parts that they call for."""

from __future__ import annotations

import importlib
import os
import sys
from argparse import Namespace

import pytest

import unigpu.cupy
from unigpu.backend.specs import parse_spec
from unigpu.testing._columns import choose_columns
from unigpu.testing._compile_only import CompileOnly
from unigpu.testing._items import COLUMN_OF_EVERY_TEST
from unigpu.testing._plan import Plan
from unigpu.testing._preflight import STAND_IN_FOLDER, preflight, variables_for
from unigpu.testing._recorder import Recorder
from unigpu.testing._relay import Relay
from unigpu.testing._report import STAND_IN, ColumnReport
from unigpu.testing._reporting import ReportWriter, Summary
from unigpu.testing._runner import Runner

_SESSION = pytest.StashKey["Session"]()


def session_of(config: pytest.Config, option: Namespace) -> Session:
    """Makes it at the first call, from `option`: the config has none before conftest.py loads."""
    if _SESSION not in config.stash:
        all_tests = option.unigpu_all_tests or option.unigpu_cupy
        lists = (option.unigpu_backends, option.unigpu_require, option.unigpu_compile_for)
        try:
            columns = choose_columns(*(text or "" for text in lists), all_tests=all_tests)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        Session(config, Plan(columns, all_tests, option.unigpu_cupy))
    return config.stash[_SESSION]


class Session:
    """Making it settles what `unigpu.device()` and `import cupy` give, if all tests are to run.

    `known` is the result of the preflight, in a child whose parent has made it.
    """

    def __init__(self, config: pytest.Config, plan: Plan, known: ColumnReport | None = None):
        config.stash[_SESSION] = self
        self.recorder = Recorder(plan)
        self.runner = Runner(plan.devices, self.recorder.add)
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
            _become(known, patch)
        if plan.targets and not self._relay:
            compile_only = CompileOnly(plan.targets)
            config.add_cleanup(compile_only.close)
            config.pluginmanager.register(compile_only)

    def start(self) -> Runner:
        """Registers the hooks, once pytest has read all its options."""
        option, report = self._config.option, self.recorder.report
        relays = self._relay is not None and not option.collectonly
        parts: list[object] = [self._relay] if relays else [self.runner, self.recorder]
        if not hasattr(self._config, "workerinput") and not option.collectonly:
            parts.append(Summary(report))
        if not hasattr(self._config, "workerinput") and (option.unigpu_json or option.unigpu_html):
            try:
                parts.append(ReportWriter(report, option.unigpu_json, option.unigpu_html))
            except (ValueError, OSError) as error:
                raise pytest.UsageError(str(error)) from None
        for part in parts:
            self._config.pluginmanager.register(part)
        return self.runner


def _become(column: ColumnReport, patch: pytest.MonkeyPatch) -> None:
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
