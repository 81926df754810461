"""Reductions beside CuPy, PyTorch, torch.compile and NumPy: `python benchmarks/reductions`.

Every result is checked before it is timed. All parts but `cpu` need an NVIDIA GPU.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import unigpu

if TYPE_CHECKING:
    from gpu import Row

PARTS = ["drawn", "apply", "neighbours", "atomic", "scatter", "reduce", "scan", "costs", "cpu"]
OURS = ("unigpu", "user's")


def print_table(title: str, heading: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(heading)} |\n|---{'|--:' * (len(heading) - 1)}|")
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |", flush=True)


def over_peers(row: Row) -> float | None:
    peers = [rate for name, rate in row.rates.items() if name not in OURS]
    return row.rates["unigpu"] / max(peers) if peers else None


def print_rates(title: str, rows: Iterable[Row], limit: float | None) -> list[Row]:
    """With a `limit` the rates are GB/s, and are given as a share of it."""
    rows = list(rows)
    contenders = list(dict.fromkeys(name for row in rows for name in row.rates))

    def line(row: Row) -> list[str]:
        rates = [row.rates.get(name) for name in contenders]
        cells = ["" if r is None else f"{r / limit:.0%}" if limit else f"{r:.1f}" for r in rates]
        ratio = over_peers(row)
        return [row.case, *cells, f"{ratio:.2f}" if ratio else ""]

    print_table(title, ["Case", *contenders, "x best peer"], map(line, rows))
    return rows


def print_drawn(draws: dict[str, Iterable[Row]], limit: float) -> None:
    lines, worst = [], []
    for work, drawn in draws.items():
        rows = list(drawn)
        for name in rows[0].rates:
            shares = [row.rates[name] / limit for row in rows]
            tenth = statistics.quantiles(shares, n=10, method="inclusive")[0]
            figures = statistics.geometric_mean(shares), tenth, min(shares)
            least = min(row.rates[name] / row.rates["PyTorch"] for row in rows)
            lines.append([f"{work}, {name}", *(f"{f:.0%}" for f in figures), f"{least:.2f}"])
        worst.append(min(rows, key=lambda row: row.rates["unigpu"]))
    heading = ["Work", "Geometric mean", "Tenth percentile", "Worst", "Least x PyTorch"]
    print_table("drawn layouts", heading, lines)
    print_rates("the slowest of each", worst, limit)


def run_on_gpu(parts: list[str], seed: int, compiled: bool, chart_path: Path | None) -> None:
    import apply
    import costs
    import drawn
    import reduce
    import scan
    import scatter
    from gpu import copy_bandwidth

    device, limit = unigpu.device("cuda"), copy_bandwidth()
    print(f"{device.name}: the limit, a device copy, is {limit:.0f} GB/s. The seed is {seed}.")
    if "drawn" in parts:
        draws = {
            "apply": drawn.apply_rows,
            "copy_from": drawn.copy_rows,
            "reduce": drawn.reduce_rows,
        }
        print_drawn({work: rows(seed) for work, rows in draws.items()}, limit)
    if "apply" in parts:
        rows = print_rates("apply", apply.main_rows(compiled), limit)
        if chart_path:
            import chart

            chart.draw(rows, limit, device.name, chart_path)
    if "neighbours" in parts:
        print_rates("apply on neighbouring shapes", apply.neighbour_rows(), limit)
    if "atomic" in parts:
        print_rates("non-exclusive apply", apply.atomic_rows(), limit)
    if "scatter" in parts:
        rows = [*scatter.rows(), *scatter.other_rows()]
        print_rates("scatter, 10^9 values a second", rows, None)
    if "reduce" in parts:
        print_rates("reduce", reduce.rows(), limit)
    if "scan" in parts:
        print_rates("scan", scan.scan_rows(), limit)
        print_rates("reduce_segments", scan.segment_rows(seed), limit)
    if "costs" in parts:
        lines = ((name, f"{nbytes / 2**20:.1f}") for name, nbytes in costs.extra_bytes(device))
        print_table("extra device memory", ["Case", "MiB"], lines)
        times = costs.planning_seconds(device, seed)
        lines = ((n, f"{statistics.median(t) * 1e6:.0f}", f"{max(t) * 1e6:.0f}") for n, t in times)
        print_table("planning a drawn layout, microseconds", ["Case", "Median", "Most"], lines)
        lines = ((name, f"{time:.2f}") for name, time in costs.first_use_seconds())
        print_table("first use with a cold cache", ["Case", "s"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/reductions", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the draws")
    parser.add_argument("--no-torch-compile", action="store_true", help="saves about a minute")
    parser.add_argument("--chart", type=Path, help="where to draw the apply table (matplotlib)")
    options = parser.parse_args()
    if options.only != ["cpu"]:
        run_on_gpu(options.only, options.seed, not options.no_torch_compile, options.chart)
    if "cpu" in options.only:
        import host

        print_table(
            f"cpu backend on {len(os.sched_getaffinity(0))} cores, ms",
            ["Case", "unigpu", "NumPy", "x NumPy"],
            ((n, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}") for n, a, b in host.rows()),
        )


main()
