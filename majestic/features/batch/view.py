"""What the Batch screen says."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic import gpu
from majestic.core.checks import Values
from majestic.core.units import amount, counted, duration, percent, sig
from majestic.features.batch import answer as batch
from majestic.features.batch.answer import FREE_MARGIN, MAX_BATCH, SMOOTH_BATCHES, Curve
from majestic.gpu.dtypes import operands
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts import marks
from majestic.kit.charts.chart import IDLE, MAJESTIC, Chart
from majestic.kit.charts.curves import Quantity, Series, curves_chart
from majestic.kit.content import advice, rivals, wording
from majestic.kit.content.rivals import bases, nearest_basis
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View

_MOST_PASS_MARKS = 12
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
"""Lines often coincide up to a knee, and each must show through those drawn after it."""


class _Measure(NamedTuple):
    quantity: Quantity
    of: Callable[[Any], Values]
    """From a result of either model."""
    from_ns: Callable[[Values, Values], Values] | None = None
    """From M and a time, where a band of times gives a band of this."""


def _by_time(quantity: Quantity, from_ns: Callable[[Values, Values], Values]) -> _Measure:
    return _Measure(quantity, lambda result: from_ns(result.m, result.total_ns), from_ns)


_LATENCY = _by_time(
    Quantity("latency_ns", "Latency", partial(marks.time_axis, "Latency", pad=1.6)),
    lambda _, ns: ns,
)
_THROUGHPUT = _by_time(
    Quantity(
        "rows_per_s",
        "Throughput",
        partial(marks.log_axis, "Rows per second", label=amount, pad=2.5),
    ),
    lambda m, ns: m * 1e9 / ns,
)
_PER_ROW = _by_time(
    Quantity("ns_per_row", "Time per row", partial(marks.time_axis, "Time per row", pad=2)),
    lambda m, ns: ns / m,
)
_BUSY = _Measure(
    Quantity("busy_share", "Busy share", lambda *_: marks.share_axis("Useful work over peak")),
    lambda result: result.utilization,
)
_INTENSITY = _Measure(
    Quantity(
        "intensity", "Intensity, Majestic's as tiled", partial(marks.log_axis, "FLOP/byte", pad=2.5)
    ),
    lambda result: result.intensity if isinstance(result, gpu.Estimate) else result.tiled_intensity,
)


class _Rival(NamedTuple):
    basis: str
    points: gpu.Estimate
    knee: int
    within_budget: int


def view(s: Scenario) -> View:
    r, own, budget_ns = s.result, batch.curve(s), s.budget_us * 1e3
    chip, types = s.chip(s.batch_chip), (s.type_a, s.type_b)
    dtype = operands(*types).dtype
    offered = bases(chip, dtype)
    shown = [nearest_basis(offered, s.gpu_basis)] if offered else []
    beside = [_rival(chip, types, basis, s.k, s.n, s.count, budget_ns) for basis in shown]
    within = batch.within_budget(own, budget_ns)

    def chart(measure: _Measure) -> Chart:
        return _chart(s, measure, own, beside)

    def latency() -> list[Block]:
        return [chart(_LATENCY), *[f"{rivals.MODELLED_CAVEAT}."] * ("calibrated" in shown)]

    def throughput() -> list[Block]:
        pairs = (chart(_THROUGHPUT), chart(_PER_ROW)), (chart(_BUSY), chart(_INTENSITY))
        return [*pairs, _table(s, beside), *rivals.caveats([chip], dtype)]

    def step(subject: Subject) -> Notice | None:
        if s.m >= own.knee:
            return advice.link_to_remedy(subject)
        use = Action(f"Use {own.knee:,} rows", {"m": own.knee})
        return Notice("There is room for more rows.", actions=[use])

    free = (
        f"all the way to M = {MAX_BATCH:,}" if own.knee == MAX_BATCH else f"up to M = {own.knee:,}"
    )
    metrics = [
        Metric("Last free batch", _batch(own.knee), _cause(own)),
        Metric(f"Largest within {duration(budget_ns)}", _batch(within)),
        wording.time_metric(
            s, f"Latency at M = {s.m:,}", r.total_ns, f"{percent(r.utilization)} of peak"
        ),
        Metric("Throughput", amount(_THROUGHPUT.of(r)), "rows/s"),
    ]
    if beside:
        (rival,) = beside
        metrics.append(
            Metric(f"{chip.name}, same budget", _batch(rival.within_budget), rival.basis)
        )
    return View(
        f"Batching K×N = {s.k}×{s.n} is free {free}, at {duration(own.at('total_ns', own.knee))}"
        + ("." if r.fits else ", but this tiling does not fit in SRAM."),
        metrics,
        [
            Panel("latency", "Latency", latency),
            Panel("throughput", "Throughput and limits", throughput),
        ],
        [
            f"M runs from 1 to {MAX_BATCH:,} with K = {s.k:,} and N = {s.n:,}. Both ends of every "
            "tile step are computed, so the steps are exact; in a vast search, only the first.",
            f"Batching is free for as long as the latency is within {percent(FREE_MARGIN)} of a "
            f"single row's, {duration(own.at('total_ns', 1))}.",
            f"A pass holds {r.slots:,} tiles. More rows are free until a tile finds no idle MIND, "
            "or has to share a link.",
            "With automatic tiling, each batch size has its own best tiling.",
        ],
        advice.notices(s, step=step),
        r.fits,
    )


def _batch(m: int) -> str:
    return "none" if m == 0 else f"{m:,}+" if m == MAX_BATCH else f"{m:,}"


def _cause(line: Curve) -> str:
    if line.knee == MAX_BATCH:
        return "beyond this chart"

    def rise(name: str) -> Values:
        return line.at(name, line.knee + 1) - line.at(name, line.knee)

    if rise("passes") > 0:
        return "another pass begins"
    if rise("tile_m") or rise("tile_n"):
        return "a larger tile is needed"
    if rise("slices") < 0:
        return "K is split fewer ways"
    if rise("tiles") > 0:
        return "more tiles share a link"
    return "each row now adds time"


@lru_cache(maxsize=64)
def _rival(
    chip: gpu.Chip, types: tuple[str, str], basis: str, k: int, n: int, count: int, budget_ns: float
) -> _Rival:
    def estimate(m: Values) -> gpu.Estimate:
        return gpu.estimate(m, k, n, chip, types[0], basis, count=count, type_b=types[1])

    def latency_ns(m: Values) -> Values:
        return estimate(m).total_ns

    points = estimate(SMOOTH_BATCHES)
    scan = SMOOTH_BATCHES, points.total_ns
    return _Rival(
        basis,
        points,
        batch.knee(latency_ns, *scan),
        batch.largest_batch(latency_ns, budget_ns, *scan),
    )


def _lines(s: Scenario) -> dict[str, Curve]:
    """The scenario's own line comes first."""
    if s.series == "type":
        pairs = [(s.type_a, s.type_b), *((dtype, dtype) for dtype in s.rate_table.types)]
        lines = {f"{a}×{b}": batch.curve(s, type_a=a, type_b=b) for a, b in pairs}
    elif s.series == "aius":
        most = s.aius_per_server
        counts = [s.aius_in_use, 1, -(-most // 3), -(-2 * most // 3), most]
        lines = {counted(count, "AIU"): batch.curve(s, aius=count) for count in counts}
    else:
        lines = {"Majestic": batch.curve(s)}
    return {
        name if line.points.fits.all() else f"{name} (overflows)": line
        for name, line in lines.items()
    }


def _chart(s: Scenario, measure: _Measure, own: Curve, beside: Sequence[_Rival]) -> Chart:
    series = [
        Series(name, line.points.m, measure.of(line.points), color, dash)
        for (name, line), color, dash in zip(_lines(s).items(), MAJESTIC, _DASHES, strict=False)
    ]
    for rival in beside:
        points, band = rival.points, None
        if rival.basis == "calibrated" and measure.from_ns:
            band = (
                measure.from_ns(points.m, points.low_ns),
                measure.from_ns(points.m, points.high_ns),
            )
        name = f"{marks.shortened(points.chip.name, 18)}, {rival.basis}"
        dash = "dash" if rival.basis == "ideal" else "solid"
        series.append(
            Series(name, points.m, measure.of(points), rivals.color(points.chip), dash, band)
        )
    ends = own.pass_ends[:_MOST_PASS_MARKS]
    first = f" (first {len(ends)})" if len(ends) < len(own.pass_ends) else ""
    ticks = {"symbol": "line-ns-open", "size": 12, "color": IDLE}
    full = marks.dots(f"Pass is full{first}", own.points.m[ends], series[0].y[ends], ticks)
    budget_ns = s.budget_us * 1e3
    limits = {
        _LATENCY: (budget_ns, f"budget {duration(budget_ns)}"),
        _INTENSITY: (s.result.ridge, f"Majestic's ridge, {sig(s.result.ridge)}"),
    }
    return curves_chart(
        measure.quantity,
        "Batch size M",
        series,
        (s.m, measure.of(s.result)),
        wording.footnote(s)
        + [rivals.footnote(operands(s.type_a, s.type_b).dtype)]
        * any(x.basis == "calibrated" for x in beside),
        y_limit=limits.get(measure),
        x_limits=[(own.knee, f"free to {counted(own.knee, 'row')}")] * (own.knee < MAX_BATCH),
        extra=[full] * bool(np.size(ends)),
    )


def _table(s: Scenario, beside: Sequence[_Rival]) -> Table:
    budget_ns = s.budget_us * 1e3
    rows = [
        (name, line.points.total_ns[0], line.knee, batch.within_budget(line, budget_ns))
        for name, line in _lines(s).items()
    ]
    rows += [
        (f"{r.points.chip.name}, {r.basis}", r.points.total_ns[0], r.knee, r.within_budget)
        for r in beside
    ]
    headers = [
        "",
        "Latency of one row",
        "Last free batch",
        f"Largest batch within {duration(budget_ns)}",
    ]
    worded = [[name, duration(ns), _batch(knee), _batch(most)] for name, ns, knee, most in rows]
    data = partial(pd.DataFrame, rows, columns=["series", "one_row_ns", "knee", "largest_batch"])
    return Table("batch-budget", "Free batching and the latency budget", headers, worded, data)


SCREEN = Screen(
    "batch", "Batch", "GEMM", "Up to which batch size is batching free?", view, subject="gemm"
)
