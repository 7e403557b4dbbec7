"""The sizes at which a GEMM passes the ridge."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from majestic.core.checks import MAX_DIMENSION, Values
from majestic.core.search import last_count
from majestic.server.setup import Setup, setup_of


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
        scan = np.unique(np.geomspace(1, high, 64).round())
        below = last_count(lambda size: intensity(size) < setup.result.ridge, scan, farthest=False)
        return None if below == high else below + 1

    return Crossings(
        ideal_m=first(lambda m: setup.estimate(m=m).ideal_intensity, MAX_DIMENSION),
        # Tiled intensity peaks at one full tile, and repeats from there.
        tiled_m=first(lambda m: setup.estimate(m=m).tiled_intensity, setup.tile_m),
        cube=first(lambda s: setup.estimate(m=s, k=s, n=s).ideal_intensity, MAX_DIMENSION),
    )
