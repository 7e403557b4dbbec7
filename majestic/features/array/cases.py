"""A convolution on a row-stationary grid, and the published chips that check both models."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from majestic.array import RowStationary, row_stationary
from majestic.array.published import PublishedCase, published_agreement, tpu_cases
from majestic.core.units import counted, duration, percent
from majestic.features.array.charts import number
from majestic.features.array.grid_charts import mapping_chart
from majestic.features.array.settings import ASSUMPTIONS, EYERISS_LAYERS
from majestic.kit.content.wording import GENERIC_ARRAY
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Table, View

TABS = ("convolution", "published")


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
    chart = mapping_chart(layer, [subject, GENERIC_ARRAY])
    return [chart] if s.tab in TABS else [_answer(s, layer), chart]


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
