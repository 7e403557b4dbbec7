"""What the Compare screen says."""

import math
from collections.abc import Sequence
from functools import partial

import pandas as pd

from majestic import gpu
from majestic.core.lazy import Later
from majestic.core.units import sig
from majestic.features.compare import answer, baseline
from majestic.features.compare.calibration import fits_table
from majestic.features.compare.charts import winners_chart
from majestic.gpu.notes import DATA_CREDIT
from majestic.kit.analysis.rivals import Comparison, bases
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.rivals import times_chart
from majestic.kit.content import advice, batches, rivals, wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Notice, Panel, Screen, Table, View

_METHOD = (
    "Chip for chip: one AIU, with its share of the memory's bandwidth and all of its size, against "
    "one GPU. The verdict is tried again under each assumption, one at a time.",
    "Ideal: the longer of FLOPs at the dense peak and of each number moved once at the memory "
    "bandwidth.",
    "Calibrated: a closed form with launch overhead, tile and wave quantisation and L2 residency. "
    "For one GEMM its band is that of a GEMM timed alone with a warm L2. " + DATA_CREDIT,
    "Break-even: the flat MACs/cycle per MIND at which one AIU takes the chip's time. It does not "
    "depend on the rate table. If the other terms alone take longer, no rate will do.",
    "A GPU computes FP16 as BF16, and BF16 with FP8 in FP8. Any other pair moves as it is stored "
    "and is computed in the wider type.",
)


def view(s: Scenario) -> View:
    comparison = Comparison.of(s)
    panels = [
        Panel("times", "Times", partial(_times, s)),
        Panel("winners", "Figures, and who wins where", partial(_figures, s)),
        Panel("baseline", "Baseline", partial(baseline.blocks, s), printed=False),
        Panel(
            "presets", "Chips", lambda: [*fits_table(comparison.chips), *rivals.figures_tables(s)]
        ),
    ]
    if s.tab == "baseline" and (of_baseline := baseline.view(s, panels)):
        return of_baseline

    def next_step(subject: Subject) -> Notice | None:
        if not comparison.rivals:
            return _nobody(comparison.dtypes)
        return rivals.onward(comparison) or advice.link_to_remedy(subject)

    return View(
        headline=rivals.headline(_name(s), comparison),
        metrics=rivals.metrics(comparison),
        panels=panels,
        method=_METHOD,
        notices=advice.notices(s, s.subject, next_step),
        runnable=comparison.subject.now.runs,
        assumptions=Later(lambda: rivals.figures_tables(s)),
    )


def prepare(s: Scenario) -> None:
    Subject.of(s).prepare()
    Subject.of(s).one_aiu.prepare()


def _name(s: Scenario) -> str:
    if s.subject == "workload":
        return wording.workload(s)
    return f"{wording.shape(s)} in {'×'.join(dict.fromkeys([s.type_a, s.type_b]))}"


def _times(s: Scenario) -> list[Block]:
    comparison = Comparison.of(s)
    chart = times_chart(comparison, _name(s), wording.subject_footnote(s))
    return [chart, *rivals.modelled_caveat(comparison)]


def _figures(s: Scenario) -> list[Block]:
    comparison = Comparison.of(s)
    if s.subject == "workload":
        blocks = batches.details(comparison, s.step_budget_ms, wording.workload_footnote(s))
    else:
        blocks = [_table(s, comparison), *_winners(s, comparison), *rivals.leads_tables(comparison)]
    return [*blocks, *rivals.every_caveat(comparison)]


def _nobody(dtypes: Sequence[str]) -> Notice:
    able = [key for key, chip in gpu.chips().items() if bases(chip, *dtypes)]
    action = Action("Use BF16 activations", {"type_a": "BF16", "activations": "BF16"})
    if able:
        best = "h100_sxm" if "h100_sxm" in able else able[0]
        action = Action(f"Compare with the {gpu.chips()[best].name}", {"chips": (best,)})
    return Notice(f"No chosen chip runs {' and '.join(dtypes)}.", "warning", [action])


def _table(s: Scenario, comparison: Comparison) -> Table:
    servers = rivals.servers(comparison).values()
    theirs = answer.gemm_figures(comparison.subject, comparison.rivals)
    tflops, bounds, break_evens = [], [], []
    for server in servers:
        tflops.append(sig(server.setup.result.tflops))
        bounds.append(server.now.floor)
        break_evens.append(f"now {sig(server.setup.result.macs_per_cycle)}")
    for row in theirs:
        tflops.append(sig(row["tflops"]))
        bounds.append(row["bound"])
        rate = row["break_even_macs_per_cycle"]
        break_evens.append("never" if math.isnan(rate) else sig(rate))
    more = {"TFLOP/s": tflops, "Bound by": bounds, "Break-even MACs/cycle": break_evens}
    if any(row["extrapolated"] for row in theirs):
        notes = ["unlike what was measured" if row["extrapolated"] else "" for row in theirs]
        more["Note"] = ["" for _ in servers] + notes

    def data() -> pd.DataFrame:
        own = [
            {"tflops": r.tflops, "bound": r.floor, "macs_per_cycle": r.macs_per_cycle}
            for r in (server.setup.result for server in servers)
        ]
        figures = pd.DataFrame(
            [*own, *answer.gemm_figures(comparison.subject, comparison.every_basis)]
        )
        return (
            rivals.frame(comparison, comparison.every_basis).join(figures).assign(subject=_name(s))
        )

    return rivals.table(comparison, "compare-table", more, data)


def _winners(s: Scenario, comparison: Comparison) -> list[Block]:
    if not (found := answer.shape_map(comparison)):
        return []
    subject = f"{wording.types(s)}, best tiling in each cell, against one chip"
    if s.count > 1:
        subject += f", count {s.count:,}"
    footnote = wording.footnote(comparison.subject.one_aiu.setup, subject)
    if "calibrated" in found.basis:
        footnote.append(rivals.footnote(*comparison.dtypes))
    return [winners_chart(found, s.result, comparison.winner, footnote)]


SCREEN = Screen(
    name="compare",
    title="Compare",
    group="GEMM",
    question="How does it stand against one GPU, or a pinned baseline?",
    view=view,
    prepare=prepare,
    appendix=baseline.appendix,
    remedies=[Action("Unpin the baseline", baseline.UNPINNED)],
)
