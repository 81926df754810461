"""Short uses of graphs, textures and reductions, for the tests that disturb them at every step.

Like those tests' own parts, each is called with a device and the test's data. It returns an array
and what that should hold. The operators and dtypes are those of the conformance suite, whose
kernels are then compiled only once.
"""

import functools
import types

import numpy as np

import unigpu
from unigpu.testing.conformance.reduction_support import composed, compositions
from unigpu.testing.conformance.support import module_of, pattern

# The driver's calls that make and destroy each sort of object.
LIFETIMES = {
    "memory": ("allocate", "free"),
    "stream": ("create_stream", "destroy_stream"),
    "event": ("create_event", "destroy_event"),
    "module": ("load_module", "unload_module"),
    "import": ("import_memory", "release_import"),
    "graph": ("create_graph", "destroy_graph"),
    "texture": ("create_texture", "destroy_texture"),
}
X = pattern((8, 16), np.uint32)
SHAPE = {"grid": 1, "block": 32}

_READ_TEXTURE = """__global__ void read(cudaTextureObject_t texture, unsigned* y) {
    y[blockIdx.x * blockDim.x + threadIdx.x] = tex2D<unsigned>(texture, threadIdx.x, blockIdx.x);
}"""
# Worked out here, since each call of a function in a workload is one more step to disturb.
_REPLAYED = np.vstack([X[0], 4 * X[1], 13 * X[2:]])
_MAPS = X[0] | np.uint32(1 << 16)
_LAST_TWO = compositions(compositions(_MAPS)[-2:])[-1]
_ROWS, _INDEX = X[:3, :4].astype(np.float32), np.array([1, 0, 1])
_SUMS = np.stack([_ROWS[1], _ROWS[0] + _ROWS[2]])
_SUM, _DIFFERENCE = (unigpu.reduction(name, np.float32) for name in ("sum", "diff"))


@functools.cache
def texture_reader(device):
    """Copies a 2-D texture of uint32, with a block for each row and a thread for each column."""
    return device.compile(_READ_TEXTURE)["read"]


@functools.cache
def _inputs(device):
    """Uploaded once, to keep the workloads short. Nothing writes them."""
    hosts = {"x": X, "maps": _MAPS, "offsets": np.int32([14, 16]), "index": _INDEX, "rows": _ROWS}
    return types.SimpleNamespace(**{name: device.asarray(host) for name, host in hosts.items()})


def graphs(device, _):
    """One graph inside another, which is replayed on two streams and closed while it runs."""
    mix, x = module_of(device, "work.cu")["mix"], _inputs(device).x
    y = x.copy()
    with device.capture() as inner:
        mix(y, x, X.size, **SHAPE)
    with device.capture() as graph:
        y[0].fill(0)
        y[1].copy_from(x[1])
        inner.launch()
    del inner
    graph.launch()
    graph.launch(device.create_stream())
    graph.close()
    return y, _REPLAYED


def textures(device, _):
    texture, y = device.texture(_inputs(device).x.T), device.empty(X.T.shape, np.uint32)
    texture_reader(device)(texture, y, grid=16, block=8)
    texture.close()
    return y, X.T


def scan_and_segments(device, _):
    given = _inputs(device)
    return composed.reduce_segments(composed.scan(given.maps), given.offsets), [_LAST_TWO]


def scatter_in_order(device, _):
    """On a new stream, which is given a place in which to report a bad index."""
    given, stream = _inputs(device), device.create_stream()
    bins = device.zeros(_SUMS.shape, np.float32, stream=stream)
    _SUM.scatter(bins, given.index, given.rows, deterministic=True, stream=stream)
    return bins, _SUMS


def scatter_of_rows(device, _):
    """In a graph, which has such a place of its own."""
    given, bins = _inputs(device), device.zeros(_SUMS.shape, np.float32)
    with device.capture() as graph:
        _DIFFERENCE.scatter(bins, given.index, given.rows)
    graph.launch()
    return bins, -_SUMS


REDUCTIONS = [scan_and_segments, scatter_in_order, scatter_of_rows]
WORKLOADS = [graphs, textures, *REDUCTIONS]
