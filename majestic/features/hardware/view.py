"""What the Hardware screen says."""

import math
from functools import partial

from majestic.core.provenance import STATUS_MEANINGS
from majestic.core.settings import own_settings
from majestic.core.units import bandwidth, duration, sig
from majestic.features.hardware import charts, sensitivity_view
from majestic.features.hardware.fitting.view import fit_in_force
from majestic.features.hardware.sensitivity import sensitivity
from majestic.features.hardware.settings import Settings
from majestic.features.hardware.sweep_view import sweep_blocks
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts.rates import rate_chart
from majestic.kit.content import advice, wording
from majestic.kit.content.figures import figures_table, open_questions_table
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, View
from majestic.server.equations import BOTTLENECKS
from majestic.server.hardware import SCOPE_NAMES
from majestic.server.rates import STAND_IN


def view(s: Scenario) -> View:
    subject = Subject.of(s)
    return View(
        headline=sensitivity_view.headline(wording.subject(s), subject),
        metrics=_metrics(subject),
        panels=[
            Panel("sensitivity", "What matters", partial(_sensitivity, s)),
            Panel("sweep", "Sweep and flips", partial(_sweep, s)),
            Panel("fit", "Your timings and rates", partial(_rates, s)),
            Panel("figures", "Assumptions", partial(_figures, s)),
        ],
        method=_method(subject),
        notices=advice.notices(s, s.subject, lambda _: _next_step(s)),
        runnable=subject.now.runs,
    )


def prepare(s: Scenario) -> None:
    Subject.of(s).prepare()


def _metrics(subject: Subject) -> list[Metric]:
    setup, rows = subject.setup, subject.now.rows
    memory = Metric("Memory", wording.memory(setup))
    if math.isfinite(setup.total_memory_gbps):
        each = f"{sig(setup.in_force('memory_gbps'))} GB/s per AIU"
        memory = Metric("Memory", bandwidth(setup.total_memory_gbps), each)
    link = f"one per {SCOPE_NAMES[setup.bandwidth_scope]}"
    return [
        advice.time_metric(subject, "Total time"),
        Metric("Peak", f"{sig(rows.peak_tflops.max())} TFLOP/s", f"{rows.slots[0]:,} MINDs"),
        Metric("Links", bandwidth(rows.links_gbps[0]), link),
        memory,
    ]


def _sensitivity(s: Scenario) -> list[Block]:
    found = sensitivity(Subject.of(s))
    return [sensitivity_view.tornado_chart(found, wording.subject_footnote(s))]


def _sweep(s: Scenario) -> list[Block]:
    return [*sweep_blocks(s), sensitivity_view.flip_sentence(Subject.of(s))]


def _rates(s: Scenario) -> list[Block]:
    gemm = s.result if s.subject == "gemm" else None
    missing = [
        Notice(f"This table has no {dtype.lower()} column, so it cannot time {dtype}.")
        for dtype in STAND_IN.types
        if dtype not in s.rate_table.types
    ]
    return [*fit_in_force(s), rate_chart(s.rate_table, gemm, wording.subject_footnote(s)), *missing]


def _figures(s: Scenario) -> list[Block]:
    source = ["The vendor's figures, with this scenario's what-ifs"]
    meanings = "; ".join(f"{status}: {meaning}" for status, meaning in STATUS_MEANINGS.items())
    return [
        open_questions_table(s),
        charts.hierarchy_chart(s.hardware, source),
        figures_table(s),
        f"Statuses. {meanings}; fitted: found from your timings.",
    ]


def _next_step(s: Scenario) -> Notice | None:
    if s.fit:
        study = Action("Study them", {}, "study")
        return Notice("A study weighs several changes.", actions=[study])
    if s.tab == "fit":
        return None
    fit = Action("Fit to your timings", {"tab": "fit"})
    return Notice("Measured times would settle these assumptions.", actions=[fit], printed=False)


def _method(subject: Subject) -> list[str]:
    tiling = "searched again each time" if subject.setup.auto_tiling else "held"
    terms = (f"{BOTTLENECKS[term]} {duration(ns)}" for term, ns in subject.now.term_ns.items())
    return [
        "Each figure is halved and doubled on its own; counts are rounded. Each assumption that no "
        f"fit has settled is tried on its own too. The tiling is {tiling}. A long table is "
        "taken to move as a sample of its rows does.",
        f"The parts of the time are {'; '.join(terms)}. A flip is the nearest value at which "
        "another is the longest, found by refining a scan outward from the current value.",
    ]


SCREEN = Screen(
    name="hardware",
    title="Hardware",
    group="Hardware",
    question="What do the numbers rest on, and what do my timings say?",
    view=view,
    basis_tab="fit",
    prepare=prepare,
    remedies=[
        Action(
            "Reset the sweep",
            {
                name: getattr(Scenario, name)
                for name in own_settings(Settings)
                if name.startswith("sweep_")
            },
        )
    ],
)
