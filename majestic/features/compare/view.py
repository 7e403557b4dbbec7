"""What the Compare screen says."""

import math
from collections.abc import Sequence
from dataclasses import replace

from majestic import gpu
from majestic.core.lazy import Later
from majestic.core.units import sig
from majestic.features.compare import answer as compare
from majestic.features.compare import baseline
from majestic.features.compare.calibration import fits_table
from majestic.features.compare.charts import winners_chart
from majestic.gpu.notes import DATA_CREDIT
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.rivals import times_chart
from majestic.kit.content import advice, rivals, wording, workload_rivals
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Notice, Panel, Screen, Table, View

_METHOD = (
    "Ideal: the longer of FLOPs at the dense peak and of each number moved once at the memory "
    "bandwidth.",
    "Calibrated: a closed form with launch overhead, tile and wave quantisation and L2 residency. "
    "For one GEMM its band is that of a GEMM timed alone with a warm L2. " + DATA_CREDIT,
    "Break-even: the flat MACs/cycle per MIND at which Majestic takes the chip's time. It does not "
    "depend on the rate table. If the other terms alone take longer, no rate will do.",
    "A GPU computes FP16 as BF16, and BF16 with FP8 in FP8. Any other pair moves as it is stored "
    "and is computed in the wider type.",
)


def view(s: Scenario) -> View:
    standing = workload_rivals.standing_of(s) if s.subject == "workload" else _standing(s)

    def times() -> list[Block]:
        return [times_chart(standing, wording.subject_footnote(s)), *standing.caveat]

    def winners() -> list[Block]:
        if standing.is_workload:
            details = workload_rivals.details(standing, wording.workload_footnote(s))
        else:
            details = [_table(s, standing), *_winners(s, standing)]
        return [*details, *standing.every_caveat]

    def onward(subject: Subject) -> Notice | None:
        to_nodes = workload_rivals.onward(standing) if standing.is_workload else None
        return to_nodes or advice.link_to_remedy(subject)

    def unmatched() -> list[Notice]:
        return [*advice.notices(s, s.subject), _nobody(standing.dtypes)]

    panels = [
        Panel("times", "Times", times),
        Panel("winners", "Figures, and who wins where", winners),
        Panel("baseline", "Baseline", lambda: baseline.blocks(s), printed=False),
        Panel("presets", "Chips", lambda: [*fits_table(standing.chips), *rivals.figures_tables(s)]),
    ]
    if s.tab == "baseline" and (of_baseline := baseline.view(s, panels)):
        return of_baseline
    return View(
        standing.verdict,
        standing.metrics(),
        panels,
        _METHOD,
        advice.notices(s, s.subject, onward) if standing.rows else Later(unmatched),
        not standing.fault,
        assumptions=Later(lambda: rivals.figures_tables(s)),
    )


def _standing(s: Scenario) -> rivals.Standing:
    types = "×".join(dict.fromkeys([s.type_a, s.type_b]))
    shown = compare.shown_bases(s, [s.chip(key) for key in s.chips], s.gpu_basis)
    return rivals.Standing(
        s,
        f"{wording.shape(s)} in {types}",
        s.result.total_ns,
        "" if s.result.fits else "overflows SRAM",
        compare.gpu_bytes(s, s.m, s.k, s.n),
        [compare.gpu_type(s)],
        [compare.time_on(s, chip, basis) for chip, basis in shown.items()],
    )


def _nobody(dtypes: Sequence[str]) -> Notice:
    able = [key for key, chip in gpu.chips().items() if rivals.bases(chip, *dtypes)]
    action = Action("Use BF16 activations", {"type_a": "BF16", "activations": "BF16"})
    if able:
        best = "h100_sxm" if "h100_sxm" in able else able[0]
        action = Action(f"Compare with the {gpu.chips()[best].name}", {"chips": (best,)})
    return Notice(f"No chosen chip runs {' and '.join(dtypes)}.", "warning", [action])


def _table(s: Scenario, standing: rivals.Standing) -> Table:
    standing = replace(standing, times=compare.against(s, standing.chips))
    r, rows = s.result, standing.rows
    needed = (row.break_even_macs_per_cycle for row in rows)
    rates = ["never" if math.isnan(rate) else sig(rate) for rate in needed]
    more = {
        "TFLOP/s": [sig(r.tflops), *(sig(row.tflops) for row in rows)],
        "Held back by": [advice.cause(Subject.of(s)), *(row.bound for row in rows)],
        "Break-even MACs/cycle": [f"now {sig(r.macs_per_cycle)}", *rates],
    }
    if any(row.extrapolated for row in rows):
        more["Note"] = ["", *("unlike what was measured" * row.extrapolated for row in rows)]
    own = {"tflops": r.tflops, "bound": r.bottleneck, "macs_per_cycle": r.macs_per_cycle}
    return standing.table("compare-table", "This GEMM on Majestic and on each chip", more, **own)


def _winners(s: Scenario, standing: rivals.Standing) -> list[Block]:
    subject = f"{wording.types(s)}, best tiling in each cell, against one chip"
    footnote = wording.footnote(s, f"{subject}, count {s.count:,}" if s.count > 1 else subject)
    if not (found := compare.shape_map(s, standing.chips, s.gpu_basis)):
        return []
    caveat = [rivals.footnote(*standing.dtypes)] * ("calibrated" in found.basis)
    return [winners_chart(found, s.result, standing.winner, footnote + caveat)]


SCREEN = Screen(
    "compare",
    "Compare",
    "GEMM",
    "How does it stand against one GPU, or a pinned baseline?",
    view,
    appendix=baseline.appendix,
    remedies=[Action("Unpin the baseline", baseline.UNPINNED)],
)
