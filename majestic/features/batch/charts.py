"""The server, one AIU and a GPU over batch size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from majestic.core.checks import Values
from majestic.core.units import amount, counted, duration, percent, sig
from majestic.features.batch import answer
from majestic.features.batch.answer import FREE_MARGIN, MAX_BATCH, Curve, GpuPoints
from majestic.kit.analysis.rivals import Rival
from majestic.kit.charts import marks
from majestic.kit.charts.chart import IDLE, MAJESTIC, Chart, Spec
from majestic.kit.charts.curves import Conclusion, Quantity, Series, curves_chart
from majestic.kit.content import rivals
from majestic.kit.scenario import Scenario

_MOST_PASS_MARKS = 12
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
"""Lines often coincide up to a knee, and each must show through those drawn after it."""


@dataclass(frozen=True, kw_only=True)
class Measure(Quantity):
    of: Callable[[Any, Values], Values]
    """From a result of either model, and its time or an end of that time's band."""


LATENCY = Measure(
    column="latency_ns", axis=partial(marks.time_axis, "Latency", pad=1.6), of=lambda _, ns: ns
)
THROUGHPUT = Measure(
    column="rows_per_s",
    axis=partial(marks.log_axis, "Rows per second", label=amount, pad=2.5),
    title="Majestic's throughput is highest at batch {:,}: {} rows/s",
    of=lambda r, ns: r.m * 1e9 / ns,
)
PER_ROW = Measure(
    column="ns_per_row",
    axis=partial(marks.time_axis, "Time per row", pad=2),
    title="A row costs the least at batch {:,}: {}",
    worded=duration,
    best=min,
    of=lambda r, ns: ns / r.m,
)
BUSY = Measure(
    column="busy_share",
    axis=lambda *_: marks.share_axis("Useful work over peak"),
    title="Majestic is busiest at batch {:,}: {} of peak",
    worded=percent,
    of=lambda r, _: r.utilization,
)
INTENSITY = Measure(
    column="intensity",
    axis=partial(marks.log_axis, "FLOP/byte", pad=2.5),
    title="Intensity over links is highest at batch {:,}: {} FLOP/byte",
    worded=sig,
    of=lambda r, _: r.intensity if isinstance(r, GpuPoints) else r.tiled_intensity,
)


class Beside(NamedTuple):
    """The GPU that is drawn beside the server."""

    rival: Rival
    curve: Curve
    is_bare: bool

    @property
    def name(self) -> str:
        return f"One {marks.shortened(self.rival.chip.name, 18)}, {self.rival.basis}"


def batch_chart(
    measure: Measure,
    s: Scenario,
    lines: Mapping[str, Curve],
    beside: Beside | None,
    footnote: Sequence[str],
) -> Chart:
    """The first of `lines` is the scenario's own."""
    own, budget_ns = next(iter(lines.values())), s.budget_us * 1e3
    largest = answer.within_budget(own, budget_ns)
    last = max(2 * largest.batch, s.m) if max(largest.batch, s.m) > MAX_BATCH else MAX_BATCH
    series = []
    for (name, line), color, dash in zip(lines.items(), MAJESTIC, _DASHES, strict=False):
        points = answer.extended(line, last).points
        series.append(Series(name, points.m, measure.of(points, points.total_ns), color, dash))
    # The GPU model gives the intensity of a plain GEMM only.
    if beside and (beside.is_bare or measure is not INTENSITY):
        series.append(_gpu_series(measure, beside, answer.extended(beside.curve, last).points))
    y_limit, conclusion = None, None
    if measure is LATENCY:
        y_limit = budget_ns, f"budget {duration(budget_ns)}"
        conclusion = _conclusion(own, largest, budget_ns)
    elif measure is INTENSITY:
        y_limit = s.result.ridge, f"the links' ridge, {sig(s.result.ridge)}"
    return curves_chart(
        measure,
        x_title="Batch size M",
        series=series,
        now=(s.m, measure.of(s.result, s.result.total_ns)),
        footnote=footnote,
        y_limit=y_limit,
        x_limit=(own.knee.batch, f"free to {counted(own.knee.batch, 'row')}")
        if own.knee.batch < MAX_BATCH
        else None,
        extra=_full_passes(own, series[0]),
        conclusion=conclusion,
    )


def _gpu_series(measure: Measure, beside: Beside, points: GpuPoints) -> Series:
    low, high = measure.of(points, points.low_ns), measure.of(points, points.high_ns)
    return Series(
        name=beside.name,
        x=points.m,
        y=measure.of(points, points.total_ns),
        color=rivals.color(beside.rival.chip),
        dash="dash" if beside.rival.basis == "ideal" else "solid",
        band=(low, high) if (low != high).any() else None,
    )


def _full_passes(own: Curve, drawn: Series) -> list[Spec]:
    ends = own.pass_ends[:_MOST_PASS_MARKS]
    if not len(ends):
        return []
    ticks = {"symbol": "line-ns-open", "size": 12, "color": IDLE}
    return [marks.dots("Another pass begins", drawn.x[ends], drawn.y[ends], ticks)]


def _conclusion(own: Curve, largest: answer.Largest, budget_ns: float) -> Conclusion:
    free = (
        f"Batching is free, within {percent(FREE_MARGIN)}, up to {counted(own.knee.batch, 'row')}"
    )
    if own.knee.batch == MAX_BATCH:
        free += " at least"
    budget = duration(budget_ns)
    if not largest.batch:
        return Conclusion(f"{free}; no batch meets {budget}")
    return Conclusion(
        title=f"{free}; {budget} allows {largest.batch:,}",
        at=(largest.batch, largest.total_ns),
        name="Largest within the budget",
    )
