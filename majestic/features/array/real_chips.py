"""The published chips that check both models, and the buttons that load them."""

from functools import cache
from typing import Any

from majestic.array.published import PublishedCase, published_agreement, tpu_cases
from majestic.core.units import duration, percent
from majestic.features.array.settings import ASSUMPTIONS, EYERISS_LAYERS
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Table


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
        Table("published-arrays", title, headers, rows, data=lambda: frame, actions=actions),
        "The TPU's figures are a worked example by Jouppi et al. (2017), in which fetching weights "
        "sets the time. Eyeriss's are measurements by Chen et al. (2017), as quoted by NPUsim; the "
        "model's cells never wait for data, so its times are lower bounds.",
    ]
