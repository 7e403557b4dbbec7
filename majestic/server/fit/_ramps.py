"""Ramps: the simple shapes with which a fit imitates an effect that the model lacks."""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats
from majestic.server.design import Design
from majestic.server.fit import FIGURES
from majestic.server.fit.drift import amounts_of

FIGURES_OF_PART = {
    "compute": ("rates",),
    "link": ("bandwidth_gbps",),
    "memory": ("memory_gbps",),
    "whole": (*FIGURES, "rates"),
}
"""The parts of the time that a ramp may slow, and the figures that set each one's speed."""
SPEEDS = {"compute": "rate_factor", "link": "bandwidth_gbps", "memory": "memory_gbps"}
"""The quantity in the server's equations that a ramp on each part divides."""

_MOST_KNOTS = 16
# Each half of a ramp must hold this many rows.
_FEWEST_ROWS = 4
# Real work is taken to be the rows whose MACs are above this percentile.
_REAL_WORK_PERCENTILE = 85


class Ramp(NamedTuple):
    """Level up to `start`, straight in the quantity's log as far as `end`, and level after it."""

    quantity: str
    part: str
    start: float
    end: float
    pivot: float
    """The height, from 0 to 1, at which it slows nothing: there the fit's own figures hold."""

    @property
    def unknown(self) -> str:
        """The name of its strength: the log of how much it slows the part from end to end."""
        return f"drift along {self.quantity}"

    def heights(self, design: Design) -> Floats:
        return heights_at(amounts_of(self.quantity, design), self.start, self.end) - self.pivot


def heights_at(amounts: Floats, start: float, end: float) -> Floats:
    return np.asarray(np.clip(np.log(amounts / start) / np.log(end / start), 0, 1))


def slowed_ns(design: Design, strengths: Mapping[Ramp, float]) -> Floats:
    """The times of any GEMMs, on a machine that has these ramps."""
    slowed, whole = design, np.ones(design.shape)
    for ramp, strength in strengths.items():
        ratio = np.exp(strength * ramp.heights(design))
        if ramp.part == "whole":
            whole *= ratio
        else:
            speed = SPEEDS[ramp.part]
            slowed = slowed.given(**{speed: getattr(slowed, speed) / ratio})
    return np.asarray(slowed.total_ns * whole)


def ramps_along(
    quantity: str, design: Design, free: Collection[str]
) -> Iterator[tuple[Ramp, Floats]]:
    """Every ramp that these rows could show, with its heights.

    The model goes without the ramp afterwards, so the pivot is put where real work lies, which is
    then timed best. A figure that is held cannot follow the pivot, and may be true at either end.
    """
    if quantity == "busy_share" and np.ptp(design.slots) == 0:
        return  # It is the same quantity as the busy MINDs.
    amounts = amounts_of(quantity, design)
    macs = design.count * design.m * design.k * design.n
    is_real_work = macs >= np.percentile(macs, _REAL_WORK_PERCENTILE)
    for start, end in combinations(_knots(amounts), 2):
        heights = heights_at(amounts, start, end)
        if min(np.sum(heights < 0.5), np.sum(heights > 0.5)) < _FEWEST_ROWS:
            continue
        at_real_work = float(np.percentile(heights[is_real_work], 50, method="higher"))
        for part, figures in FIGURES_OF_PART.items():
            pivots = [at_real_work] if set(figures) <= set(free) else [0.0, 1.0]
            for pivot in pivots:
                yield Ramp(quantity, part, start, end, pivot), heights - pivot


def _knots(amounts: Floats) -> list[float]:
    distinct = np.unique(amounts)
    places = np.linspace(0, len(distinct) - 1, _MOST_KNOTS).round().astype(int)
    return [float(distinct[place]) for place in np.unique(places)]
