"""A workload beside the chosen chips: its total, and its curve over batch size."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from majestic import gpu
from majestic.core.units import amount, duration, percent, size
from majestic.gpu.notes import IN_MODEL_CAVEAT
from majestic.kit.analysis import workload as analysis
from majestic.kit.analysis.workload import BatchCurve, Bill, WorkloadSetup
from majestic.kit.charts import marks
from majestic.kit.charts.chart import MAJESTIC
from majestic.kit.charts.curves import Answer, Quantity, Series, curves_chart
from majestic.kit.content import rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Notice, Table
from majestic.serving.load import MAX_TOKENS, MAX_USERS
from majestic.workload import Model
from majestic.workload.totals import tokens_per_s

_LATENCY = Quantity("step_ns", "Time of a step", partial(marks.time_axis, "Time", pad=1.6))
_RATE = Quantity("tokens_per_s", "Throughput", partial(marks.log_axis, "Tokens/s", label=amount))


def standing_of(s: Scenario, job: WorkloadSetup, chips: Sequence[gpu.Chip]) -> rivals.Standing:
    bill, name = analysis.bill(job), wording.workload(s)
    runnable, needed_bytes = bool(bill.frame.fits.all()), bill.footprint.resident_bytes
    times, is_whole = analysis.rivals(job, chips), not bill.uncounted
    return rivals.Standing(s, name, bill.total_ns, runnable, needed_bytes, chips, times, is_whole)


def onward(s: Scenario, bill: Bill, chips: Sequence[gpu.Chip]) -> Notice | None:
    """A warning that one chip is not a node, with a button to the Serving screen."""
    needed, actions = bill.footprint.resident_bytes, []
    if isinstance(bill.source, Model):
        load = {"concurrency": min(s.batch, MAX_USERS), "prompt_tokens": min(s.tokens, MAX_TOKENS)}
        actions.append(Action("Compare with a node of GPUs", load, "serving"))
    if any(rivals.chips_needed(chip, needed) > 1 for chip in chips):
        text = f"No ratio is taken against a chip that cannot hold these {size(needed)} alone."
        return Notice(text, "warning", actions)
    text = "This is a whole server against one chip, in GEMM time only."
    return Notice(text, actions=actions) if actions else None


def totals_blocks(s: Scenario, job: WorkloadSetup, standing: rivals.Standing) -> list[Block]:
    bill = analysis.bill(job)
    rows, more = standing.rows, {}
    if isinstance(bill.source, Model):
        times_ns = [bill.total_ns, *(row.total_ns for row in rows)]
        more["Tokens/s"] = [amount(tokens_per_s(ns, s.phase, s.batch, s.tokens)) for ns in times_ns]
    shares = (row.extrapolated_share for row in rows)
    more["Extrapolated"] = ["", *(percent(share) if share else "" for share in shares)]
    return [
        standing.table("workload-totals", "The workload on Majestic and on each chip", more),
        *([IN_MODEL_CAVEAT] if any(row.basis == "calibrated" for row in rows) else []),
    ]


class _Line(NamedTuple):
    name: str
    color: str
    dash: str
    curve: BatchCurve
    room: float = math.inf
    """The largest batch that its memory holds."""

    def series(self, column: str) -> Series:
        points = self.curve.points[self.curve.points.batch <= self.room]
        x, y = points.batch.to_numpy(), points[column].to_numpy()
        return Series(self.name, x, y, self.color, self.dash)

    @property
    def most(self) -> int:
        return int(min(self.curve.within_budget, self.room))

    @property
    def largest(self) -> str:
        if self.room < self.curve.within_budget:
            return f"{self.most:,} (memory is full)"
        if self.most == self.curve.limit:
            return f"{self.most:,}+"
        return f"{self.most:,}" if self.most else "none"


def _room(bill: Bill, batch: int, chip: gpu.Chip) -> float:
    held = bill.footprint
    free_bytes = (chip.memory_bytes or math.inf) - held.weight_bytes
    each_bytes = max(1, (held.resident_bytes - held.weight_bytes) / batch)
    return free_bytes / each_bytes


def _lines(
    job: WorkloadSetup, chips: Sequence[gpu.Chip], basis: str, budget_ns: float
) -> Iterator[_Line]:
    """A chip's line ends where its memory does."""
    yield _Line("Majestic", MAJESTIC[0], "solid", analysis.batch_curve(job, None, budget_ns))
    # A chip's calibrated basis comes last, and so takes the place of its ideal one.
    shown = {x.chip: x for x in analysis.gpus(job, chips) if x.basis in ("ideal", basis)}
    for rival in shown.values():
        if (room := _room(analysis.bill(job), job.settings.batch, rival.chip)) >= 1:
            yield _Line(
                f"{marks.shortened(rival.chip.name, 16)} {rival.basis}",
                rivals.color(rival.chip),
                "dash" if rival.basis == "ideal" else "solid",
                analysis.batch_curve(job, rival, budget_ns),
                room,
            )


def batch_blocks(
    s: Scenario, job: WorkloadSetup, chips: Sequence[gpu.Chip], footnote: Sequence[str]
) -> list[Block]:
    bill, budget_ns = analysis.bill(job), s.step_budget_ms * 1e6
    if not isinstance(bill.source, Model):
        return ["A curve over batch size needs a model, whose GEMMs follow from the batch."]
    lines, budget = list(_lines(job, chips, s.gpu_basis, budget_ns)), duration(budget_ns)
    times, rates = (
        [line.series(column) for line in lines] for column in ("total_ns", "tokens_per_s")
    )
    rate = tokens_per_s(bill.total_ns, s.phase, s.batch, s.tokens)
    limit, footnote = (budget_ns, f"budget {budget}"), [*footnote, rivals.footnote(*bill.dtypes)]
    ours, now = lines[0], (s.batch, bill.total_ns)
    at = (ours.most, budget_ns) if 0 < ours.most < ours.curve.limit else None
    title = f"Majestic's largest batch within {budget}: {ours.largest}"
    largest = Answer(title, at, "Largest batch")
    pair = (
        curves_chart(_LATENCY, "Batch", times, now, footnote, y_limit=limit, answer=largest),
        curves_chart(_RATE, "Batch", rates, (s.batch, rate), footnote),
    )
    frame = pd.DataFrame(
        [(line.name, line.curve.points.total_ns.iloc[0], line.most) for line in lines],
        columns=["series", "batch_1_ns", "largest_batch"],
    )
    rows = [
        [line.name, duration(ns), line.largest]
        for line, ns in zip(lines, frame.batch_1_ns, strict=True)
    ]
    headers = ["", "Time at batch 1", f"Largest batch within {budget}"]
    title = "The largest batch that meets the latency budget and fits in memory"
    return [pair, Table("workload-budget", title, headers, rows, lambda: frame)]
