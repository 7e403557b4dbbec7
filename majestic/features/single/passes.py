"""One GEMM, pass by pass: when each runs, and which MINDs it keeps busy."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.lazy import Later
from majestic.core.units import counted, duration, sig, time_unit
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, COMPUTE, FAINT, IDLE, MAJESTIC, Chart, Spec
from majestic.server import Estimate
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS, Part
from majestic.server.placement import Pass, timeline

_TIMELINE_PASSES = 8
_MOST_MAP_CELLS = 6144


def timeline_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    times = timeline(result, _TIMELINE_PASSES)
    passes = times["pass"]
    paid = {name: part for name, part in PARTS.items() if getattr(result, part.attribute)}
    end_ns = max((times[f"{name}_start_ns"] + times[p.attribute]).max() for name, p in paid.items())
    unit_ns, unit = time_unit(end_ns)
    lanes = [name for name, term in TERMS.items() if term.overlaps and result.overlap]

    def bars(name: str, part: Part) -> Spec:
        lengths_ns, is_lane = times[part.attribute], part.term in lanes
        texts = [duration(ns) for ns in lengths_ns]
        width = 0.6 / (len(lanes) if is_lane else 1)
        lane = lanes.index(part.term) if is_lane else 0
        bar = marks.bars(
            part.label,
            x=lengths_ns / unit_ns,
            y=passes - 1,
            color=BOTTLENECK[name],
            base=times[f"{name}_start_ns"] / unit_ns,
            width=width,
            offset=-0.3 + width * lane,
        )
        return bar | marks.inside(texts) | marks.hover(texts)

    whole = len(passes) == result.passes
    end = "Total" if whole else f"After {len(passes)} of {sig(result.passes)} passes"
    layout = {
        "barmode": "overlay",
        "uniformtext": {"mode": "hide", "minsize": 10},
        "xaxis": marks.linear_axis(f"Time ({unit})", range=[0, 1.03 * end_ns / unit_ns]),
        "yaxis": marks.rows_axis([f"Pass {number}" for number in passes])
        | {"range": [len(passes) - 0.3, -0.7 - len(passes) / 20]},
        "shapes": [marks.vertical(end_ns / unit_ns, f"{end} {duration(end_ns)}", left=True)],
    }
    longest = max(paid.values(), key=lambda part: getattr(result, part.attribute))
    title = (
        f"{longest.label} takes {duration(getattr(result, longest.attribute))} of the "
        f"{duration(result.total_ns)}, in {counted(result.passes, 'pass', 'passes')}"
    )
    traces = [bars(name, part) for name, part in paid.items()]
    return Chart(
        "timeline",
        title,
        traces,
        layout,
        data=lambda: pd.DataFrame(times),
        footnote=footnote,
        subtitle=_slices(result),
    )


def _slices(result: Estimate) -> str:
    if result.slices == 1:
        return ""
    return (
        f"{result.slices:,} MINDs share a tile, each with a slice of {result.span:,} of K, "
        "and then add their sums"
    )


def map_chart(one: Pass, footnote: Sequence[str]) -> Chart:
    """AIUs in blocks; in each, a band per majestic_tile and a cluster of MINDs per HEX."""
    h = one.result.hardware
    strides = {"MIND": 1, "HEX": h.minds_per_hex, "majestic_tile": h.minds_per_tile}
    cell = next(name for name in strides if h.minds_per_server <= _MOST_MAP_CELLS * strides[name])
    stride = strides[cell]
    frame = one.minds(stride)
    aiu, tile, hex_, mind = (frame[c].to_numpy() for c in ("aiu", "majestic_tile", "hex", "mind"))
    across = math.ceil(math.sqrt(mind.max() + 1))
    down = mind.max() // across + 1
    columns = math.ceil(math.sqrt(h.aius_per_server * 0.7))
    x, y = hex_ * (across + 0.5) + mind % across, tile * (down + 0.5) + mind // across
    block_x, block_y = (x.max() + 1) * 1.06, (y.max() + 1) * 1.36
    x, y = x + aiu % columns * block_x, y + aiu // columns * block_y

    # Uneven edges put a thin empty cell between neighbours.
    (x_edges, column), (y_edges, row) = _edges(x), _edges(y)
    z = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    # The slices of one tile lie side by side, so every other tile gets another shade.
    by_tile = cell == "MIND" and one.result.slices > 1
    shade = frame.busy_share * (frame.index // one.result.slices % 2) if by_tile else 0
    z[row, column] = np.where(frame.allocated, 1 + frame.busy_share + shade, 0)

    def hovertext() -> Values:
        tips = np.full(z.shape, "", dtype=object)
        tips[row, column] = _addresses(frame, cell, one.result.slices)
        return tips.tolist()

    colors = [[0, FAINT], [0.33, FAINT], [1 / 3, IDLE], [2 / 3, COMPUTE], [1, MAJESTIC[1]]]
    heatmap = marks.cells(z, None, Later(hovertext), x=x_edges, y=y_edges, colorscale=colors)
    heatmap |= {"zmin": 0, "zmax": 3, "xgap": 0, "ygap": 0, "showscale": False}
    keys = {"Computing": COMPUTE}
    if by_tile:
        keys = {"Slices of one tile, reduced together": COMPUTE, "Of the next": MAJESTIC[1]}
    keys |= {"Idle": IDLE, "AIU not in use": FAINT}
    legend = [
        marks.dots(name, [None], [None], {"symbol": "square", "size": 11, "color": color})
        for name, color in keys.items()
    ]
    busy = np.bincount(aiu, weights=frame.busy_share.to_numpy() * stride).round().astype(int)
    labels = [
        {"x": i % columns * block_x, "y": i // columns * block_y, "showarrow": False}
        | {"text": f"AIU {i}" + (f": {busy[i]:,} busy" if busy[i] and columns < 5 else "")}
        | {"xanchor": "left", "yanchor": "bottom", "font": {"size": 11}, "borderpad": 0}
        for i in range(h.aius_per_server)
    ]
    layout = {
        "xaxis": {"visible": False, "range": [0, x_edges[-1]]},
        "yaxis": {"visible": False, "range": [y_edges[-1], -0.26 * block_y]},
        "annotations": labels,
        "margin": {"l": 10, "r": 10, "b": 6},
    }
    r = one.result
    title = f"Pass {one.number:,} of {r.passes:,} keeps {one.tasks:,} of {r.slots:,} MINDs busy"
    key = f"A cell is a {cell}; a band is a majestic_tile"
    if stride == 1:
        key += "; a cluster is a HEX"
    traces = [heatmap | {"hoverongaps": False}, *legend]
    return Chart(
        "aiu-map",
        title,
        traces,
        layout,
        data=lambda: frame,
        footnote=footnote,
        height=500,
        subtitle=key,
    )


def _edges(starts: Values) -> tuple[Values, Values]:
    unique, position = np.unique(starts, return_inverse=True)
    return np.column_stack([unique, unique + 0.85]).ravel().round(3), 2 * position


def _addresses(frame: pd.DataFrame, cell: str, slices: int) -> list[str]:
    names = ["aiu", "majestic_tile", "hex", "mind", "gemm", "tile_row", "tile_column", "slice"]
    rows = frame[names].to_numpy(dtype=np.int64, na_value=-1).tolist()
    first = "" if cell == "MIND" else "From "
    return [
        f"{first}AIU {aiu}, tile {tile}, HEX {hex_}, MIND {mind}"
        + (f"<br>GEMM {gemm}, tile ({row}, {column}) of C" if gemm >= 0 else "")
        + (f", slice {slice_ + 1} of {slices}" if gemm >= 0 and slices > 1 else "")
        for aiu, tile, hex_, mind, gemm, row, column, slice_ in rows
    ]
