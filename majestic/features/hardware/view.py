"""What the Hardware screen says."""

import math
from collections.abc import Sequence

import numpy as np

from majestic.core.provenance import STATUS_MEANINGS
from majestic.core.settings import own_settings
from majestic.core.units import bandwidth, duration, sig, typed
from majestic.features.hardware import answer as sensitivity
from majestic.features.hardware import charts
from majestic.features.hardware.answer import Flip, Trial
from majestic.features.hardware.fitting.view import fit_in_force
from majestic.features.hardware.settings import Settings
from majestic.features.hardware.sweep_view import sweep_blocks
from majestic.kit.analysis import diagnosis
from majestic.kit.analysis.subject import Outcome, Subject
from majestic.kit.charts.rates import rate_chart
from majestic.kit.content import advice, wording
from majestic.kit.content.figures import figures_table, readings_table
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Block, Metric, Notice, Panel, Screen, View
from majestic.server.equations import BOTTLENECKS
from majestic.server.hardware import SCOPE_NAMES
from majestic.server.rates import STAND_IN
from majestic.server.readings import worded

_MOST_BARS = 13


def view(s: Scenario) -> View:
    subject, name, footnote = Subject.of(s), wording.subject(s), wording.subject_footnote(s)
    now, h = subject.now, s.hardware
    gemm = s.result if s.subject == "gemm" else None
    server = subject.held.rows
    pairs, others = sensitivity.trials(subject)
    readings = [*others, *_split_switched(subject)]
    # The model times a row with a causal mask on a server that is scaled up, so scale it back.
    unmasked = subject.operations.unmasked_share
    peak_tflops, links_gbps = server.peak_tflops * unmasked, server.links_gbps * unmasked
    flips = sensitivity.flips(subject)

    def swing(trial: Trial) -> float:
        return float(abs(np.log(trial.total_ns / now.total_ns)) + (trial.fits != now.fits) * 1e-6)

    def tornado() -> list[Block]:
        swings = [max(map(swing, pair)) for pair in pairs] + [swing(t) for t in readings]
        least = max(sorted(swings, reverse=True)[:_MOST_BARS][-1], 1e-9)
        rows = [(SETTINGS[p[0].name].label, p) for p in pairs if max(map(swing, p)) >= least]
        others = [(_capital(_trial(t)), t) for t in readings if swing(t) >= least]
        return [charts.tornado_chart(rows, others, now, footnote)]

    def rates() -> list[Block]:
        missing = [dtype for dtype in STAND_IN.types if dtype not in s.rate_table.types]
        notes = [
            Notice(f"This table has no {t.lower()} column, so it cannot time {t}.") for t in missing
        ]
        return [*fit_in_force(s), rate_chart(s.rate_table, gemm, footnote), *notes]

    def sweep() -> list[Block]:
        return [*sweep_blocks(s), _flip_sentence(now, flips, readings)]

    def figures() -> list[Block]:
        source = ["The vendor's figures, with this scenario's what-ifs"]
        meanings = "; ".join(f"{status}: {meaning}" for status, meaning in STATUS_MEANINGS.items())
        tables: list[Block] = [
            figures_table(s),
            f"Statuses. {meanings}; fitted: found from your timings.",
        ]
        return [readings_table(s), charts.hierarchy_chart(h, source), *tables]

    def step(subject: Subject) -> Notice:
        if s.fit:
            return Notice(
                "A study weighs several changes.",
                actions=[Action("Study them", {}, "study")],
            )
        fitting = [Action("Fit to your timings", {"tab": "fit"})] if s.tab != "fit" else []
        return Notice(
            "Measured times would settle these assumptions.", actions=fitting, printed=False
        )

    takes = f"{name} {'takes' if now.fits else 'overflows SRAM. It would take'} {wording.total(s)}"
    if open_readings := [trial for trial in readings if trial.name not in s.settled]:
        unknown = max(open_readings, key=swing)
        takes += f", but {wording.time_of(subject, unknown.total_ns)} with {_trial(unknown)}"
    doubled = min((pair[1] for pair in pairs if pair[1].fits >= now.fits), key=lambda t: t.total_ns)
    gain = now.total_ns / doubled.total_ns
    best = "no one figure, doubled, makes it faster"
    if gain > 1.005:
        best = f"doubling {_figure(doubled.name)} pays most"
        best += f", {wording.ratio(gain)}" if subject.is_whole else " on the counted work"
    return View(
        f"{takes}; {best}.",
        [
            wording.time_metric(s, "Total time", now.total_ns, advice.cause(subject), server),
            Metric("Peak", f"{sig(peak_tflops.max())} TFLOP/s", f"{server.slots[0]:,} MINDs"),
            Metric("Links", bandwidth(links_gbps[0]), f"one per {SCOPE_NAMES[s.bandwidth_scope]}"),
            _memory(s),
            _nearest(flips),
        ],
        [
            Panel("sensitivity", "What matters", tornado),
            Panel("sweep", "Sweep and flips", sweep),
            Panel("fit", "Your timings and rates", rates),
            Panel("figures", "Assumptions", figures),
        ],
        [
            "Each figure is halved and doubled on its own; counts round up. Each other assumption "
            "is tried on its own too. What moves nothing is not drawn. The tiling is "
            + ("searched again each time." if subject.setup.auto_tiling else "held."),
            "The bottleneck is the longest part of the time: "
            + "; ".join(f"{BOTTLENECKS[term]} {duration(ns)}" for term, ns in now.terms.items())
            + ". The largest loss may lie elsewhere, as in idle MINDs or padding.",
            "A flip is the nearest value at which the bottleneck changes, found by refining a scan "
            "outward from the current value.",
        ],
        advice.notices(s, s.subject, step),
        bool(now.fits),
    )


def _memory(s: Scenario) -> Metric:
    if math.isinf(s.total_memory_gbps):
        return Metric("Memory", wording.memory(s))
    each = f"{sig(s.in_force('memory_gbps'))} GB/s per AIU"
    return Metric("Memory", bandwidth(s.total_memory_gbps), each)


def _split_switched(subject: Subject) -> list[Trial]:
    """A trial of switching split-K, where that changes the time."""
    both = diagnosis.schedules(subject)
    if both is None or not both.exact or both.vendors.total_ns <= both.split.total_ns:
        return []
    split = not diagnosis.is_split(subject)
    other = (both.split if split else both.vendors).outcome
    return [Trial("allow_split", split, other.total_ns, str(other.bottleneck), True)]


def _figure(name: str) -> str:
    return "the MACs/cycle" if name == "rate_scale" else f"“{SETTINGS[name].label}”"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _trial(trial: Trial) -> str:
    return worded(trial.name, trial.value)


def _amount(flip: Flip) -> str:
    unit = "×" if flip.name == "rate_scale" else f" {SETTINGS[flip.name].unit}"
    return f"{typed(flip.value)}{unit}".strip()


def _nearest(flips: Sequence[Flip] | None) -> Metric:
    if not flips:
        return Metric("Bottleneck flips", "never" if flips == [] else "not sought")
    flip = flips[0]
    note = f"{SETTINGS[flip.name].label}; then {BOTTLENECKS[flip.bottleneck]} is longest"
    return Metric("Bottleneck flips at", _amount(flip), note)


def _flip_sentence(now: Outcome, flips: Sequence[Flip] | None, readings: Sequence[Trial]) -> str:
    longest = f"The longest part of the time is {BOTTLENECKS[now.bottleneck]}."
    if flips is None:
        return f"{longest} Finding where that flips would weigh too many tilings."
    ways = [
        f"to {BOTTLENECKS[flip.bottleneck]} at {SETTINGS[flip.name].label} = {_amount(flip)}"
        for flip in flips
    ]
    upsets = [trial for trial in readings if trial.bottleneck != now.bottleneck]
    ways += [f"to {BOTTLENECKS[trial.bottleneck]} with {_trial(trial)}" for trial in upsets[:1]]
    if not ways:
        return f"{longest} No one figure changes that, anywhere within its limits."
    return f"{longest} Changing one thing at a time, it flips {'; '.join(ways)}."


SCREEN = Screen(
    "hardware",
    "Hardware",
    "Hardware",
    "What do the numbers rest on, and what do my timings say?",
    view,
    basis_tab="fit",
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
