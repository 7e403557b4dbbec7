"""The nearest value of each smooth figure at which another part of the time is the longest."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from majestic.core.checks import Floats, Values
from majestic.core.search import edge
from majestic.core.settings import limits_of
from majestic.core.units import at_least, at_most
from majestic.kit.analysis.subject import Subject
from majestic.server.assumptions import INPUTS_AND_FIGURES
from majestic.server.search import WorkLimitError, work_limit
from majestic.server.setup import FIXED_COSTS

_SMOOTH = ("rate_scale", "clock_ghz", "bandwidth_gbps", "memory_gbps", *FIXED_COSTS)
_LEAST = 1e-3
"""Stands in for zero, which a scan by ratios cannot reach."""
_PROBES = 10
_MOST_TILINGS = 20_000_000


class Flip(NamedTuple):
    name: str
    value: float
    bottleneck: str


class _Ray(NamedTuple):
    """One figure, moved from today's value towards one of its limits."""

    name: str
    start: float
    limit: float

    def rounded_outward(self, value: float) -> float:
        if self.limit > self.start:
            return min(at_least(value), self.limit)
        return max(at_most(value), self.limit)


@lru_cache(maxsize=64)
def flips(subject: Subject) -> list[Flip] | None:
    """Nearest first. None where finding them is too much work.

    Values have three figures, and are checked as they are given.
    """
    try:
        with work_limit(_MOST_TILINGS):
            found = _flips_along(subject, _rays(subject))
    except WorkLimitError:
        return None
    nearest: dict[str, Flip] = {}
    for _, flip in sorted(found):
        nearest.setdefault(flip.name, flip)
    return list(nearest.values())


def _rays(subject: Subject) -> list[_Ray]:
    rays = []
    for name in _SMOOTH:
        limits = limits_of(INPUTS_AND_FIGURES[name])
        low, high = max(limits.low, _LEAST), limits.high
        # An unlimited figure starts from the top of its range, and a cost of zero from the bottom.
        start = min(max(subject.setup.in_force(name), low), high)
        rays += [_Ray(name, start, limit) for limit in (low, high) if limit != start]
    return rays


def _flips_along(subject: Subject, rays: Sequence[_Ray]) -> list[tuple[float, Flip]]:
    """Each with its distance from today's value."""
    today = subject.now.bottleneck
    scan = np.array([np.geomspace(ray.start, ray.limit, _PROBES) for ray in rays])
    held = _bottlenecks(subject, rays, scan) == today
    does_flip = ~held.all(axis=1)
    rays = [ray for ray, flipped in zip(rays, does_flip, strict=True) if flipped]
    if not rays:
        return []

    def holds(values: Values) -> Values:
        return _bottlenecks(subject, rays, values) == today

    brackets = edge(holds, scan[does_flip], probes=_PROBES // 2, held=held[does_flip])
    # Once it is rounded outward, even a bracket's near end may lie past the flip.
    ends = [
        [ray.rounded_outward(near), ray.rounded_outward(far)]
        for ray, near, far in zip(rays, brackets.inside, brackets.outside, strict=True)
    ]
    found = []
    for ray, values, verdicts in zip(
        rays, ends, _bottlenecks(subject, rays, np.array(ends)), strict=True
    ):
        for value, verdict in zip(values, verdicts, strict=True):
            if verdict != today:
                distance = abs(math.log(value / ray.start))
                found.append((distance, Flip(ray.name, value, str(verdict))))
    return found


def _bottlenecks(subject: Subject, rays: Sequence[_Ray], values: Floats) -> Values:
    """`values` has a row for each ray, of values for that ray's figure."""
    figures = {ray.name: np.full(values.shape, subject.setup.in_force(ray.name)) for ray in rays}
    for row, ray in enumerate(rays):
        low, high = sorted((ray.start, ray.limit))
        figures[ray.name][row] = np.clip(values[row], low, high)
    return subject.under(retile=None, **figures).bottleneck
