"""Least squares on log time: the coefficients that best explain one type's measurements."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.core.fitting import Solution, rounded, solve
from majestic.gpu._calibrated import KernelModel
from majestic.gpu._chip import Chip
from majestic.gpu._fit import Coefficients
from majestic.gpu._roofline import Gemms, ideal_times
from majestic.gpu.dtypes import Operands

# Choosing a kernel gives the loss local minima, so the fit also starts from these variants.
_STARTS: tuple[dict[str, float], ...] = (
    {},
    {"quantise_passes": 4, "resident_mib": 20, "resident_weight": 1, "l2_cost": 0.7},
    {"feed_ratio": 4, "tile_ns": 2000, "wave_rounding": 0.9, "resident_mib": 8, "miss_ns": 5000},
    {"feed_ratio": 30, "resident_mib": 100, "miss_ns": 5000, "epilogue_passes": 0.05},
)
_TRIAL_ROWS = 800
_MAX_ROWS = 4000
# A coefficient a factor of e from typical costs as much as one row that is 2% off.
_PULL = 0.02
_NUDGE = 1e-6
_NEGLIGIBLE_WORK = 0.01
_LEAST_LAUNCH = 0.7

_FIELDS = Coefficients.model_json_schema()["properties"]
_LEAST_OPTIONAL = 1e-4


class Sample(NamedTuple):
    gemms: Gemms
    time_ns: Floats

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Sample":
        return Sample(Gemms(*(side[rows] for side in self.gemms)), self.time_ns[rows])

    def at_most(self, rows: int) -> "Sample":
        return self.take(np.random.default_rng(0).permutation(len(self.time_ns))[:rows])


def fit_coefficients(sample: Sample, chip: Chip, types: Operands) -> Coefficients:
    """Try each start on a few rows, then finish the best on up to `_MAX_ROWS`."""
    launch_ns, least_launch_ns = _launch_ns(sample, chip, types)
    # Only 8-bit and 4-bit types have the coefficients that may be left at their defaults.
    names = [name for name in _FIELDS if types.wider_bytes < 2 or "default" not in _FIELDS[name]]
    typical = {name: _FIELDS[name]["typical"] for name in names} | {"launch_ns": launch_ns}
    least = dict.fromkeys(typical, _LEAST_OPTIONAL) | {"launch_ns": least_launch_ns}
    trial = _Problem(sample.at_most(_TRIAL_ROWS), chip, types, typical, least)
    best = min((trial.solve(_logs(typical | start)) for start in _STARTS), key=lambda s: s.cost)
    if len(sample.time_ns) > _TRIAL_ROWS:
        best = trial._replace(sample=sample.at_most(_MAX_ROWS)).solve(best.unknowns)
    return Coefficients(**dict(zip(typical, map(rounded, np.exp(best.unknowns)), strict=True)))


def _launch_ns(sample: Sample, chip: Chip, types: Operands) -> tuple[float, float]:
    """A first guess at the launch time, and the least that it may be.

    A GEMM with next to no work is nearly all launch. Left free, a fit can book that time to the
    tiles instead, and then calls the smallest GEMMs compute-bound.
    """
    quickest_ns = float(sample.time_ns.min())
    work_ns = ideal_times(sample.gemms, chip, types).total_ns
    if work_ns.min() < _NEGLIGIBLE_WORK * quickest_ns:
        return 0.9 * quickest_ns, _LEAST_LAUNCH * quickest_ns
    return min(0.9 * quickest_ns, _FIELDS["launch_ns"]["typical"]), 0


def _logs(values: dict[str, float]) -> Floats:
    """The values' logarithms, after each is clipped to just inside its field's range."""
    low, high = _ends(values, "minimum"), _ends(values, "maximum")
    inside: Floats = np.clip(list(values.values()), low * 1.001, high / 1.001)
    return np.log(inside)


def _ends(names: Iterable[str], end: str) -> Floats:
    return np.array([_FIELDS[name][end] for name in names])


class _Problem(NamedTuple):
    """The unknowns are the coefficients' logarithms, which puts them all on one scale."""

    sample: Sample
    chip: Chip
    types: Operands
    typical: dict[str, float]
    least: dict[str, float]

    def solve(self, start: Floats) -> Solution:
        return solve(
            self._log_errors,
            start,
            (_logs(self.least), np.log(_ends(self.typical, "maximum"))),
            jacobian=self._jacobian,
            typical=_logs(self.typical),
            pull=_PULL,
        )

    def _model(self, logs: Floats) -> KernelModel:
        values = dict(zip(self.typical, np.exp(logs), strict=True))
        return KernelModel(self.chip, self.types, Coefficients.model_construct(**values))

    def _log_errors(self, logs: Floats) -> Floats:
        return np.log(self._model(logs).times(self.sample.gemms).total_ns / self.sample.time_ns)

    def _jacobian(self, logs: Floats) -> Floats:
        """Finite differences, all at once. A nudge this small changes no row's kernel."""
        kernel = self._model(logs).quickest_kernel(self.sample.gemms)
        nudged = logs[:, None] + _NUDGE * np.eye(len(logs), len(logs) + 1, k=1)
        times = np.log(self._model(nudged[:, :, None]).times(self.sample.gemms, kernel).total_ns)
        return np.asarray((times[1:] - times[0]).T / _NUDGE)
