"""Look for trends in a fit's errors, and fit again with a ramp for each that is found.

The errors alone would understate a trend, since the figures and the assumptions have already bent
to absorb it. So a ramp is judged by how much better the whole fit becomes when it is allowed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.core.fitting import Progress
from majestic.server.fit import FEW_GEMMS
from majestic.server.fit._ramps import Ramp, ramps_along
from majestic.server.fit._unknowns import Trial
from majestic.server.fit.drift import QUANTITIES
from majestic.server.fit.problem import Problem, t_losses, t_weights
from majestic.server.fit.ranking import RankedTrials, refined, signature

_MOST_DRIFTS = 3
# Ramps are screened under so many of the best combinations, and so many of the best are solved.
_SCREENED_TRIALS, _SOLVED_RAMPS = 8, 8
# In units of the loss: the gain that earns a ramp a full solution, and that which proves it.
_PROMISING_GAIN, _PROOF = 4.0, 5.0
# The rows that gain most are left out of the proof, since they could be outliers.
_POSSIBLE_OUTLIERS = 2
# A ramp that changes no time by this ratio is too slight to matter, however sure it is.
_LEAST_CHANGE = 1.06
# A ramp whose loss is within this of the best one's is as good an account of the trend.
_RIVAL_LOSS = 3.0


class Trends(NamedTuple):
    ranking: RankedTrials
    """Its model has a ramp for each trend."""
    rivals: list[Ramp]
    """Those ramps, and any that would have done about as well in place of one."""
    plain: Trial
    """The best fit that has no ramp."""


class _Attempt(NamedTuple):
    ramp: Ramp
    problem: Problem
    trial: Trial


def with_trends(plain: RankedTrials, progress: Progress) -> Trends:
    """Add the best ramp, rank the assumptions afresh, and repeat until no ramp is proved."""
    ranking, rivals = plain, list[Ramp]()
    if len(plain.problem.model.measured_ns) < FEW_GEMMS:
        return Trends(ranking, rivals, plain.best)
    for found in range(_MOST_DRIFTS):
        attempts = [_solved(ranking.problem, ramp, trial) for ramp, trial in _promising(ranking)]
        proved = [attempt for attempt in attempts if _is_proved(attempt, ranking)]
        if not proved:
            break
        best = min(proved, key=lambda attempt: attempt.trial.loss)
        rivals += [x.ramp for x in attempts if x.trial.loss < best.trial.loss + _RIVAL_LOSS]
        ranking = refined(_including(best, ranking), lambda _: None)
        progress((found + 1) / _MOST_DRIFTS)
    return Trends(ranking, rivals, plain.best)


def _promising(ranking: RankedTrials) -> list[tuple[Ramp, Trial]]:
    """For each quantity and part, the ramp and trial that should give the least loss, if low."""
    problem, model = ranking.problem, ranking.problem.model
    taken = {ramp.quantity for ramp in model.ramps}
    candidates = [
        candidate
        for quantity in QUANTITIES
        if quantity not in taken
        for candidate in ramps_along(quantity, model.design, model.free)
    ]
    if not candidates:
        return []
    ramps = [ramp for ramp, _ in candidates]
    heights = np.column_stack([heights for _, heights in candidates])
    trials = list(_distinct(ranking))[:_SCREENED_TRIALS]
    losses = np.array([x.loss - _expected_gains(problem, x, ramps, heights) for x in trials])

    best_of_kind: dict[tuple[str, str], tuple[Ramp, Trial]] = {}
    for place in np.argsort(losses.min(axis=0)):
        if losses[:, place].min() > ranking.best.loss - _PROMISING_GAIN:
            break
        ramp, trial = ramps[place], trials[losses[:, place].argmin()]
        best_of_kind.setdefault((ramp.quantity, ramp.part), (ramp, trial))
    return list(best_of_kind.values())[:_SOLVED_RAMPS]


def _distinct(ranking: RankedTrials) -> Iterator[Trial]:
    seen = set()
    for trial in ranking.trials:
        key = signature(ranking.problem.model, trial.assumptions)
        if key not in seen:
            seen.add(key)
            yield trial


def _expected_gains(problem: Problem, trial: Trial, ramps: list[Ramp], heights: Floats) -> Floats:
    """How far each ramp should lower the loss, by one linear step: Rao's score test."""
    shares = problem.model.shares(trial)
    slopes = heights * np.column_stack([shares[ramp.part] for ramp in ramps]) / problem.scatter
    rows = len(slopes)
    residuals = problem.residuals(trial)
    weights = t_weights(residuals)
    jacobian, covariance = problem.linearised(trial)

    weighted = slopes * weights[:rows, None]
    pull = residuals[:rows] @ weighted
    # Whatever the other unknowns could imitate is no evidence for the ramp.
    shared = jacobian[:rows].T @ weighted
    own_curvature = np.sum(weighted * slopes, axis=0) - np.sum(shared * (covariance @ shared), 0)
    return np.asarray(pull**2 / (2 * (own_curvature + 1)))


def _solved(problem: Problem, ramp: Ramp, trial: Trial) -> _Attempt:
    with_ramp = replace(problem, model=problem.model.with_ramp(ramp))
    return _Attempt(ramp, with_ramp, with_ramp.solved(trial.moved(**{ramp.unknown: 0.0})))


def _is_proved(attempt: _Attempt, without: RankedTrials) -> bool:
    model = attempt.problem.model
    gains = t_losses(without.problem.residuals(without.best))
    gains -= t_losses(attempt.problem.residuals(attempt.trial))
    rows = len(model.measured_ns)
    doubtful = np.sort(gains[:rows])[-_POSSIBLE_OUTLIERS:]
    # A smoother rate curve is no proof: a machine's may be as rough as it likes.
    smoothing = max(gains[rows:].sum(), 0)
    proof = gains.sum() - doubtful.sum() - smoothing
    change = np.ptp(model.effect_of(attempt.ramp, attempt.trial))
    return bool(proof > _PROOF and change > np.log(_LEAST_CHANGE))


def _including(attempt: _Attempt, ranking: RankedTrials) -> RankedTrials:
    """The ranking's trials, as starts for fits that have the attempt's ramp."""
    model = attempt.problem.model
    solved = signature(model, attempt.trial.assumptions)
    starts = []
    for trial in ranking.trials:
        if signature(model, trial.assumptions) == solved:
            starts.append(attempt.trial.under(trial.assumptions))
        else:
            starts.append(attempt.problem.scored(trial.moved(**{attempt.ramp.unknown: 0.0})))
    return RankedTrials(attempt.problem, starts)
