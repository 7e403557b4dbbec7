"""One GEMM on a systolic array: its cycles, its folds, its stream and its energy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from majestic.array.cycles import FoldMap
from majestic.core.units import amount, counted, percent, sig
from majestic.features.array.settings import DATAFLOW_NAMES
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FAINT, IDLE, MAJESTIC, RIVALS, TRANSFER, Chart, Spec

_HATCH = {"shape": "/", "size": 7, "solidity": 0.25, "fgcolor": IDLE, "bgcolor": FAINT}
_PARTS: dict[str, Spec] = {
    "useful": {"color": COMPUTE},
    "padding": {"color": IDLE, "pattern": _HATCH},
    "fill and drain": {"color": IDLE},
    "loading": {"color": TRANSFER},
}
_LEVELS = {
    "mac": ("MAC", COMPUTE),
    "register": ("Register", MAJESTIC[1]),
    "neighbour": ("Neighbour", MAJESTIC[2]),
    "buffer": ("Buffer", TRANSFER),
    "dram": ("DRAM", RIVALS[0]),
}
_FLOWS = DATAFLOW_NAMES | {"nlr": "no local reuse"}
_MARKED = "◆ is this scenario"
_MOST_EDGE_TICKS = 5


def number(value: float) -> str:
    """A count, in full while that is short."""
    return sig(float(value)) if value < 1e6 else amount(float(value))


def _bar_axis(title: str, longest: float, room: float) -> Spec:
    """Leaves `room`, as a share of the longest bar, for the label at its end."""
    longest = longest or 1
    power = 10.0 ** math.floor(math.log10(longest / 4))
    step = next(s * power for s in (1, 2, 5, 10) if s * power >= longest / 4)
    ticks = [i * step for i in range(8)]
    labels = {"tickvals": ticks, "ticktext": [number(tick) for tick in ticks], "tickangle": 0}
    return marks.linear_axis(title, range=[0, longest * (1 + room)], **labels)


def _end_labels(ends: Sequence[float], texts: Sequence[str]) -> list[Spec]:
    label = {"xanchor": "left", "xshift": 3, "showarrow": False, "font": {"size": 12}}
    return [
        {"x": end, "y": row, "text": text} | label
        for row, (end, text) in enumerate(zip(ends, texts, strict=True))
    ]


def _bars(x: Sequence[float], y: Sequence[int], marker: Spec, tips: Sequence[str]) -> Spec:
    bar = {"type": "bar", "orientation": "h", "width": 0.6, "x": x, "y": y, "marker": marker}
    return bar | marks.hover(tips)


def largest_loss(split: pd.DataFrame) -> str:
    lost = split.iloc[1:].nlargest(1, "cycles").iloc[0]
    if not lost.cycles:
        return "No cycle is lost"
    return f"The largest loss is {lost.part}: {percent(lost.share)} of the cycles"


def split_chart(split: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    cycles = split.cycles.tolist()
    texts = [f"{number(c)} ({percent(s)})" for c, s in zip(cycles, split.share, strict=True)]
    traces = [
        _bars([cycles[row]], [row], _PARTS[part], [texts[row]])
        for row, part in enumerate(split.part)
    ]
    labels = [part.capitalize() for part in split.part]
    layout = {
        "barmode": "overlay",
        "xaxis": _bar_axis("Cycles", max(cycles), 0.5),
        "yaxis": marks.rows_axis(labels),
        "annotations": _end_labels(cycles, texts),
        "margin": {"l": marks.label_margin(labels)},
    }
    return Chart("array-cycles", largest_loss(split), traces, layout, lambda: split, footnote)


def _area(name: str, x: Sequence[int], y: Sequence[int], color: str, **fill: Any) -> Spec:
    return marks.line(name, [*x, x[0]], [*y, y[0]], color, fill="toself", hoverinfo="name", **fill)


def _edge_axis(title: str, edges: Sequence[int], *, down: bool = False) -> Spec:
    ticks = edges[:: math.ceil(len(edges) / _MOST_EDGE_TICKS)]
    ends = [-0.01 * edges[-1], 1.01 * edges[-1]]
    axis = {"title": {"text": title}, "range": ends[::-1] if down else ends, "tickangle": 0}
    labels = {"tickvals": ticks, "ticktext": [number(tick) for tick in ticks]}
    return axis | labels | {"showgrid": False, "showline": False}


def folds_chart(folds: FoldMap, counts: tuple[int, int], footnote: Sequence[str]) -> Chart:
    """`counts` is the folds down and across."""
    height, width, down, across = folds.rows, folds.cols, folds.padded_rows, folds.padded_cols
    name = f"{folds.matrix}, {number(height)}×{number(width)}"
    corners = [0, width, width, 0], [0, 0, height, height]
    traces = [_area(name, *corners, COMPUTE, fillcolor="rgba(43,135,200,0.45)")]
    if folds.padding_share:
        rim = [width, across, across, 0, 0, width], [0, 0, down, down, height, height]
        traces.insert(0, _area("Padding", *rim, FAINT, fillcolor=FAINT, fillpattern=_HATCH))
    x = [v for edge in folds.col_edges for v in (edge, edge, None)]
    y = [0, down, None] * len(folds.col_edges)
    x += [0, across, None] * len(folds.row_edges)
    y += [v for edge in folds.row_edges for v in (edge, edge, None)]
    stroke = {"color": COMPUTE, "width": 2 if max(counts) <= 16 else 0.7}
    traces.append(marks.line("Fold edges", x, y, "", line=stroke, hoverinfo="skip"))
    layout = {
        "xaxis": _edge_axis(f"{folds.col_axis}, across the columns (cells)", folds.col_edges),
        "yaxis": _edge_axis(f"{folds.row_axis}, down the rows (cells)", folds.row_edges, down=True),
        "legend": {"traceorder": "normal"},
        "margin": {"l": 80},
    }
    boxes = "Each box holds {:,}×{:,} folds".format(*folds.folds_per_edge)
    subtitle = boxes if max(folds.folds_per_edge) > 1 else "Each box is a fold"
    padding = percent(folds.padding_share) if folds.padding_share else "no"
    title = f"{folds.matrix} takes {counted(math.prod(counts), 'fold')}, with {padding} padding"
    edges = {folds.row_axis: folds.row_edges, folds.col_axis: folds.col_edges}
    sides = {folds.row_axis: height, folds.col_axis: width}
    rows = [(axis, sides[axis], edge) for axis in edges for edge in edges[axis]]
    frame = pd.DataFrame(rows, columns=["axis", "matrix_cells", "fold_edge_cells"])
    return Chart("array-folds", title, traces, layout, lambda: frame, footnote, subtitle=subtitle)


def stream_chart(curve: pd.DataFrame, axis: str, footnote: Sequence[str]) -> Chart:
    """`axis` names the streamed dimension."""
    lengths, now = curve.length.to_numpy(), curve[curve.current].iloc[0]
    tip = {"hovertemplate": f"{axis} = %{{x:,}}: %{{y:.1%}}<extra></extra>"}
    traces = [
        marks.line("This matrix", lengths, curve.utilization.to_numpy(), COMPUTE, **tip),
        marks.line(
            "With no padding", lengths, curve.unpadded_utilization.to_numpy(), IDLE, "dot", **tip
        ),
        marks.current(
            now.length,
            now.utilization,
            f"{axis} = {now.length:,}: {percent(now.utilization)}",
            **tip,
        ),
    ]
    layout = {
        "xaxis": marks.log_axis(f"Stream length {axis} (values)", lengths, label=number, pad=1.05),
        "yaxis": marks.share_axis("Utilisation"),
    }
    title = f"At {axis} = {now.length:,} the array is {percent(now.utilization)} busy"
    if lengths[-1] > now.length:
        title += f"; {axis} = {lengths[-1]:,} gives {percent(curve.utilization.iloc[-1])}"
    return Chart("array-stream", title, traces, layout, lambda: curve, footnote)


def _by_dataflow(
    name: str,
    cost: str,
    axis: str,
    parts: Mapping[str, tuple[list[float], Spec]],
    flows: pd.DataFrame,
    chosen: str,
    footnote: Sequence[str],
) -> Chart:
    """A bar of `parts` for each dataflow, with its total at the end."""
    rows, names = range(len(flows)), [_FLOWS[flow] for flow in flows.dataflow]
    traces = [
        _bars(values, list(rows), marker, [f"{part}: {number(v)}" for v in values]) | {"name": part}
        for part, (values, marker) in parts.items()
    ]
    totals = [sum(values[row] for values, _ in parts.values()) for row in rows]
    texts = [number(total) for total in totals]
    texts[names.index(_FLOWS[chosen])] += " ◆"
    labels = [flow.capitalize() for flow in names]
    layout = {
        "barmode": "stack",
        "xaxis": _bar_axis(axis, max(totals), 0.26),
        "yaxis": marks.rows_axis(labels),
        "annotations": _end_labels(totals, texts),
        "legend": {"traceorder": "normal"},
        "margin": {"l": marks.label_margin(labels)},
    }
    least = [names[row] for row in rows if math.isclose(totals[row], min(totals))]
    winners = " and ".join(least) if len(least) < 3 else f"{len(least)} dataflows"
    title = f"{winners.capitalize()} {'take' if least[1:] else 'takes'} the least {cost}"
    return Chart(name, title, traces, layout, lambda: flows, footnote, subtitle=_MARKED)


def dataflow_time_chart(flows: pd.DataFrame, chosen: str, footnote: Sequence[str]) -> Chart:
    columns = ("useful_cycles", "padding_cycles", "fill_drain_cycles", "loading_cycles")
    parts = {
        part.capitalize(): (flows[column].astype(float).tolist(), marker)
        for column, (part, marker) in zip(columns, _PARTS.items(), strict=True)
    }
    return _by_dataflow("array-dataflows", "time", "Cycles", parts, flows, chosen, footnote)


def energy_chart(flows: pd.DataFrame, chosen: str, footnote: Sequence[str]) -> Chart:
    parts = {
        name: (flows[f"{level}_per_mac"].tolist(), {"color": color})
        for level, (name, color) in _LEVELS.items()
    }
    axis = "Energy per MAC (relative cost)"
    return _by_dataflow("array-energy", "energy", axis, parts, flows, chosen, footnote)
