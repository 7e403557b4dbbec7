"""Measured rows as a robust least-squares problem: the figures that suit them best.

Its residuals are each row's log error, followed by the rate curves' departures from their prior.
All are in units of their usual size, and follow Student's t, so that an outlier among the rows or
a real dip in a curve counts for little. Those usual sizes are themselves learnt, by `rescaled`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from majestic.core.checks import Floats
from majestic.core.fitting import Mask, solve
from majestic.core.lazy import cached_property
from majestic.server.fit._model import RowModel
from majestic.server.fit._unknowns import Trial, Unknowns, packed, unpacked

_T_DEGREES = 6
# The prior on the rows' scatter, and its weight as a number of rows.
_USUAL_SCATTER, _USUAL_ROWS = 0.03, 2
# Before the scatter is learnt. It is wide, so that a poor first guess does not make outliers.
_ROUGH_SCATTER = 0.1
# Holds an unknown still where the rows say nothing about it.
_WEAK_PULL = 0.05


@dataclass(frozen=True, eq=False)
class Problem:
    model: RowModel
    scatter: float
    """The usual size of a row's log error."""
    roughness: Floats
    """For each type, how many times rougher its curve is than the prior expects."""
    residual_degrees: float
    """The rows that are left to show the scatter, once the unknowns have had theirs."""

    @staticmethod
    def of(model: RowModel) -> "Problem":
        return Problem(
            model,
            scatter=_ROUGH_SCATTER,
            roughness=np.ones(len(model.curves.types)),
            residual_degrees=len(model.measured_ns),
        )

    @cached_property
    def _prior(self) -> Floats:
        return self.model.curves.prior(self.roughness)

    def residuals(self, trial: Trial) -> Floats:
        departures = self._prior @ (trial.unknowns["rates"] - self.model.before["rates"])
        return np.concatenate([self.model.errors(trial) / self.scatter, departures])

    def jacobian(self, trial: Trial, names: Sequence[str]) -> Floats:
        """Of the residuals, with a column for each number in `packed(unknowns, names)`."""
        slopes = self.model.slopes(trial)
        of_rows = np.column_stack([slopes[name] for name in names]) / self.scatter
        no_prior = np.zeros(len(self._prior))
        of_prior = np.column_stack([self._prior if x == "rates" else no_prior for x in names])
        return np.vstack([of_rows, of_prior])

    def scored(self, trial: Trial) -> Trial:
        return replace(trial, loss=float(t_losses(self.residuals(trial)).sum()))

    def log_odds(self, trial: Trial, best: Trial) -> float:
        """The log of the odds against `trial`. Lower with few rows, whose scatter is unsure."""
        degrees = self.residual_degrees
        return float(degrees / 2 * np.log1p(2 * max(trial.loss - best.loss, 0) / degrees))

    def solved(
        self,
        start: Trial,
        *,
        pinned: Collection[str] = (),
        left_out: Mask | None = None,
        steps: int = 30,
    ) -> Trial:
        """The best fit near `start`, without moving the `pinned` or seeing the rows `left_out`."""
        names = [name for name in self.model.free if name not in pinned]
        if not names:
            return self.scored(start)
        used = np.ones(len(self.model.measured_ns) + len(self._prior), dtype=bool)
        if left_out is not None:
            used[np.flatnonzero(left_out)] = False

        def trial_at(vector: Floats) -> Trial:
            return start.moved(**unpacked(vector, names, like=start.unknowns))

        low, high = packed(self.model.low, names), packed(self.model.high, names)
        inset = 1e-4 * (high - low)  # The solver is slow to leave a bound.
        solution = solve(
            lambda vector: self.residuals(trial_at(vector))[used],
            start=np.clip(packed(start.unknowns, names), low + inset, high - inset),
            bounds=(low, high),
            jacobian=lambda vector: self.jacobian(trial_at(vector), names)[used],
            pull=_WEAK_PULL,
            scatter=_T_DEGREES**0.5,  # At this scale, Cauchy's loss is that of Student's t.
            loss="cauchy",
            max_steps=steps,
        )
        return self.scored(trial_at(solution.unknowns))

    def linearised(self, trial: Trial) -> tuple[Floats, Floats]:
        """The Jacobian of the free unknowns near a solved trial, and their covariance."""
        residuals = self.residuals(trial)
        if not self.model.free:
            return np.zeros((len(residuals), 0)), np.zeros((0, 0))
        jacobian = self.jacobian(trial, self.model.free)
        curvature = (jacobian.T * t_weights(residuals)) @ jacobian
        curvature += _WEAK_PULL**2 * np.eye(len(curvature))
        return jacobian, np.asarray(np.linalg.inv(curvature), dtype=np.float64)

    def deviations(self, trial: Trial) -> Unknowns:
        """The standard deviation of each free unknown."""
        _, covariance = self.linearised(trial)
        return unpacked(np.sqrt(np.diag(covariance)), self.model.free, like=trial.unknowns)

    def rescaled(self, trial: Trial) -> "Problem":
        """With the scatter and each curve's roughness learnt from this fit: MacKay's updates."""
        residuals = self.residuals(trial)
        jacobian, covariance = self.linearised(trial)
        # A residual's leverage is the number of unknowns that it determines, from 0 to 1.
        leverages = t_weights(residuals) * np.sum(jacobian @ covariance * jacobian, axis=1)

        rows = len(self.model.measured_ns)
        degrees = max(rows - float(leverages[:rows].sum()), 0) + _USUAL_ROWS
        scatter = _t_scatter(self.model.errors(trial), degrees)

        roughness = []
        for places, scale in zip(self.model.curves.shape_places, self.roughness, strict=True):
            bends = residuals[rows + places]
            set_by_prior = leverages[rows + places].sum()
            set_by_rows = max(len(self.model.curves.knots) - 1 - set_by_prior, 0)
            squares = float(t_weights(bends) @ (scale * bends) ** 2)
            roughness.append(np.sqrt((squares + 1) / (set_by_rows + 1)))
        return Problem(self.model, scatter, np.array(roughness), residual_degrees=degrees)


def t_losses(residuals: Floats) -> Floats:
    """The negative log likelihood of each, less a constant."""
    return (_T_DEGREES + 1) / 2 * np.log1p(residuals**2 / _T_DEGREES)


def t_weights(residuals: Floats) -> Floats:
    """How much each counts in a least-squares step: about 1 if usual, and less if far out."""
    return (_T_DEGREES + 1) / (_T_DEGREES + residuals**2)


def _t_scatter(errors: Floats, degrees: float) -> float:
    """The scale of Student's t, by reweighting from that which the median error suggests."""
    scatter = max(1.48 * float(np.median(np.abs(errors))), 1e-3)
    for _ in range(20):
        squares = float(t_weights(errors / scatter) @ errors**2)
        scatter = ((squares + _USUAL_ROWS * _USUAL_SCATTER**2) / degrees) ** 0.5
    return scatter
