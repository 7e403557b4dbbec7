"""This scenario against the pinned one: what changed, and by how much."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from majestic._checks import InputError
from majestic._units import duration, percent, sig, size
from majestic.analysis.workload import Job, bill
from majestic.charts.compare import baseline_chart
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.setup import Setup, values_of
from majestic.screens import wording
from majestic.screens.view import Block, Table
from majestic.screens.workload import subject_of

_RESULTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "total_ns": ("Total time", duration),
    "compute_ns": ("Compute", duration),
    "transfer_ns": ("Transfer", duration),
    "bottleneck": ("Bound by", str),
    "passes": ("Passes", sig),
    "tflops": ("TFLOP/s", sig),
    "utilization": ("Share of peak", percent),
    "hex_bytes": ("SRAM needed", size),
    "fits": ("Fits", lambda fits: "✓ yes" if fits else "✗ no"),
}


def baseline_blocks(s: Scenario) -> list[Block]:
    """The first is the verdict, as a sentence."""
    pinned = s.baseline
    if pinned is None:
        return ["Pin this scenario, change anything on any screen, and come back to compare."]
    try:
        before, after = pinned.result, s.result
    except InputError as error:
        return [f"No comparison with the baseline is possible. {error}."]
    rows = [_input_row(name, s, pinned) for name in s.differences(pinned)]
    changed = "; ".join(f"{label} from {old} to {new}" for label, old, new, _ in rows)
    rows.append(["Tiling in use", wording.tiling_in(before), wording.tiling_in(after), ""])
    for name, (label, worded) in _RESULTS.items():
        old, new = getattr(before, name), getattr(after, name)
        rows.append([label, worded(old), worded(new), _change(old, new)])

    rows += _workload_rows(s, pinned)

    def data() -> pd.DataFrame:
        return pd.concat(
            [before.to_frame().assign(which="baseline"), after.to_frame().assign(which="now")]
        )

    unrunnable = [
        name for name, r in (("The baseline", before), ("This scenario", after)) if not r.fits
    ]
    verdict = (
        f"Changed: {changed or 'nothing'}. "
        f"Now {duration(after.total_ns)} against the baseline's {duration(before.total_ns)}: "
        f"{wording.ratio(before.total_ns / after.total_ns)}."
    ) + "".join(f" {name} does not fit in SRAM and cannot run." for name in unrunnable)
    footnote = [f"Baseline: {'. '.join(wording.footnote(pinned))}"]
    footnote.append(f"Now: {'. '.join(wording.footnote(s))}")
    table = Table("baseline-table", "What changed", ["", "Baseline", "Now", "Change"], rows, data)
    return [verdict, table, baseline_chart(before, after, data, footnote)]


def _input_row(name: str, s: Scenario, pinned: Setup) -> list[str]:
    old, new = pinned.display(name), s.display(name)
    # A table that was edited in place keeps its name.
    return [SETTINGS[name].label, old, f"{new} (edited)" if new == old else new, "input"]


def _workload_rows(s: Scenario, pinned: Setup) -> list[list[str]]:
    """The workload in view on both servers, where both can run it."""
    try:
        old, new = bill(Job.of(replace(s, **values_of(pinned)))), bill(Job.of(s))
    except InputError:
        return []
    times_ns = old.total_ns, new.total_ns
    return [[f"Workload: {subject_of(s, new)}", *map(duration, times_ns), _change(*times_ns)]]


def _change(old: Any, new: Any) -> str:
    if old == new:
        return ""
    if isinstance(old, str | bool):
        return "changed"
    return f"{'+' if new > old else '−'}{percent(abs(new / old - 1))}"
