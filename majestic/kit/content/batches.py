"""A workload beside the chosen chips: its totals, and its curves over batch size."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from majestic.core.units import amount, duration, percent
from majestic.gpu.notes import IN_MODEL_CAVEAT
from majestic.kit.analysis.batches import BatchCurve, batch_curve
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.charts import marks
from majestic.kit.charts.chart import MAJESTIC
from majestic.kit.charts.curves import Conclusion, Quantity, Series, curves_chart
from majestic.kit.content import rivals
from majestic.kit.view import Block, Table

_LATENCY = Quantity("step_ns", partial(marks.time_axis, "Time", pad=1.6))
_RATE = Quantity(
    "tokens_per_s",
    partial(marks.log_axis, "Tokens/s", label=amount),
    "Majestic's throughput is highest at batch {:,}: {} tokens/s",
)


def details(comparison: Comparison, budget_ms: float, footnote: Sequence[str]) -> list[Block]:
    """The totals side by side, the leads, and the curves over batch size."""
    work, servers, more = comparison.subject.work, rivals.servers(comparison).values(), {}
    curves: list[Block] = [
        "A curve over batch size needs a model, whose GEMMs follow from the batch."
    ]
    if work.model:
        footnote = [*footnote, rivals.footnote(*comparison.dtypes)]
        curves = _by_batch(comparison, budget_ms * 1e6, footnote)
        times_ns = [x.now.total_ns for x in servers] + [x.total_ns for x in comparison.rivals]
        more["Tokens/s"] = [amount(work.tokens_per_s(ns)) for ns in times_ns]
    shares = [0.0 for _ in servers] + [x.extrapolated_share for x in comparison.rivals]
    more["Extrapolated"] = [percent(share) if share else "" for share in shares]
    blocks: list[Block] = [rivals.table(comparison, "workload-totals", more)]
    if rivals.modelled_caveat(comparison):
        blocks.append(IN_MODEL_CAVEAT)
    return [*blocks, *rivals.leads_tables(comparison), *curves]


class _Line(NamedTuple):
    name: str
    color: str
    dash: str
    curve: BatchCurve

    def series(self, column: str) -> Series:
        points = self.curve.points[self.curve.points.batch <= self.curve.room]
        x, y = points.batch.to_numpy(), points[column].to_numpy()
        return Series(self.name, x, y, self.color, self.dash)

    @property
    def most(self) -> int:
        return int(min(self.curve.within_budget, self.curve.room))

    @property
    def largest(self) -> str:
        if self.curve.room < self.curve.within_budget:
            return f"{self.most:,} (memory is full)"
        if self.most == self.curve.limit:
            return f"{self.most:,}+"
        return f"{self.most:,}" if self.most else "none"


def _lines(comparison: Comparison, budget_ns: float) -> Iterator[_Line]:
    """The whole server's comes first. A machine's line ends where its memory does."""
    servers = reversed(rivals.servers(comparison).items())
    for (label, subject), dash in zip(servers, ("solid", "dot"), strict=False):
        yield _Line(label, MAJESTIC[0], dash, batch_curve(subject, None, budget_ns))
    for rival in comparison.rivals:
        if comparison.subject.work.largest_batch(rival.machine.capacity_bytes) >= 1:
            yield _Line(
                name=f"{marks.shortened(rival.chip.name, 16)} {rival.basis}",
                color=rivals.color(rival.chip),
                dash="dash" if rival.basis == "ideal" else "solid",
                curve=batch_curve(comparison.subject, rival.machine, budget_ns),
            )


def _by_batch(comparison: Comparison, budget_ns: float, footnote: Sequence[str]) -> list[Block]:
    work, total_ns = comparison.subject.work, comparison.subject.now.total_ns
    own, *_ = lines = list(_lines(comparison, budget_ns))
    if own.curve.room < 1:
        return ["The server's memory cannot hold this model at any batch size."]
    times = [line.series("total_ns") for line in lines]
    rates = [line.series("tokens_per_s") for line in lines]
    budget, now = duration(budget_ns), (work.batch, total_ns)
    limit = budget_ns, f"budget {budget}"
    is_at_budget = 0 < own.most == own.curve.within_budget < own.curve.limit
    title = f"{own.name}: the largest batch within {budget} is {own.largest}"
    largest = Conclusion(title, (own.most, budget_ns) if is_at_budget else None, "Largest batch")
    pair = (
        curves_chart(_LATENCY, "Batch", times, now, footnote, y_limit=limit, conclusion=largest),
        curves_chart(_RATE, "Batch", rates, (work.batch, work.tokens_per_s(total_ns)), footnote),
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
    return [pair, Table("workload-budget", title, headers, rows, data=lambda: frame)]
