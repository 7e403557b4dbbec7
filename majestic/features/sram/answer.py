"""The ways out of an overflow."""

from typing import Any, NamedTuple

import numpy as np

from majestic.core.dtypes import BYTES
from majestic.kit.analysis.tilings import ranking, tile_shapes
from majestic.server import Estimate, Tiling
from majestic.server.search import K_STEP
from majestic.server.setup import Setup


class WayOut(NamedTuple):
    kind: str
    changes: dict[str, Any]
    result: Estimate
    needs_chunks: bool
    """Whether it is not enough alone, so that K is also cut into shallower chunks."""


def ways_out(setup: Setup) -> list[WayOut]:
    """A smaller tile, K in chunks, and FP8. One that is not enough alone also chunks K."""
    now = setup.result
    shapes = tile_shapes(setup)
    smaller = (shapes["tile_m"] <= now.tile_m) & (shapes["tile_n"] <= now.tile_n)
    smaller &= shapes["tile_m"] * shapes["tile_n"] < now.tile_m * now.tile_n
    options: dict[str, dict[str, Any]] = {}
    if smaller.any():
        tiles = setup.estimate(**{name: sides[smaller] for name, sides in shapes.items()})
        chosen = next((i for i in ranking(tiles) if tiles.fits[i]), 0)
        options["tile"] = {"tile_m": tiles.tile_m[chosen], "tile_n": tiles.tile_n[chosen]}
    options["chunks"] = {}
    wide = [name for name in ("type_a", "type_b") if BYTES[getattr(setup, name)] > BYTES["FP8"]]
    if wide and "FP8" in setup.rate_table.types:
        options["fp8"] = dict.fromkeys(wide, "FP8")
    ways = []
    for kind, changes in options.items():
        alone = setup.changed(**(setup.tiling.changes | changes))
        result = _chunked_to_fit(alone)
        if result.fits:
            changes = changes | Tiling.of(result).changes
            ways.append(WayOut(kind, changes, result, needs_chunks=not alone.result.fits))
    return ways


def _chunked_to_fit(setup: Setup) -> Estimate:
    now = setup.result
    if now.fits or now.largest_k < K_STEP:
        return now
    chunked = setup.estimate(tile_k=np.arange(K_STEP, now.largest_k + 1, K_STEP))
    return setup.estimate(tile_k=chunked.tile_k[ranking(chunked)[0]])
