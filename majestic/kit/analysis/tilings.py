"""The tiles that a GEMM could have, and their ranking."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from majestic.core.checks import InputError, Values
from majestic.server import Estimate
from majestic.server.search import TIE, Candidates, candidates
from majestic.server.setup import Setup
from majestic.server.tiling import TILING


def tile_shapes(setup: Setup) -> dict[str, Values]:
    """Every tile whose C fits, up to the padded matrix, as overrides for `Setup.estimate`."""
    return sides_of(candidates(setup.design(), every_tile=True), setup)


def sides_of(every: Candidates, setup: Setup) -> dict[str, Values]:
    return {"tile_m": every.steps_m * setup.tile_step, "tile_n": every.steps_n * setup.tile_step}


def taking_over(setup: Setup, changes: Mapping[str, Any]) -> dict[str, Any]:
    """To set part of an automatic tiling is to take over from it, with the rest as it was."""
    if not setup.auto_tiling or changes.keys().isdisjoint(TILING):
        return dict(changes)
    try:
        found = setup.tiling._asdict()
    except InputError:
        found = {}
    # The order matters where changes are applied one by one: turning it off sets a whole tiling.
    return {"auto_tiling": False, **found, **changes}


def ranking(result: Estimate) -> Values:
    """Positions from best to worst: by time, then by SRAM where times differ only by rounding."""
    by_time = np.argsort(result.total_ns, kind="stable")
    times_ns = result.total_ns[by_time]
    tier = np.cumsum(np.r_[False, times_ns[1:] > times_ns[:-1] * TIE][: len(times_ns)])
    return by_time[np.lexsort((result.hex_bytes[by_time], tier))]
