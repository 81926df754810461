"""Each example runs as a program, and what it saves is compared with NumPy's answer."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi_jobs import run_ranks

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, options, out):
    command = [sys.executable, EXAMPLES / name, *options.split(), "--out", out]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout, np.load(out)


def test_deposition_conserves_charge(unigpu_device, tmp_path):
    options = "--particles 1500 --cells 12 --steps 4"
    _, density = run("deposition.py", options, tmp_path / "density.npy")
    program, expected = runpy.run_path(EXAMPLES / "deposition.py"), np.zeros((12, 12))
    species = program["make_species"](1500, 12)
    for position, velocity, charge in species:
        fraction, cell = np.modf((position + 4 * program["TIME_STEP"] * velocity) % 12)
        for corner in np.ndindex(2, 2):
            share = np.where(corner, fraction, 1 - fraction).prod(1)
            np.add.at(expected, tuple((cell.astype(int) + corner).T % 12), share * charge)
    np.testing.assert_allclose(density, expected, atol=1e-9)
    assert density.sum() == pytest.approx(sum(charge.sum() for *_, charge in species), rel=1e-12)


def test_heat_agrees_on_one_rank_and_on_four(unigpu_device, tmp_path):
    if unigpu_device.target == "cpu+warp64":
        pytest.skip("starting ranks is slow, and this kernel has no use for warps")
    i, j, k = np.ogrid[:14, :14, :14]
    expected = np.exp(-((i - 5.6) ** 2 + (j - 7) ** 2 + (k - 9.8) ** 2) / 2.8**2)
    for _ in range(6):
        walled = np.pad(expected, 1)
        around = sum(np.roll(walled, shift, axis) for shift in (1, -1) for axis in range(3))
        expected += 0.15 * (around[1:-1, 1:-1, 1:-1] - 6 * expected)
    results = []
    for ranks in (1, 4):
        out = tmp_path / f"{ranks}.npy"
        printed = run_ranks(ranks, EXAMPLES / "heat.py", "--size=14", "--steps=6", "--out", out)
        assert f"{ranks} ranks: heat {expected.sum():.9f}, peak {expected.max():.9f}" in printed
        results.append(np.load(out))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], expected, rtol=1e-12)


def test_histogram_keeps_the_variance_of_large_values(unigpu_device, tmp_path):
    printed, table = run("histogram.py", "--events 3000 --bins 6", tmp_path / "table.npy")
    index, events = runpy.run_path(EXAMPLES / "histogram.py")["make_events"](3000, 6)

    def moments(chosen):
        weights, times = chosen["weight"], chosen["time"] - 1e9
        mean = np.average(times, weights=weights)
        return weights.sum(), mean, np.average((times - mean) ** 2, weights=weights)

    for number, (weight, mean, squares) in enumerate(table.tolist()):
        found = weight, mean - 1e9, squares / weight
        np.testing.assert_allclose(found, moments(events[index == number]), rtol=1e-4)
    weight, mean, variance = map(float, printed.split()[-3:])
    np.testing.assert_allclose((weight, mean - 1e9, variance), moments(events), rtol=1e-3)
