"""What happens as M grows with K and N fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from majestic.core.checks import Values
from majestic.core.search import last_count
from majestic.server import Estimate
from majestic.server.search import candidates
from majestic.server.setup import Setup, setup_of

MAX_BATCH = 65_536
FREE_MARGIN = 0.10
"""Batching counts as free while latency stays within this much of a single row's."""

SMOOTH_BATCHES = np.unique(np.geomspace(1, MAX_BATCH, 129).round().astype(np.int64))

_MOST_CANDIDATES = 1_500_000
"""Under automatic tiling, the steps that would take the search past this are only sampled."""

Latency = Callable[[Values], Values]


def largest_batch(latency_ns: Latency, budget_ns: float, scan: Values, scan_ns: Values) -> int:
    """The largest batch within the budget, or 0. Smaller ones may miss it: time can fall with M."""
    meets = scan_ns <= budget_ns
    return last_count(lambda m: latency_ns(m) <= budget_ns, scan, farthest=True, held=meets)


def knee(latency_ns: Latency, scan: Values, scan_ns: Values) -> int:
    """The batch up to which every one is free. The scan starts at one row."""
    allowed_ns = scan_ns[0] * (1 + FREE_MARGIN)
    is_free = scan_ns <= allowed_ns
    return last_count(lambda m: latency_ns(m) <= allowed_ns, scan, farthest=False, held=is_free)


@dataclass(frozen=True)
class Curve:
    setup: Setup
    points: Estimate
    """At both ends of every tile step, so that a line through them draws each step exactly."""
    knee: int

    def at(self, name: str, m: int) -> Values:
        """A result's attribute at batch `m`, which must be one of the curve's points."""
        return getattr(self.points, name)[np.searchsorted(self.points.m, m)]

    @property
    def pass_ends(self) -> Values:
        """Positions of the last batch size before each further pass."""
        return np.flatnonzero(np.diff(self.points.passes) > 0)


def curve(setup: Setup, **changes: object) -> Curve:
    return _curve(setup_of(setup, m=1, **changes))


@lru_cache(maxsize=64)
def _curve(setup: Setup) -> Curve:
    step = setup.tile_step if setup.auto_tiling else setup.tile_m
    edges = np.arange(step, MAX_BATCH, step)
    if setup.auto_tiling:
        edges = edges[: _MOST_CANDIDATES // (2 * candidates(setup.design(m=MAX_BATCH)).per_point)]
    # Within a step of the tile the time never falls, so the steps' ends are all that a scan needs.
    points = setup.estimate(m=np.unique(np.r_[SMOOTH_BATCHES, edges, edges + 1]))
    last_free = knee(lambda m: setup.estimate(m=m).total_ns, points.m, points.total_ns)
    if not np.isin(around := [last_free, min(last_free + 1, MAX_BATCH)], points.m).all():
        points = setup.estimate(m=np.union1d(points.m, around))
    return Curve(setup, points, last_free)


@lru_cache(maxsize=256)
def _within_budget(setup: Setup, budget_ns: float) -> int:
    points = _curve(setup).points
    return largest_batch(
        lambda m: setup.estimate(m=m).total_ns, budget_ns, points.m, points.total_ns
    )


def within_budget(line: Curve, budget_ns: float) -> int:
    return _within_budget(line.setup, budget_ns)
