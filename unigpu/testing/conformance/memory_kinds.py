"""The kinds of memory, as a test's parameters."""

import pytest

KINDS = [
    "device",
    "pinned",
    pytest.param("managed", marks=pytest.mark.unigpu_requires("managed_memory")),
]
