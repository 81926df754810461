"""The apply table as a bar chart."""

from __future__ import annotations

from pathlib import Path

import matplotlib.pyplot as plt
from gpu import Row


def draw(rows: list[Row], limit: float, hardware: str, path: Path) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 9), layout="constrained")
    colours = {"unigpu": "#0b6e99", "torch.compile": "#e08e45", "PyTorch": "#999", "CuPy": "#ccc"}
    for place, (contender, colour) in enumerate(colours.items()):
        shares = [100 * row.rates.get(contender, 0) / limit for row in rows]
        places = [index + (place - 1.5) / 5 for index in range(len(rows))]
        axes.barh(places, shares, 1 / 5, color=colour, label=contender)
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row.case for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("% of device copy bandwidth")
    axes.set_title(f"lhs += rhs on an {hardware}")
    figure.legend(loc="outside lower center", ncols=len(colours), frameon=False)
    figure.savefig(path, metadata={"Date": None})
