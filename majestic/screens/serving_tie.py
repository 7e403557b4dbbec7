"""What must be true for the server to tie a node, and what holds it back where nothing will do."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic._units import duration, sig, size, typed
from majestic.analysis.serving import MOST_SCALE, Contest, Need, Ours, node_of
from majestic.charts.chart import MAJESTIC
from majestic.charts.serving import Line, Tie, tie_chart
from majestic.scenario import Scenario
from majestic.screens.view import Action, Block, Notice, Table
from majestic.serving import Node
from majestic.serving.node import GPU_COUNTS

SCHEDULES = ("Vendor's schedule", "With split-K")
_LIFTS = (
    Action("Try multicast", {"multicast": True}),
    Action("Give each MIND a link", {"bandwidth_scope": "mind"}),
    Action("Use every AIU", {"aius": None}),
    Action("Drop the fixed costs", {"launch_ns": 0.0, "pass_ns": 0.0}),
    Action("Drop the overhead per layer", {"layer_overhead_us": 0.0}),
)


def worded(need: Need | None, s: Scenario) -> str:
    if need is None:
        return "nothing suffices"
    memory = f"{typed(need.memory_gbps)} GB/s per AIU"
    if need.rate_scale == s.rate_scale:
        return memory
    return f"{memory} and {sig(need.rate_scale)}× the MACs/cycle"


def needs(field: Contest) -> list[Need | None]:
    """By schedule, to tie the rival."""
    return [ours.need(field.rival.now.tpot_ns) for ours in field.servers]


def held_back(s: Scenario, field: Contest) -> list[Notice]:
    """For the better of the schedules that cannot tie, with the changes that would let it."""
    stuck = [ours for ours, need in zip(field.servers, needs(field), strict=True) if need is None]
    if not stuck:
        return []
    ours, target_ns = stuck[-1], field.rival.now.tpot_ns
    left = sorted(ours.floor_ns().items(), key=lambda part: -part[1])
    causes = [f"{duration(ns)} on {name}" for name, ns in left[:2] if ns > left[0][1] / 10]
    schedule = "With split-K" if ours.s.allow_split else "On the vendor's schedule"
    text = (
        f"{schedule}, unlimited memory and {MOST_SCALE:,}× the MACs/cycle, the server still spends "
        f"{' and '.join(causes)}. The node's whole step is {duration(target_ns)}."
    )

    def ties(action: Action) -> bool:
        best = s.changed(**action.changes, memory_gbps=math.inf, rate_scale=MOST_SCALE)
        return bool(Ours.of(best, ours.s.allow_split).now.tpot_ns <= target_ns)

    return [Notice(text, "warning", list(filter(ties, _LIFTS))[:2])]


def tie_blocks(s: Scenario, field: Contest, notes: Sequence[str]) -> list[Block]:
    rival, ties = field.rival, []
    assert isinstance(rival.machine, Node)
    if not rival.now.fits:
        return [f"{rival.name} cannot hold this, so there is no time to tie.", *_table(s, field)]
    for ours, name, color, dash in zip(
        field.servers, SCHEDULES, MAJESTIC, ("solid", "dash"), strict=False
    ):
        gbps = ours.tie_gbps(rival.now.tpot_ns)
        possible = np.isfinite(gbps)
        ties.append(Tie(Line(name, color, dash), ours.scales[possible], gbps[possible]))
    if not (answers := list(filter(None, needs(field)))):
        return [*held_back(s, field), *_table(s, field)]
    vendors, split = (worded(need, s).replace(" per AIU", "") for need in needs(field))
    title = f"To tie {rival.name}: {vendors}; with split-K, {split}"
    node_gbps = rival.machine.gpus * rival.machine.spec.memory_gbps / s.aius_in_use
    now_gbps = None if s.memory_gbps == math.inf else s.in_force("memory_gbps")
    chart = tie_chart(title, ties, answers, (s.rate_scale, now_gbps), node_gbps, notes)
    return [chart, *_table(s, field)]


def _table(s: Scenario, field: Contest) -> list[Table]:
    targets = {node.name: node.now.tpot_ns for node in field.nodes if node.now.fits}
    if (rival := field.rival).now.fits:
        full = node_of(s.changed(gpus=GPU_COUNTS[-1]), s.node_chip)
        targets[full.name] = full.now.tpot_ns
        targets[f"{rival.name}, at the fast end of its band"] = rival.now.low_ns
        targets[f"{rival.name}, at the slow end"] = rival.now.high_ns
    found = {name: [ours.need(ns) for ours in field.servers] for name, ns in targets.items()}
    rows = [
        [name, duration(targets[name]), *(worded(need, s) for need in both)]
        for name, both in found.items()
    ]

    def data() -> pd.DataFrame:
        return pd.DataFrame(
            {"node": name, "tpot_ns": targets[name], "schedule": schedule}
            | (need._asdict() if need else {})
            for name, both in found.items()
            for schedule, need in zip(SCHEDULES, both, strict=True)
        )

    title = f"What a tie takes, besides {size(field.servers[0].now.resident_bytes)} of memory"
    headers = ["To tie", "Its time per token", *SCHEDULES]
    return [Table("serving-needs", title, headers, rows, data)] if rows else []
