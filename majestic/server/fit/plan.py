"""GEMMs worth measuring: a first set that covers everything, or a few that settle a doubt."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from majestic.core.checks import Floats
from majestic.server.design import checked_design
from majestic.server.hardware import Hardware
from majestic.server.search import K_STEP

FIRST_ROWS, NEXT_ROWS = 64, 8

_POOL_ROWS = 600
_DEPTHS = (64, 1024, 192, 2816, 512, 96, 1536, 256, 32768, 768, 128, 2048, 384)
# The tiles down and across C: from part of one tile, through a HEX's and an AIU's, to many passes.
_GRIDS = (
    *((0.1, 0.5), (2, 2), (8, 6), (1, 1), (48, 64), (0.001, 512)),
    *((4, 4), (24, 32), (1, 2), (16, 12), (0.03, 0.03)),
)
_COLUMNS = ("tile_m", "tile_n", "down", "across", "k", "tile_k", "split_k", "one_aiu")
# Rows, in `_COLUMNS`, that each isolate one bandwidth. Tile sides are in `tile_step`s.
_PROBES = (
    # The link. These compute at one rate, and differ in the bytes that they move for each MAC:
    # few with a long K, and many with a short one.
    *((4, 4, side, side, 8192, 64, 1, False) for side in (1, 2, 3, 8, 24)),
    *(
        (4, 4, down, across, 64, 64, 1, False)
        for down, across in ((1, 1), (1, 2), (4, 4), (24, 32))
    ),
    # One task has its link to itself, whoever else might share it.
    *((4, 4, 1, 1, k, 64, 1, True) for k in (64, 128, 16384)),
    *((1, 1, 1, 1, k, 64, 1, True) for k in (8192, 16384)),
    (1, 1, 16, 12, 16384, 64, 1, True),
    # Split-K's reduction never overlaps, so it reveals even a link that compute otherwise hides.
    *((4, 4, side, side, 128, 64, 2, False) for side in (1, 2, 16)),
    *((4, 4, 16, 16, 64 * slices, 64, slices, False) for slices in (9, 36, 90)),
    # Memory: one row of A, and a B that is far too large to stay on chip.
    (1, 4, 0.001, 192, 16384, 512, 1, True),
    (1, 2, 0.001, 384, 8192, 1024, 1, True),
    (1, 2, 0.001, 2304, 8192, 1024, 1, False),
)
_CLEAR_GAP = 0.2


def runnable(hardware: Hardware, types: Sequence[Sequence[str]]) -> pd.DataFrame:
    """The probes, then varied GEMMs, all with tiles that fit."""
    probes, varied = pd.DataFrame(_PROBES, columns=_COLUMNS), _varied()
    plan = pd.concat([probes, varied], ignore_index=True)
    turns = np.r_[np.zeros(len(probes), dtype=int), varied.index % len(types)]
    plan[["type_a", "type_b"]] = np.array(types)[turns]
    for side, tiles in (("m", "down"), ("n", "across")):
        plan[f"tile_{side}"] *= int(hardware.tile_step)
        plan[side] = np.ceil(plan[f"tile_{side}"] * plan.pop(tiles)).astype(int)
    plan = plan.assign(count=1, aius=np.where(plan.pop("one_aiu"), 1, hardware.aius_per_server))
    design = checked_design(hardware, **{str(name): plan[name].to_numpy() for name in plan})
    plan["tile_k"] = np.minimum(plan["tile_k"], design.largest_k // K_STEP * K_STEP).astype(int)
    return plan.query("tile_k > 0").drop_duplicates()


def _varied() -> pd.DataFrame:
    """Depths, grids and AIUs cycle with coprime periods, so any run of rows varies in all three."""
    turn, k = np.arange(_POOL_ROWS), np.resize(_DEPTHS, _POOL_ROWS)
    tile = np.random.default_rng(0).choice([1, 1, 2], (_POOL_ROWS, 2))
    grid = np.array(_GRIDS)[turn % len(_GRIDS)]
    columns = (*tile.T, *grid.T, k, k, 1, turn % 3 == 1)
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))


def most_informative(predictions_ns: Sequence[Floats]) -> list[int]:
    """The GEMMs on which these predictions differ most, each in a way that earlier picks do not.

    A refit would absorb a ratio that all the new rows shared, so each must add another.
    """
    ratios = np.array([np.log(a / b) for a, b in combinations(predictions_ns, 2)])
    gaps, picked = np.abs(ratios), list[int]()
    while len(picked) < NEXT_ROWS and gaps.any():
        picked.append(int(np.argmax(np.log1p(gaps / _CLEAR_GAP).sum(axis=0))))
        gaps = np.abs(ratios[..., None] - ratios[:, None, picked]).min(axis=-1)
    return picked
