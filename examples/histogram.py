"""The weighted mean and variance of arrival times in bins of energy, in one pass over the events.

The times lie near 10^9 and spread by about 1, so a sum of squares would lose the variance to
rounding. A user's operator keeps each bin's running mean instead, and merges bins exactly as it
adds events.
"""

import argparse
from pathlib import Path

import numpy as np

import unigpu

EVENT = np.dtype([("weight", "f8"), ("time", "f8")])
MOMENTS = np.dtype([("weight", "f8"), ("mean", "f8"), ("squares", "f8")])
BATCH = 1 << 18

# `squares` is the weighted sum of squared distances from the mean.
MERGE = """
    if (rhs.weight > 0) {
      double weight = lhs.weight + rhs.weight;
      double shift = rhs.mean - lhs.mean, share = rhs.weight / weight;
      lhs.squares += rhs.squares + shift * shift * lhs.weight * share;
      lhs.mean += shift * share;
      lhs.weight = weight;
    }"""
# With one text for both, scatter may merge a block's events before it touches the bins.
moments = unigpu.ReductionOp("moments", lhs=MOMENTS, identity=(0, 0, 0), apply=MERGE, fold=MERGE)


def make_events(count, bins):
    """Each event's bin of energy, and the events. Those of higher energy come later."""
    rng = np.random.default_rng(2)
    energy, events = rng.beta(2, 3, count), np.empty(count, EVENT)
    events["weight"] = rng.exponential(1, count)
    events["time"] = 1e9 + 5 * energy + rng.normal(0, 0.5 + energy)
    return (energy * bins).astype(np.int32), events


def histogram(dev, index, events, bins):
    """The moments of each bin, and those of all events."""
    table = dev.full(bins, moments.identity, MOMENTS)
    for start in range(0, len(events), BATCH):
        batch = events[start : start + BATCH]
        singles = np.zeros(len(batch), MOMENTS)  # The moments of one event each.
        singles["weight"], singles["mean"] = batch["weight"], batch["time"]
        moments.scatter(table, dev.asarray(index[start : start + BATCH]), dev.asarray(singles))
    return table.to_numpy(), moments.reduce(table).to_numpy()


def describe(row):
    if row["weight"] == 0:
        return f"{0:12.1f}"
    return f"{row['weight']:12.1f} {row['mean']:16.3f} {row['squares'] / row['weight']:9.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--bins", type=int, default=20)
    parser.add_argument("--out", type=Path, help="save the bins' moments as a .npy file")
    options = parser.parse_args()
    if options.bins < 1 or options.events < 0:
        parser.error("--bins must be at least 1, and --events at least 0")

    index, events = make_events(options.events, options.bins)
    table, overall = histogram(unigpu.device(), index, events, options.bins)
    print(f"{'bin':>4} {'weight':>12} {'mean':>16} {'variance':>9}")
    for number, row in enumerate(table):
        print(f"{number:4} {describe(row)}")
    print(f"{'all':>4} {describe(overall)}")
    if options.out:
        np.save(options.out, table)


if __name__ == "__main__":
    main()
