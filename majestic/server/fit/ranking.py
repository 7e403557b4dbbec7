"""Fit every combination of assumptions, and rank them by how well each explains the timings."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from majestic.core.fitting import Progress
from majestic.server.fit import OPTIONS
from majestic.server.fit._model import RowModel
from majestic.server.fit._unknowns import Assumptions, Trial
from majestic.server.fit.problem import Problem

_ROUNDS = 2
# A fit is refined if it is among the first few, or if the log odds against it are under this.
_ALWAYS_REFINED, _WORTH_REFINING = 5, 30


class RankedTrials(NamedTuple):
    problem: Problem
    """With its scatter learnt from the best trial."""
    trials: list[Trial]
    """One for each combination, best first."""

    @property
    def best(self) -> Trial:
        return self.trials[0]


def combinations_of(before: Assumptions, held: Collection[str]) -> list[Assumptions]:
    options = [[before[name]] if name in held else OPTIONS[name] for name in OPTIONS]
    return [dict(zip(OPTIONS, values, strict=True)) for values in product(*options)]


def rough_fits(
    model: RowModel, combinations: Sequence[Assumptions], progress: Progress
) -> RankedTrials:
    problem = Problem.of(model)
    fits: dict[bytes, Trial] = {}
    for done, assumptions in enumerate(combinations):
        progress(done / len(combinations))
        key = signature(model, assumptions)
        if key not in fits:
            fits[key] = problem.solved(model.first_guess(assumptions), steps=15)
    return _for_each(combinations, problem, fits)


def refined(rough: RankedTrials, progress: Progress) -> RankedTrials:
    """Learn the scatter from the best trial, and fit those near it again."""
    problem = rough.problem
    fits = {signature(problem.model, trial.assumptions): trial for trial in rough.trials}
    for done in range(_ROUNDS):
        problem, best = polished(problem, _best_of(fits.values()))
        for rank, key in enumerate(sorted(fits, key=lambda key: fits[key].loss)):
            progress((done + rank / len(fits)) / _ROUNDS)
            own = fits[key]
            borrowed = _borrowed(problem.model, best, own.assumptions)
            starts = [problem.scored(own), problem.scored(borrowed)]
            is_close = problem.log_odds(_best_of(starts), best) < _WORTH_REFINING
            if is_close or rank < _ALWAYS_REFINED:
                starts = [problem.solved(start, steps=20) for start in starts]
            fits[key] = _best_of(starts)
    return _for_each([trial.assumptions for trial in rough.trials], problem, fits)


def polished(problem: Problem, trial: Trial) -> tuple[Problem, Trial]:
    """The scatter depends on the fit and the fit on the scatter, so they take turns."""
    for _ in range(3):
        problem = problem.rescaled(trial)
        trial = problem.solved(trial)
    return problem, trial


def signature(model: RowModel, assumptions: Assumptions) -> bytes:
    """Equal for combinations that these rows cannot tell apart, so that only one is fitted."""
    design = model.design_under(assumptions)
    terms = [design.rows * design.cols, design.link_ns, design.reduce_ns, design.overlap]
    return bytes(np.hstack(terms).astype(np.float32))


def _for_each(
    combinations: Sequence[Assumptions], problem: Problem, fits: dict[bytes, Trial]
) -> RankedTrials:
    trials = [fits[signature(problem.model, each)].under(each) for each in combinations]
    return RankedTrials(problem, sorted(trials, key=lambda trial: trial.loss))


def _best_of(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def _borrowed(model: RowModel, best: Trial, assumptions: Assumptions) -> Trial:
    """The best trial's figures under other assumptions, with the link rescaled to take as long."""
    other = best.under(assumptions)
    if "bandwidth_gbps" not in model.free:
        return other
    longer = np.median(model.timed(other).link_ns / model.timed(best).link_ns)
    link = best.unknowns["bandwidth_gbps"] + np.log(longer)
    low, high = model.low["bandwidth_gbps"], model.high["bandwidth_gbps"]
    return other.moved(bandwidth_gbps=float(np.clip(link, low, high)))
