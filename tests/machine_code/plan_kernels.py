"""Prints, as JSON, the launches that typical reductions of the given dtypes need on an AMD device.

Nothing is compiled or launched. That spoils the caches of launches, so this is a program.
"""

import json
import sys
from unittest import mock

import numpy as np

import unigpu
from unigpu._algorithms import elementwise, folding, scatter_job


def calls(device, dtype):
    total = unigpu.reduction("sum", dtype)
    plain = unigpu.ReductionOp("plain", lhs=dtype, identity=0, apply="lhs += rhs;")
    x, y = (device.empty((512, 512), dtype) for _ in range(2))
    run, index = x.reshape(-1), device.empty(x.size, np.int32)
    return {
        "copy boxes": lambda: y.copy_from(x.T),
        "apply run": lambda: total.apply(y, x),
        "apply boxes": lambda: total.apply(y[:, 1:], x.T[:, 1:]),
        "apply atomically": lambda: total.apply(y, x, exclusive=False),
        "reduce rows": lambda: total.reduce(x, axis=1),
        "reduce columns": lambda: total.reduce(x, axis=0),
        "scan": lambda: total.scan(run),
        "segments": lambda: total.reduce_segments(run, index[:99]),
        "ordered scatter": lambda: total.scatter(y[0], index, run, deterministic=True),
        "scatter by a plain operator": lambda: plain.scatter(y.reshape(-1), index, run),
        "scatter": lambda: total.scatter(y.reshape(-1), index, run),
        "scatter rows": lambda: total.scatter(y, index[:512], x),
        "scatter into few bins": lambda: total.scatter(y[0, :256], index, run),
    }


def launches_of(call, device):
    launches = []

    def stand_in(header, source, name):
        def prepare(values, pointers, grid, block, shared_bytes=0):
            launches.append([header, source, name, block[0], shared_bytes])
            return lambda *arguments: None

        return mock.Mock(device=device, _prepare=prepare)

    def compile_kernels(device, header, source, names):
        return [stand_in(header, source, name) for name in names]

    for planner in (elementwise, folding, scatter_job):
        planner.compile_kernels = compile_kernels
    call()
    assert launches
    return launches


if __name__ == "__main__":
    gpu = unigpu.device("hip")
    plans = {
        dtype: {case: launches_of(call, gpu) for case, call in calls(gpu, dtype).items()}
        for dtype in sys.argv[1:]
    }
    print(json.dumps(plans))
