"""One GEMM: where its peak goes, when its passes run, where its tiles sit, and its rate."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic._checks import Values
from majestic._units import counted, duration, percent, sig, time_unit
from majestic.charts import marks
from majestic.charts.chart import COMPUTE, FAINT, IDLE, MAJESTIC, TRANSFER, Chart, Spec
from majestic.server import Estimate, RateTable
from majestic.server.hardware import rate_factor
from majestic.server.placement import Pass, timeline
from majestic.server.rates import STAND_IN, curve

_TIMELINE_PASSES = 8
_MOST_MAP_CELLS = 6144


def peak_factors(result: Estimate) -> pd.DataFrame:
    """The share of the peak that is left after each cause in turn."""
    kept = [result.occupancy, result.tile_fill, result.rate_efficiency, result.busy_share]
    causes = ["Idle MINDs", "Padding", "Short K", "Waiting on transfer"]
    left = np.cumprod(kept)
    return pd.DataFrame(
        {"cause": causes, "factor": kept, "share_left": left, "tflops": left * result.peak_tflops}
    )


def peak_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    frame = peak_factors(result)
    left = np.r_[1, frame.share_left, result.utilization]
    lost = np.r_[0, -np.diff(left)]
    labels = ["Peak", *frame.cause, "Achieved"]
    texts = [
        f"  {sig(result.peak_tflops)} TFLOP/s",
        *(f"  × {sig(factor)}" for factor in frame.factor),
        f"  {percent(result.utilization)}",
    ]
    bars = {"type": "bar", "orientation": "h", "y": list(range(6))}
    ends = left + lost
    colors = [IDLE, IDLE, IDLE, IDLE, TRANSFER, IDLE]
    traces = [
        bars | {"name": "Useful compute", "x": left, "marker": {"color": COMPUTE}},
        bars | {"name": "Lost at this step", "x": lost, "marker": {"color": colors}},
        marks.dots("", ends, bars["y"], {}, mode="text", textposition="middle right", text=texts)
        | {"cliponaxis": False, "hoverinfo": "skip"},
    ]
    layout = {
        "barmode": "stack",
        "xaxis": marks.share_axis("Share of peak") | {"range": [0, 1.01]},
        "yaxis": marks.rows_axis(labels),
        "legend": {"traceorder": "normal"},
        "margin": {"l": marks.label_margin(labels), "r": 120},
    }
    return Chart(
        "peak",
        f"Where the peak goes: {sig(result.tflops)} TFLOP/s achieved",
        traces,
        layout,
        lambda: frame,
        footnote,
    )


def timeline_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    frame = timeline(result, _TIMELINE_PASSES)
    end_ns = max((frame[f"{x}_start_ns"] + frame[f"{x}_ns"]).max() for x in ("transfer", "compute"))
    unit_ns, unit = time_unit(end_ns)

    def lane(name: str, color: str) -> Spec:
        lengths_ns = frame[f"{name.lower()}_ns"].to_numpy()
        texts = [duration(ns) for ns in lengths_ns]
        return {
            **{"type": "bar", "orientation": "h", "name": name, "marker": {"color": color}},
            "y": (frame["pass"] - 1).to_numpy(),
            "base": frame[f"{name.lower()}_start_ns"].to_numpy() / unit_ns,
            "x": lengths_ns / unit_ns,
            "width": 0.35 if result.overlap else 0.5,
            "offset": (-0.35 if name == "Transfer" else 0) if result.overlap else -0.25,
            **{"text": texts, "textposition": "inside", "insidetextanchor": "middle"},
            **{"textangle": 0, **marks.hover(texts)},
        }

    shown = f", first {len(frame)} of {sig(result.passes)}" if len(frame) < result.passes else ""
    end = "Total" if not shown else f"After {len(frame)} passes"
    layout = {
        "barmode": "overlay",
        "uniformtext": {"mode": "hide", "minsize": 10},
        "xaxis": marks.linear_axis(f"Time ({unit})", range=[0, 1.03 * end_ns / unit_ns]),
        "yaxis": marks.rows_axis([f"Pass {number}" for number in frame["pass"]])
        | {"range": [len(frame) - 0.3, -0.7 - len(frame) / 20]},
        "shapes": [marks.vertical(end_ns / unit_ns, f"{end} {duration(end_ns)}", left=True)],
    }
    traces = [lane("Transfer", TRANSFER), lane("Compute", COMPUTE)]
    return Chart("timeline", f"Pass timeline{shown}", traces, layout, lambda: frame, footnote)


def map_chart(one: Pass, footnote: Sequence[str]) -> Chart:
    """AIUs in blocks; in each, a band per majestic_tile and a cluster of MINDs per HEX."""
    h = one.result.hardware
    strides = {"MIND": 1, "HEX": h.minds_per_hex, "majestic_tile": h.minds_per_tile}
    cell, stride = next(x for x in strides.items() if h.minds_per_server <= _MOST_MAP_CELLS * x[1])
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
    z[row, column] = np.where(frame.allocated, 1 + frame.busy_share, 0)
    hovertext = np.full(z.shape, "", dtype=object)
    hovertext[row, column] = _addresses(frame, cell)
    colors = [[0, FAINT], [0.49, FAINT], [0.5, IDLE], [1, COMPUTE]]
    heatmap = marks.cells(z, None, hovertext, x=x_edges, y=y_edges, colorscale=colors)
    heatmap |= {"zmin": 0, "zmax": 2, "xgap": 0, "ygap": 0, "showscale": False}
    keys = {"Computing": COMPUTE, "Idle": IDLE, "AIU not in use": FAINT}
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
    title = f"Pass {one.number:,} of {one.result.passes:,}: {counted(one.tasks, 'MIND')} busy"
    key = f"A cell is a {cell}; a band is a majestic_tile" + "; a cluster is a HEX" * (stride == 1)
    traces = [heatmap | {"hoverongaps": False}, *legend]
    return Chart("aiu-map", title, traces, layout, lambda: frame, [key, *footnote], height=500)


def _edges(starts: Values) -> tuple[Values, Values]:
    unique, position = np.unique(starts, return_inverse=True)
    return np.column_stack([unique, unique + 0.85]).ravel().round(3), 2 * position


def _addresses(frame: pd.DataFrame, cell: str) -> list[str]:
    names = ["aiu", "majestic_tile", "hex", "mind", "gemm", "tile_row", "tile_column"]
    rows = frame[names].to_numpy(dtype=np.int64, na_value=-1).tolist()
    first = "" if cell == "MIND" else "From "
    return [
        f"{first}AIU {aiu}, tile {tile}, HEX {hex_}, MIND {mind}"
        + (f"<br>GEMM {gemm}, tile ({row}, {column}) of C" if gemm >= 0 else "")
        for aiu, tile, hex_, mind, gemm, row, column in rows
    ]


def rate_chart(table: RateTable, result: Estimate | None, footnote: Sequence[str]) -> Chart:
    """The table in use, scaled as `result` scales it, against the stand-in."""
    factor = rate_factor(result.hardware) if result else 1
    scaled = f" × {sig(factor)}" if factor != 1 else ""
    lines = [(table, factor, "solid", f"{marks.shortened(table.name, 20)}{scaled}")]
    if table != STAND_IN:
        lines.append((STAND_IN, 1, "dot", "stand-in"))
    traces, ks = [], [result.tile_k] if result else []
    for source, scale, dash, name in lines:
        for dtype in source.types:
            k, rates = curve(source, dtype)
            # Straight in K is curved on a log axis, so sample between the rows too.
            between = np.union1d(k, np.geomspace(k[0], k[-1], 60))
            color = MAJESTIC[dtype == "FP8"]
            drawn = np.interp(between, k, rates) * scale
            traces.append(marks.line(f"{dtype}, {name}", between, drawn, color, dash))
            traces.append(marks.dots("", k, rates * scale, {"color": color, "size": 6}))
            ks += [k[0], k[-1]]
    if result:
        traces.append(marks.current(result.tile_k, result.macs_per_cycle))
    layout = {
        "xaxis": marks.binary_axis("K held in SRAM", ks),
        "yaxis": marks.linear_axis("MACs/cycle per MIND", tickformat=",~r"),
    }
    return Chart("rate", "MACs/cycle against K", traces, layout, table.to_frame, footnote)
