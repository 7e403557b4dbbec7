"""One GEMM on a systolic array: its cycles, its folds, its stream and its energy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic.array import Systolic, systolic
from majestic.core.checks import MAX_DIMENSION
from majestic.core.units import counted, percent
from majestic.features.array.settings import DATAFLOW_NAMES
from majestic.features.array.wording import number
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FAINT, IDLE, MAJESTIC, RIVALS, TRANSFER, Chart, Spec
from majestic.kit.scenario import Scenario

_HATCH = {"shape": "/", "size": 7, "solidity": 0.25, "fgcolor": IDLE, "bgcolor": FAINT}
_PARTS: dict[str, tuple[str, Spec]] = {
    "useful_cycles": ("useful", {"color": COMPUTE}),
    "padding_cycles": ("padding", {"color": IDLE, "pattern": _HATCH}),
    "fill_drain_cycles": ("fill and drain", {"color": IDLE}),
    "loading_cycles": ("loading", {"color": TRANSFER}),
}
_LEVELS = {
    "mac": ("MAC", COMPUTE),
    "register": ("Register", MAJESTIC[1]),
    "neighbour": ("Neighbour", MAJESTIC[2]),
    "buffer": ("Buffer", TRANSFER),
    "dram": ("DRAM", RIVALS[0]),
}
FLOW_NAMES = DATAFLOW_NAMES | {"nlr": "no local reuse", "rs": "row-stationary"}
_MARKED = "◆ is this scenario"
_MOST_EDGES, _MOST_EDGE_TICKS = 64, 5


class Placement(NamedTuple):
    """The matrix that stays in the cells, and the dimension that runs each way."""

    matrix: str
    down: str
    across: str
    streamed: str


PLACEMENTS = {
    "os": Placement(matrix="C", down="M", across="N", streamed="K"),
    "ws": Placement(matrix="B", down="K", across="N", streamed="M"),
    "is": Placement(matrix="Aᵀ", down="K", across="M", streamed="N"),
}


def _bar_layout(
    title: str, labels: Sequence[str], ends: Sequence[float], texts: Sequence[str], room: float
) -> Spec:
    """Each bar has a text at its end, for which `room` is left as a share of the longest."""
    longest = max(ends) or 1
    power = 10.0 ** math.floor(math.log10(longest / 4))
    step = next(s * power for s in (1, 2, 5, 10) if s * power >= longest / 4)
    values = [i * step for i in range(8)]
    style = {"xanchor": "left", "xshift": 3, "showarrow": False, "font": {"size": 12}}
    return {
        "xaxis": marks.linear_axis(
            title,
            range=[0, longest * (1 + room)],
            tickvals=values,
            ticktext=[number(tick) for tick in values],
            tickangle=0,
        ),
        "annotations": [{"x": x, "y": i, "text": texts[i]} | style for i, x in enumerate(ends)],
        **marks.rows([label.capitalize() for label in labels]),
    }


def _bars(x: Sequence[float], y: Sequence[int], marker: Spec, tips: Sequence[str]) -> Spec:
    return marks.bars("", x, y, None, marker=marker, width=0.6, **marks.hover(tips))


def split(r: Systolic) -> dict[str, float]:
    """Where the cycles go. The useful ones come first."""
    return {part: float(getattr(r, name)) for name, (part, _) in _PARTS.items()}


def split_chart(cycles: Mapping[str, float], footnote: Sequence[str]) -> Chart:
    total, parts, lengths = sum(cycles.values()), list(cycles), list(cycles.values())
    texts = [f"{number(length)} ({percent(length / total)})" for length in lengths]
    traces = [
        _bars([lengths[row]], [row], marker, [texts[row]])
        for row, (_, marker) in enumerate(_PARTS.values())
    ]
    layout = _bar_layout("Cycles", labels=parts, ends=lengths, texts=texts, room=0.5)
    layout["barmode"] = "overlay"
    loss = max(parts[1:], key=cycles.__getitem__)
    title = f"The largest loss is {loss}: {percent(cycles[loss] / total)} of the cycles"
    if not cycles[loss]:
        title = "No cycle is lost"

    def data() -> pd.DataFrame:
        return pd.DataFrame({"part": parts, "cycles": lengths, "share": np.divide(lengths, total)})

    return Chart("array-cycles", title, traces, layout, data, footnote)


def _area(name: str, x: Sequence[int], y: Sequence[int], color: str, fill: Spec) -> Spec:
    return marks.line(name, [*x, x[0]], [*y, y[0]], color, fill="toself", hoverinfo="name") | fill


def _edge_axis(title: str, edges: Sequence[int], *, down: bool = False) -> Spec:
    ticks = edges[:: math.ceil(len(edges) / _MOST_EDGE_TICKS)]
    ends = [-0.01 * edges[-1], 1.01 * edges[-1]]
    axis = {"title": {"text": title}, "range": ends[::-1] if down else ends, "tickangle": 0}
    labels = {"tickvals": ticks, "ticktext": [number(tick) for tick in ticks]}
    return axis | labels | {"showgrid": False, "showline": False}


def folds_chart(r: Systolic, footnote: Sequence[str]) -> Chart:
    """The stationary matrix with the folds laid over it, measured in cells."""
    held = PLACEMENTS[r.dataflow]
    height, width = int(r.schedule.mapped_rows), int(r.schedule.mapped_cols)
    down, across = r.row_folds * r.rows, r.col_folds * r.cols
    # Where there are too many folds to draw, a box holds several.
    per_box = [math.ceil(folds / _MOST_EDGES) for folds in (r.row_folds, r.col_folds)]
    row_edges = [*range(0, down, per_box[0] * r.rows), down]
    col_edges = [*range(0, across, per_box[1] * r.cols), across]
    name = f"{held.matrix}, {number(height)}×{number(width)}"
    matrix = _area(
        name,
        x=[0, width, width, 0],
        y=[0, 0, height, height],
        color=COMPUTE,
        fill={"fillcolor": "rgba(43,135,200,0.45)"},
    )
    traces = [matrix]
    if padding := 1 - height * width / (down * across):
        rim = _area(
            "Padding",
            x=[width, across, across, 0, 0, width],
            y=[0, 0, down, down, height, height],
            color=FAINT,
            fill={"fillcolor": FAINT, "fillpattern": _HATCH},
        )
        traces.insert(0, rim)
    # All the edges are one line, which None breaks.
    x: list[int | None] = []
    y: list[int | None] = []
    for edge in col_edges:
        x += [edge, edge, None]
        y += [0, down, None]
    for edge in row_edges:
        x += [0, across, None]
        y += [edge, edge, None]
    stroke = {"color": COMPUTE, "width": 2 if max(r.row_folds, r.col_folds) <= 16 else 0.7}
    traces.append(marks.line("Fold edges", x, y, "", line=stroke, hoverinfo="skip"))
    layout = {
        "xaxis": _edge_axis(f"{held.across}, across the columns (cells)", col_edges),
        "yaxis": _edge_axis(f"{held.down}, down the rows (cells)", row_edges, down=True),
        "legend": {"traceorder": "normal"},
        "margin": {"l": 80},
    }

    def data() -> pd.DataFrame:
        rows = [(held.down, height, edge) for edge in row_edges]
        rows += [(held.across, width, edge) for edge in col_edges]
        return pd.DataFrame(rows, columns=["axis", "matrix_cells", "fold_edge_cells"])

    boxes = f"Each box holds {per_box[0]:,}×{per_box[1]:,} folds"
    subtitle = boxes if max(per_box) > 1 else "Each box is a fold"
    padded = percent(padding) if padding else "no"
    title = f"{held.matrix} takes {counted(r.folds, 'fold')}, with {padded} padding"
    return Chart("array-folds", title, traces, layout, data, footnote, subtitle=subtitle)


def stream_chart(s: Scenario, footnote: Sequence[str]) -> Chart:
    """Utilisation as only the streamed dimension changes."""
    axis = PLACEMENTS[s.dataflow].streamed
    own = getattr(s, axis.lower())
    longest = min(max(4 * own, 100 * sum(s.grid)), MAX_DIMENSION)
    lengths = np.union1d(np.geomspace(1, longest, 120).round(), own).astype(np.int64)
    swept = systolic(**(s.array_inputs | {axis.lower(): lengths})).schedule
    busy, unpadded = swept.utilization, swept.stream_length / swept.fold_cycles
    (now,) = busy[lengths == own]
    tip = f"{axis} = %{{x:,}}: %{{y:.1%}}<extra></extra>"
    traces = [
        marks.line("This matrix", lengths, busy, COMPUTE, hovertemplate=tip),
        marks.line("With no padding", lengths, unpadded, IDLE, "dot", hovertemplate=tip),
        marks.current(own, now, f"{axis} = {own:,}: {percent(now)}", hovertemplate=tip),
    ]
    layout = {
        "xaxis": marks.log_axis(f"Stream length {axis} (values)", lengths, label=number, pad=1.05),
        "yaxis": marks.share_axis("Utilisation"),
    }

    def data() -> pd.DataFrame:
        curve = {"length": lengths, "utilization": busy, "unpadded_utilization": unpadded}
        return pd.DataFrame(curve).assign(current=lengths == own)

    title = f"At {axis} = {own:,} the array is {percent(now)} busy"
    if longest > own:
        title += f"; {axis} = {longest:,} gives {percent(busy[-1])}"
    return Chart("array-stream", title, traces, layout, data, footnote)


def _by_dataflow(
    flows: pd.DataFrame,
    parts: Mapping[str, tuple[list[float], Spec]],
    *,
    name: str,
    cost: str,
    axis: str,
    chosen: str,
    footnote: Sequence[str],
) -> Chart:
    """A bar of `parts` for each dataflow, with its total at the end."""
    rows, names = range(len(flows)), [FLOW_NAMES[flow] for flow in flows.dataflow]
    traces = [
        _bars(values, list(rows), marker, [f"{part}: {number(v)}" for v in values]) | {"name": part}
        for part, (values, marker) in parts.items()
    ]
    totals = [sum(values[row] for values, _ in parts.values()) for row in rows]
    texts = [number(total) for total in totals]
    texts[names.index(FLOW_NAMES[chosen])] += " ◆"
    layout = _bar_layout(axis, labels=names, ends=totals, texts=texts, room=0.26)
    layout |= {"barmode": "stack", "legend": {"traceorder": "normal"}}
    least = [names[row] for row in rows if math.isclose(totals[row], min(totals))]
    winners = " and ".join(least) if len(least) < 3 else f"{len(least)} dataflows"
    title = f"{winners.capitalize()} {'takes' if len(least) == 1 else 'take'} the least {cost}"
    return Chart(
        name, title, traces, layout, data=lambda: flows, footnote=footnote, subtitle=_MARKED
    )


def dataflow_time_chart(flows: pd.DataFrame, chosen: str, footnote: Sequence[str]) -> Chart:
    parts = {
        part.capitalize(): (flows[column].astype(float).tolist(), marker)
        for column, (part, marker) in _PARTS.items()
    }
    return _by_dataflow(
        flows,
        parts,
        name="array-dataflows",
        cost="time",
        axis="Cycles",
        chosen=chosen,
        footnote=footnote,
    )


def energy_chart(flows: pd.DataFrame, chosen: str, footnote: Sequence[str]) -> Chart:
    parts = {
        name: (flows[f"{level}_per_mac"].tolist(), {"color": color})
        for level, (name, color) in _LEVELS.items()
    }
    return _by_dataflow(
        flows,
        parts,
        name="array-energy",
        cost="energy",
        axis="Energy per MAC (relative cost)",
        chosen=chosen,
        footnote=footnote,
    )


def convolution_energy_chart(flows: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    return replace(energy_chart(flows, "rs", footnote), name="convolution-energy")
