"""Choose the reading that best explains the timings, and find which inputs they leave open."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.core.fitting import Progress
from majestic.server.fit import BANDWIDTHS, FIGURES, FITTED, OPTIONS
from majestic.server.fit.problem import COSTS, LINK, MEMORY, RATES, SPEEDS, Problem, Reading, Trial

# Thresholds on `_log_odds`: the log of how much less likely a trial is than the best.
_RULED_OUT = float(np.log(100))
_END_OF_INTERVAL = 1.92  # A 95% confidence interval.
_WORTH_REFINING = 30

_ROUNDS, _ALWAYS_REFINED, _ROUGH_SCATTER = 2, 5, 0.1
# A figure whose interval is wider than the ratio, or a cost's than the time, is undecided.
_WIDE_RATIO, _WIDE_NS, _AMPLE_RATIO = 1.5, 2000, 4
_RATE_SHIFT, _RATE_SHIFT_IN_DOUBT = 1.1, 1.04
_VISIBLE_SCATTERS, _LEAST_SETTLED_SHARE = 3, 2 / 3
# Beyond either of these, the model does not describe the machine.
_MOST_SCATTER, _MOST_OUTLIER_SHARE = 0.08, 0.2
_FEWEST_TO_REJECT, _FEWEST_MEMORY_BOUND = 10, 3
_OUTLIER_SCATTERS, _LEAST_OUTLIER = 5, 0.1


class Verdict(NamedTuple):
    chosen: Trial
    pinned: list[int]
    """The indices of the figures that were fixed, not fitted."""
    plausible: list[Trial]
    """The other readings, and the extremes of each figure, that the rows do not rule out."""
    runners_up: dict[str, tuple[Trial, float]]
    """For each reading that was not held, the best trial with another value, and the log of the
    odds against it."""
    low: Floats
    high: Floats
    undecided: tuple[str, ...]
    describes: bool
    outlier_error: float
    """A row whose log error is greater is an outlier."""


def decide(
    problem: Problem, before: Reading, held: Collection[str], noise: float, progress: Progress
) -> Verdict:
    """`noise` is the scatter among repeated runs, for which the model is not to blame."""
    options = [[before[name]] if name in held else OPTIONS[name] for name in OPTIONS]
    readings = [dict(zip(OPTIONS, values, strict=True)) for values in product(*options)]
    trials = _ranked(problem, readings, progress)
    against = [_log_odds(problem, trial, trials[0]) for trial in trials]
    survivors = [trial for trial, by in zip(trials, against, strict=True) if by < _RULED_OUT]
    chosen = min(survivors, key=lambda t: sum(t.reading[name] != before[name] for name in OPTIONS))
    runners_up = {}
    for name in (name for name in OPTIONS if name not in held):
        other = next(t for t in trials if t.reading[name] != chosen.reading[name])
        other_odds, own_odds = (_log_odds(problem, t, trials[0]) for t in (other, chosen))
        runners_up[name] = (other, other_odds - own_odds)
    undecided = [name for name in OPTIONS if len({t.reading[name] for t in survivors}) > 1]

    plausible = [*survivors, *_extremes(problem, chosen)]
    low, high = _intervals(problem, chosen, plausible)
    if without_memory := _without_spurious_memory(problem, chosen):
        plausible.append(chosen := without_memory)
        low, high = _intervals(problem, chosen, plausible)
        high[MEMORY] = problem.high[MEMORY]
    undecided += _undecided_figures(problem, chosen, high - low, plausible)
    chosen, pinned = _with_undecided_reset(problem, chosen, undecided, low[SPEEDS])
    low, high = np.minimum(low, chosen.unknowns), np.maximum(high, chosen.unknowns)

    allowed = max(_MOST_SCATTER, 1.5 * noise)
    outlier_error = max(
        _OUTLIER_SCATTERS * max(min(problem.scatter, allowed), noise), _LEAST_OUTLIER
    )
    outlier_share = np.mean(np.abs(problem.errors(trials[0])) > outlier_error)
    describes = bool(problem.scatter <= allowed and outlier_share <= _MOST_OUTLIER_SHARE)
    if not describes:
        undecided = [name for name in FITTED if name not in held]
    describes |= len(problem.measured_ns) < _FEWEST_TO_REJECT
    return Verdict(
        chosen, pinned, plausible, runners_up, low, high, tuple(undecided), describes, outlier_error
    )


def _ranked(problem: Problem, readings: Sequence[Reading], progress: Progress) -> list[Trial]:
    """Best first. Every reading is fitted roughly, and then those near the best are refined."""
    keys = [problem.signature(reading) for reading in readings]
    distinct, problem.scatter = dict(zip(keys, readings, strict=True)), _ROUGH_SCATTER
    fits = {}
    for key, reading in distinct.items():
        fits[key] = problem.solved(problem.start(reading), steps=15)
        progress(0.4 * len(fits) / len(distinct))
    for done in range(_ROUNDS):
        best = min(fits.values(), key=lambda trial: trial.loss)
        for _ in range(3):
            problem.rescale(best)
            best = problem.solved(best)
        ranks = sorted(fits, key=lambda key: fits[key].loss)
        for rank, key in enumerate(ranks):
            own = problem.scored(fits[key])
            starts = [own, problem.scored(_start_from_best(problem, best, own.reading))]
            is_close = min(_log_odds(problem, start, best) for start in starts) < _WORTH_REFINING
            if is_close or rank < _ALWAYS_REFINED:
                starts = [problem.solved(start, steps=20) for start in starts]
            fits[key] = min(starts, key=lambda trial: trial.loss)
            progress(0.4 + 0.4 * (done + rank / len(ranks)) / _ROUNDS)
    trials = (fits[key]._replace(reading=r) for key, r in zip(keys, readings, strict=True))
    return sorted(trials, key=lambda trial: trial.loss)


def _start_from_best(problem: Problem, best: Trial, reading: Reading) -> Trial:
    """The best trial's figures under another reading, with the link rescaled to take as long."""
    other = best._replace(reading=reading)
    longer = np.median(problem.timed(other).link_ns / problem.timed(best).link_ns)
    bandwidth = np.clip(best.unknowns[LINK] + np.log(longer), problem.low[LINK], problem.high[LINK])
    return other.moved(LINK, bandwidth) if problem.free[LINK] else other


def _log_odds(problem: Problem, trial: Trial, best: Trial) -> float:
    """The log of the odds against `trial`. Lower with few rows, whose scatter is unsure."""
    degrees = problem.residual_degrees
    return float(degrees / 2 * np.log1p(2 * max(trial.loss - best.loss, 0) / degrees))


def _extremes(problem: Problem, best: Trial) -> Iterator[Trial]:
    """Push each figure down and up, refitting the others, to the ends of its 95% interval."""
    deviations = np.sqrt(np.diag(problem.covariance(best)))
    for i, sign in product(np.flatnonzero(problem.free[: len(FIGURES)]).tolist(), (-1, 1)):
        limit = problem.high[i] if sign > 0 else problem.low[i]
        near, near_against, step = best, 0.0, min(1.5 * deviations[i], 0.25)
        while near.unknowns[i] != limit:
            value = np.median([near.unknowns[i], best.unknowns[i] + sign * step, limit])
            far = problem.solved(near.moved(i, float(value)), [i], steps=10)
            if (against := _log_odds(problem, far, best)) > _END_OF_INTERVAL:
                share = np.interp(_END_OF_INTERVAL**0.5, [near_against**0.5, against**0.5], [0, 1])
                near = near._replace(unknowns=(1 - share) * near.unknowns + share * far.unknowns)
                break
            near, near_against, step = far, against, 3 * max(step, 1e-4)
        yield near


def _intervals(problem: Problem, chosen: Trial, plausible: list[Trial]) -> tuple[Floats, Floats]:
    """The range of the plausible trials. The many rates take theirs from the covariance instead."""
    margin = np.zeros(len(chosen.unknowns))
    margin[RATES] = 1.96 * np.sqrt(np.diag(problem.covariance(chosen)))[RATES]
    around = np.clip(chosen.unknowns + np.outer([-1, 1], margin), problem.low, problem.high)
    ends = np.vstack([around, *(trial.unknowns for trial in plausible)])
    return ends.min(axis=0), ends.max(axis=0)


def _without_spurious_memory(problem: Problem, chosen: Trial) -> Trial | None:
    """A refit with the prior memory, if a slower one explains only an outlier or two."""
    if not problem.free[MEMORY] or chosen.unknowns[MEMORY] >= problem.before[MEMORY]:
        return None
    usual, ample = (chosen.moved(MEMORY, ends[MEMORY]) for ends in (problem.before, problem.high))
    held_up = problem.errors(chosen) - problem.errors(ample) > problem.scatter
    return problem.solved(usual, [MEMORY]) if held_up.sum() < _FEWEST_MEMORY_BOUND else None


def _undecided_figures(
    problem: Problem, chosen: Trial, widths: Floats, plausible: list[Trial]
) -> Iterator[str]:
    """The figures whose intervals are too wide to act on."""
    yield from compress(BANDWIDTHS, widths[SPEEDS] > np.log(_WIDE_RATIO))
    # If every row has the same number of passes, only the sum of the fixed costs can be known.
    summed = problem.free[COSTS].all() and np.ptp(problem.design.passes) == 0
    for i in range(COSTS.start, COSTS.stop):
        if summed or widths[i] > max(chosen.unknowns[i], _WIDE_NS / problem.shortest_ns):
            yield FIGURES[i]
    if not all(_rates_are_settled(problem, chosen, widths, plausible)):
        yield "rates"


def _rates_are_settled(
    problem: Problem, chosen: Trial, widths: Floats, plausible: list[Trial]
) -> Iterator[bool]:
    """For each type, whether the rows determine its rate at most of the depths that they have."""
    # The rates absorb whatever time the links leave, so an unsure link shifts a whole curve.
    shifts = np.abs([rival.unknowns - chosen.unknowns for rival in plausible]).max(axis=0)
    most_shift = _RATE_SHIFT_IN_DOUBT if widths[LINK] > np.log(_WIDE_RATIO) else _RATE_SHIFT
    # Compute that hides behind the transfer could be any amount faster.
    doubled = chosen.moved(RATES, chosen.unknowns[RATES] + np.log(2))
    shows = problem.errors(chosen) - problem.errors(doubled) > _VISIBLE_SCATTERS * problem.scatter
    curves = (spans[RATES].reshape(-1, len(problem.knots)) for spans in (widths, shifts))
    for dtype, width, shift in zip(problem.types, *curves, strict=True):
        rows = problem.design.compute_type == dtype
        depths, seen = (np.unique(problem.design.depth[some]) for some in (rows, rows & shows))
        is_narrow = np.interp(depths, problem.knots, width) <= np.log(_WIDE_RATIO)
        is_steady = np.interp(depths, problem.knots, shift) <= np.log(most_shift)
        is_seen = (seen.min(initial=np.inf) / 2 <= depths) & (depths <= 2 * seen.max(initial=0))
        yield bool(np.mean(is_narrow & is_steady & is_seen) > _LEAST_SETTLED_SHARE)


def _with_undecided_reset(
    problem: Problem, best: Trial, undecided: list[str], least_speeds: Floats
) -> tuple[Trial, list[int]]:
    """Reset each undecided figure to its value before the fit, if the rows allow that.

    A link or memory too fast to affect any row has only a lower bound, and is set well above it.
    """
    values = list(enumerate(problem.before[: len(FIGURES)]))[::-1]
    amples = enumerate(least_speeds + np.log(_AMPLE_RATIO))
    values += [(i, ample) for i, ample in amples if ample < best.unknowns[i]]
    chosen, pinned = best, list[int]()
    for i, value in values:
        if FIGURES[i] in undecided and i not in pinned:
            kept = problem.solved(chosen.moved(i, value), [*pinned, i])
            # The memory's figure is a published one, so it stands until it is ruled out.
            if _log_odds(problem, kept, best) < (_RULED_OUT if i == MEMORY else _END_OF_INTERVAL):
                chosen, pinned = kept, [*pinned, i]
    return chosen, pinned
