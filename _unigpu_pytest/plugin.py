"""The pytest plugin. It imports, probes and opens nothing until a test takes `unigpu_device`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from _unigpu_pytest.flags import FLAGS

if TYPE_CHECKING:
    from unigpu._runtime.device import Device
    from unigpu.testing._runner import Runner

_RUNNER = pytest.StashKey["Runner"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("unigpu", "tests that take the fixture unigpu_device")
    for name, settings in FLAGS.items():
        group.addoption(f"--unigpu-{name}", **settings)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "unigpu_requires(*capabilities): skip where unigpu_device lacks one of the capabilities",
    )
    if any(config.getoption(f"--unigpu-{name}") for name in FLAGS):
        runner_of(config)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "unigpu_device" in metafunc.fixturenames:
        columns = runner_of(metafunc.config).device_columns
        names = [column.name for column in columns]
        metafunc.parametrize("unigpu_device", columns, ids=names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def unigpu_device(request: pytest.FixtureRequest) -> Device:
    """Each column's device in turn. During the test, `unigpu.device()` returns it too."""
    if not hasattr(request, "param"):
        pytest.fail(
            "unigpu_device must be an argument of a test function or of one of its fixtures, "
            "so that pytest can repeat the test for each backend",
            pytrace=False,
        )
    return runner_of(request.config).device(request.param)


def runner_of(config: pytest.Config) -> Runner:
    """The part of the plugin that does the work, which is set up when first needed."""
    if _RUNNER not in config.stash:
        from unigpu.testing._runner import start

        config.stash[_RUNNER] = start(config)
    return config.stash[_RUNNER]
