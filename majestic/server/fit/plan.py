"""GEMMs worth measuring: a first set that covers everything, or a few that settle a doubt."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from majestic._checks import Floats
from majestic.server.design import checked_design
from majestic.server.hardware import Hardware
from majestic.server.search import K_STEP

FIRST_ROWS, NEXT_ROWS = 40, 8

_POOL_ROWS = 600
_DEPTHS = (64, 1024, 192, 2816, 512, 96, 1536, 256, 32768, 768, 128, 2048, 384)
# Tiles down and across: from a part of one, through those of a HEX and an AIU, to many passes.
_GRIDS = (
    *((0.1, 0.5), (2, 2), (8, 6), (1, 1), (48, 64), (0.001, 512)),
    *((4, 4), (24, 32), (1, 2), (16, 12), (0.03, 0.03)),
)
_CLEAR_GAP = 0.2


def runnable(hardware: Hardware, types: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Varied GEMMs whose tiles fit. The cycles' lengths are coprime, so any run of rows varies."""
    turn, step = np.arange(_POOL_ROWS), int(hardware.tile_step)
    tile = step * np.random.default_rng(0).choice([1, 1, 2], (_POOL_ROWS, 2))
    m, n = np.ceil(tile * np.array(_GRIDS)[turn % len(_GRIDS)]).astype(int).T
    type_a, type_b = np.array(types)[turn % len(types)].T
    rows = {"m": m, "k": np.resize(_DEPTHS, _POOL_ROWS), "n": n, "type_a": type_a, "type_b": type_b}
    rows |= {"count": 1, "tile_m": tile[:, 0], "tile_n": tile[:, 1]}
    rows["aius"] = np.where(turn % 3 == 1, 1, hardware.aius_per_server)
    largest_k = checked_design(hardware, **rows).largest_k
    rows["tile_k"] = np.minimum(rows["k"], largest_k // K_STEP * K_STEP).astype(int)
    return pd.DataFrame(rows | {"split_k": 1}).query("tile_k > 0").drop_duplicates()


def most_telling(predictions_ns: Sequence[Floats]) -> list[int]:
    """The GEMMs that part these predictions. A pair that is already parted counts for less."""
    gaps = np.array([np.abs(np.log(a / b)) for a, b in combinations(predictions_ns, 2)])
    gaps, weights = np.log1p(gaps / _CLEAR_GAP), np.ones(len(gaps))
    picked: list[int] = []
    while len(picked) < NEXT_ROWS and gaps.any():
        picked.append(int(np.argmax(weights @ gaps)))
        weights *= np.maximum(np.exp(-2 * gaps[:, picked[-1]]), 0.2)
        gaps[:, picked[-1]] = 0
    return picked
