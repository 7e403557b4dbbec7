"""The space of tilings around one GEMM: all that fit, and how the best scales over AIUs."""

from dataclasses import dataclass

import numpy as np

from majestic.core.checks import Values
from majestic.core.lazy import cached_property
from majestic.kit.analysis.subject import Subject
from majestic.kit.analysis.tilings import ranking, sides_of
from majestic.server import Estimate, Tiling
from majestic.server.inputs import MAX_SPLIT
from majestic.server.search import (
    K_STEP,
    MAX_TILE_SHAPES,
    candidates,
    counting_to,
    fitting_chunks,
    search,
)
from majestic.server.setup import Setup

MAX_CANDIDATES = 200_000

_SPLITS_DRAWN = 24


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
        """Positions of the Pareto front of time and SRAM, fastest first."""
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
    sides, splits = sides_of(every, setup), every.splits
    # Splits are thinned where their product with the tiles would be vast, or past counting.
    splits = splits[:: -(-len(splits) * len(sides["tile_m"]) // MAX_TILE_SHAPES)]
    most_tiles = setup.count * -(-setup.m // setup.tile_step) * -(-setup.n // setup.tile_step)
    splits = np.union1d(splits[splits <= 2**53 / most_tiles], best.split_k)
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


def at_its_best(setup: Setup, best: Estimate) -> Subject:
    """The GEMM with its best tiling in use."""
    subject = Subject.of_gemm(setup)
    return subject if setup.auto_tiling else subject.changed(**Tiling.of(best).changes)


def is_skinny(best: Estimate) -> bool:
    """Whether its tiles alone would leave most MINDs idle, and K is long enough to split."""
    return bool(2 * best.tiles <= best.slots and best.k >= 4 * K_STEP)


def by_split(setup: Setup, best: Estimate) -> Estimate:
    """The best tile and chunk at each split of K, from none up to a few passes' worth."""
    filling = best.slots // best.tiles
    most = min(best.k // K_STEP, MAX_SPLIT, 4 * filling)
    splits = np.geomspace(1, most, _SPLITS_DRAWN).round()
    splits = np.union1d(splits, [best.split_k, min(filling, most), min(filling + 1, most)])
    return search(setup.design(split_k=splits, allow_split=False))


def scaling(setup: Setup) -> Estimate:
    """From one AIU to all of them, with the best tiling at each."""
    return setup.best_or_own(aius=np.arange(1, setup.aius_per_server + 1))


def fewest_aius(best: Estimate, target_ns: float) -> int | None:
    """`best` is the result of `scaling`."""
    enough = best.aius[best.fits & (best.total_ns <= target_ns)]
    return int(enough[0]) if enough.size else None
