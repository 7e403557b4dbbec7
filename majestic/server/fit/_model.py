"""The measured rows' times as a function of a fit's unknowns, and the slopes of that function."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from majestic.core.checks import Floats
from majestic.core.dtypes import TYPES
from majestic.core.fitting import rounded
from majestic.core.settings import limits_of
from majestic.server.design import Design
from majestic.server.fit import BANDWIDTHS, COSTS, FIGURES
from majestic.server.fit._curves import RateCurves
from majestic.server.fit._ramps import SPEEDS, Ramp
from majestic.server.fit._unknowns import Assumptions, Trial, Unknowns
from majestic.server.hardware import HARDWARE_SETTINGS, minds_per_scope
from majestic.server.inputs import INPUT_SETTINGS

_LEAST_RATE, _MOST_RATE = 2e-3, 5e8
# A cost's bounds, as a share of the shortest time. Below the first it is reported as 0.
_NEGLIGIBLE_COST, _MOST_COST = 1e-3, 2.0
_MOST_SLOWDOWN = 10
_NUDGE = 1e-6
# Quantities that depend on no unknown, and so are computed once for each set of assumptions.
_PRECOMPUTED = (
    "span",
    "depth",
    "chunks",
    "rest",
    "rows",
    "cols",
    "passes",
    "slices",
    "c_bytes",
    "tile_bytes",
    "link_tasks",
    "full_link_tasks",
    "last_link_tasks",
    "memory_bytes",
)


class RowModel:
    def __init__(self, design: Design, measured_ns: Floats, held: Collection[str]) -> None:
        """`design` has each row's inputs. The figures named in `held` keep its values."""
        self.design = design
        self.measured_ns = measured_ns
        self.shortest_ns = float(measured_ns.min())
        self.curves = RateCurves(design, [] if "rates" in held else _commonest_types(design))
        self.free = tuple(name for name in (*FIGURES, "rates") if name not in held)
        self.low, self.high = self._bounds()
        self.before: Unknowns = {
            "bandwidth_gbps": float(np.log(design.bandwidth_gbps)),
            "memory_gbps": min(float(np.log(design.memory_gbps)), self.high["memory_gbps"]),
            "launch_ns": float(design.launch_ns) / self.shortest_ns,
            "pass_ns": float(design.pass_ns) / self.shortest_ns,
            "rates": np.log(self.curves.stand_in),
        }
        """The scenario's figures, with the stand-in's rates."""
        self.ramps: dict[Ramp, Floats] = {}
        """Effects that the server's equations lack, with their height at each row."""
        self._designs: dict[tuple[Any, ...], Design] = {}

    def with_ramp(self, ramp: Ramp) -> "RowModel":
        """A copy with one more unknown: the ramp's strength."""
        other = copy(self)
        other.ramps = self.ramps | {ramp: ramp.heights(self.design)}
        other.free = (*self.free, ramp.unknown)
        other.low = self.low | {ramp.unknown: -np.log(_MOST_SLOWDOWN)}
        other.high = self.high | {ramp.unknown: np.log(_MOST_SLOWDOWN)}
        return other

    def _bounds(self) -> tuple[Unknowns, Unknowns]:
        """Well inside each setting's own limits, so that a result is always a valid input."""
        bandwidth = limits_of(HARDWARE_SETTINGS["bandwidth_gbps"])
        cost = limits_of(HARDWARE_SETTINGS["launch_ns"])
        low: Unknowns = {"rates": np.full_like(self.curves.stand_in, np.log(_LEAST_RATE))}
        high: Unknowns = {"rates": np.full_like(self.curves.stand_in, np.log(_MOST_RATE))}
        for name in BANDWIDTHS:
            low[name] = float(np.log(2 * bandwidth.low))
            high[name] = float(np.log(bandwidth.high / 2))
        for name in COSTS:
            low[name] = 0.0
            high[name] = min(_MOST_COST, cost.high / 2 / self.shortest_ns)
        return low, high

    def first_guess(self, assumptions: Assumptions) -> Trial:
        """With compute and transfer both near the measured time, so that both have a slope."""
        before = Trial(assumptions, self.before)
        timed = self.timed(before)
        link_share = np.percentile(timed.link_ns / self.measured_ns, 85)
        memory_share = np.percentile(timed.memory_ns / self.measured_ns, 98) + 1e-12
        compute_shares = np.log(timed.compute_ns / self.measured_ns)
        levels = [
            np.percentile(compute_shares[self.design.compute_type == dtype], 85)
            for dtype in self.curves.types
        ]
        guess = {
            "bandwidth_gbps": self.before["bandwidth_gbps"] + np.log(link_share),
            "memory_gbps": self.before["memory_gbps"] + np.log(memory_share),
            "launch_ns": 0.1,
            "pass_ns": 0.1,
            "rates": self.before["rates"] + np.repeat(levels, len(self.curves.knots)),
        }
        return before.moved(**{name: guess[name] for name in self.free})

    def design_under(self, assumptions: Assumptions) -> Design:
        key = tuple(assumptions.values())
        if key not in self._designs:
            inputs = {x: INPUT_SETTINGS[x].to_array(x, value) for x, value in assumptions.items()}
            sharers = minds_per_scope(self.design.hardware)[int(inputs["bandwidth_scope"])]
            design = self.design.given(**inputs, minds_per_link=sharers)
            self._designs[key] = design.given(**{x: getattr(design, x) for x in _PRECOMPUTED})
        return self._designs[key]

    def _slowdown(self, part: str, unknowns: Unknowns) -> Any:
        """The log of how much the ramps slow that part of each row's time."""
        ramps = (ramp for ramp in self.ramps if ramp.part == part)
        return sum(unknowns[ramp.unknown] * self.ramps[ramp] for ramp in ramps)

    def _overrides(self, unknowns: Unknowns) -> dict[str, Any]:
        """The unknowns as quantities of the server's equations."""
        overrides = {name: np.exp(unknowns[name]) for name in BANDWIDTHS}
        overrides["rate_factor"] = self.design.rate_factor
        for part, speed in SPEEDS.items():
            overrides[speed] = overrides[speed] / np.exp(self._slowdown(part, unknowns))
        overrides |= {name: unknowns[name] * self.shortest_ns for name in COSTS}
        if self.curves.types:
            rates = np.exp(unknowns["rates"])
            overrides |= {name: matrix @ rates for name, matrix in self.curves.look_ups.items()}
        return overrides

    def timed(self, trial: Trial) -> Design:
        """With every ramp but those on the whole time, which `errors` adds."""
        return self.design_under(trial.assumptions).given(**self._overrides(trial.unknowns))

    def errors(self, trial: Trial) -> Floats:
        """Log(predicted / measured) by row."""
        errors = np.log(self.timed(trial).total_ns / self.measured_ns)
        return np.asarray(errors + self._slowdown("whole", trial.unknowns))

    def effect_of(self, ramp: Ramp, trial: Trial) -> Floats:
        """The log of how much longer each row takes for that ramp."""
        return self.errors(trial) - self.errors(trial.moved(**{ramp.unknown: 0.0}))

    def shares(self, trial: Trial) -> dict[str, Floats]:
        """For each part of the time, how much of a small slowdown in it would show in each row."""
        return _shares(self._slopes_by_quantity(trial))

    def _slopes_by_quantity(self, trial: Trial) -> dict[str, Floats]:
        """Of each row's error, against the log of each override, or against a cost's unknown."""
        overrides = self._overrides(trial.unknowns)
        # A cost may be 0, so its step is a share of the shortest time and not of itself.
        steps = {
            name: _NUDGE * (self.shortest_ns if name in COSTS else value)
            for name, value in overrides.items()
        }
        # One evaluation serves for all: each line of a first axis nudges one quantity, or none.
        lines = ["none", *overrides]
        is_nudged = {name: np.array([[line == name] for line in lines]) for name in overrides}
        nudged = {name: overrides[name] + is_nudged[name] * steps[name] for name in overrides}
        total_ns = self.design_under(trial.assumptions).given(**nudged).total_ns
        log_ns = dict(zip(lines, np.log(total_ns), strict=True))
        return {name: (log_ns[name] - log_ns["none"]) / _NUDGE for name in overrides}

    def slopes(self, trial: Trial) -> dict[str, Floats]:
        """Of each row's error, by unknown. That of the rates has a column for each rate."""
        by_quantity = self._slopes_by_quantity(trial)
        slopes = {name: by_quantity[name] for name in FIGURES}
        shares = _shares(by_quantity)
        for ramp, heights in self.ramps.items():
            slopes[ramp.unknown] = shares[ramp.part] * heights

        # A row's looked-up rate is a blend of two knots', which share its slope in proportion.
        rates = np.exp(trial.unknowns["rates"])
        slopes["rates"] = np.zeros((len(self.measured_ns), len(rates)))
        if self.curves.types:
            for name, matrix in self.curves.look_ups.items():
                blend = matrix * rates / np.maximum(matrix @ rates, 1e-9)[:, None]
                slopes["rates"] += blend * by_quantity[name][:, None]
        return slopes

    def figures(self, unknowns: Unknowns) -> dict[str, Any]:
        """The unknowns in their own units, rounded."""
        figures: dict[str, Any] = {name: rounded(np.exp(unknowns[name])) for name in BANDWIDTHS}
        for name in COSTS:
            is_negligible = unknowns[name] < _NEGLIGIBLE_COST
            figures[name] = 0.0 if is_negligible else rounded(unknowns[name] * self.shortest_ns)
        figures["rates"] = np.array([rounded(rate) for rate in np.exp(unknowns["rates"])])
        return figures

    def inputs(self, trial: Trial) -> dict[str, Any]:
        """For `estimate`. A figure that has not moved keeps its exact value."""
        figures = self.figures(trial.unknowns)
        moved = {x: figures[x] for x in FIGURES if trial.unknowns[x] != self.before[x]}
        memory_gbps = moved.pop("memory_gbps", float(self.design.memory_gbps))
        columns: dict[str, Any] = {
            TYPES[dtype].lower(): np.column_stack([self.curves.knots, rates])
            for dtype, rates in self.curves.by_type(figures["rates"]).items()
        }
        rates = replace(self.design.rates, **columns)
        hardware = replace(self.design.hardware, **moved, rates=rates)
        return {"hardware": hardware, **trial.assumptions, "memory_gbps": memory_gbps}


def _shares(slopes: dict[str, Floats]) -> dict[str, Floats]:
    shares = {part: -slopes[speed] for part, speed in SPEEDS.items()}
    return shares | {"whole": np.ones_like(shares["compute"])}


def _commonest_types(design: Design) -> list[int]:
    counts = np.bincount(design.compute_type)
    return [int(dtype) for dtype in np.argsort(-counts, kind="stable") if counts[dtype]]
