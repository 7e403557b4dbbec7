"""A convolution on a row-stationary grid, and the published chips that check both models."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from majestic.array import RowStationary, row_stationary
from majestic.array.published import PublishedCase, published_agreement, tpu_cases
from majestic.core.units import counted, duration, percent
from majestic.features.array.settings import ASSUMPTIONS, EYERISS_LAYERS
from majestic.features.array.wording import number
from majestic.kit.charts import marks
from majestic.kit.charts.chart import FAINT, SCALE, Chart
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Table, View

TABS = ("convolution", "published")
_MOST_LABELLED_SIDE = 16


def _tpu_changes(case: PublishedCase) -> dict[str, Any]:
    renamed = {"rows": "array_rows", "cols": "array_cols"}
    changes = {renamed.get(name, name): value for name, value in case.inputs.items()}
    plain = {name: getattr(Scenario, name) for name in ASSUMPTIONS}
    return changes | plain | {"array_clock_mhz": case.clock_mhz}


_TPU = [(case, _tpu_changes(case)) for case in tpu_cases()]


def tpu_actions() -> list[Action]:
    return [Action(case.label, changes | {"tab": ""}) for case, changes in _TPU]


def tpu_comparison(s: Scenario) -> list[str]:
    """What was published, where the scenario is one of the TPU's cases."""
    return [
        f"Published for TPU v1: {case.published_count} steps, {duration(case.published_ns)}"
        for case, changes in _TPU
        if all(getattr(s, name) == value for name, value in changes.items())
    ]


def _layer(s: Scenario) -> Mapping[str, Any]:
    grid = {"rows": s.rs_rows, "cols": s.rs_cols}
    if s.rs_layer in EYERISS_LAYERS:
        return EYERISS_LAYERS[s.rs_layer].inputs | grid
    conv = s.conv
    return grid | {
        **{"filter_rows": conv.filter_height, "filter_cols": conv.filter_width},
        **{"output_rows": conv.out_height, "output_cols": conv.out_width},
        **{"channels": conv.channels, "filters": conv.filters, "batch": conv.batch},
    }


def convolution_blocks(s: Scenario) -> list[Block]:
    inputs = _layer(s)
    layer = row_stationary(**inputs)
    subject = (
        f"{s.display('rs_layer')}: sets of {counted(layer.filter_rows, 'filter row')} × "
        f"{counted(layer.output_rows, 'output row')}; {counted(inputs['channels'], 'channel')}, "
        f"{counted(inputs['filters'], 'filter')}, batch {inputs['batch']:,}"
    )
    chart = _mapping_chart(layer, [subject, GENERIC_ARRAY])
    return [chart] if s.tab in TABS else [_answer(s, layer), chart]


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


def convolution_view(s: Scenario, panels: list[Panel]) -> View:
    layer = row_stationary(**_layer(s))
    metrics = [
        Metric("Utilisation", percent(layer.utilization), "row-stationary"),
        Metric("Cells at work", f"{layer.active_cells:,}", f"of {layer.rows}×{layer.cols}"),
        Metric("Cycles", number(layer.cycles), "cells never wait for data"),
        Metric("Passes", number(layer.passes)),
    ]
    method = ["cycles = passes × filter columns × output columns"]
    return View(_answer(s, layer), metrics, panels, method, [Notice(f"{GENERIC_ARRAY}.")])


def _answer(s: Scenario, layer: RowStationary) -> str:
    answer = f"{s.display('rs_layer')} takes at least {counted(layer.cycles, 'cycle')}"
    case = EYERISS_LAYERS.get(s.rs_layer)
    if case and case.inputs == _layer(s):
        answer += (
            f": {duration(layer.time_ns(case.clock_mhz))} at {number(case.clock_mhz)} MHz, where "
            f"Eyeriss measured {duration(case.published_ns)}"
        )
    return f"{answer}."


@cache
def published_blocks() -> list[Block]:
    frame = published_agreement()
    rows = [
        [
            case["case"],
            f"{case['model_count']} / {case['published_count']} {case['counted']}",
            f"{duration(case['model_ns'])} / {duration(case['published_ns'])}",
            percent(case["error"]).replace("-", "−"),
        ]
        for case in frame.to_dict("records")
    ]
    actions = [Action("Load", action.changes) for action in tpu_actions()]
    for key, layer in EYERISS_LAYERS.items():
        grid = {"rs_rows": layer.inputs["rows"], "rs_cols": layer.inputs["cols"]}
        actions.append(Action("Load", grid | {"rs_layer": key, "tab": "convolution"}))
    headers = ["Case", "Count", "Time", "Error"]
    title = "Real chips: modelled / published"
    return [
        Table("published-arrays", title, headers, rows, lambda: frame, actions),
        "The TPU's figures are a worked example by Jouppi et al. (2017), in which fetching weights "
        "sets the time. Eyeriss's are measurements by Chen et al. (2017), as quoted by NPUsim; the "
        "model's cells never wait for data, so its times are lower bounds.",
    ]
