"""Grids of cells: the best for a budget, and a convolution laid onto one."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.array import RowStationary
from majestic.core.units import percent
from majestic.features.array.charts import number
from majestic.features.array.settings import DATAFLOW_NAMES
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FAINT, FITS, MAJESTIC, RIVALS, SCALE, Chart, Spec

_STYLES = {"os": (COMPUTE, "solid"), "ws": (RIVALS[1], "dash"), "is": (MAJESTIC[2], "dot")}
_MOST_LABELLED_SIDE = 16


def _aspect_axis(*ratios: float) -> Spec:
    """Symmetric about the square grid, with ticks such as 1:16."""
    reach = max(1, *(abs(math.log2(ratio)) for ratio in ratios))
    base = 2 if reach <= 15 else 10
    stride = math.ceil(reach / math.log2(base) / 3)
    powers = [stride * step for step in range(-3, 4)]
    texts = [f"{number(base**p)}:1" if p > 0 else f"1:{number(base**-p)}" for p in powers]
    end = math.log10(2) * reach * 1.16
    ticks = {"tickvals": [base**p for p in powers], "ticktext": texts, "tickangle": 0}
    return {"title": {"text": "Rows : columns"}, "type": "log", "range": [-end, end], **ticks}


def _points(name: str, grids: pd.DataFrame, marker: Spec) -> Spec:
    click = list(zip(grids.rows.tolist(), grids.cols.tolist(), grids.dataflow, strict=True))
    tips = [
        f"{r:,}×{c:,} {DATAFLOW_NAMES[flow]}: {number(cycles)} cycles, {percent(busy)} busy"
        for (r, c, flow), cycles, busy in zip(click, grids.cycles, grids.utilization, strict=True)
    ]
    x, y = grids.aspect_ratio.tolist(), grids.cycles.tolist()
    return marks.dots(name, x, y, marker, **marks.clickable(tips, click))


def shape_chart(
    name: str, title: str, ranking: pd.DataFrame, now: tuple[float, float], footnote: Sequence[str]
) -> Chart:
    """`now` is this scenario's aspect ratio and cycles."""
    full = ranking[ranking.full].sort_values("aspect_ratio")
    marker = {"size": 6 if len(full) < 180 else 3}
    traces = [
        _points(DATAFLOW_NAMES[flow].capitalize(), full[full.dataflow == flow], marker)
        | {"mode": "lines+markers", "line": {"color": color, "dash": dash}}
        for flow, (color, dash) in _STYLES.items()
    ]
    ring = {"symbol": "circle-open", "size": 20, "color": FITS, "line": {"width": 3}}
    traces += [
        _points("Fastest", ranking.head(1), ring) | {"cliponaxis": False},
        marks.current(*now, hoverinfo="skip"),
    ]
    layout = {
        "xaxis": _aspect_axis(full.aspect_ratio.max(), now[0]),
        "yaxis": marks.log_axis("Cycles", ranking.cycles, now[1], label=number, pad=1.5),
        "margin": {"l": 84},
    }
    return Chart(
        name,
        title,
        traces,
        layout,
        lambda: ranking,
        footnote,
        click=("array_rows", "array_cols", "dataflow"),
        subtitle="The lines join grids that fill the budget",
    )


def mapping_chart(layer: RowStationary, footnote: Sequence[str]) -> Chart:
    cells = layer.mapping()
    shape, at = (layer.rows, layer.cols), (cells.row.to_numpy(), cells.col.to_numpy())
    # Pieces alternate like a chessboard's squares, so that neighbours differ.
    corners = cells.groupby(["set", "piece"])[["row", "col"]].transform("min").to_numpy()
    down, across = (np.unique(side, return_inverse=True)[1] for side in corners.T)
    shade = np.zeros(shape, dtype=int)
    shade[at] = 1 + (down + across) % 2
    held = (cells[["set", "piece", "filter_row", "output_row"]].to_numpy() + 1).tolist()
    text, tips = np.full(shape, "", dtype=object), np.full(shape, "Idle", dtype=object)
    text[at] = [f"{f},{o}" for _, _, f, o in held]
    tips[at] = [f"Set {s}, piece {p}: filter row {f}, output row {o}" for s, p, f, o in held]
    labelled = max(shape) <= _MOST_LABELLED_SIDE
    colors = {"colorscale": [[0, FAINT], [0.5, SCALE[2][1]], [1, SCALE[1][1]]], "showscale": False}
    heatmap = marks.cells(shade, text if labelled else None, tips, zmin=0, zmax=2, **colors)
    if not labelled:
        heatmap |= {"xgap": 1, "ygap": 1}
    rows, cols = ([str(i + 1) for i in range(side)] for side in shape)
    layout = {
        "xaxis": marks.category_axis("Column of the grid", cols, 16),
        "yaxis": marks.category_axis("Row of the grid", rows, 16, range=[len(rows) - 0.5, -0.5]),
        "margin": {"l": 56},
    }
    key = "A shade is a set, or a piece of one; grey is idle"
    if labelled:
        key += ". Labels: filter row, output row"
    title = f"Row-stationary keeps {layer.active_cells:,} of {layer.rows * layer.cols:,} cells busy"
    return Chart(
        "convolution-mapping", title, [heatmap], layout, lambda: cells, footnote, subtitle=key
    )
