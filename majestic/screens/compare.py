"""How does it stand against GPUs, or against another configuration?"""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from majestic import gpu
from majestic._units import duration, sig
from majestic.analysis import compare
from majestic.charts import compare as charts
from majestic.gpu.notes import DATA_CREDIT
from majestic.scenario import Scenario
from majestic.scenario.scenario import CUSTOM_CHIP
from majestic.screens import rivals, wording
from majestic.screens.baseline import baseline_blocks
from majestic.screens.view import Action, Block, Metric, Notice, Panel, Table, View

_MOST_METRICS = 4


def view(s: Scenario) -> View:
    r, chips = s.result, [s.chip(key) for key in s.chips]
    frame = compare.against(s, chips)
    rows: list[Any] = list(frame.itertuples())
    caveats = rivals.caveats(chips, r.compute_type)
    basis = f"{wording.aius(s)} with {wording.overlap(s)}, against one chip, in {r.compute_type}"

    def times() -> list[Block]:
        own = f"Majestic, {wording.aius(s)}" + " (overflows)" * (not r.fits), r.total_ns
        footnote = [*wording.footnote(s), rivals.footnote(r.compute_type)]
        return [charts.times_chart("compare", basis, own, frame, footnote), _table(s, frame)]

    by_chip = {row.chip: row for row in rows}
    return View(
        _headline(s, rows),
        [
            Metric(
                f"Majestic, {wording.aius(s)}",
                duration(r.total_ns),
                wording.overlap(s) + wording.unrunnable(r),
            ),
            *(_metric(name, rows) for name in list(by_chip)[:_MOST_METRICS]),
        ],
        [
            Panel("times", "Times", lambda: [*times(), *caveats]),
            Panel("winners", "Who wins where", lambda: [*_winners(s, chips), *caveats]),
            Panel("baseline", "Baseline", lambda: baseline_blocks(s), printed=False),
            Panel("presets", "Chip figures", lambda: [chip_figures(s, key) for key in s.chips]),
            Panel("calibrate", "Your chip", list, printed=False),
        ],
        [
            "Ideal: the longer of FLOPs at the dense peak and of each number moved once at the "
            "memory bandwidth.",
            "Calibrated: a closed form with launch overhead, tile and wave quantisation and L2 "
            "residency. Its band comes from cross-validation. " + DATA_CREDIT,
            "Break-even: the flat MACs/cycle per MIND at which Majestic takes the chip's time. It "
            "does not depend on the rate table. If transfer alone takes longer, no rate will do.",
            "A GPU computes in FP8 if either operand is FP8, as Majestic does.",
        ],
        [*wording.notices(s), *([] if rows else [_nobody(r.compute_type)])],
    )


def _nobody(dtype: str) -> Notice:
    action = Action("Compare with the H100", {"chips": ("h100_sxm",)})
    return Notice(f"No chosen chip runs {dtype}.", "warning", [action])


def _headline(s: Scenario, rows: Sequence[Any]) -> str:
    r = s.result
    takes = "takes" if r.fits else "would take"
    start = f"Majestic on {wording.aius(s)} {takes} {duration(r.total_ns)}"
    if not rows:
        return f"{start}."
    ideal = min(rows, key=lambda row: (row.basis != "ideal", row.total_ns))
    calibrated = [
        f", {wording.than(row.ratio)} a calibrated one"
        for row in rows
        if (row.chip, row.basis) == (ideal.chip, "calibrated")
    ]
    return f"{start}: {wording.than(ideal.ratio)} one ideal {ideal.chip}{''.join(calibrated)}."


def _metric(chip: str, rows: Sequence[Any]) -> Metric:
    *ideal, last = (row for row in rows if row.chip == chip)
    note = f"calibrated; {duration(ideal[0].total_ns)} ideal" if ideal else "ideal only"
    return Metric(chip, duration(last.total_ns), note)


def _table(s: Scenario, frame: pd.DataFrame) -> Table:
    r = s.result
    own = [
        duration(r.total_ns),
        "",
        sig(r.tflops),
        r.bottleneck,
        "",
        f"now {sig(r.macs_per_cycle)}",
    ]
    rows = [[f"Majestic, {wording.aius(s)}", "model", *own]]
    row: Any
    for row in frame.itertuples():
        rate = row.break_even_macs_per_cycle
        rows.append(
            [
                row.chip,
                row.basis + ", outside what was measured" * row.extrapolated,
                duration(row.total_ns),
                rivals.band(row),
                sig(row.tflops),
                row.bound,
                wording.ratio(row.ratio),
                "never" if math.isnan(rate) else sig(rate),
            ]
        )
    headers = [
        "",
        "Basis",
        "Time",
        "Band",
        "TFLOP/s",
        "Bound",
        "Majestic is",
        "Break-even MACs/cycle",
    ]
    return Table("compare-table", "Side by side", headers, rows, lambda: frame)


def _winners(s: Scenario, chips: Sequence[gpu.Chip]) -> list[Block]:
    subject = f"{wording.types(s)}, best tiling in each cell, against one chip"
    footnote = wording.footnote(s, subject + f", count {s.count:,}" * (s.count > 1))
    caveat = {"ideal": [], "calibrated": [rivals.footnote(s.result.compute_type)]}
    maps = [
        charts.winners_chart(basis, *contest, s.result, footnote + caveat[basis])
        for basis in ("ideal", "calibrated")
        if (contest := compare.contest(s, chips, basis))
    ]
    return [(maps[0], maps[1])] if len(maps) == 2 else list(maps)


def chip_figures(s: Scenario, key: str) -> Table:
    chip = s.chip(key)
    if key == CUSTOM_CHIP:
        stated = chip.model_dump(exclude={"name", "fits"}, exclude_none=True)
        rows = [[name, f"{value:,.10g}", "yours", "Your chip"] for name, value in stated.items()]
    else:
        rows = [
            [f.label, f"{_figure(f.value, f.status)} {f.unit}".strip(), f.status, f.source]
            for f in gpu.figures(key)
        ]
    return Table(f"figures-{key}", chip.name, ["Figure", "Value", "Status", "Source"], rows)


def _figure(value: float | str, status: str) -> str:
    if isinstance(value, str):
        return value
    return sig(value) if status == "derived" else f"{value:,.10g}"
