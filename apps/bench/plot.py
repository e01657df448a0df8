"""Draws NAME.png for each NAME.json that `jitstager bench NAME --save` has written.

Given both peers.json and replay.json, it also draws performance.png beside them, which opens
docs/performance.md.

Usage: plot.py FILE.json...
"""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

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


class Comparison(NamedTuple):
    """A job, with the case and unit of the rows whose baselines are its best peer and its limit."""

    job: str
    peer_name: str
    peer: tuple[str, str]
    limit: tuple[str, str]


POSITIONS = ("arrays, scattered, 10%", "x reading the positions")
COMPARISONS = [
    Comparison(
        "Blocked, keeping 10% of 200 MB",
        "Hand-written C",
        ("arrays, scattered, 10%", "x hand-written C"),
        POSITIONS,
    ),
    Comparison(
        "Blocked, storing all 200 MB",
        "BP5, AsyncWrite",
        ("storing everything", "x less than BP5 with AsyncWrite"),
        ("arrays, scattered, 100%", "x reading the input"),
    ),
    Comparison(
        "Until a subscriber has that 10%",
        "SST",
        ("subscriber", "x sooner than SST, filtering at the writer"),
        POSITIONS,
    ),
    Comparison(
        "Filtering a text dump",
        "OVITO",
        ("2 taps", "x the speed of OVITO"),
        ("2 taps", "x reading the file"),
    ),
]


def draw_comparisons(rows: list[Row], path: Path) -> None:
    """A panel for each job whose peer was measured, with our time, the peer's and the limit."""

    def find(case: str, unit: str) -> Row | None:
        return next((row for row in rows if case in row["case"] and row["unit"] == unit), None)

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, comparison in zip(figure.subplots(2, 2).flat, COMPARISONS, strict=True):
        peer, limit = find(*comparison.peer), find(*comparison.limit)
        if peer is None or limit is None:
            axes.set_axis_off()
            continue
        share = peer["value"] if peer["unit"] == "x hand-written C" else 1 / peer["value"]
        times = [peer["baseline"] * share, peer["baseline"], limit["baseline"]]
        names = ["JITStager", comparison.peer_name, "The limit"]
        bars = axes.barh(names, times, color=["#0072b2", "#e69f00", "#999999"])
        axes.bar_label(bars, [f"{time:,.{0 if time > 99 else 1}f} ms" for time in times], padding=3)
        axes.set_title(comparison.job, loc="left", fontsize=10)
        axes.set(xlim=(0, 1.3 * max(times)), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.invert_yaxis()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    sources = [Path(name) for name in sys.argv[1:]]
    measured = {source.stem: json.loads(source.read_text())["rows"] for source in sources}
    for source in sources:
        if measured[source.stem]:
            draw(measured[source.stem], source.with_suffix(".png"))
    if {"peers", "replay"} <= measured.keys():
        both = measured["peers"] + measured["replay"]
        draw_comparisons(both, sources[0].with_name("performance.png"))
