"""Choose the assumptions that best explain the timings, and find which inputs they leave open."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from majestic.server.fit import BANDWIDTHS, FIGURES, FITTED, OPTIONS
from majestic.server.fit._ramps import FIGURES_OF_PART, Ramp
from majestic.server.fit._unknowns import Assumptions, Trial
from majestic.server.fit.drift import QUANTITIES
from majestic.server.fit.intervals import (
    END_OF_INTERVAL,
    Intervals,
    extremes,
    intervals_of,
    undecided_figures,
)
from majestic.server.fit.problem import Problem
from majestic.server.fit.ranking import RankedTrials
from majestic.server.fit.trends import Trends

# The log odds against a trial at which it is ruled out.
_RULED_OUT = float(np.log(100))
# A bandwidth that has only a lower bound is set this many times higher.
_AMPLE_RATIO = 4
# A slower memory than the scenario's must limit this many rows, since fewer could be outliers.
_FEWEST_MEMORY_BOUND = 3
# An outlier is off by this many times the scatter, and by at least this log error.
_OUTLIER_SCATTERS, _LEAST_OUTLIER = 5, 0.1
# Beyond either of these, the model does not describe the machine; given enough rows to tell.
_MOST_SCATTER, _MOST_OUTLIER_SHARE = 0.08, 0.2
_FEWEST_TO_REJECT = 10


class RunnerUp(NamedTuple):
    trial: Trial
    log_odds: float
    """Against it, beside the chosen trial."""


class Selection(NamedTuple):
    problem: Problem
    chosen: Trial
    pinned: list[str]
    """The figures that were set, not fitted, since the rows leave them undecided."""
    plausible: list[Trial]
    """The other assumptions, and the extremes of each figure, that the rows do not rule out."""
    runners_up: dict[str, RunnerUp]
    """For each assumption that was not held, the best trial with another value."""
    intervals: Intervals
    undecided: tuple[str, ...]
    absorbers: tuple[str, ...]
    """Those of the undecided that are so only because they could be absorbing a drift."""
    describes: bool
    outlier_error: float
    """A row whose log error is greater is an outlier."""

    @property
    def strengths(self) -> dict[Ramp, float]:
        return {ramp: self.chosen.unknowns[ramp.unknown] for ramp in self.problem.model.ramps}


def decide(trends: Trends, before: Assumptions, held: Collection[str], noise: float) -> Selection:
    """`noise` is the scatter among repeated runs, for which the model is not to blame."""
    ranking = trends.ranking
    problem, model = ranking.problem, ranking.problem.model
    survivors = [x for x in ranking.trials if problem.log_odds(x, ranking.best) < _RULED_OUT]
    chosen = min(survivors, key=lambda x: sum(x.assumptions[n] != before[n] for n in OPTIONS))
    runners_up = {name: _runner_up(ranking, chosen, name) for name in OPTIONS if name not in held}
    undecided = [name for name in OPTIONS if len({x.assumptions[name] for x in survivors}) > 1]

    plausible = [*survivors, *extremes(problem, chosen)]
    memory_is_spurious = _memory_is_spurious(problem, chosen)
    if memory_is_spurious:
        usual = chosen.moved(memory_gbps=model.before["memory_gbps"])
        chosen = problem.solved(usual, pinned=["memory_gbps"])
        plausible.append(chosen)
    intervals = intervals_of(problem, chosen, plausible)
    if memory_is_spurious:
        intervals.high["memory_gbps"] = model.high["memory_gbps"]
    undecided += undecided_figures(problem, chosen, intervals, plausible)
    suspects = set(_could_absorb(trends, chosen, intervals))
    absorbers = [name for name in FITTED if name in suspects and name not in (*held, *undecided)]
    undecided = [name for name in FITTED if name in (*undecided, *absorbers)]
    chosen, pinned = _with_undecided_reset(problem, chosen, undecided, intervals)

    most_scatter = max(_MOST_SCATTER, 1.5 * noise)
    usual_error = max(min(problem.scatter, most_scatter), noise)
    outlier_error = max(_OUTLIER_SCATTERS * usual_error, _LEAST_OUTLIER)
    outlier_share = np.mean(np.abs(model.errors(ranking.best)) > outlier_error)
    is_close = bool(problem.scatter <= most_scatter and outlier_share <= _MOST_OUTLIER_SHARE)
    if not is_close:
        undecided = [name for name in FITTED if name not in held]
        absorbers = []
    return Selection(
        problem=problem,
        chosen=chosen,
        pinned=pinned,
        plausible=plausible,
        runners_up=runners_up,
        intervals=Intervals.spanning([intervals.low, intervals.high, chosen.unknowns]),
        undecided=tuple(undecided),
        absorbers=tuple(absorbers),
        describes=is_close or len(model.measured_ns) < _FEWEST_TO_REJECT,
        outlier_error=outlier_error,
    )


def _runner_up(ranking: RankedTrials, chosen: Trial, name: str) -> RunnerUp:
    other = next(x for x in ranking.trials if x.assumptions[name] != chosen.assumptions[name])
    against_other = ranking.problem.log_odds(other, ranking.best)
    against_chosen = ranking.problem.log_odds(chosen, ranking.best)
    return RunnerUp(other, against_other - against_chosen)


def _could_absorb(trends: Trends, chosen: Trial, intervals: Intervals) -> Iterator[str]:
    """A ramp is only a guess at a missing effect, so whatever could stand in for it stays open."""
    if not trends.ranking.problem.model.ramps:
        return
    for ramp in trends.rivals:
        yield from QUANTITIES[ramp.quantity].absorbers
        yield from FIGURES_OF_PART[ramp.part]
    # These did absorb it, in the fit that had no ramp.
    for name in OPTIONS:
        if trends.plain.assumptions[name] != chosen.assumptions[name]:
            yield name
    for name in FIGURES:
        if not intervals.low[name] <= trends.plain.unknowns[name] <= intervals.high[name]:
            yield name


def _memory_is_spurious(problem: Problem, chosen: Trial) -> bool:
    """Whether the memory was fitted as slower only to explain an outlier or two."""
    model = problem.model
    if chosen.unknowns["memory_gbps"] >= model.before["memory_gbps"]:
        return False
    ample = chosen.moved(memory_gbps=model.high["memory_gbps"])
    is_held_up = model.errors(chosen) - model.errors(ample) > problem.scatter
    return bool(is_held_up.sum() < _FEWEST_MEMORY_BOUND)


def _with_undecided_reset(
    problem: Problem, best: Trial, undecided: Collection[str], intervals: Intervals
) -> tuple[Trial, list[str]]:
    """Pin each undecided figure at the first of its plain values that the rows allow."""
    chosen, pinned = best, list[str]()
    for name, value in _plain_values(problem, best, intervals):
        if name not in undecided or name in pinned:
            continue
        reset = problem.solved(chosen.moved(**{name: value}), pinned=[*pinned, name])
        # The memory's figure is a published one, so it stands until it is ruled out.
        most_against = _RULED_OUT if name == "memory_gbps" else END_OF_INTERVAL
        if problem.log_odds(reset, best) < most_against:
            chosen = reset
            pinned.append(name)
    return chosen, pinned


def _plain_values(
    problem: Problem, best: Trial, intervals: Intervals
) -> Iterator[tuple[str, float]]:
    """Each figure's value before the fit; failing that, an ample one for a boundless bandwidth."""
    for name in reversed(FIGURES):
        yield name, problem.model.before[name]
    for name in BANDWIDTHS:
        ample = intervals.low[name] + np.log(_AMPLE_RATIO)
        if ample < best.unknowns[name]:
            yield name, ample
