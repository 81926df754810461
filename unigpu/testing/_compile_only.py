"""Compile-only columns: what the tests compile for a device is compiled again for each target."""

from __future__ import annotations

import time
from collections.abc import Generator
from dataclasses import asdict, replace
from typing import Any

import pytest

from unigpu._compiler import build
from unigpu._compiler.program import Program
from unigpu._operators.cpp_types import NAMESPACE
from unigpu.backend.errors import CompileError, UnsupportedError
from unigpu.backend.registry import compiler_for
from unigpu.testing._columns import Column
from unigpu.testing._items import column_of, row_of
from unigpu.testing._report import ColumnReport, Result, clip, combine


class CompileOnly:
    """A pytest plugin. It compiles after a test's teardown, when nothing is patched any more."""

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        self._unclaimed: list[Program] = []
        self._of_fixture: dict[str, list[Program]] = {}
        self._results: dict[tuple[Program, Column], Result] = {}
        self._set_up = False
        build.observers.append(self._observe)

    def close(self) -> None:
        build.observers.remove(self._observe)

    def _observe(self, program: Program, target: str) -> None:
        if _is_host_loop(program):  # The loop fits no GPU, but the operator's code has to.
            program = replace(program, kernels=())
        self._unclaimed.append(program)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        start = len(self._unclaimed)
        try:
            return (yield)
        finally:
            self._of_fixture[fixturedef.argname] = self._unclaimed[start:]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "setup":
            self._set_up = report.passed
        # What a test without a column compiled is counted for the next test with one, which may
        # get the same module from a cache of the project's and so compile nothing itself.
        elif report.when == "teardown" and self._set_up and column_of(item):
            programs, self._unclaimed = self._unclaimed, []
            for name in getattr(item, "fixturenames", ()):
                programs += self._of_fixture.get(name, ())
            row = row_of(item)
            _attach(report, [self._compile_all(programs, c, row) for c in self._columns])
        return report

    def _compile_all(self, programs: list[Program], column: Column, row: str) -> ColumnReport:
        try:
            # A bad target or a missing compiler breaks the column, and does not fail each test.
            compiler_for(column.name).identity()
            for program in programs:
                if (program, column) not in self._results:
                    self._results[program, column] = _compile(program, column.name)
        except Exception as error:
            return column.report(state="broken", reason=f"{type(error).__name__}: {error}")
        results = [self._results[program, column] for program in programs]
        return column.report(target=column.name, results={row: combine(results)} if results else {})


def _is_host_loop(program: Program) -> bool:
    is_a_reduction = f"using namespace {NAMESPACE};" in program.source
    return is_a_reduction and any(name.startswith("host_") for name in program.kernels)


def _compile(program: Program, target: str) -> Result:
    start = time.perf_counter()
    try:
        build.build(program, target)
    except UnsupportedError as error:
        return Result("skipped", 0, str(error))
    except CompileError as error:
        return Result("failed", round(time.perf_counter() - start, 4), clip(str(error)))
    return Result("compiled", round(time.perf_counter() - start, 4))


def _attach(report: pytest.TestReport, parts: list[ColumnReport]) -> None:
    """Hands the results to the recorder, and makes a failure an error of the test for pytest."""
    report.__dict__["unigpu_compiles"] = [asdict(part) for part in parts]
    logs = [
        "\n".join([f"compile-only {p.name}: {p.reason}", *(r.log for r in p.results.values())])
        for p in parts
        if p.failed
    ]
    if logs and not report.failed:
        report.outcome, report.longrepr = "failed", "\n".join(logs)
        report.__dict__["unigpu_compile_failure"] = True
