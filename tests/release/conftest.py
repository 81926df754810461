import platform
from pathlib import Path

import pytest

import unigpu


@pytest.fixture(scope="session")
def saved():
    return Path(__file__).with_name("saved")


@pytest.fixture(scope="session")
def device_for():
    """`device_for(target)` is a device that runs the saved binaries of that target, or a skip."""

    def find(target):
        backend = target.partition(":")[0]
        if backend.startswith("cpu"):
            if platform.machine() != "x86_64":
                pytest.skip("the saved cpu images are for x86-64")
            return unigpu.device(target)
        if (probe := unigpu.probe()[backend]).state == "absent":
            pytest.skip(f"needs a {target} GPU: {probe.reason}")
        for device in unigpu.devices(backend):
            if device.target.split(":")[:2] == target.split(":"):
                return device
        pytest.skip(f"needs a {target} GPU, and this machine's are of other architectures")

    return find
