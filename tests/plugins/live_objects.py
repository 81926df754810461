"""A pytest plugin that fails a test after which more native objects are alive than before.

Modules may stay, in caches, but only while something refers to them. What a device makes once
and keeps for itself is not counted.
"""

import gc
from collections import Counter

import pytest

import unigpu
from unigpu._runtime import selection

BEFORE = pytest.StashKey[dict]()
REAL_STATE = selection._state  # Some tests put another in its place while they run.


def count(device):
    """The driver's objects by sort, and the bytes of arrays by kind."""
    lifetime = device._lifetime
    lifetime.reclaim()
    counts = Counter(sort for sort, _ in list(lifetime.live) if sort != "allocation")
    counts["event"] -= sum(map(len, lifetime.spare_events.values()))
    counts["event"] -= sum(timeline._last_done is not None for timeline in list(lifetime.timelines))
    counts["stream"] -= sum(isinstance(kept, unigpu.Stream) for kept in device._made_once.values())
    counts["module"] -= len(lifetime.images)
    for kind in ("device", "pinned", "managed"):
        counts[f"byte of {kind} memory"] = device._pools[kind].usage().used_bytes
    return counts


def devices():
    return list(REAL_STATE.devices.values())


def leaks(device, before):
    if count(device) - +before:
        for _ in range(2):  # Releasing one object can drop the last reference to another.
            gc.collect()
            device.synchronize()
    return count(device) - +before


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    before = {device: count(device) for device in devices()}
    result = yield
    item.stash[BEFORE] = before  # Only after a pass: a traceback keeps the test's objects alive.
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    result = yield
    if BEFORE in item.stash:
        item.funcargs, item._request = {}, None
        for device in devices():
            if found := leaks(device, item.stash[BEFORE].get(device, Counter())):
                pytest.fail(f"the test leaked on {device!r}: {dict(found)}", pytrace=False)
    return result
