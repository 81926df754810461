"""Gives a driver whose memory is the host's the graphs and the texture unit that a GPU has.

The runtime takes other paths for those than for a driver without them.
"""

import ctypes
import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from unigpu._runtime.arrays.texture import describe


@dataclass
class _Graph:
    last_launch: int
    nodes: list = field(default_factory=list)
    is_finished: bool = False


class GpuLikeDriver:
    """It also asserts what the protocols `Graphs` and `Textures` promise to a driver."""

    def __init__(self, inner):
        for name in dir(inner):
            if not name.startswith("_"):
                setattr(self, name, getattr(inner, name))
        self._inner, self._graphs, self._texels = inner, {}, {}

    def create_graph(self):
        graph = _Graph(self._inner.create_event(False))
        self._graphs[id(graph)] = graph
        return id(graph)

    def add_launch(self, graph, function, grid, block, shared_bytes, params):
        # The sizes of the values are unknown here. The recording keeps them for every launch.
        launch = partial(self._inner.launch, function, grid, block, shared_bytes)
        self._graphs[graph].nodes.append(lambda stream: launch(stream, params))

    def add_copy(self, graph, destination, source, nbytes):
        self._graphs[graph].nodes.append(partial(self._inner.copy, destination, source, nbytes))

    def add_fill(self, graph, address, value, width, count):
        values, copy = np.full(count, value, f"u{width}"), self._inner.copy
        self._graphs[graph].nodes.append(
            lambda stream: copy(address, values.ctypes.data, values.nbytes, stream)
        )

    def finish_graph(self, graph):
        self._graphs[graph].is_finished = True

    def launch_graph(self, graph, stream):
        assert self._graphs[graph].is_finished
        for node in self._graphs[graph].nodes:
            node(stream)
        self._inner.record_event(self._graphs[graph].last_launch, stream)

    def destroy_graph(self, graph):
        event = self._graphs[graph].last_launch
        assert self._inner.event_done(event), "a graph was destroyed during its launch"
        self._inner.destroy_event(event)
        del self._graphs[graph]

    def create_texture(self, texture_format):
        """Laid out as the header's `tex2D` expects of a device with no texture unit."""
        description, dtype = describe(texture_format), np.dtype(texture_format.dtype)
        nbytes = math.prod(texture_format.extent) * texture_format.channels * dtype.itemsize
        texture = self._inner.allocate(len(description) + nbytes, "device")
        ctypes.memmove(texture, description, len(description))
        self._texels[texture] = texture + len(description), nbytes
        return texture

    def fill_texture(self, texture, source, stream):
        address, nbytes = self._texels[texture]
        self._inner.copy(address, source, nbytes, stream)

    def destroy_texture(self, texture):
        address, nbytes = self._texels.pop(texture)
        ctypes.memset(address, 0, nbytes)  # So that a kernel that reads it late goes wrong.
        self._inner.free(texture, "device")
