"""Measured rows as a least-squares problem: the figures that suit them best under one reading."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from operator import add
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.core.dtypes import TYPES
from majestic.core.fitting import Mask, rounded, solve
from majestic.core.settings import limits_of
from majestic.server.design import Design
from majestic.server.fit import BANDWIDTHS, FIGURES
from majestic.server.hardware import HARDWARE_SETTINGS, minds_per_scope
from majestic.server.inputs import INPUT_SETTINGS
from majestic.server.rates import STAND_IN, curve

T_DEGREES = 6
"""The degrees of freedom of Student's t for the errors. Its heavy tails tolerate outliers."""
LINK, MEMORY = range(len(BANDWIDTHS))
SPEEDS, COSTS = slice(len(BANDWIDTHS)), slice(len(BANDWIDTHS), len(FIGURES))
RATES = slice(len(FIGURES), None)

_HALF_OCTAVES = [step * 2**power for power in range(4, 14) for step in (2, 3)]
_KNOTS = np.array([1, 2, 4, 8, 16, *_HALF_OCTAVES, 2**15, 2**16, 2**18, 2**22, 2**30], dtype=float)
_ALWAYS_COVERED = (64, 8192)
# The prior on log(rate / stand-in's rate): its usual change from one knot of K to the next.
_SLOPE, _BEND, _BETWEEN_TYPES = 0.06, 0.04, 0.015
# The prior on that log's mean. It is weak, so it matters only where no row has a say.
_LEVEL = 1.5
# The prior on the rows' scatter, and its weight as a number of rows.
_USUAL_SCATTER, _USUAL_ROWS = 0.03, 2
_RATE_RANGE = (2e-3, 5e8)
_WEAK_PULL, _NUDGE = 0.05, 1e-6
# Quantities that depend on no fitted figure, and so are computed once for each reading.
_PRECOMPUTED = (
    *("span", "depth", "chunks", "rest", "rows", "cols", "passes", "slices", "c_bytes"),
    *("tile_bytes", "link_tasks", "full_link_tasks", "last_link_tasks", "memory_bytes"),
)

Reading = Mapping[str, Any]


class Trial(NamedTuple):
    reading: Reading
    unknowns: Floats
    """Two log bandwidths, two fixed costs over the shortest time, then each type's log rates."""
    loss: float = 0.0
    """The negative log of its likelihood."""

    def moved(self, position: int | slice, value: float | Floats) -> "Trial":
        unknowns = self.unknowns.copy()
        unknowns[position] = value
        return self._replace(unknowns=unknowns)


class Problem:
    def __init__(self, design: Design, measured_ns: Floats, held: Collection[str]) -> None:
        """`design` has each row's inputs. The figures named in `held` keep its values."""
        self.design, self.measured_ns, self.scatter = design, measured_ns, _USUAL_SCATTER
        self.shortest_ns, self.residual_degrees = float(measured_ns.min()), float(len(measured_ns))
        commonest = np.argsort(-np.bincount(design.compute_type), kind="stable")
        self.types = [t for t in commonest if t in design.compute_type and "rates" not in held]
        low, high = _ALWAYS_COVERED
        first = np.searchsorted(_KNOTS, min(low, design.depth.min()), side="right") - 1
        self.knots = _KNOTS[first : np.searchsorted(_KNOTS, max(high, design.depth.max())) + 1]
        usual = [TYPES[t] if TYPES[t] in STAND_IN.types else "BF16" for t in self.types]
        curves = [np.log(np.interp(self.knots, *curve(STAND_IN, dtype))) for dtype in usual]
        fixed_costs = np.array([design.launch_ns, design.pass_ns]) / self.shortest_ns
        link, cost = (limits_of(HARDWARE_SETTINGS[x]) for x in ("bandwidth_gbps", "launch_ns"))
        speeds = np.log([design.bandwidth_gbps, min(design.memory_gbps, link.high / 2)])
        self.before = np.r_[speeds, fixed_costs, np.ravel(curves)]
        self.free = np.ones(len(self.before), dtype=bool)
        self.free[: len(FIGURES)] = [name not in held for name in FIGURES]
        costs = [(0, min(2, cost.high / 2 / self.shortest_ns))] * 2
        rates = [np.log(_RATE_RANGE)] * len(self.before[RATES])
        bandwidths = [np.log([2 * link.low, link.high / 2])] * 2
        self.low, self.high = np.array([*bandwidths, *costs, *rates]).T
        self._look_ups = {"chunk_rate": self._weights("depth"), "rest_rate": self._weights("rest")}
        self._smoothness, self._curve_scales = self._smoothing(), np.ones(len(self.types))
        self._roughness = self._scaled_penalties()
        self._designs: dict[tuple[Any, ...], Design] = {}

    def _weights(self, length: str) -> Floats:
        """The matrix that interpolates the rates at the knots, to give each row's rate."""
        k = getattr(self.design, length)
        weights = np.array([np.interp(k, self.knots, one) for one in np.eye(len(self.knots))])
        by_type = [weights * (self.design.compute_type == dtype) for dtype in self.types]
        return np.reshape(by_type, (-1, len(k))).T

    def _smoothing(self) -> list[Floats]:
        """Penalty rows by type: the first type's curve should be smooth, and the others like it."""
        knots, types = np.eye(len(self.knots)), np.eye(len(self.types))
        slopes, bends = np.diff(knots, axis=0), np.diff(knots, 2, axis=0)
        first = [np.kron(one, np.vstack([slopes / _SLOPE, bends / _BEND])) for one in types[:1]]
        others = [np.kron(one - types[0], slopes / _BETWEEN_TYPES) for one in types[1:]]
        return [np.pad(rows, [(0, 0), (len(FIGURES), 0)]) for rows in first + others]

    def _scaled_penalties(self) -> Floats:
        scaled = map(np.divide, self._smoothness, self._curve_scales)
        levels = np.kron(np.eye(len(self.types)), np.ones(len(self.knots)) / len(self.knots))
        return np.vstack([np.pad(levels / _LEVEL, [(0, 0), (len(FIGURES), 0)]), *scaled])

    def figures(self, unknowns: Floats) -> list[float]:
        """In their own units. A cost under a thousandth of the shortest time becomes 0."""
        costs_ns = np.where(unknowns[COSTS] < 1e-3, 0, unknowns[COSTS]) * self.shortest_ns
        return list(
            map(rounded, np.r_[np.exp(unknowns[SPEEDS]), costs_ns, np.exp(unknowns[RATES])])
        )

    def inputs(self, trial: Trial) -> dict[str, Any]:
        """For `estimate`. A figure that has not moved keeps its exact value."""
        figures = self.figures(trial.unknowns)
        curves = np.reshape(figures[RATES], (-1, len(self.knots)))
        columns: dict[str, Any] = {
            TYPES[dtype].lower(): np.c_[self.knots, rates]
            for dtype, rates in zip(self.types, curves, strict=True)
        }
        moved = trial.unknowns != self.before
        fitted: dict[str, Any] = {x: figures[i] for i, x in enumerate(FIGURES) if moved[i]}
        memory_gbps = fitted.pop("memory_gbps", float(self.design.memory_gbps))
        rates = replace(self.design.rates, **columns)
        hardware = replace(self.design.hardware, **fitted, rates=rates)
        return {"hardware": hardware, **trial.reading, "memory_gbps": memory_gbps}

    def _design_under(self, reading: Reading) -> Design:
        if (key := tuple(reading.values())) in self._designs:
            return self._designs[key]
        values = {name: INPUT_SETTINGS[name].to_array(name, v) for name, v in reading.items()}
        sharers = minds_per_scope(self.design.hardware)[int(values["bandwidth_scope"])]
        d = self.design.given(**values, minds_per_link=sharers)
        return self._designs.setdefault(key, d.given(**{x: getattr(d, x) for x in _PRECOMPUTED}))

    def timed(self, trial: Trial, nudges: Any = (0,) * 6) -> Design:
        link, memory, launch, each_pass = map(add, trial.unknowns[: len(FIGURES)], nudges)
        rates = np.exp(trial.unknowns[RATES])
        looked_up = {
            name: (weights @ rates) * (1 + nudge)
            for (name, weights), nudge in zip(self._look_ups.items(), nudges[RATES], strict=True)
            if self.types
        }
        return self._design_under(trial.reading).given(
            bandwidth_gbps=np.exp(link),
            memory_gbps=np.exp(memory),
            launch_ns=launch * self.shortest_ns,
            pass_ns=each_pass * self.shortest_ns,
            **looked_up,
        )

    def signature(self, reading: Reading) -> bytes:
        """Equal for readings that these rows cannot tell apart, so that only one is fitted."""
        d = self._design_under(reading)
        terms = np.r_[d.rows * d.cols, d.link_ns, d.reduce_ns, d.overlap]
        return bytes(terms.astype(np.float32))

    def errors(self, trial: Trial) -> Floats:
        """Log(predicted / measured) by row."""
        return np.asarray(np.log(self.timed(trial).total_ns / self.measured_ns))

    def scored(self, trial: Trial) -> Trial:
        bends = self._roughness @ (trial.unknowns - self.before)
        squares = np.r_[self.errors(trial) / self.scatter, bends] ** 2
        return trial._replace(loss=float((T_DEGREES + 1) / 2 * np.log1p(squares / T_DEGREES).sum()))

    def _slopes(self, trial: Trial) -> Floats:
        """The Jacobian, from one evaluation that nudges four figures and two looked-up rates."""
        log_ns = np.log(self.timed(trial, _NUDGE * np.eye(6, 7, 1)[..., None]).total_ns)
        slopes, rates = (log_ns[1:] - log_ns[0]) / _NUDGE, np.exp(trial.unknowns[RATES])
        by_rate = np.zeros((len(self.measured_ns), len(rates)))
        for weights, slope in zip(self._look_ups.values(), slopes[RATES], strict=True):
            by_rate += weights * rates * (slope / np.maximum(weights @ rates, 1e-9))[:, None]
        return np.hstack([slopes[: len(FIGURES)].T, by_rate])

    def start(self, reading: Reading) -> Trial:
        """A first guess with compute and transfer both near the measured time, so both show."""
        d, unknowns = self.timed(Trial(reading, self.before)), self.before.copy()
        unknowns[LINK] += np.log(np.percentile(d.link_ns / self.measured_ns, 85))
        unknowns[MEMORY] += np.log(np.percentile(d.memory_ns / self.measured_ns, 98) + 1e-12)
        unknowns[COSTS] = 0.1
        shares = np.log(d.compute_ns / self.measured_ns)
        levels = [np.percentile(shares[self.design.compute_type == t], 85) for t in self.types]
        unknowns[RATES] += np.repeat(levels, len(self.knots))
        return Trial(reading, np.where(self.free, unknowns, self.before))

    def solved(
        self, start: Trial, pinned: Collection[int] = (), rows: Mask | None = None, steps: int = 30
    ) -> Trial:
        """The best fit near `start`, with the unknowns in `pinned` left as they are."""
        trial, free = start._replace(unknowns=start.unknowns.copy()), self.free.copy()
        free[list(pinned)] = False
        used = slice(None) if rows is None else rows
        roughness, knee = self.scatter * self._roughness, self.scatter * T_DEGREES**0.5

        def errors(values: Floats) -> Floats:
            trial.unknowns[free] = values
            bends = roughness @ (trial.unknowns - self.before)
            return np.concatenate([self.errors(trial)[used], bends])

        def jacobian(values: Floats) -> Floats:
            trial.unknowns[free] = values
            return np.vstack([self._slopes(trial)[used], roughness])[:, free]

        if free.any():
            low, high = self.low[free], self.high[free]
            inset = 1e-4 * (high - low)  # The solver is slow to leave a bound.
            values = np.clip(trial.unknowns[free], low + inset, high - inset)
            options: dict[str, Any] = {"jacobian": jacobian, "pull": _WEAK_PULL * self.scatter}
            options |= {"scatter": knee, "loss": "cauchy", "max_steps": steps}
            trial.unknowns[free] = solve(errors, values, (low, high), **options).unknowns
        return self.scored(trial)

    def covariance(self, trial: Trial) -> Floats:
        """Of the unknowns. Outliers, and real dips in the rates, get little weight."""
        bends = self._roughness @ (trial.unknowns - self.before)
        squares = np.r_[self.errors(trial) / self.scatter, bends] ** 2
        slopes = np.vstack([self._slopes(trial) / self.scatter, self._roughness]) * self.free
        curvature = slopes.T * _t_weights(squares) @ slopes + _WEAK_PULL**2 * np.eye(len(self.free))
        return np.asarray(np.linalg.inv(curvature) * self.free)

    def rescale(self, trial: Trial) -> None:
        """Learn the scatter, and how smooth each curve is, from this fit: MacKay's updates."""
        covariance, squares = self.covariance(trial), self.errors(trial) ** 2

        def fixed_by(slopes: Floats, squares: Floats) -> float:
            """The effective number of unknowns that these rows determine."""
            return float(_t_weights(squares) @ np.sum(slopes @ covariance * slopes, axis=1))

        fitted_degrees = fixed_by(self._slopes(trial) / self.scatter, squares / self.scatter**2)
        self.residual_degrees = max(len(squares) - fitted_degrees, 0) + _USUAL_ROWS
        variance = max(2.2 * np.median(squares), 1e-6)
        for _ in range(20):
            weighed = float(_t_weights(squares / variance) @ squares)
            variance = (weighed + _USUAL_ROWS * _USUAL_SCATTER**2) / self.residual_degrees
        self.scatter = float(np.sqrt(variance))
        for i, rows in enumerate(self._smoothness):
            scaled = rows / self._curve_scales[i]
            bends = (scaled @ (trial.unknowns - self.before)) ** 2
            shown = max(len(self.knots) - 1 - fixed_by(scaled, bends), 0)
            weighed = float(_t_weights(bends) @ bends) * self._curve_scales[i] ** 2
            self._curve_scales[i] = np.sqrt((weighed + 1) / (shown + 1))
        self._roughness = self._scaled_penalties()


def _t_weights(squares: Floats) -> Floats:
    """The weights that Student's t gives to errors, from their squares in units of the scatter."""
    return (T_DEGREES + 1) / (T_DEGREES + squares)
