"""A workload beside the chosen chips: its total, and its curve over batch size."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from majestic.core.units import amount, duration, percent, size
from majestic.gpu.notes import IN_MODEL_CAVEAT
from majestic.kit.analysis import workload as analysis
from majestic.kit.analysis.workload import BatchCurve, WorkloadSetup
from majestic.kit.charts import marks
from majestic.kit.charts.chart import MAJESTIC
from majestic.kit.charts.curves import Answer, Quantity, Series, curves_chart
from majestic.kit.content import rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Notice, Table
from majestic.serving.load import MAX_TOKENS, MAX_USERS
from majestic.workload import Model
from majestic.workload.on_gpu import GpuMachine
from majestic.workload.totals import tokens_per_s

_LATENCY = Quantity("step_ns", partial(marks.time_axis, "Time", pad=1.6))
_RATE = Quantity(
    "tokens_per_s",
    partial(marks.log_axis, "Tokens/s", label=amount),
    "Majestic's throughput is highest at batch {:,}: {} tokens/s",
)


def standing_of(s: Scenario) -> rivals.Standing:
    job = WorkloadSetup.of(s)
    bill = analysis.bill(job)
    return rivals.Standing(
        s,
        wording.workload(s),
        bill.total_ns,
        wording.memory_overflow(s) if bill.frame.fits.all() else "overflows SRAM",
        bill.footprint.resident_bytes,
        bill.dtypes,
        analysis.rivals(job, [s.chip(key) for key in s.chips]),
        is_workload=True,
        is_whole=not bill.uncounted,
    )


def onward(standing: rivals.Standing) -> Notice | None:
    """A warning that one chip is not a node, with a button to the Serving screen."""
    s, needed, actions = standing.setup, standing.needed_bytes, []
    if isinstance(s.workload, Model):
        load = {"concurrency": min(s.batch, MAX_USERS), "prompt_tokens": min(s.tokens, MAX_TOKENS)}
        actions.append(Action("Compare with a node of GPUs", load, "serving"))
    if any(rivals.chips_needed(chip, needed) > 1 for chip in standing.chips):
        text = f"No ratio is taken against a chip that cannot hold these {size(needed)} alone."
        return Notice(text, "warning", actions)
    text = "This is a whole server against one chip, in GEMM time only."
    return Notice(text, actions=actions) if actions else None


def details(standing: rivals.Standing, footnote: Sequence[str]) -> list[Block]:
    """The totals side by side, and the curves over batch size."""
    s, rows, more = standing.setup, standing.rows, {}
    curves: list[Block] = [
        "A curve over batch size needs a model, whose GEMMs follow from the batch."
    ]
    if isinstance(s.workload, Model):
        curves = _by_batch(standing, [*footnote, rivals.footnote(*standing.dtypes)])
        times_ns = [standing.total_ns, *(row.total_ns for row in rows)]
        more["Tokens/s"] = [amount(tokens_per_s(ns, s.phase, s.batch, s.tokens)) for ns in times_ns]
    shares = (row.extrapolated_share for row in rows)
    more["Extrapolated"] = ["", *(percent(share) if share else "" for share in shares)]
    return [
        standing.table("workload-totals", "The workload on Majestic and on each chip", more),
        *([IN_MODEL_CAVEAT] if any(row.basis == "calibrated" for row in rows) else []),
        *curves,
    ]


class _Line(NamedTuple):
    name: str
    color: str
    dash: str
    curve: BatchCurve
    room: float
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


def _lines(standing: rivals.Standing, budget_ns: float) -> Iterator[_Line]:
    """A machine's line ends where its memory does."""
    s, job = standing.setup, WorkloadSetup.of(standing.setup)
    held = analysis.bill(job).footprint
    each_bytes = max(1, (held.resident_bytes - held.weight_bytes) / s.batch)

    def room(memory_bytes: float | None) -> float:
        return ((memory_bytes or math.inf) - held.weight_bytes) / each_bytes

    curve = analysis.batch_curve(job, None, budget_ns)
    yield _Line("Majestic", MAJESTIC[0], "solid", curve, room(s.in_force("memory_gib") * 2**30))
    chips = {chip.name: chip for chip in standing.chips}
    for row in standing.rows:
        chip = chips[row.chip]
        if room(chip.memory_bytes) >= 1:
            yield _Line(
                f"{marks.shortened(chip.name, 16)} {row.basis}",
                rivals.color(chip),
                "dash" if row.basis == "ideal" else "solid",
                analysis.batch_curve(job, GpuMachine(chip, row.basis), budget_ns),
                room(chip.memory_bytes),
            )


def _by_batch(standing: rivals.Standing, footnote: Sequence[str]) -> list[Block]:
    s, budget_ns = standing.setup, standing.setup.step_budget_ms * 1e6
    own, *_ = lines = list(_lines(standing, budget_ns))
    if own.room < 1:
        return ["The server's memory cannot hold this model at any batch size."]
    times = [line.series("total_ns") for line in lines]
    rates = [line.series("tokens_per_s") for line in lines]
    rate = tokens_per_s(standing.total_ns, s.phase, s.batch, s.tokens)
    budget, now = duration(budget_ns), (s.batch, standing.total_ns)
    limit = budget_ns, f"budget {budget}"
    is_at_budget = 0 < own.most == own.curve.within_budget < own.curve.limit
    title = f"Majestic's largest batch within {budget}: {own.largest}"
    largest = Answer(title, (own.most, budget_ns) if is_at_budget else None, "Largest batch")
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
