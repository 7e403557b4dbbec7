"""A workload beside the chosen chips: its total, and its curve over batch size."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from majestic import gpu
from majestic._units import amount, duration, percent, size
from majestic.analysis import workload as analysis
from majestic.analysis.workload import BatchCurve, Bill, Job
from majestic.charts import marks
from majestic.charts.chart import MAJESTIC
from majestic.charts.compare import times_chart
from majestic.charts.curves import Quantity, Series, curves_chart
from majestic.scenario import Scenario
from majestic.screens import rivals, wording
from majestic.screens.view import Action, Block, Notice, Table
from majestic.workload import Model
from majestic.workload._totals import tokens_per_s

_LATENCY = Quantity("step_ns", "Time of a step", partial(marks.time_axis, "Time", pad=1.6))
_RATE = Quantity("tokens_per_s", "Throughput", partial(marks.log_axis, "Tokens/s", label=amount))


def _too_small(bill: Bill, chips: Sequence[gpu.Chip]) -> list[str]:
    """One sentence, or none."""
    needed = bill.footprint.resident_bytes
    names = [chip.name for chip in chips if chip.memory_gb and chip.memory_gb * 1e9 < needed]
    text = f"Hypothetical for {', '.join(names)}: one chip cannot hold these {size(needed)}."
    return [text] if names else []


def totals_blocks(
    s: Scenario, job: Job, chips: Sequence[gpu.Chip], footnote: Sequence[str]
) -> list[Block]:
    bill, frame = analysis.bill(job), analysis.rivals(job, chips)
    own = f"Majestic, {wording.aius(s)}"
    capacity_gb = {chip.name: chip.memory_gb for chip in chips}

    def rate(total_ns: float) -> str:
        is_model = isinstance(bill.source, Model)
        return amount(tokens_per_s(total_ns, s.phase, s.batch, s.tokens)) if is_model else ""

    rows = [[own, "model", duration(bill.total_ns), "", rate(bill.total_ns), "", ""]]
    row: Any
    for row in frame.itertuples():
        gb = capacity_gb[row.chip]
        needed = gb and math.ceil(bill.footprint.resident_bytes / (gb * 1e9))
        extrapolated = f", {percent(row.extrapolated_share)} extrapolated"
        rows.append(
            [
                row.chip,
                row.basis + extrapolated * (row.extrapolated_share > 0),
                duration(row.total_ns),
                rivals.band(row),
                rate(row.total_ns),
                wording.ratio(row.total_ns / bill.total_ns),
                "" if not needed else "✓" if needed == 1 else f"✗ needs {needed:,} of them",
            ]
        )
    headers = ["", "Basis", "Time", "Band", "Tokens/s", "Majestic is", "Fits in its memory"]
    notes = [*footnote, rivals.footnote(*bill.dtypes), *_too_small(bill, chips)]
    title = f"{wording.aius(s)} against one chip"
    return [
        times_chart("workload-gpus", title, (own, bill.total_ns), frame, notes),
        Table("workload-totals", "Totals", headers, rows, lambda: frame),
    ]


class _Line(NamedTuple):
    name: str
    color: str
    dash: str
    curve: BatchCurve

    def series(self, column: str) -> Series:
        x, y = (self.curve.points[name].to_numpy() for name in ("batch", column))
        return Series(self.name, x, y, self.color, self.dash)

    @property
    def largest(self) -> str:
        most = self.curve.within_budget
        return f"{most:,}" + "+" * (most == self.curve.limit) if most else "none"


def _lines(job: Job, chips: Sequence[gpu.Chip], budget_ns: float) -> Iterator[_Line]:
    yield _Line("Majestic", MAJESTIC[0], "solid", analysis.batch_curve(job, None, budget_ns))
    for entrant in analysis.entrants(job, chips):
        yield _Line(
            f"{marks.shortened(entrant.chip.name, 16)} {entrant.basis}",
            rivals.color(entrant.chip),
            "dash" if entrant.basis == "ideal" else "solid",
            analysis.batch_curve(job, entrant, budget_ns),
        )


def batch_blocks(
    s: Scenario, job: Job, chips: Sequence[gpu.Chip], footnote: Sequence[str]
) -> list[Block]:
    bill, budget_ns = analysis.bill(job), s.step_budget_ms * 1e6
    if not isinstance(bill.source, Model):
        text = "A curve over batch size needs a model, whose GEMMs follow from the batch."
        return [Notice(text, actions=[Action("Use a preset model", {"source": "preset"})])]
    lines, budget = list(_lines(job, chips, budget_ns)), duration(budget_ns)
    times, rates = (
        [line.series(column) for line in lines] for column in ("total_ns", "tokens_per_s")
    )
    rate = tokens_per_s(bill.total_ns, s.phase, s.batch, s.tokens)
    limit, footnote = (
        (budget_ns, f"budget {budget}"),
        [*footnote, rivals.footnote(*bill.dtypes), *_too_small(bill, chips)],
    )
    pair = (
        curves_chart(_LATENCY, "Batch", times, (s.batch, bill.total_ns), footnote, y_limit=limit),
        curves_chart(_RATE, "Batch", rates, (s.batch, rate), footnote),
    )
    frame = pd.DataFrame(
        [
            (line.name, line.curve.points.total_ns.iloc[0], line.curve.within_budget)
            for line in lines
        ],
        columns=["series", "batch_1_ns", "largest_batch"],
    )
    rows = [
        [line.name, duration(ns), line.largest]
        for line, ns in zip(lines, frame.batch_1_ns, strict=True)
    ]
    headers = ["", "Time at batch 1", f"Largest batch within {budget}"]
    answer = "; ".join(f"{line.largest} on {line.name}" for line in lines)
    return [
        " ".join(
            [
                f"Largest batch within {budget}, memory capacity aside: {answer}.",
                *_too_small(bill, chips),
            ]
        ),
        pair,
        Table("workload-budget", "Under the latency budget", headers, rows, lambda: frame),
    ]
