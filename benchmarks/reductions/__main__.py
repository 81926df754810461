"""Reductions beside CuPy, PyTorch, torch.compile and NumPy: `python benchmarks/reductions`.

Every result is checked before it is timed. All parts but `cpu` need an NVIDIA GPU.
"""

from __future__ import annotations

import argparse
import os
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import unigpu

if TYPE_CHECKING:
    from gpu import Row

PARTS = ["apply", "neighbours", "atomic", "scatter", "reduce", "costs", "cpu"]
OURS = ("unigpu", "user's")


def print_table(title: str, heading: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(heading)} |\n|---{'|--:' * (len(heading) - 1)}|")
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |", flush=True)


def print_rates(title: str, rows: Iterable[Row], limit: float | None) -> list[Row]:
    """With a `limit` the rates are GB/s, and are also given as a share of it."""
    rows = list(rows)
    contenders = list(rows[0].rates)
    peers = [name for name in contenders if name not in OURS]

    def line(case: str, rates: dict[str, float]) -> list[str]:
        cells = [case, *(f"{rates[name]:.{0 if limit else 1}f}" for name in contenders)]
        if limit:
            cells.append(f"{rates['unigpu'] / limit:.0%}")
        if peers:
            cells.append(f"{rates['unigpu'] / max(rates[name] for name in peers):.2f}")
        return cells

    means = {name: statistics.geometric_mean(r.rates[name] for r in rows) for name in contenders}
    heading = ["Case", *contenders] + ["of limit"] * bool(limit) + ["x best peer"] * bool(peers)
    lines = [line(row.case, row.rates) for row in rows] + [line("geometric mean", means)]
    print_table(title, heading, lines)
    return rows


def run_on_gpu(parts: list[str], compiled: bool, chart_path: Path | None) -> None:
    import apply
    import costs
    import reduce
    import scatter
    from gpu import copy_bandwidth

    device, limit = unigpu.device("cuda"), copy_bandwidth()
    print(f"{device.name}: the limit, a device copy, is {limit:.0f} GB/s")
    if "apply" in parts:
        rows = print_rates("apply, GB/s", apply.main_rows(compiled), limit)
        if chart_path:
            import chart

            chart.draw(rows, limit, device.name, chart_path)
    if "neighbours" in parts:
        print_rates("apply on neighbouring shapes, GB/s", apply.neighbour_rows(), limit)
    if "atomic" in parts:
        print_rates("non-exclusive apply, GB/s", apply.atomic_rows(), limit)
    if "scatter" in parts:
        print_rates("scatter, 10^9 updates a second", scatter.rows(), None)
    if "reduce" in parts:
        print_rates("reduce, GB/s", reduce.rows(), limit)
    if "costs" in parts:
        lines = ((name, f"{nbytes / 2**20:.1f}") for name, nbytes in costs.extra_bytes(device))
        print_table("extra device memory", ["Case", "MiB"], lines)
        lines = ((name, f"{time:.2f}") for name, time in costs.first_use_seconds())
        print_table("first use with a cold cache", ["Case", "s"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/reductions", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--no-torch-compile", action="store_true", help="saves about a minute")
    parser.add_argument("--chart", type=Path, help="where to draw the apply table (matplotlib)")
    options = parser.parse_args()
    if options.only != ["cpu"]:
        run_on_gpu(options.only, not options.no_torch_compile, options.chart)
    if "cpu" in options.only:
        import host

        print_table(
            f"cpu backend on {len(os.sched_getaffinity(0))} cores, ms",
            ["Case", "unigpu", "NumPy", "x NumPy"],
            ((n, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}") for n, a, b in host.rows()),
        )


main()
