"""How far each of the server's figures, and each open assumption, moves a subject's time."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from majestic.core.checks import InputError
from majestic.core.settings import limits_of
from majestic.core.units import duration
from majestic.kit.analysis.subject import Subject
from majestic.server.assumptions import INPUTS_AND_FIGURES, scaled_figure
from majestic.server.hardware import HARDWARE
from majestic.server.setup import FIXED_COSTS, values_of
from majestic.workload.server_times import ServerTimes

FIGURES = (*HARDWARE, "memory_gbps", "memory_gib")
TRIAL_COST_NS = 1000.0
"""What a fixed cost is tried at while it is 0, unless an assumption gives it a value."""

_TIMED_APART = ("tile_step", "aius_per_server", "allow_split")
"""A change of one may change the tile or the AIUs in use, so it needs a server of its own."""


class Variation(NamedTuple):
    label: str
    """A figure's label, or a phrase that can follow "with"."""
    changes: dict[str, Any]
    total_ns: float
    bottleneck: str
    runs: bool


class Sensitivity(NamedTuple):
    now: ServerTimes
    figures: list[tuple[Variation, Variation]]
    """Each halved and doubled, the widest swing first."""
    assumptions: list[Variation]
    extremes: list[Variation]
    """Values that halving and doubling would never reach."""

    def swing(self, variation: Variation) -> float:
        """How far it moves the time, either way. Starting or ceasing to run counts a little."""
        moved = abs(math.log(variation.total_ns / self.now.total_ns))
        return moved if variation.runs == self.now.runs else moved + 1e-6


@lru_cache(maxsize=64)
def sensitivity(subject: Subject) -> Sensitivity:
    setup, server = subject.setup, values_of(subject.setup)
    names = [name for name in FIGURES if 0 < setup.in_force(name) < math.inf]
    scaled = [
        (INPUTS_AND_FIGURES[name].label, {name: scaled_figure(name, server, factor)})
        for name in names
        for factor in (0.5, 2)
    ]
    # An assumption that only scales a figure is among those already.
    assumed = [(x.label, dict(x.changes)) for x in subject.assumptions if x.changes]
    finest = int(limits_of(INPUTS_AND_FIGURES["tile_step"]).low)
    extreme: list[tuple[str, dict[str, Any]]] = []
    if setup.auto_tiling and setup.tile_step > 2 * finest:
        extreme.append((f"a tile step of {finest}", {"tile_step": finest}))
    for name in FIXED_COSTS:
        is_assumed = any(name in changes for _, changes in assumed)
        if not (setup.in_force(name) or name in setup.settled or is_assumed):
            label = f"a {INPUTS_AND_FIGURES[name].label.lower()} of {duration(TRIAL_COST_NS)}"
            extreme.append((label, {name: TRIAL_COST_NS}))

    trials = iter(_tried(subject, [*scaled, *assumed]))
    figures = [(next(trials), next(trials)) for _ in names]
    figures.sort(key=lambda pair: -abs(math.log(pair[0].total_ns / pair[1].total_ns)))
    extremes = []
    for asked in extreme:
        with suppress(InputError):  # Nobody asked for tiles so fine that the search refuses them.
            extremes += _tried(subject, [asked])
    return Sensitivity(subject.now, figures, list(trials), extremes)


def _tried(subject: Subject, asked: list[tuple[str, dict[str, Any]]]) -> list[Variation]:
    """In the same order. A long table moves as its sample does."""
    together = [changes for _, changes in asked if changes.keys().isdisjoint(_TIMED_APART)]
    results: Iterator[tuple[float, str, bool]] = iter(())
    if together:
        times = subject.sampled(lambda sample: sample.each(together))
        results = zip(times.total_ns, times.bottleneck, times.runs, strict=True)
    trials = []
    for label, changes in asked:
        if changes in together:
            total_ns, bottleneck, runs = next(results)
        else:
            own = subject.sampled(partial(_alone, changes))
            total_ns, bottleneck, runs = own.total_ns, own.bottleneck, own.runs
        trials.append(Variation(label, changes, float(total_ns), str(bottleneck), bool(runs)))
    return trials


def _alone(changes: dict[str, Any], subject: Subject) -> ServerTimes:
    if "allow_split" in changes:
        return subject.under(retile=True, **changes)
    setup = subject.setup.changed(**changes)
    followers = {name: getattr(setup, name) for name in ("aius", "tile_m", "tile_n")}
    return subject.under(retile=setup.auto_tiling, **changes, **followers)
