"""The space of tilings around one GEMM: all that fit, the ways out of an overflow, and scaling."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from majestic._checks import Values
from majestic._dtypes import BYTES
from majestic._lazy import cached_property
from majestic.scenario.setup import Setup
from majestic.server import Estimate, Tiling
from majestic.server.search import (
    K_STEP,
    MAX_TILE_SHAPES,
    TIE,
    Candidates,
    candidates,
    counting_to,
    fitting_chunks,
)

MAX_CANDIDATES = 200_000


def tile_shapes(setup: Setup) -> dict[str, Values]:
    """Every tile whose C fits, up to the padded matrix, as overrides for `Setup.estimate`."""
    return _sides(candidates(setup.design(), every_tile=True), setup)


def _sides(every: Candidates, setup: Setup) -> dict[str, Values]:
    return {"tile_m": every.steps_m * setup.tile_step, "tile_n": every.steps_n * setup.tile_step}


def ranking(result: Estimate) -> Values:
    """Positions from best to worst: by time, then by SRAM where times differ only by rounding."""
    by_time = np.argsort(result.total_ns, kind="stable")
    times_ns = result.total_ns[by_time]
    tier = np.cumsum(np.r_[False, times_ns[1:] > times_ns[:-1] * TIE][: len(times_ns)])
    return by_time[np.lexsort((result.hex_bytes[by_time], tier))]


@dataclass(frozen=True)
class Space:
    """The tilings that fit, leaving out tiles larger than the padded matrix."""

    candidates: Estimate
    size: int
    """How many there are. Past MAX_CANDIDATES, `candidates` is an even sample and the best."""

    @cached_property
    def ranked(self) -> Values:
        return ranking(self.candidates)

    @cached_property
    def front(self) -> Values:
        """Positions of those that none beats on both time and SRAM, fastest first."""
        sram = self.candidates.hex_bytes[self.ranked]
        return self.ranked[np.r_[True, sram[1:] < np.minimum.accumulate(sram)[:-1]]]

    @cached_property
    def best_per_tile(self) -> Values:
        """Positions of each tile's best chunk and split, fastest first."""
        tile = (self.candidates.tile_m * 2**31 + self.candidates.tile_n)[self.ranked]
        return self.ranked[np.sort(np.unique(tile, return_index=True)[1])]


def space(setup: Setup, best: Estimate) -> Space:
    """`best` is the setup's best tiling, which must fit."""
    every = candidates(setup.design(), every_tile=True)
    sides, splits = _sides(every, setup), every.splits
    # Splits are thinned where their product with the tiles would be vast.
    splits = splits[:: -(-len(splits) * len(sides["tile_m"]) // MAX_TILE_SHAPES)]
    splits = np.union1d(splits, best.split_k)
    shapes = {name: np.tile(values, len(splits)) for name, values in sides.items()}
    shapes["split_k"] = np.repeat(splits, len(sides["tile_m"]))
    chunks = fitting_chunks(setup.design(**shapes))
    size = int(chunks.sum())
    if size <= MAX_CANDIDATES:
        tile, chunk = np.repeat(np.arange(len(chunks)), chunks), counting_to(chunks)
    else:
        sample, ends = np.linspace(0, size - 1, MAX_CANDIDATES).round(), np.cumsum(chunks)
        tile = np.searchsorted(ends, sample, side="right")
        chunk = sample - (ends - chunks)[tile] + 1
    tilings = {name: sides[tile] for name, sides in shapes.items()} | {"tile_k": chunk * K_STEP}
    if size > MAX_CANDIDATES or (best.tile_k % K_STEP and best.tile_k < best.span):
        tilings = {name: np.r_[getattr(best, name), values] for name, values in tilings.items()}
    return Space(setup.estimate(**tilings), size)


class WayOut(NamedTuple):
    kind: str
    changes: dict[str, Any]
    result: Estimate


def ways_out(setup: Setup) -> list[WayOut]:
    """A smaller tile, K in chunks, and FP8. One that is not enough alone also chunks K."""
    now = setup.result
    shapes = tile_shapes(setup)
    smaller = (shapes["tile_m"] <= now.tile_m) & (shapes["tile_n"] <= now.tile_n)
    smaller &= shapes["tile_m"] * shapes["tile_n"] < now.tile_m * now.tile_n
    options: dict[str, dict[str, Any]] = {"chunks": {}}
    if smaller.any():
        tiles = setup.estimate(**{name: sides[smaller] for name, sides in shapes.items()})
        fitting = [i for i in ranking(tiles) if tiles.fits[i]]
        chosen = fitting[0] if fitting else 0
        options["tile"] = {"tile_m": tiles.tile_m[chosen], "tile_n": tiles.tile_n[chosen]}
    wide = [name for name in ("type_a", "type_b") if BYTES[getattr(setup, name)] > BYTES["FP8"]]
    if wide and "FP8" in setup.rate_table.types:
        options["fp8"] = dict.fromkeys(wide, "FP8")
    ways = []
    for kind in ("tile", "chunks", "fp8"):
        if kind in options:
            result = _chunked_to_fit(setup.changed(**setup.tiling.changes | options[kind]))
            if result.fits:
                ways.append(WayOut(kind, options[kind] | Tiling.of(result).changes, result))
    return ways


def _chunked_to_fit(setup: Setup) -> Estimate:
    now = setup.result
    if now.fits or now.largest_k < K_STEP:
        return now
    chunked = setup.estimate(tile_k=np.arange(K_STEP, now.largest_k + 1, K_STEP))
    return setup.estimate(tile_k=chunked.tile_k[ranking(chunked)[0]])


def scaling(setup: Setup) -> Estimate:
    """From one AIU to all of them, with the best tiling at each."""
    return setup.best_or_own(aius=np.arange(1, setup.aius_per_server + 1))


def fewest_aius(best: Estimate, target_ns: float) -> int | None:
    """`best` is the result of `scaling`."""
    enough = best.aius[best.fits & (best.total_ns <= target_ns)]
    return int(enough[0]) if enough.size else None
