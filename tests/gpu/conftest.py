import pytest

import unigpu


@pytest.fixture(scope="session")
def cuda():
    """The first NVIDIA GPU."""
    probe = unigpu.probe()["cuda"]
    if probe.state == "absent":
        pytest.skip(f"needs an NVIDIA GPU: {probe.reason}")
    return unigpu.device("cuda")
