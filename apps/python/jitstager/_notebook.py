"""How a run and a step show in Jupyter: as a table and a picture, of bounded size."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._columns import Array

_POINTS = 2000
_ROWS = 5  # At each end of a run's table.
_SIDE = 320


def _table(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    return f"<table>{line('th', heading)}{''.join(line('td', row) for row in rows)}</table>"


def _scatter(axes: Mapping[str, Any], is_space: bool) -> str:
    """The two axes of space have one scale, unless that would leave a sliver."""
    count = len(next(iter(axes.values())))
    rows = np.random.default_rng(0).choice(count, min(count, _POINTS), replace=False)
    points = np.array([np.asarray(values)[rows] for values in axes.values()], float).T
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return ""
    lo, hi = points.min(axis=0), points.max(axis=0)
    lengths = np.where(hi > lo, hi - lo, 1)
    width, height = _SIDE * (np.maximum(lengths / lengths.max(), 0.2) if is_space else np.ones(2))
    places = (points - lo) / lengths * (width, -height) + (0, height)
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.5"/>' for x, y in places)
    across, up = (f"{name} from {lo[a]:.4g} to {hi[a]:.4g}" for a, name in enumerate(axes))
    caption = html.escape(f"{across} across, and {up} upwards")
    return (
        f'<figure><svg role="img" aria-label="{caption}" width="{width + 8:.0f}" '
        f'height="{height + 8:.0f}"><g transform="translate(4 4)" fill="#0072b2">{dots}</g></svg>'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _side_by_side(title: str, *parts: str) -> str:
    style = "display: flex; flex-wrap: wrap; gap: 24px; align-items: start"
    return f'<p><b>{html.escape(title)}</b></p><div style="{style}">{"".join(parts)}</div>'


def _spread(values: Array) -> list[Any]:
    numbers = values[np.isfinite(values)] if values.dtype.kind in "iuf" else values[:0]
    if not numbers.size:
        return ["", "", ""]
    return [numbers.min().item(), numbers.mean().item(), numbers.max().item()]


def step_as_html(title: str, columns: Mapping[str, Array], series: Mapping[str, float]) -> str:
    rows = [[name, values.dtype, *_spread(values)] for name, values in columns.items()]
    parts = [_table(["column", "type", "least", "mean", "greatest"], rows)]
    if series:
        parts.append(_table(["series", "value"], series.items()))
    axes = {name: columns[name] for name in "xyz" if name in columns}
    spread = [name for name, values in axes.items() if (values != values[:1]).any()]
    if len(axes) >= 2:
        plane = (spread if len(spread) >= 2 else list(axes))[:2]
        parts.append(_scatter({name: axes[name] for name in plane}, is_space=True))
    return _side_by_side(title, *parts)


def run_as_html(stream: str, steps: Sequence[Mapping[str, Any]]) -> str:
    keys = ["step", "timestep", "records_in", "records_out", "operator"]
    rows = [[step[key] for key in keys] for step in steps]
    if len(rows) > 2 * _ROWS:
        rows = [*rows[:_ROWS], ["…"] * len(keys), *rows[-_ROWS:]]
    kept = {
        "timestep": [step["timestep"] for step in steps],
        "records kept": [step["records_out"] for step in steps],
    }
    return _side_by_side(
        f"{stream}: {len(steps)} {'step' if len(steps) == 1 else 'steps'}",
        _table(["step", "timestep", "in", "kept", "operator"], rows),
        _scatter(kept, is_space=False),
    )
