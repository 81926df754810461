import functools
import os
import shutil
from pathlib import Path

import pytest

import unigpu

KERNELS = Path(__file__).parent / "kernels"
COMPILERS = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++"]


@pytest.fixture(scope="session", params=COMPILERS)
def compiler(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture(scope="session")
def build(compiler):
    """Compiles a file of the folder `kernels` for a device, once for each host compiler."""

    @functools.cache
    def build(spec, name, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CXX", compiler)
            return unigpu.device(spec).compile(KERNELS / name, **options)

    return build
