"""A hot spot cools in a cube with cold walls. Each MPI rank holds one slab of the cube.

    mpiexec -n 4 python -m mpi4py examples/heat.py

The temperatures do not depend on the number of ranks.
"""

import argparse
from pathlib import Path

import numpy as np
from mpi4py import MPI

import unigpu
import unigpu.mpi

RATE = 0.15  # The scheme is stable up to 1/6.


def hot_spot(size, first, last):
    """The initial temperatures of the planes from `first` up to `last`."""
    i, j, k = np.ogrid[first:last, :size, :size]
    distance_squared = (i - 0.4 * size) ** 2 + (j - 0.5 * size) ** 2 + (k - 0.7 * size) ** 2
    return np.exp(-distance_squared / (0.2 * size) ** 2)


def exchange_halos(comm, field, outbox, inbox):
    """The boxes are pinned, so that this works with any MPI, GPU-aware or not."""
    below = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
    above = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL
    for edge, receiver, halo, sender in ((1, below, -1, above), (-2, above, 0, below)):
        outbox.copy_from(field[edge])
        # np.asarray waits for the device's work on each box.
        comm.Sendrecv(np.asarray(outbox), receiver, recvbuf=np.asarray(inbox), source=sender)
        if sender != MPI.PROC_NULL:
            field[halo].copy_from(inbox)


def simulate(comm, dev, size, steps):
    """This rank's slab after `steps`, without its halo."""
    first, last = size * comm.rank // comm.size, size * (comm.rank + 1) // comm.size
    diffuse = dev.compile(Path(__file__).with_suffix(".cu"))["diffuse"]
    field, spare = (dev.asarray(np.pad(hot_spot(size, first, last), 1)) for _ in range(2))
    outbox, inbox = (dev.zeros(field.shape[1:], np.float64, kind="pinned") for _ in range(2))
    grid = (-(-size // 32), -(-size // 4), last - first)
    for _ in range(steps):
        with unigpu.profiler_range("halos"):
            exchange_halos(comm, field, outbox, inbox)
        diffuse(spare, field, RATE, grid=grid, block=(32, 4))
        field, spare = spare, field
    return field[1:-1, 1:-1, 1:-1]


def overall(name, slab, comm):
    op = unigpu.reduction(name, np.float64)
    result = op.reduce(slab)
    unigpu.mpi.allreduce(op, result, comm)
    return result.to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=96, help="cells along each side")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", type=Path, help="save the temperatures as a .npy file")
    options, comm = parser.parse_args(), MPI.COMM_WORLD
    if options.size < comm.size:
        parser.error(f"--size must be at least the number of ranks, {comm.size}")

    slab = simulate(comm, unigpu.mpi.local_device(comm), options.size, options.steps)
    heat, peak = overall("sum", slab, comm), overall("max", slab, comm)
    slabs = comm.gather(slab.to_numpy()) if options.out else None
    if comm.rank == 0:
        print(f"{comm.size} ranks: heat {heat:.9f}, peak {peak:.9f}")
        if options.out:
            np.save(options.out, np.concatenate(slabs))


if __name__ == "__main__":
    main()
