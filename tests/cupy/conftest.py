"""Lets the tests in this folder import `cupy`, and hides it again from the rest of the suite.

They get the stand-in. With `TEST_REAL_CUPY=1`, those in `faithful` get the installed CuPy.
"""

import os
import sys
from contextlib import contextmanager

import numpy.ma  # noqa: F401  Imported first inside a test, its constants would count as leaks.
import pytest

import unigpu.cupy
from unigpu.cupy import _device, _importer

IS_REAL = os.environ.get("TEST_REAL_CUPY") == "1"
collect_ignore_glob = ["test_*.py"] if IS_REAL else []


@contextmanager
def stand_in():
    if IS_REAL or _importer._finder in sys.meta_path:
        yield
        return
    # Other tests of this process may have imported the real one.
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in sys.modules if name.split(".")[0] in _importer.PACKAGES]:
            patch.delitem(sys.modules, name)
        unigpu.cupy.install()
        try:
            yield
        finally:
            sys.meta_path.remove(_importer._finder)
            for name, module in list(sys.modules.items()):
                if isinstance(module, _importer.StandIn):
                    del sys.modules[name]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    with stand_in():
        return (yield)


@pytest.fixture(autouse=True)
def waited_for():
    """Arrays dropped after a launch are kept until the next wait, and would count as leaks."""
    yield
    _device.wait_for_launches()


@pytest.fixture(scope="module", autouse=True)
def cupy_is_importable():
    with stand_in():
        yield
