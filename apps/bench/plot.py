"""Draws NAME.png for each NAME.json that `jitstager bench NAME --save` has written.

Usage: plot.py FILE.json...
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Row = dict[str, Any]


def draw(rows: list[Row], path: Path) -> None:
    """A panel for each unit, with quartiles as whiskers and targets as black marks."""
    panels: dict[str, list[Row]] = {}
    for row in rows:
        panels.setdefault(row["unit"], []).append(row)
    heights = [len(panel) + 1 for panel in panels.values()]
    figure = Figure(figsize=(10, 0.22 * sum(heights) + 0.6 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (axes,), (unit, panel) in zip(grid, panels.items(), strict=True):
        for place, row in enumerate(panel):
            axes.barh(place, row["value"] or 0, color="#0072b2" if row["met"] else "#d55e00")
            if row["quartiles"]:
                axes.plot(row["quartiles"], [place, place], color="black", linewidth=1)
            if row["target"] is not None:
                axes.plot(row["target"], place, "k|", markersize=14)
        axes.set_yticks(range(len(panel)), [row["case"] for row in panel], fontsize=8)
        axes.set_title(unit, loc="left", fontsize=9)
        axes.invert_yaxis()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    for source in map(Path, sys.argv[1:]):
        if measured := json.loads(source.read_text())["rows"]:
            draw(measured, source.with_suffix(".png"))
