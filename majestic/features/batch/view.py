"""What the Batch screen says."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from majestic import gpu
from majestic.core.checks import Values
from majestic.core.units import amount, counted, duration, percent, sig
from majestic.features.batch import answer as batch
from majestic.features.batch.answer import FREE_MARGIN, MAX_BATCH, Curve
from majestic.gpu.dtypes import operands
from majestic.kit.analysis.rivals import basis_of
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts import marks
from majestic.kit.charts.chart import IDLE, MAJESTIC, Chart
from majestic.kit.charts.curves import Answer, Quantity, Series, curves_chart
from majestic.kit.content import advice, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, Table, View

_MOST_PASS_MARKS = 12
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
"""Lines often coincide up to a knee, and each must show through those drawn after it."""


@dataclass(frozen=True, kw_only=True)
class _Measure(Quantity):
    of: Callable[[Any, Values], Values]
    """From a result of either model, and its time or an end of that time's band."""


_LATENCY = _Measure("latency_ns", partial(marks.time_axis, "Latency", pad=1.6), of=lambda _, ns: ns)
_THROUGHPUT = _Measure(
    "rows_per_s",
    partial(marks.log_axis, "Rows per second", label=amount, pad=2.5),
    "Majestic's throughput is highest at batch {:,}: {} rows/s",
    of=lambda r, ns: r.m * 1e9 / ns,
)
_PER_ROW = _Measure(
    "ns_per_row",
    partial(marks.time_axis, "Time per row", pad=2),
    "A row costs the least at batch {:,}: {}",
    duration,
    best=np.min,
    of=lambda r, ns: ns / r.m,
)
_BUSY = _Measure(
    "busy_share",
    lambda *_: marks.share_axis("Useful work over peak"),
    "Majestic is busiest at batch {:,}: {} of peak",
    percent,
    of=lambda r, _: r.utilization,
)
_INTENSITY = _Measure(
    "intensity",
    partial(marks.log_axis, "FLOP/byte", pad=2.5),
    "Intensity as tiled is highest at batch {:,}: {} FLOP/byte",
    sig,
    of=lambda r, _: r.intensity if isinstance(r, gpu.Estimate) else r.tiled_intensity,
)


def view(s: Scenario) -> View:
    r, own, budget_ns = s.result, batch.curve(s), s.budget_us * 1e3
    chip, types = s.chip(s.batch_chip), (s.type_a, s.type_b)
    dtype = operands(*types).dtype
    basis = basis_of(chip, dtype, s.gpu_basis)
    rival = batch.gpu_curve(chip, basis, types, s.k, s.n, s.count) if basis else None
    footnote = wording.footnote(s) + [rivals.footnote(dtype)] * (basis == "calibrated")
    chart = partial(_chart, s, rival, footnote)

    def latency() -> list[Block]:
        return [chart(_LATENCY), *[f"{rivals.MODELLED_CAVEAT}."] * (basis == "calibrated")]

    def throughput() -> list[Block]:
        pairs = (chart(_THROUGHPUT), chart(_PER_ROW)), (chart(_BUSY), chart(_INTENSITY))
        return [*pairs, _table(s, rival), *rivals.caveats([chip], dtype)]

    def step(subject: Subject) -> Notice | None:
        if s.m >= own.knee or r.total_ns <= budget_ns < own.at("total_ns", own.knee):
            return advice.link_to_remedy(subject)
        use = Action(f"Use {own.knee:,} rows", {"m": own.knee})
        return Notice("There is room for more rows.", actions=[use], printed=False)

    reach = "all the way" if own.knee == MAX_BATCH else "up"
    free = f"{reach} to M = {own.knee:,}"
    metrics = [
        Metric("Last free batch", _batch(own.knee), _cause(own)),
        Metric(f"Largest within {duration(budget_ns)}", _largest(own, budget_ns)),
        wording.time_metric(
            s, f"Latency at M = {s.m:,}", r.total_ns, f"{percent(r.utilization)} of peak"
        ),
        Metric("Throughput", amount(_THROUGHPUT.of(r, r.total_ns)), "rows/s"),
    ]
    if rival:
        metrics.append(Metric(f"{chip.name}, same budget", _largest(rival, budget_ns), basis))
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
            f"Batching is free for as long as the latency is within {percent(FREE_MARGIN)} of "
            f"the fastest smaller batch's. One row takes {duration(own.at('total_ns', 1))}.",
            f"A pass holds {r.slots:,} tiles. More rows are free until a tile finds no idle MIND, "
            "or has to share a link.",
            "With automatic tiling, each batch size has its own best tiling.",
        ],
        advice.notices(s, step=step),
        r.fits,
    )


def _batch(m: int) -> str:
    return "none" if m == 0 else f"{m:,}+" if m == MAX_BATCH else f"{m:,}"


def _largest(line: Curve, budget_ns: float) -> str:
    return _batch(batch.within_budget(line, budget_ns))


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


def _rival_series(measure: _Measure, r: gpu.Estimate) -> Series:
    low, y, high = (measure.of(r, ns) for ns in (r.low_ns, r.total_ns, r.high_ns))
    name = f"{marks.shortened(r.chip.name, 18)}, {r.basis}"
    dash = "dash" if r.basis == "ideal" else "solid"
    band = (low, high) if (low != high).any() else None
    return Series(name, r.m, y, rivals.color(r.chip), dash, band)


def _chart(s: Scenario, rival: Curve | None, footnote: list[str], measure: _Measure) -> Chart:
    own, *_ = (lines := _lines(s)).values()
    series = [
        Series(name, x.points.m, measure.of(x.points, x.points.total_ns), color, dash)
        for (name, x), color, dash in zip(lines.items(), MAJESTIC, _DASHES, strict=False)
    ]
    series += [_rival_series(measure, rival.points)] if rival else []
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
        measure,
        "Batch size M",
        series,
        (s.m, measure.of(s.result, s.result.total_ns)),
        footnote,
        y_limit=limits.get(measure),
        x_limit=(own.knee, f"free to {counted(own.knee, 'row')}") if own.knee < MAX_BATCH else None,
        extra=[full] * bool(np.size(ends)),
        answer=_free_batching(own) if measure is _LATENCY else None,
    )


def _free_batching(own: Curve) -> Answer:
    first_ns, knee_ns = own.at("total_ns", 1), own.at("total_ns", own.knee)
    if own.knee == MAX_BATCH:
        times = f"{duration(first_ns)} at batch 1, and {duration(knee_ns)} at {MAX_BATCH:,}"
        return Answer(f"Majestic takes {times}")
    title = f"Batching is free, within {percent(FREE_MARGIN)}, up to {counted(own.knee, 'row')}"
    return Answer(title, (own.knee, knee_ns), "Last free batch")


def _table(s: Scenario, rival: Curve | None) -> Table:
    budget_ns, lines = s.budget_us * 1e3, _lines(s)
    if rival:
        lines[f"{rival.points.chip.name}, {rival.points.basis}"] = rival
    rows = [
        (name, line.points.total_ns[0], line.knee, batch.within_budget(line, budget_ns))
        for name, line in lines.items()
    ]
    largest = f"Largest batch within {duration(budget_ns)}"
    headers = ["", "Latency of one row", "Last free batch", largest]
    worded = [[name, duration(ns), _batch(knee), _batch(most)] for name, ns, knee, most in rows]
    data = partial(pd.DataFrame, rows, columns=["series", "one_row_ns", "knee", "largest_batch"])
    return Table("batch-budget", "Free batching and the latency budget", headers, worded, data)


SCREEN = Screen(
    "batch", "Batch", "GEMM", "Up to which batch size is batching free?", view, subject="gemm"
)
