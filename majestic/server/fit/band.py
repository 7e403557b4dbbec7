"""How far a fit's predictions are from rows that it has not seen: overall, and along each drift."""

from collections.abc import Callable
from typing import Any

import numpy as np

from majestic.core.checks import Floats
from majestic.core.fitting import Mask, Progress, accuracy, held_out, rounded
from majestic.server.design import Design
from majestic.server.fit import FEW_GEMMS
from majestic.server.fit._ramps import Ramp, heights_at, slowed_ns
from majestic.server.fit.drift import Band, Drift, amounts_of
from majestic.server.fit.selection import Selection

_FOLDS = 10
_FEW_GEMMS_ERROR = 0.4
# A drift's ends are where its ramp is within this share of its foot, and of its top.
_END_SHARE = 0.2
# A ramp's shape is chosen on all the rows, so folds understate the log error by about this ratio.
_RAMP_ALLOWANCE = 1.3


def held_out_ns(selection: Selection, progress: Progress) -> Floats:
    """Each fitted GEMM's time, with the ramps, from a fit to the other folds."""
    problem, model = selection.problem, selection.problem.model
    is_done = np.zeros(len(model.measured_ns), dtype=bool)

    def predict(fold: Mask) -> Floats:
        progress(float(is_done.mean()))
        is_done[fold] = True
        trial = problem.solved(selection.chosen, pinned=selection.pinned, left_out=fold)
        return np.asarray(model.measured_ns * np.exp(model.errors(trial)))[fold]

    return held_out(np.arange(len(is_done)), predict, _FOLDS)


def scatter_band(ratios: Floats, gemms: int) -> Band:
    """From held-out ratios of measured to predicted.

    A few GEMMs seldom include the worst errors, so their band is widened by Student's t.
    """
    from scipy.special import stdtrit

    found = accuracy(predicted=1.0, measured=ratios)
    low, high = found.low_ratio, found.high_ratio
    if gemms < FEW_GEMMS:
        spread = np.sqrt(np.mean(np.log(ratios) ** 2) + (_FEW_GEMMS_ERROR / gemms) ** 2)
        reach = np.exp(stdtrit(gemms, 0.95) * spread)
        low, high = min(low, 1 / reach), max(high, reach)
    return _tidy(low, high)


def widened(scatter: Band, slowdowns: Floats) -> Band:
    """The band of GEMMs that the ramps slow by any of these ratios, or leave as they are.

    The last is always possible: a ramp on compute does nothing to a GEMM that waits for memory.
    """
    low, high = scatter
    return _tidy(
        low=min(low, 1) ** _RAMP_ALLOWANCE * min(slowdowns.min(), 1),
        high=max(high, 1) ** _RAMP_ALLOWANCE * max(slowdowns.max(), 1),
    )


def drifts_of(
    fitted: Design, strengths: dict[Ramp, float], band_of: Callable[[Mask], Band]
) -> tuple[Drift, ...]:
    """A drift for each ramp, the largest first.

    `fitted` has the rows, with the inputs that go with the ramps. `band_of` is for some of them.
    """
    drifts = []
    for ramp, strength in strengths.items():
        amounts = amounts_of(ramp.quantity, fitted)
        heights = heights_at(amounts, ramp.start, ramp.end)
        is_low, is_high = heights <= _END_SHARE, heights >= 1 - _END_SHARE
        own_slowdowns = slowed_ns(fitted, {ramp: strength}) / fitted.total_ns
        spread = own_slowdowns.max() / own_slowdowns.min()
        drift = Drift(
            quantity=ramp.quantity,
            slowdown=rounded(spread if strength > 0 else 1 / spread),
            low_end=float(amounts[is_low].max()),
            high_end=float(amounts[is_high].min()),
            low_end_band=band_of(is_low),
            high_end_band=band_of(is_high),
            measured=(float(amounts.min()), float(amounts.max())),
        )
        drifts.append(drift)
    return tuple(sorted(drifts, key=lambda drift: -abs(np.log(drift.slowdown))))


def spanning(scatter: Band, drifts: tuple[Drift, ...]) -> Band:
    """The band for any GEMM."""
    ends = [end for drift in drifts for end in (*drift.low_end_band, *drift.high_end_band)]
    return min([*scatter, *ends]), max([*scatter, *ends])


def _tidy(low: Any, high: Any) -> Band:
    return rounded(max(low, 1e-30)), rounded(min(high, 1e30))
