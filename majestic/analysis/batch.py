"""What happens as M grows with K and N fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from majestic._checks import MAX_DIMENSION, Values
from majestic.analysis._bisect import largest_where
from majestic.scenario.setup import Setup, setup_of
from majestic.server import Estimate
from majestic.server.search import candidates

MAX_BATCH = 65_536
FREE_MARGIN = 0.10
"""Batching counts as free while latency stays within this much of a single row's."""

SMOOTH_BATCHES = np.unique(np.geomspace(1, MAX_BATCH, 129).round().astype(np.int64))

_MOST_CANDIDATES = 1_500_000
"""Under automatic tiling, the steps that would take the search past this are only sampled."""

Latency = Callable[[Values], Values]


def largest_batch(latency_ns: Latency, budget_ns: float) -> int:
    """0 if even one row takes longer. Latency never falls as the batch grows."""
    return largest_where(lambda m: latency_ns(m) <= budget_ns, MAX_BATCH, probes=48)


def knee(latency_ns: Latency) -> int:
    return largest_batch(latency_ns, latency_ns(1) * (1 + FREE_MARGIN))


@dataclass(frozen=True)
class Curve:
    setup: Setup
    points: Estimate
    """At both ends of every tile step, so that a line through them draws each step exactly."""
    knee: int

    def at(self, name: str, m: int) -> Values:
        """A result's attribute at one row, the knee, or the batch after it."""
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
    last_free = knee(lambda m: setup.estimate(m=m).total_ns)
    batches = np.unique(
        np.r_[SMOOTH_BATCHES, edges, edges + 1, last_free, min(last_free + 1, MAX_BATCH)]
    )
    return Curve(setup, setup.estimate(m=batches), last_free)


@lru_cache(maxsize=256)
def _within(setup: Setup, budget_ns: float) -> int:
    return largest_batch(lambda m: setup.estimate(m=m).total_ns, budget_ns)


def within_budget(line: Curve, budget_ns: float) -> int:
    return _within(line.setup, budget_ns)


class Crossings(NamedTuple):
    """The least size at which an intensity reaches the ridge; None where it never does."""

    ideal_m: int | None
    tiled_m: int | None
    cube: int | None
    """M = K = N, at the ideal intensity."""


def crossings(setup: Setup) -> Crossings:
    return _crossings(setup_of(setup, m=1, count=1, **setup.tiling._replace(tile_k=None).changes))


@lru_cache(maxsize=64)
def _crossings(setup: Setup) -> Crossings:
    def first(intensity: Callable[[Values], Values], high: int) -> int | None:
        below = largest_where(lambda size: intensity(size) < setup.result.ridge, high)
        return None if below == high else below + 1

    return Crossings(
        ideal_m=first(lambda m: setup.estimate(m=m).ideal_intensity, MAX_DIMENSION),
        # Tiled intensity peaks at one full tile, and repeats from there.
        tiled_m=first(lambda m: setup.estimate(m=m).tiled_intensity, setup.tile_m),
        cube=first(lambda s: setup.estimate(m=s, k=s, n=s).ideal_intensity, MAX_DIMENSION),
    )
