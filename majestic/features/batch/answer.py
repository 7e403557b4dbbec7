"""What happens as M grows with K and N fixed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from majestic import gpu
from majestic.core.checks import Values
from majestic.core.search import last_count
from majestic.server.search import candidates
from majestic.server.setup import Setup, setup_of

MAX_BATCH = 65_536
FREE_MARGIN = 0.10
"""Batching counts as free while latency stays within this much of the fastest smaller batch's."""

_SMOOTH_BATCHES = np.unique(np.geomspace(1, MAX_BATCH, 129).round().astype(np.int64))

_MOST_CANDIDATES = 1_500_000
"""Under automatic tiling, the steps that would take the search past this are only sampled."""

Estimator = Callable[[Values], Any]
"""From batch sizes to a result, of the server's model or of the GPUs'."""


@dataclass(frozen=True, eq=False)
class Curve:
    """One machine's results over batch size."""

    estimate: Estimator
    points: Any
    """The result at the batches that were scanned, from one row up."""
    knee: int
    """The batch up to which every one is free."""

    def at(self, name: str, m: int) -> Values:
        """A result's attribute at batch `m`, which must be one of the curve's points."""
        return getattr(self.points, name)[np.searchsorted(self.points.m, m)]

    @property
    def pass_ends(self) -> Values:
        """Positions of the last batch size before each further pass."""
        return np.flatnonzero(np.diff(self.points.passes) > 0)


def _last_within(
    estimate: Estimator, scan: Values, held: Values, limit_ns: float, *, farthest: bool = False
) -> int:
    return last_count(
        lambda m: estimate(m).total_ns <= limit_ns, scan, farthest=farthest, held=held
    )


def _scanned(estimate: Estimator, batches: Values) -> Curve:
    points = estimate(batches)
    # Time can fall with M, so one row's is not always the least.
    free_ns = np.minimum.accumulate(points.total_ns) * (1 + FREE_MARGIN)
    is_free = points.total_ns <= free_ns
    return Curve(
        estimate, points, _last_within(estimate, points.m, is_free, free_ns[is_free.argmin()])
    )


def curve(setup: Setup, **changes: object) -> Curve:
    return _curve(setup_of(setup, m=1, **changes))


@lru_cache(maxsize=64)
def _curve(setup: Setup) -> Curve:
    """At both ends of every tile step, so that a line through them draws each step exactly."""
    step = setup.tile_step if setup.auto_tiling else setup.tile_m
    edges = np.arange(step, MAX_BATCH, step)
    if setup.auto_tiling:
        edges = edges[: _MOST_CANDIDATES // (2 * candidates(setup.design(m=MAX_BATCH)).per_point)]
    # Within a step of the tile the time never falls, so the steps' ends are all that a scan needs.
    line = _scanned(lambda m: setup.estimate(m=m), np.union1d(_SMOOTH_BATCHES, [edges, edges + 1]))
    if np.isin(around := [line.knee, min(line.knee + 1, MAX_BATCH)], line.points.m).all():
        return line
    return replace(line, points=line.estimate(np.union1d(line.points.m, around)))


@lru_cache(maxsize=64)
def gpu_curve(
    chip: gpu.Chip, basis: str, types: tuple[str, str], k: int, n: int, count: int
) -> Curve:
    def estimate(m: Values) -> gpu.Estimate:
        return gpu.estimate(m, k, n, chip, types[0], basis, count=count, type_b=types[1])

    return _scanned(estimate, _SMOOTH_BATCHES)


@lru_cache(maxsize=64)
def within_budget(line: Curve, budget_ns: float) -> int:
    """The largest batch within the budget, or 0. Smaller ones may miss it: time can fall with M."""
    held = line.points.total_ns <= budget_ns
    return _last_within(line.estimate, line.points.m, held, budget_ns, farthest=True)
