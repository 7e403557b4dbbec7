"""The best tiling: exact over the whole space, without visiting all of it.

Three facts shrink the search. A tile side, or a split, that cuts its dimension into as many parts
as a smaller one never beats that one. `tile_k` changes the time only through the cycles of a span,
which no tile side affects, so each tile needs just the cheapest chunk among those that fit beside
it. And only the few tilings that tie for the best time need their least SRAM found.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, InputError, Values
from majestic.core.units import size
from majestic.server.design import Design
from majestic.server.equations.schedule import C_WIDTH
from majestic.server.inputs import MAX_SPLIT
from majestic.server.result import Estimate
from majestic.server.tiling import TILING

K_STEP = 64
MAX_TILE_SHAPES = 1_000_000
TIE = 1 + 1e-12
"""Times this close differ by rounding alone."""

_BLOCK_CANDIDATES = 150_000
_LEAST_GROUP = 8


@dataclass
class _Allowance:
    limit: int
    spent: int = 0


_ALLOWANCE: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def work_limit(candidates: int) -> Iterator[None]:
    """Within this, searches are refused once together they would try more than `candidates`."""
    token = _ALLOWANCE.set(_Allowance(candidates))
    try:
        yield
    finally:
        _ALLOWANCE.reset(token)


def _spend(candidates: int) -> None:
    if allowance := _ALLOWANCE.get():
        if allowance.spent + candidates > allowance.limit:
            raise InputError(
                f"This would weigh more than the limit of {allowance.limit:,} tilings for one "
                "screen. Raise tile_step, lower sram_mib, or turn off automatic tiling or split-K"
            )
        allowance.spent += candidates


def smallest(design: Design) -> Design:
    step = design.tile_step.astype(np.float64)
    return design.given(tile_m=step, tile_n=step, tile_k=float(K_STEP))


def require_room(design: Design) -> None:
    least = smallest(design)
    if np.all(least.fits):
        return
    overflows = np.broadcast_to(~least.fits, design.shape)

    def first(values: Values) -> float:
        return float(np.broadcast_to(values, design.shape)[overflows].flat[0])

    held, side = first(least.tiles_per_hex), first(least.tile_step)
    buffers = {name: held * first(getattr(least, f"tile_{name.lower()}_bytes")) for name in "ABC"}
    largest = max(buffers, key=lambda name: buffers[name])
    raise InputError(
        f"No tiling fits in sram_mib = {first(least.sram_mib):g}. The smallest, "
        f"{side:g}×{side:g} with K in chunks of {first(least.depth):g}, needs "
        f"{size(first(least.hex_bytes))} of SRAM per HEX; its largest buffer is {largest}, "
        f"at {size(buffers[largest])}"
    )


class Candidates(NamedTuple):
    """The tilings to try for some design points: every split, with every tile and every depth."""

    splits: Floats
    steps_m: Floats
    steps_n: Floats
    """A tile's sides, in `tile_step`s."""
    depths: Floats

    @property
    def per_point(self) -> int:
        return len(self.splits) * (len(self.steps_m) + len(self.depths))


def candidates(design: Design, *, every_tile: bool = False) -> Candidates:
    """`every_tile` also keeps the tiles that cannot be fastest, up to the padded matrix's size."""
    d = smallest(design)
    area = max(1, int(np.max(d.sram_bytes / (d.tiles_per_hex * C_WIDTH * d.tile_step**2))))
    heights, widths = (_cuts(np.ceil(x / d.tile_step), area, every_tile) for x in (d.m, d.n))
    beside = np.searchsorted(widths, area // heights, side="right")
    splits = _cuts(d.k, int(np.max(_most_splits(d) * d.allow_split, initial=1)))
    chunks = int(np.max(np.ceil(np.minimum(d.k, d.largest_k) / K_STEP), initial=1))
    if (shapes := int(beside.sum())) > MAX_TILE_SHAPES:
        raise InputError(
            f"sram_mib and tile_step allow {shapes:,} tile shapes, past the search's limit "
            f"of {MAX_TILE_SHAPES:,}. Lower sram_mib or raise tile_step"
        )
    steps_n = widths[counting_to(beside).astype(np.intp) - 1]
    return Candidates(splits, np.repeat(heights, beside), steps_n, K_STEP * counting_to([chunks]))


def _cuts(lengths: Floats, most: int, every: bool = False) -> Floats:
    """Of 1..most, each x for which ⌈length / x⌉ is less than at x − 1, for some length."""
    sizes, lengths = np.arange(1.0, min(most, lengths.max()) + 1), np.unique(lengths)
    if every or len(sizes) * len(lengths) > _BLOCK_CANDIDATES * 10:
        return sizes
    return sizes[np.r_[True, np.diff(np.ceil(lengths[:, None] / sizes)).any(axis=0)]]


def _most_splits(design: Design) -> Values:
    return np.clip(np.minimum(design.k // K_STEP, design.slots), 1, MAX_SPLIT)


def counting_to(lengths: Values) -> Floats:
    """1..length for each length, end to end."""
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.asarray(np.arange(1.0, len(starts) + 1) - starts)


def fitting_chunks(design: Design) -> Values:
    """How many choices of `tile_k`, counted from the shallowest, fit beside each tile."""
    span, room = design.span, design.largest_k
    return np.where(room >= span, np.ceil(span / K_STEP), np.floor(room / K_STEP)).astype(np.intp)


def search(design: Design) -> Estimate:
    """Ignores the design's own tile. A point where nothing fits gets the smallest."""
    design = smallest(design)
    shape, points = design.shape, math.prod(design.shape)
    if not points:
        return Estimate(design)
    column = design.reshaped(lambda values: np.broadcast_to(values, shape).reshape(-1, 1, 1))
    found = np.empty((len(TILING), points))
    for alike in _by_k(column, points):
        part = column if len(alike) == points else column.reshaped(itemgetter(alike))
        found[:, alike] = np.concatenate(list(_blocks(part, len(alike))), axis=1)
    tiling = {name: values.reshape(shape) for name, values in zip(TILING, found, strict=True)}
    return Estimate(design.given(**tiling))


def _by_k(column: Design, points: int) -> list[NDArray[np.intp]]:
    """The points in groups. Each K has its own splits to try, so many points go by their K."""
    if points >= 2 * _LEAST_GROUP and column.allow_split.any():
        each_k = np.broadcast_to(column.k, (points, 1, 1)).ravel()
        ks, which = np.unique(each_k, return_inverse=True)
        if len(ks) * _LEAST_GROUP <= points:
            return [np.flatnonzero(which == group) for group in range(len(ks))]
    return [np.arange(points)]


def _blocks(column: Design, points: int) -> Iterator[Floats]:
    every = candidates(column)
    block = max(1, _BLOCK_CANDIDATES // every.per_point)

    def block_at(start: int) -> tuple[Design, Candidates]:
        """One block of points, which may need fewer candidates than all of them do."""
        if block >= points:
            return column, every
        part = column.reshaped(lambda values: values[start : start + block])
        return part, candidates(part)

    # The work is estimated from the middle block, so that a refusal comes before any is done.
    _spend(points * block_at(max(points - block, 0) // 2)[1].per_point)
    for start in range(0, points, block):
        (part, tried), held = block_at(start), min(block, points - start)
        pieces = min(len(tried.splits), 1 + tried.per_point // _BLOCK_CANDIDATES)
        parts = [tried._replace(splits=s) for s in np.array_split(tried.splits, pieces)]
        yield _best(part, held, parts)


def _best(design: Design, points: int, parts: list[Candidates]) -> Floats:
    """A row for each field of the tiling, and a column for each point."""
    ties = [_ties(design, points, part) for part in parts]
    point, total_ns, hex_bytes, *tiling = (np.concatenate(x) for x in zip(*ties, strict=True))
    least_ns = np.full(points, np.inf)
    np.minimum.at(least_ns, point, total_ns)
    order = np.lexsort((hex_bytes, total_ns > least_ns[point] * TIE, point))
    return np.array(tiling)[:, order[np.searchsorted(point[order], np.arange(points))]]


def _ties(design: Design, points: int, tried: Candidates) -> tuple[NDArray[Any], ...]:
    """The point, time, SRAM and tiling of each tile and split that reaches its point's best time.

    Axis 0 is the point, axis 1 the split, and axis 2 the tile or the depth.
    """
    splits = np.minimum(tried.splits[:, None], _most_splits(design))
    if not design.allow_split.all():
        splits = np.where(design.allow_split, splits, design.split_k)
    d = design.given(split_k=splits if splits.max() > 1 else 1.0)
    by_tile = (points, len(tried.splits), len(tried.steps_m))
    cycles = np.minimum.accumulate(d.given(tile_k=tried.depths).span_cycles, axis=-1)
    cheapest = np.broadcast_to(cycles, (*by_tile[:2], len(tried.depths)))

    d = d.given(tile_m=tried.steps_m * d.tile_step, tile_n=tried.steps_n * d.tile_step)
    fitting = np.broadcast_to(fitting_chunks(d), by_tile)
    deepest = np.take_along_axis(cheapest, np.maximum(fitting - 1, 0), axis=2)
    times_ns = np.where(fitting > 0, d.given(span_cycles=deepest).total_ns, np.inf)
    good_ns = times_ns.min(axis=(1, 2), keepdims=True) * TIE
    is_tied = (times_ns <= good_ns) & (fitting > 0)
    is_tied[:, 0, 0] |= np.isinf(good_ns[:, 0, 0])
    where = point, split, _ = np.nonzero(is_tied)

    # Each tied tiling takes the shallowest chunk that is as fast, to need the least SRAM.
    tied = d.reshaped(lambda values: np.broadcast_to(values, by_tile)[where][:, None])
    is_good = tied.given(span_cycles=cheapest[point, split]).total_ns <= good_ns[point, 0]
    tied = tied.given(tile_k=tried.depths[is_good.argmax(axis=1), None])
    columns = (np.broadcast_to(getattr(tied, name), (len(point), 1))[:, 0] for name in TILING)
    return point, times_ns[where], tied.hex_bytes[:, 0], *columns
