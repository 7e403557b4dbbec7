"""What the Single GEMM screen says."""

import re
from typing import Any

import pandas as pd

from majestic.core.lazy import Later
from majestic.core.units import counted, duration, percent, sig, size
from majestic.features.single import answer, charts, passes
from majestic.kit.analysis.diagnosis import Loss, diagnose
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.rates import rate_chart
from majestic.kit.content import advice, wording
from majestic.kit.content.buffers import buffer_table
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Panel, Screen, Table, View
from majestic.server import Estimate, Tiling
from majestic.server.equations import TERMS, Term
from majestic.server.inputs import INPUT_SETTINGS
from majestic.server.parts import PARTS
from majestic.server.placement import Pass, pass_parts
from majestic.server.result import ATTRIBUTES, design_of
from majestic.server.setup import Setup


def _example(label: str, **changes: Any) -> Action:
    """Every input starts afresh, but the user's hardware stays, and with it the unit of a tile."""
    fresh = {
        name: getattr(Setup(), name) for name in INPUT_SETTINGS if name not in ("tile_m", "tile_n")
    }
    return Action(label, fresh | changes)


_VENDORS = {
    "tile_step": 128,
    "tile_m": 256,
    "tile_n": 256,
    "auto_tiling": False,
    "aius_per_server": 12,
}
EXAMPLES = (
    _example("LLM prefill", m=2048, k=4096, n=14336, auto_tiling=True),
    _example("LLM decode", m=1, k=8192, n=28672, auto_tiling=True),
    _example("Attention heads", m=2048, k=128, n=2048, count=32, auto_tiling=True),
    _example("Vendor's 4096³", m=4096, k=4096, n=4096, aius=8, type_b="FP8", **_VENDORS),
    _example("Vendor's default", **_VENDORS),
)


def view(s: Scenario) -> View:
    r, footnote, subject = s.result, wording.footnote(s), Subject.of(s, "gemm")

    def overview() -> list[Block]:
        times = charts.time_chart(diagnose(subject), answer.schedules(subject), footnote)
        return [(times, charts.machine_chart(r, footnote))]

    def details() -> list[Block]:
        blocks: list[Block] = [
            passes.map_chart(Pass(r, min(s.shown_pass, r.passes)), footnote),
            _loss_table(subject),
        ]
        # One pass with no overlap would be a single bar, which the first tab has.
        if r.passes > 1 or r.overlap:
            blocks.append(passes.timeline_chart(r, footnote))
        return [*blocks, _time_table(r), buffer_table(r), rate_chart(s.rate_table, r, footnote)]

    return View(
        headline=f"{wording.shape(s)} {advice.would_take(subject)} "
        f"{advice.time_and_floor(subject)}.",
        metrics=_metrics(subject, r),
        panels=[
            Panel("time", "Where the time goes", overview),
            Panel("map", "MINDs, losses and figures", details),
        ],
        method=Later(lambda: _method(r)),
        notices=advice.notices(s, step=advice.remedy),
        runnable=subject.now.runs,
    )


def _paid(r: Estimate) -> list[Term]:
    return [TERMS[name] for name, ns in r.terms.items() if ns]


def _parts(r: Estimate) -> list[list[str]]:
    """The label of each part that takes time, with that of the first pass and of all."""
    first = pass_parts(r, 1)
    return [
        [part.label, duration(first[name][0]), duration(ns)]
        for name, part in PARTS.items()
        if (ns := getattr(r, part.attribute))
    ]


def _metrics(subject: Subject, r: Estimate) -> list[Metric]:
    found = diagnose(subject)
    verdict = "✓ fits" if r.fits else "✗ overflows"
    return [
        advice.time_metric(subject, "Total time"),
        Metric("Floor", duration(found.floor_ns), advice.bound(subject)),
        Metric("TFLOP/s", sig(r.tflops), f"{percent(r.utilization)} of the peak"),
        Metric("SRAM per HEX", size(r.hex_bytes), f"{verdict} {size(r.hardware.sram_bytes)}"),
    ]


def _loss_table(subject: Subject) -> Table:
    found = diagnose(subject)
    rows = [
        [
            advice.loss_name(loss),
            advice.loss_size(loss),
            duration(loss.without_ns),
            wording.ratio(found.total_ns / loss.without_ns),
        ]
        for loss in found.losses
    ]
    return Table(
        name="losses",
        title="Losses against the peak, by what removing each one alone would win",
        headers=["Lost to", "How much", "Time without it", "That is"],
        rows=rows,
        data=lambda: pd.DataFrame(found.losses, columns=Loss._fields),
    )


def _time_table(r: Estimate) -> Table:
    rows = [
        *_parts(r),
        ["Total", duration(r.pass_total_ns), duration(r.total_ns)],
        ["Serial, on one MIND", "", duration(r.serial_ns)],
        ["Speedup over that", "", f"{sig(r.speedup)}×"],
        [
            "Tiles" if r.slices == 1 else "Slices of tiles",
            f"{r.busy_minds:,}",
            f"{r.tiles * r.slices:,}",
        ],
        ["Tiling", "", str(Tiling.of(r))],
        ["MACs", "", f"{r.macs:,}"],
        ["MACs a cycle per MIND", "", sig(r.macs_per_cycle)],
    ]
    headers = ["", "First pass", f"Overall ({counted(r.passes, 'pass', 'passes')})"]
    return Table("estimate", "The time, part by part", headers, rows, data=r.to_frame)


def _filled_in(term: Term, r: Estimate) -> str:
    def worded(name: str) -> str:
        value = getattr(r if name in ATTRIBUTES else design_of(r), name)
        if isinstance(value, str):
            return value
        if name.endswith("_ns"):
            return duration(float(value))
        return size(float(value)) if name.endswith("_bytes") else sig(float(value))

    method = re.sub(r"\{(\w+)\}", lambda match: worded(match[1]), term.method)
    return f"{term.label.lower()} = {method} = {duration(r.terms[term.name])}"


def _method(r: Estimate) -> list[str]:
    hidden = [term.label.lower() for term in _paid(r) if term.overlaps and r.overlap]
    added = [term.label.lower() for term in _paid(r) if not (term.overlaps and r.overlap)]
    if hidden:
        added.insert(0, f"the longer of {' and '.join(hidden)}")
    return [
        f"tiles = count × ⌈M / tile_m⌉ × ⌈N / tile_n⌉ = {r.count:,} × ⌈{r.m:,} / {r.tile_m}⌉ × "
        f"⌈{r.n:,} / {r.tile_n}⌉ = {r.tiles:,}",
        "A task is what one MIND does in a pass: a tile, or with split-K one slice of it",
        f"passes = ⌈tiles × slices / MINDs⌉ = ⌈{r.tiles:,} × {r.slices:,} / {r.slots:,}⌉ = "
        f"{r.passes:,}",
        *(_filled_in(term, r) for term in _paid(r)),
        f"total = {' + '.join(added)} = {duration(r.total_ns)}",
        f"floor = the longer of the work at the peak, {duration(float(design_of(r).peak_ns))}, and "
        f"memory's time, {duration(float(design_of(r).memory_ns))}",
        "The vendor's schedule is the best tiling that does not split K",
        f"achieved / peak = MINDs in use {sig(r.occupancy)} × not padding {sig(r.tile_fill)} × "
        f"rate at this K {sig(r.rate_efficiency)} × not waiting {sig(r.busy_share)} = "
        f"{percent(r.utilization)} of {sig(r.peak_tflops)} TFLOP/s",
    ]


SCREEN = Screen(
    name="single",
    title="Single GEMM",
    group="GEMM",
    question="How long does this GEMM take, and where does the time go?",
    view=view,
    subject="gemm",
)
