import pytest

import unigpu
from unigpu.hip import compiler, libraries


@pytest.fixture(scope="session")
def rocm():
    """Skips a test where hipRTC is missing."""
    try:
        compiler.locate()
    except unigpu.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def amd():
    """The first AMD GPU."""
    probe = unigpu.probe()["hip"]
    if probe.state == "absent":
        pytest.skip(f"needs an AMD GPU: {probe.reason}")
    return unigpu.device("hip")


@pytest.fixture(scope="session")
def hip(amd):
    """hip-python's runtime API, for a test that plays another library."""
    return libraries.bindings()
