import pytest

import unigpu
from unigpu.hip import compiler


@pytest.fixture(scope="session", autouse=True)
def _needs_rocm():
    try:
        compiler.locate()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
