"""The pytest plugin. It imports, probes and opens nothing until a test or a flag asks."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from _unigpu_pytest.flags import FLAGS

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu.testing._runner import Runner

_RUNNER = pytest.StashKey["Runner"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("unigpu", "tests on every backend")
    for name, settings in FLAGS.items():
        group.addoption(f"--unigpu-{name}", **settings)
    parser.addini("unigpu_allow", "findings of cpu+check to allow: KIND[@FILE[:LINE]]", "linelist")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.getini("unigpu_allow"):
        from unigpu.testing._rules import allow_for_the_run

        allow_for_the_run(early_config)
    option = early_config.known_args_namespace
    if option.unigpu_all_tests or option.unigpu_cupy:  # They must hold for conftest.py too.
        from unigpu.testing._session import session_of

        session_of(early_config, option)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "unigpu_requires(*capabilities): skip where unigpu_device lacks one of the capabilities",
    )
    config.addinivalue_line(
        "markers", "unigpu_allow(*rules): allow these findings of cpu+check: KIND[@FILE[:LINE]]"
    )
    if any(config.getoption(f"--unigpu-{name}") for name in FLAGS):
        runner_of(config)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "unigpu_device" in metafunc.fixturenames:
        columns = runner_of(metafunc.config).device_columns
        names = [column.name for column in columns]
        metafunc.parametrize("unigpu_device", columns, ids=names, indirect=True, scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if not item.get_closest_marker("unigpu_allow"):
        return (yield)
    from unigpu.testing._rules import allowing_for

    with allowing_for(item):
        return (yield)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("unigpu_allow"):
        from unigpu.testing._rules import check_markers

        check_markers(item)


@pytest.fixture(scope="session")
def unigpu_device(request: pytest.FixtureRequest) -> Device:
    """Each column's device in turn. During the test, `unigpu.device()` returns it too."""
    from unigpu.testing._items import COLUMN_OF_EVERY_TEST

    column = getattr(request, "param", request.config.stash.get(COLUMN_OF_EVERY_TEST, None))
    if column is None:
        pytest.fail(
            "unigpu_device must be an argument of a test function or of one of its fixtures, "
            "so that pytest can repeat the test for each backend",
            pytrace=False,
        )
    return runner_of(request.config).device(column)


def runner_of(config: pytest.Config) -> Runner:
    """The part of the plugin that does the work, which is set up when first needed."""
    if _RUNNER not in config.stash:
        from unigpu.testing._session import session_of

        config.stash[_RUNNER] = session_of(config, config.option).start()
    return config.stash[_RUNNER]
