"""The pytest plugin. It probes and opens nothing until a test takes `unigpu_device`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

import unigpu
from unigpu.backend.errors import Error
from unigpu.testing._columns import Column, absence, choose_columns

if TYPE_CHECKING:
    from unigpu._runtime.device import Device

_COLUMNS = pytest.StashKey[list[Column]]()
_DEVICE = pytest.StashKey["Device"]()

_absence = functools.cache(absence)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("unigpu", "running tests on each unigpu backend")
    group.addoption("--unigpu-backends", metavar="SPECS", default="", help="the columns to run")
    group.addoption("--unigpu-require", metavar="SPECS", default="", help="fail if absent")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "unigpu_requires(*capabilities): skip where unigpu_device lacks one of the capabilities",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "unigpu_device" in metafunc.fixturenames:
        columns = _columns(metafunc.config)
        names = [column.name for column in columns]
        metafunc.parametrize("unigpu_device", columns, ids=names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def unigpu_device(request: pytest.FixtureRequest) -> Device:
    """Each column's device in turn. During the test, `unigpu.device()` returns it too."""
    return unigpu.device(request.param.name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with pytest.MonkeyPatch.context() as patch:
        if column := column_of(item):
            # Through the environment, the test's threads and child processes follow as well.
            patch.setenv("UNIGPU_BACKEND", column.name)
        return (yield)


def pytest_runtest_setup(item: pytest.Item) -> None:
    column = column_of(item)
    if column is None:
        return
    if reason := _absence(column):
        pytest.skip(f"{column.name} is absent: {reason}")
    device = unigpu.device(column.name)
    for marker in item.iter_markers("unigpu_requires"):
        if missing := [name for name in marker.args if not device.supports(name)]:
            pytest.skip(f"{column.name} lacks {', '.join(missing)}")
    item.stash[_DEVICE] = device


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if _DEVICE in item.stash:
        item.stash[_DEVICE].synchronize()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if _DEVICE in item.stash:
        with contextlib.suppress(Error):
            item.stash[_DEVICE].synchronize()


def column_of(item: pytest.Item) -> Column | None:
    """The column that a test runs in, if it takes the fixture."""
    callspec = getattr(item, "callspec", None)
    column = callspec.params.get("unigpu_device") if callspec else None
    return column if isinstance(column, Column) else None


def _columns(config: pytest.Config) -> list[Column]:
    if _COLUMNS not in config.stash:
        option = config.option
        try:
            config.stash[_COLUMNS] = choose_columns(option.unigpu_backends, option.unigpu_require)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
    return config.stash[_COLUMNS]
