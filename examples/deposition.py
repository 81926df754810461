"""Electrons and ions drift on a periodic grid, on which their charge is deposited at every step.

Each species is a task, and both add to the same grid at once with an atomic operator. The program
fails unless the grid holds the particles' total charge after each step.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import unigpu

BLOCK = 256
TIME_STEP = 0.7


def make_species(count, cells):
    """The positions, velocities and charges of fast electrons and of slow ions."""
    rng = np.random.default_rng(1)
    return [
        (
            rng.normal(cells / 2, cells / 8, (count, 2)) % cells,
            rng.normal(0, speed, (count, 2)),
            charge * rng.uniform(0.5, 1.5, count),
        )
        for speed, charge in ((3.0, -1.0), (0.1, 2.0))
    ]


def simulate(dev, species, cells, steps):
    """The last charge density, and the grid's total charge after each step."""
    add = unigpu.reduction("sum", np.float64)
    module = dev.compile(Path(__file__).with_suffix(".cu"), reductions=[add])
    particles = [[dev.asarray(values) for values in kind] for kind in species]
    density, totals = dev.empty((cells, cells), np.float64), dev.empty(steps, np.float64)

    @unigpu.stream_aware
    def clear(stream):
        density.fill(0, stream=stream)

    @unigpu.stream_aware
    def advance(stream, position, velocity, charge):
        count = charge.size
        launch = {"grid": -(-count // BLOCK), "block": BLOCK, "stream": stream}
        with unigpu.profiler_range("advance"):
            module["push"](position, velocity, count, TIME_STEP, cells, **launch)
            module["deposit"](density, position, charge, count, **launch)

    @unigpu.stream_aware
    def measure(stream, step):
        add.reduce(density, out=totals[step], stream=stream)

    with unigpu.Executor(dev, streams=len(species)) as pool:
        measured = []
        for step in range(steps):
            cleared = pool.submit(clear, after=measured)
            advanced = [pool.submit(advance, *kind, after=[cleared]) for kind in particles]
            measured = [pool.submit(measure, step, after=advanced)]
        measured[0].result()
    return density.to_numpy(), totals.to_numpy()


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--particles", type=positive, default=200_000, help="of each species")
    parser.add_argument("--cells", type=positive, default=128, help="along each side")
    parser.add_argument("--steps", type=positive, default=20)
    parser.add_argument("--out", type=Path, help="save the last density as a .npy file")
    options = parser.parse_args()

    dev, species = unigpu.device(), make_species(options.particles, options.cells)
    density, totals = simulate(dev, species, options.cells, options.steps)
    charge = sum(charges.sum() for _, _, charges in species)
    error = np.abs(totals / charge - 1).max()
    print(f"{dev.name}: total charge {charge:.6f}, largest relative error {error:.1e}")
    if options.out:
        np.save(options.out, density)
    if not error < 1e-10:
        sys.exit("charge was not conserved")


if __name__ == "__main__":
    main()
