import pytest

import unigpu
from unigpu.hip import compiler


@pytest.fixture(scope="session")
def rocm():
    """Skips a test where hipRTC is missing."""
    try:
        compiler.locate()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))
