"""A pytest plugin that fails a test after which more native objects are alive than before.

Modules may stay, in caches, but only while something refers to them. What a device makes once
and keeps for itself is not counted.
"""

import gc
import math
import weakref
from collections import Counter

import pytest

import unigpu
from unigpu import _selection
from unigpu._runtime.code.image import LoadedImage
from unigpu._runtime.memory import pinning

BEFORE = pytest.StashKey[dict]()
REAL_STATE = _selection._state  # Some tests put another in its place while they run.
IMAGES = weakref.WeakSet()  # The modules that something still refers to.


def pytest_configure():
    load = LoadedImage.__init__

    def load_and_list(image, *arguments):
        load(image, *arguments)
        IMAGES.add(image)

    LoadedImage.__init__ = load_and_list


def count(device):
    """The driver's objects by sort, and the bytes of arrays by kind."""
    context = device._context
    context.reclaim()
    counts = Counter(sort for sort, _ in list(context.ledger.live))
    counts["event"] -= sum(map(len, context.ledger.spare_events.values()))
    counts["event"] -= sum(timeline.last_done is not None for timeline in list(context.timelines))
    counts["stream"] -= sum(isinstance(kept, unigpu.Stream) for kept in context.made_once.values())
    counts["module"] -= sum(image.context is context for image in list(IMAGES))
    ranges = [each for registry in pinning.registries.values() for each in registry.ranges]
    counts["registration"] = sum(each.context is context for each in ranges)
    for kind in ("device", "pinned", "managed"):
        counts[f"byte of {kind} memory"] = context.pools[kind].usage().used_bytes
    counts["byte of unigpu's own memory"] = own_bytes(context)
    return counts


def own_bytes(context):
    """Such as a graph's constants, and the place where its scatters report a bad index."""
    kept = [each for each in context.made_once.values() if isinstance(each, unigpu.Array)]
    for timeline in list(context.timelines):
        reports = timeline.errors.index_reports.copy()
        kept += [report for report, until in reports.items() if until == math.inf]
    pools = [pool for name, pool in context.pools.copy().items() if name.startswith("own ")]
    used = sum(pool.usage().used_bytes for pool in pools)
    return used - sum(array._lease.resource.nbytes for array in kept)


def devices():
    return list(REAL_STATE.devices.values())


def leaks(device, before):
    for _ in range(2):  # Releasing one object can drop the last reference to another.
        if not count(device) - +before:
            break
        gc.collect()
        device.synchronize()
    return count(device) - +before


def pytest_collection_finish():
    """Otherwise each collection would walk through all the modules and tests."""
    gc.collect()
    gc.freeze()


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
