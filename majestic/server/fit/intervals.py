"""How far each figure could move without the rows objecting, and which that leaves undecided."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from majestic.server.fit import BANDWIDTHS, COSTS, FIGURES
from majestic.server.fit._unknowns import Trial, Unknowns
from majestic.server.fit.problem import Problem

END_OF_INTERVAL = 1.92
"""The log odds against a trial at the end of a 95% confidence interval."""

# A bandwidth or rate is undecided if its interval is wider than the ratio; a cost, than the time.
_WIDE_RATIO, _WIDE_NS = 1.5, 2000
# So is a rate that a plausible trial shifts by this much, or by the less if the link is undecided.
_RATE_SHIFT, _RATE_SHIFT_IN_DOUBT = 1.1, 1.04
# Compute shows in a row if doubling the rates would move it by this many times the scatter.
_VISIBLE_SCATTERS = 3
_LEAST_SETTLED_SHARE = 2 / 3


class Intervals(NamedTuple):
    low: Unknowns
    high: Unknowns

    @staticmethod
    def spanning(each: Sequence[Unknowns]) -> "Intervals":
        values = {name: [unknowns[name] for unknowns in each] for name in each[0]}
        return Intervals(
            low={name: np.min(values[name], axis=0) for name in values},
            high={name: np.max(values[name], axis=0) for name in values},
        )

    def width(self, name: str) -> float:
        return float(self.high[name] - self.low[name])


def extremes(problem: Problem, best: Trial) -> Iterator[Trial]:
    """The trials at both ends of each figure's 95% interval."""
    deviations = problem.deviations(best)
    for name in FIGURES:
        if name in problem.model.free:
            first_step = min(1.5 * deviations[name], 0.25)
            yield _pushed(problem, best, name, -first_step)
            yield _pushed(problem, best, name, first_step)


def _pushed(problem: Problem, best: Trial, name: str, step: float) -> Trial:
    """Push one figure in growing steps, refitting the others, until the rows object."""
    low, high = problem.model.low[name], problem.model.high[name]
    bound = high if step > 0 else low
    near, against_near = best, 0.0
    while near.unknowns[name] != bound:
        value = float(np.clip(best.unknowns[name] + step, low, high))
        far = problem.solved(near.moved(**{name: value}), pinned=[name], steps=10)
        against_far = problem.log_odds(far, best)
        if against_far > END_OF_INTERVAL:
            # The log odds grow as the square of the distance, so their roots are interpolated.
            share = np.interp(END_OF_INTERVAL**0.5, np.sqrt([against_near, against_far]), [0, 1])
            between = {
                x: (1 - share) * near.unknowns[x] + share * far.unknowns[x]
                for x in problem.model.free
            }
            return near.moved(**between)
        near, against_near = far, against_far
        step = 3 * np.copysign(max(abs(step), 1e-4), step)
    return near


def intervals_of(problem: Problem, chosen: Trial, plausible: Sequence[Trial]) -> Intervals:
    """The range of the plausible trials. The many rates also take one from their covariance."""
    model, rates = problem.model, chosen.unknowns["rates"]
    margin = 1.96 * problem.deviations(chosen).get("rates", 0)
    slower = chosen.moved(rates=np.maximum(rates - margin, model.low["rates"]))
    faster = chosen.moved(rates=np.minimum(rates + margin, model.high["rates"]))
    return Intervals.spanning([trial.unknowns for trial in (slower, faster, *plausible)])


def undecided_figures(
    problem: Problem, chosen: Trial, intervals: Intervals, plausible: Sequence[Trial]
) -> Iterator[str]:
    """Those whose intervals are too wide to act on."""
    model = problem.model
    for name in BANDWIDTHS:
        if intervals.width(name) > np.log(_WIDE_RATIO):
            yield name
    # If every row has the same number of passes, only the sum of the fixed costs can be known.
    only_summed = set(COSTS) <= set(model.free) and np.ptp(model.design.passes) == 0
    for name in COSTS:
        widest = max(chosen.unknowns[name], _WIDE_NS / model.shortest_ns)
        if only_summed or intervals.width(name) > widest:
            yield name
    if not all(_rates_are_settled(problem, chosen, intervals, plausible)):
        yield "rates"


def _rates_are_settled(
    problem: Problem, chosen: Trial, intervals: Intervals, plausible: Sequence[Trial]
) -> Iterator[bool]:
    """For each type, whether the rows determine its rate at most of the depths that they have."""
    model, curves, rates = problem.model, problem.model.curves, chosen.unknowns["rates"]
    widths = curves.by_type(intervals.high["rates"] - intervals.low["rates"])
    # The rates absorb whatever time the links leave, so an unsure link shifts a whole curve.
    shifts = curves.by_type(np.abs([x.unknowns["rates"] - rates for x in plausible]).max(axis=0))
    link_is_unsure = intervals.width("bandwidth_gbps") > np.log(_WIDE_RATIO)
    most_shift = _RATE_SHIFT_IN_DOUBT if link_is_unsure else _RATE_SHIFT
    # Compute that hides behind the transfer could be any amount faster.
    saved = model.errors(chosen) - model.errors(chosen.moved(rates=rates + np.log(2)))
    shows_compute = saved > _VISIBLE_SCATTERS * problem.scatter

    for dtype in curves.types:
        of_type = model.design.compute_type == dtype
        depths = np.unique(model.design.depth[of_type])
        seen = model.design.depth[of_type & shows_compute]
        is_narrow = np.interp(depths, curves.knots, widths[dtype]) <= np.log(_WIDE_RATIO)
        is_steady = np.interp(depths, curves.knots, shifts[dtype]) <= np.log(most_shift)
        is_seen = (seen.min(initial=np.inf) / 2 <= depths) & (depths <= 2 * seen.max(initial=0))
        yield bool(np.mean(is_narrow & is_steady & is_seen) > _LEAST_SETTLED_SHARE)
