"""The best tiling: exact over the whole space, without visiting all of it.

Four facts shrink the search. A tile side, or a split, that cuts its dimension into as many parts
as a smaller one never beats that one. Most splits cannot win with any tile, as `bounds.py` shows.
`tile_k` changes the time only through the cycles of a span, which no tile side affects, so each
tile needs just the cheapest chunk among those that fit beside it. And only the few tilings that
tie for the best time need their least SRAM found.

`search` lays the design's *points* out as one column. `_splits_to_try` gives each point its
*trials*, one for each split that might win. `_ties` times every candidate tile for each trial, and
`_best` picks among the fastest. `_by_family` is a short cut to the same result for many points.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, InputError, Values, spread
from majestic.core.messages import Message, Name
from majestic.core.units import size
from majestic.server.bounds import least_ns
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
"""The most that are timed at once, which bounds the memory."""
_LEAST_FOR_FAMILIES = 32
_TILINGS_PER_BOUND = 4
"""Bounding one split is about as much work as weighing so many tilings."""
_BOUND_SLACK = 1 + 1e-9
"""Keeps a split whose bound is above the best time by rounding alone."""

Points: TypeAlias = NDArray[np.intp]

_SRAM, _TILE_STEP = Name("sram_mib"), Name("tile_step")


class WorkLimitError(InputError):
    """A search was refused, since it would pass the `work_limit` in force."""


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
            cause = f"This would weigh more than the limit of {allowance.limit:,} tilings at once"
            remedy = Message("Raise ", _TILE_STEP, ", lower ", _SRAM)
            raise WorkLimitError(
                Message(f"{cause}. ", remedy, ", or turn off automatic tiling or split-K")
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
    cause = (
        f"The smallest, {side:g}×{side:g} with K in chunks of {first(least.depth):g}, needs "
        f"{size(first(least.hex_bytes))} of SRAM per HEX; its largest buffer is {largest}, "
        f"at {size(buffers[largest])}"
    )
    raise InputError(Message("No tiling fits in ", _SRAM, f" = {first(least.sram_mib):g}. {cause}"))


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
    area = max(1, int((d.sram_bytes / (d.tiles_per_hex * C_WIDTH * d.tile_step**2)).max()))
    heights, widths = (_cuts(np.ceil(x / d.tile_step), area, every_tile) for x in (d.m, d.n))
    beside = np.searchsorted(widths, area // heights, side="right")
    splits = _cuts(d.k, int((_most_splits(d) * d.allow_split).max(initial=1)))
    chunks = math.ceil(np.minimum(d.k, d.largest_k).max(initial=1) / K_STEP)
    if (shapes := int(beside.sum())) > MAX_TILE_SHAPES:
        excess = f"{shapes:,} tile shapes, past the search's limit of {MAX_TILE_SHAPES:,}"
        remedy = Message("Lower ", _SRAM, " or raise ", _TILE_STEP)
        raise InputError(Message(_SRAM, " and ", _TILE_STEP, f" allow {excess}. ", remedy))
    steps_n = widths[counting_to(beside).astype(np.intp) - 1]
    return Candidates(splits, heights.repeat(beside), steps_n, K_STEP * np.arange(1.0, chunks + 1))


def _cuts(lengths: Floats, most: int, every: bool = False) -> Floats:
    """Of 1..most, each x for which ⌈length / x⌉ is less than at x − 1, for some length."""
    distinct = np.array([*set(lengths.ravel().tolist())])
    sizes = np.arange(1.0, min(most, distinct.max()) + 1)
    if every or not 1 < len(sizes) <= _BLOCK_CANDIDATES * 10 / len(distinct):
        return sizes
    parts, is_cut = np.ceil(distinct[:, None] / sizes), np.ones(len(sizes), bool)
    is_cut[1:] = (parts[:, 1:] < parts[:, :-1]).any(axis=0)
    return sizes[is_cut]


def _most_splits(design: Design) -> Values:
    return np.maximum(np.minimum(design.k // K_STEP, np.minimum(design.slots, MAX_SPLIT)), 1)


def counting_to(lengths: Values) -> Floats:
    """1..length for each length, end to end."""
    starts = (lengths.cumsum() - lengths).repeat(lengths)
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

    def in_a_column(values: Floats) -> Floats:
        is_shared = values.size == 1
        return values.reshape(()) if is_shared else spread(values, shape).reshape(-1, 1)

    is_long = points * design.allow_split.mean() >= _LEAST_FOR_FAMILIES
    found = (_by_family if is_long else _each)(design.reshaped(in_a_column), points)
    tiling = {name: values.reshape(shape) for name, values in zip(TILING, found, strict=True)}
    return Estimate(design.given(**tiling))


def _each(column: Design, points: int) -> Floats:
    """A row for each field of the tiling, and a column for each point."""
    point, splits = _splits_to_try(column, points)

    def of_trials(trials: slice) -> Design:
        """A trial is one point with one split."""
        part = column.reshaped(itemgetter(point[trials]))
        split_k = splits[trials, None] if splits[trials].max() > 1 else 1.0
        return part.given(split_k=split_k, allow_split=False)

    whole = of_trials(slice(None))
    tried = candidates(whole)
    _spend(len(point) * tried.per_point)  # A refusal comes before the work is done.
    block = max(1, _BLOCK_CANDIDATES // tried.per_point)
    if len(point) <= block:
        return _best([_ties(whole, point, tried)], points)
    ties = []
    for start in range(0, len(point), block):
        part = of_trials(trials := slice(start, start + block))
        # A block may need fewer candidates than the whole does.
        ties.append(_ties(part, point[trials], candidates(part)))
    return _best(ties, points)


def _splits_to_try(column: Design, points: int) -> tuple[Points, Floats]:
    """The splits that might win, each with its point, in order of point and then of split."""

    def per_point(values: Values) -> Values:
        return _flat(values, points)

    if not column.allow_split.any():
        return np.arange(points), per_point(column.split_k)
    counts = per_point(np.where(column.allow_split, _most_splits(column), 1)).astype(np.intp)
    _spend(_TILINGS_PER_BOUND * int(np.minimum(counts, 2 * np.sqrt(per_point(column.k))).sum()))
    k, is_free, own = map(per_point, (column.k, column.allow_split, column.split_k))
    kept = []
    block = max(1, _BLOCK_CANDIDATES // counts.max())
    for start in range(0, points, block):
        some = np.arange(start, min(start + block, points))
        point, split = some.repeat(counts[some]), counting_to(counts[some])
        spans = np.ceil(k[point] / split)
        is_cut = (split == 1) | (spans < np.roll(spans, 1))
        point, split = point[is_cut], np.where(is_free[point], split, own[point])[is_cut]
        d = column.reshaped(itemgetter(point)).given(split_k=split[:, None])
        # The smallest tile with its deepest chunk is a tiling, so the best is no slower.
        deepest = d.given(tile_k=K_STEP * np.maximum(fitting_chunks(d), 1))
        known_ns = _least_by_point(_flat(deepest.total_ns, len(point)), point)
        may_win = _flat(least_ns(d), len(point)) <= known_ns * _BOUND_SLACK
        may_win |= ~_flat(d.fits, len(point))  # Such a point still gets the smallest.
        kept.append((point[may_win], split[may_win]))
    kept_points, kept_splits = zip(*kept, strict=True)
    return np.concatenate(kept_points), np.concatenate(kept_splits)


def _least_by_point(values: Floats, point: Points) -> Floats:
    """For each value, the least of all that have its point. The points are in order."""
    is_first = np.r_[True, point[1:] != point[:-1]]
    return np.asarray(np.minimum.reduceat(values, np.flatnonzero(is_first))[is_first.cumsum() - 1])


def _by_family(column: Design, points: int) -> Floats:
    """As `_each`. A family's points differ only in memory's time, as a decode's do by batch size.

    One tiling's lead over another only rises or only falls with that time. So a tiling that is the
    best at both ends of a family is the best for all of it.
    """
    padded_m = np.where(column.is_clipped, column.m, column.down * column.tile_step)
    inputs = column.given(m=padded_m, b_on_chip=0, memory_gbps=0, memory_gib=0).values.values()
    keys = np.column_stack([np.zeros(points), *(x.ravel() for x in inputs if x.ndim)])
    family = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((_flat(column.memory_ns, points), family))
    first = order[np.searchsorted(family[order], family)]
    last = order[np.searchsorted(family[order], family, side="right") - 1]

    found, ends = np.empty((len(TILING), points)), np.union1d(first, last)
    found[:, ends] = _each(column.reshaped(itemgetter(ends)), len(ends))
    agree = (found[:, first] == found[:, last]).all(axis=0)
    found[:, agree] = found[:, first[agree]]
    if len(rest := np.setdiff1d(np.flatnonzero(~agree), ends)):
        found[:, rest] = _each(column.reshaped(itemgetter(rest)), len(rest))
    return found


class _Ties(NamedTuple):
    """The tilings that reach their point's best time among some trials, in order of point."""

    point: Points
    total_ns: Floats
    hex_bytes: Floats
    tilings: Floats
    """A row for each field of the tiling."""


def _best(blocks: list[_Ties], points: int) -> Floats:
    point, total_ns, hex_bytes, tilings = (np.hstack(x) for x in zip(*blocks, strict=True))
    is_slower = total_ns > _least_by_point(total_ns, point) * TIE
    order = np.lexsort((hex_bytes, is_slower, point))
    return np.asarray(tilings[:, order[np.searchsorted(point[order], np.arange(points))]])


def _ties(trials: Design, point: Points, tried: Candidates) -> _Ties:
    """Axis 0 is the trial, and axis 1 the tile or the depth."""
    cycles = np.minimum.accumulate(trials.given(tile_k=tried.depths).span_cycles, axis=-1)
    cheapest = spread(cycles, (len(point), len(tried.depths)))

    step = trials.tile_step
    d = trials.given(tile_m=tried.steps_m * step, tile_n=tried.steps_n * step)
    fitting = fitting_chunks(d)
    d = d.given(span_cycles=cheapest[np.arange(len(point))[:, None], np.maximum(fitting - 1, 0)])
    times_ns = np.where(fitting > 0, d.total_ns, np.inf)
    good_ns = _least_by_point(times_ns.min(axis=1), point)[:, None] * TIE
    is_tied = (times_ns <= good_ns) & (fitting > 0)
    is_tied[:, 0] |= np.isinf(good_ns[:, 0])
    trial, tile = is_tied.nonzero()
    where = (trial, tile)

    def of_ties(values: Floats) -> Floats:
        """Without broadcasting them first, which costs more than all the rest."""
        axes = zip(where[-values.ndim :], values.shape, strict=True)
        return np.reshape(values[*(at if length > 1 else 0 for at, length in axes)], (-1, 1))

    # Each tied tiling takes the shallowest chunk that is as fast, to need the least SRAM.
    tied = d.reshaped(of_ties)
    is_good = tied.given(span_cycles=cheapest[trial]).total_ns <= good_ns[trial]
    tied = tied.given(tile_k=tried.depths[is_good.argmax(axis=1), None])
    hex_bytes, *tiling = (_flat(getattr(tied, x), len(trial)) for x in ("hex_bytes", *TILING))
    return _Ties(point[trial], times_ns[where], hex_bytes, np.array(tiling, dtype=float))


def _flat(column: Values, length: int) -> Values:
    """A column of a design as a plain array, even where all of its rows share one value."""
    return column.ravel() if column.size == length else np.full(length, column.item())
