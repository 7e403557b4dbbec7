"""A convolution on a row-stationary grid: its mapping, and its energy beside other dataflows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from majestic.array import RowStationary, row_stationary
from majestic.array.comparison import energy_by_dataflow
from majestic.array.published import published_energy_ratios
from majestic.core.checks import InputError
from majestic.core.units import counted, duration, percent, sig
from majestic.features.array import charts, wording
from majestic.features.array.settings import EYERISS_LAYERS
from majestic.features.array.wording import number
from majestic.kit.charts import marks
from majestic.kit.charts.chart import FAINT, SCALE, Chart
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import Scenario
from majestic.kit.view import Block, Metric, Notice, Panel, Table, View

TABS = ("convolution", "published")
_MOST_LABELLED_SIDE = 16
_WHY_NOT_AS_PUBLISHED = (
    "The published figures gave each dataflow the same area. Here all four get a buffer that holds "
    "the whole layer, so none saves any DRAM traffic. A row-stationary MAC makes four register "
    "accesses, and its sets share no data. With no local reuse, cells share nothing at all, so the "
    "buffer's part is an upper bound."
)


def _inputs(s: Scenario) -> dict[str, Any]:
    """The layer and its grid, as arguments of `row_stationary`."""
    grid = {"rows": s.rs_rows, "cols": s.rs_cols}
    if s.rs_layer in EYERISS_LAYERS:
        return EYERISS_LAYERS[s.rs_layer].inputs | grid
    conv = s.conv
    return grid | {
        "filter_rows": conv.filter_height,
        "filter_cols": conv.filter_width,
        "output_rows": conv.out_height,
        "output_cols": conv.out_width,
        "channels": conv.channels // conv.groups,
        "filters": conv.filters,
        "batch": conv.batch,
        "stride": conv.stride,
        "dilation": conv.dilation,
        "groups": conv.groups,
    }


def _mapped(s: Scenario) -> RowStationary:
    return row_stationary(**_inputs(s), costs=s.energy_costs)


def convolution_blocks(s: Scenario) -> list[Block]:
    inputs, layer = _inputs(s), _mapped(s)
    subject = (
        f"{s.display('rs_layer')}: sets of {counted(layer.filter_rows, 'filter row')} × "
        f"{counted(layer.output_rows, 'output row')}; {counted(inputs['channels'], 'channel')}, "
        f"{counted(inputs['filters'], 'filter')}, batch {inputs['batch']:,}"
    )
    blocks: list[Block] = [] if s.tab in TABS else [_answer(s, layer)]
    mapping = _mapping_chart(layer, [subject, GENERIC_ARRAY])
    try:
        spent = energy_by_dataflow(layer)
    except InputError as error:
        blocks += [mapping, f"{error}, so its energy is not set against the other dataflows'."]
    else:
        footnote = [f"{subject}; on {layer.rows}×{layer.cols} cells", wording.energy_basis(s)]
        blocks.append((mapping, charts.convolution_energy_chart(spent, footnote)))
    return [*blocks, *wording.edited_costs(s), _alexnet_table(s), _WHY_NOT_AS_PUBLISHED]


def _alexnet_energy(s: Scenario) -> pd.DataFrame:
    """A row for each layer and dataflow, on the scenario's grid and at its costs."""
    frames = []
    for key in EYERISS_LAYERS:
        chosen = s.changed(rs_layer=key)
        frames.append(energy_by_dataflow(_mapped(chosen)).assign(layer=chosen.display("rs_layer")))
    return pd.concat(frames, ignore_index=True).set_index("layer").reset_index()


def _alexnet_table(s: Scenario) -> Table:
    def row(name: str, layers: pd.DataFrame) -> list[str]:
        sums = layers.groupby("dataflow", sort=False)[["total", "mac_accesses"]].sum()
        own, *others = sums.total / sums.mac_accesses
        if not own:  # Every cost is zero.
            return [name, sig(own), *map(sig, others)]
        return [name, sig(own), *(f"{sig(other)} ({other / own:.2f}×)" for other in others)]

    frame = _alexnet_energy(s)
    rows = [row(str(name), layer) for name, layer in frame.groupby("layer", sort=False)]
    rows.append(row("All five", frame))
    least, most = published_energy_ratios()
    title = (
        f"AlexNet's energy per MAC on {s.rs_rows}×{s.rs_cols} cells, with ratios to "
        f"row-stationary. Chen et al. (2016) published {least:g} to {most:g}×"
    )
    headers = [charts.FLOW_NAMES[flow].capitalize() for flow in frame.dataflow.unique()]
    return Table(
        "convolution-alexnet-energy",
        title,
        headers=["Layer", *headers],
        rows=rows,
        data=lambda: frame,
    )


def _mapping_chart(layer: RowStationary, footnote: Sequence[str]) -> Chart:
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
    heatmap = marks.cells(
        z=shade,
        text=text if labelled else None,
        hovertext=tips,
        zmin=0,
        zmax=2,
        colorscale=[[0, FAINT], [0.5, SCALE[2][1]], [1, SCALE[1][1]]],
        showscale=False,
    )
    if not labelled:
        heatmap |= {"xgap": 1, "ygap": 1}
    rows, cols = ([str(i + 1) for i in range(side)] for side in shape)
    layout = {
        "xaxis": marks.category_axis("Column of the grid", cols, most=16),
        "yaxis": marks.category_axis(
            "Row of the grid", rows, most=16, range=[len(rows) - 0.5, -0.5]
        ),
        "margin": {"l": 56},
    }
    key = "A shade is a set, or a piece of one; grey is idle"
    if labelled:
        key += ". Labels: filter row, output row"
    title = f"Row-stationary keeps {layer.active_cells:,} of {layer.rows * layer.cols:,} cells busy"
    return Chart(
        "convolution-mapping",
        title,
        traces=[heatmap],
        layout=layout,
        data=lambda: cells,
        footnote=footnote,
        subtitle=key,
    )


def convolution_view(s: Scenario, panels: list[Panel]) -> View:
    layer = _mapped(s)
    metrics = [
        Metric("Utilisation", percent(layer.utilization), "row-stationary"),
        Metric("Cells at work", f"{layer.active_cells:,}", f"of {layer.rows}×{layer.cols}"),
        Metric("Cycles", number(layer.cycles), "cells never wait for data"),
        Metric("Passes", number(layer.passes)),
        Metric("Energy per MAC", sig(layer.energy.per_mac), "relative cost"),
    ]
    method = [
        "cycles = passes × filter columns × output columns",
        "energy = each level's accesses × its relative cost. A cell stores a filter row and an "
        "input row. Within a set, weights move across, inputs diagonally and sums down.",
        "The other dataflows run the layer as a GEMM with a row for each patch, on the same grid. "
        "DRAM moves each input, weight and output once under all four.",
    ]
    return View(_answer(s, layer), metrics, panels, method, notices=[Notice(f"{GENERIC_ARRAY}.")])


def _answer(s: Scenario, layer: RowStationary) -> str:
    answer = f"{s.display('rs_layer')} takes at least {counted(layer.cycles, 'cycle')}"
    case = EYERISS_LAYERS.get(s.rs_layer)
    if case and case.inputs == _inputs(s):
        answer += (
            f": {duration(layer.time_ns(case.clock_mhz))} at {number(case.clock_mhz)} MHz, where "
            f"Eyeriss measured {duration(case.published_ns)}"
        )
    return f"{answer}."
