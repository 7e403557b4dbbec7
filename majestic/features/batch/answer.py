"""What happens as M grows with K and N fixed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import MAX_DIMENSION, Values
from majestic.core.lazy import cached_property
from majestic.core.units import GIB
from majestic.kit.analysis.subject import gemm_of
from majestic.server.inputs import MAX_SPLIT
from majestic.server.search import candidates
from majestic.server.setup import Setup, setup_of
from majestic.workload import Gemm
from majestic.workload.evaluation import evaluate
from majestic.workload.on_gpu import GpuMachine
from majestic.workload.work import Work

MAX_BATCH = 65_536
"""A curve ends here, unless a budget allows more."""
FREE_MARGIN = 0.10
"""Batching counts as free while latency stays within this much of the fastest smaller batch's."""
EXACT_STEPS = 12
"""Under automatic tiling each batch costs a search, and later steps are too narrow to be seen."""

_PROBES = 16
_MOST_CANDIDATES = 1_500_000
"""The steps that would take a search past this are only sampled."""

Estimator = Callable[[Values], Any]
"""From batch sizes to the server's Estimate, or to GpuPoints."""


class GpuPoints(NamedTuple):
    """What the server's Estimate and a GPU have in common, and the GPU's band."""

    m: Values
    total_ns: Values
    low_ns: Values
    high_ns: Values
    utilization: Values
    intensity: Values


class BatchPoint(NamedTuple):
    """One batch among some results. The next of them, if there is one, has one row more."""

    points: Any
    position: int

    @property
    def batch(self) -> int:
        return int(self.points.m[self.position])

    @property
    def total_ns(self) -> float:
        return float(self.points.total_ns[self.position])

    def rise(self, name: str) -> float:
        """What one more row adds to an attribute of the result."""
        values = getattr(self.points, name)
        return float(values[self.position + 1] - values[self.position])


@dataclass(frozen=True, eq=False)
class Curve:
    """One machine's results over batch size."""

    estimate: Estimator
    points: Any
    """The result at the batches that were scanned, from one row up."""
    room: int
    """The largest batch that the machine's memory holds, and that can be timed."""
    step: int = 1
    """The rows of a tile. The time mostly jumps just past a multiple of them."""

    @cached_property
    def knee(self) -> BatchPoint:
        """The batch up to which every one is free."""
        # Time can fall with M, so one row's is not always the least.
        free_ns = np.minimum.accumulate(self.points.total_ns) * (1 + FREE_MARGIN)
        is_free = self.points.total_ns <= free_ns
        if is_free.all():
            return BatchPoint(self.points, len(is_free) - 1)
        first_dear = int(is_free.argmin())
        return self.edge_after(first_dear - 1, limit_ns=free_ns[first_dear])

    def edge_after(self, position: int, limit_ns: float) -> BatchPoint:
        """The last batch within the limit, between this scanned one and the next, which is not."""
        points = self.points
        while (high := points.m[position + 1]) > (low := points.m[position]) + 1:
            probes = np.linspace(low, high, _PROBES).round()
            step_ends = probes // self.step * self.step
            points = self.estimate(
                np.unique(np.clip([probes, step_ends, step_ends + 1], low, high))
            )
            position = np.flatnonzero(points.total_ns[:-1] <= limit_ns)[-1]
        return BatchPoint(points, position)

    @property
    def pass_ends(self) -> Values:
        """Positions of the last batch size before each further pass, where that was scanned."""
        return np.flatnonzero((np.diff(self.points.passes) > 0) & (np.diff(self.points.m) == 1))


class Largest(NamedTuple):
    batch: int
    """0 if there is none."""
    total_ns: float
    is_capped: bool = False
    """Whether the machine's room sets it, and not the budget."""


@lru_cache(maxsize=64)
def within_budget(line: Curve, budget_ns: float) -> Largest:
    """Smaller batches may miss the budget, since time can fall with M."""
    if not line.room:
        return Largest(0, math.nan, is_capped=True)
    if line.points.total_ns[-1] <= budget_ns:
        line = extended(line, line.room)
    meeting = np.flatnonzero((line.points.total_ns <= budget_ns) & (line.points.m <= line.room))
    if not len(meeting):
        return Largest(0, math.nan)
    last = int(meeting[-1])
    if line.points.m[last] == line.room:
        return Largest(line.room, float(line.points.total_ns[last]), is_capped=True)
    edge = line.edge_after(last, limit_ns=budget_ns)
    return Largest(edge.batch, edge.total_ns)


@lru_cache(maxsize=64)
def extended(line: Curve, last: int) -> Curve:
    """On to this batch, or as far as the machine has room."""
    last = min(last, line.room)
    if last <= MAX_BATCH:
        return line
    more = np.geomspace(MAX_BATCH, last, _PROBES).round()
    return replace(line, points=line.estimate(np.union1d(line.points.m, more)))


def curve(setup: Setup, **changes: object) -> Curve:
    return _curve(setup_of(setup, m=1, **changes))


@lru_cache(maxsize=64)
def _curve(setup: Setup) -> Curve:
    """At both ends of the tile's steps, so that a line through them draws each step exactly."""
    step = setup.tile_step if setup.auto_tiling else setup.tile_m
    edges, smooth = np.arange(step, MAX_BATCH, step), _spread(per_doubling=8)
    if setup.auto_tiling and setup.multicast:
        # Only then can the best time fall as a step begins, so that no step may be skipped.
        edges = edges[: _MOST_CANDIDATES // (2 * candidates(setup.design(m=MAX_BATCH)).per_point)]
    elif setup.auto_tiling:
        edges, smooth = edges[:EXACT_STEPS], _spread(per_doubling=2)

    def estimate(m: Values) -> Any:
        return setup.estimate(m=m)

    # No more tasks than a float64 can count.
    most_tiles_down = 2**53 // (setup.count * math.ceil(setup.n / step) * MAX_SPLIT)
    room = _room(Work.of_gemm(gemm_of(setup)), setup.in_force("memory_gib") * GIB)
    room = min(room, max(MAX_BATCH, most_tiles_down * step))
    batches = _with_room(np.union1d(smooth, [edges, edges + 1]), room)
    return Curve(estimate, estimate(batches), room, step)


@lru_cache(maxsize=64)
def gpu_curve(gemm: Gemm, machine: GpuMachine, *, is_bare: bool) -> Curve:
    """A bare GEMM is neither fused nor masked, and has the narrower band of one that runs alone."""
    one_row = Work.of_gemm(gemm)

    def estimate(m: Values) -> GpuPoints:
        rows = evaluate(one_row.operations.given(m=m), machine).rows
        plain, banded = rows.plain, rows.plain if is_bare else rows
        useful_ns = plain.utilization * plain.total_ns * one_row.operations.unmasked_share
        return GpuPoints(
            m=np.asarray(m, dtype=np.int64),
            total_ns=rows.total_ns[..., 0],
            low_ns=banded.low_ns[..., 0],
            high_ns=banded.high_ns[..., 0],
            utilization=(useful_ns / rows.total_ns)[..., 0],
            intensity=plain.intensity[..., 0],
        )

    room = _room(one_row, machine.capacity_bytes)
    return Curve(estimate, estimate(_with_room(_spread(per_doubling=8), room)), room)


def _with_room(batches: Values, room: int) -> Values:
    """They end at the last batch that fits. If none does, they stay, to show what would be."""
    if not room:
        return batches
    return np.unique(np.minimum(np.append(batches, MAX_BATCH), room))


def _spread(per_doubling: int) -> Values:
    count = per_doubling * int(math.log2(MAX_BATCH)) + 1
    return np.unique(np.geomspace(1, MAX_BATCH, count).round().astype(np.int64))


def _room(one_row: Work, capacity_bytes: float) -> int:
    """Each row adds as many bytes as the one before."""
    first_bytes, second_bytes = one_row.operations.given(m=[1, 2]).held_bytes
    more_rows = (capacity_bytes - first_bytes) / max(second_bytes - first_bytes, 1e-9)
    return int(np.clip(1 + np.floor(more_rows), 0, MAX_DIMENSION))
