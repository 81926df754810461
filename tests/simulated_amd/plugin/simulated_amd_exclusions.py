"""A pytest plugin that skips, on the hip column, the tests that cannot be simulated."""

from fnmatch import fnmatch

import pytest

# A pattern for the test's name, and the reason.
EXCLUSIONS = {}


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if not str(parameters.get("unigpu_device")).startswith("hip"):
            continue
        for pattern, reason in EXCLUSIONS.items():
            if fnmatch(item.name, pattern):
                item.add_marker(pytest.mark.skip(reason=f"not simulated: {reason}"))
