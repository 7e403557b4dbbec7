"""One GEMM on Majestic and on comparison chips."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic import gpu
from majestic._checks import Values
from majestic.analysis.tiling import tile_shapes
from majestic.scenario.setup import Setup, setup_of
from majestic.server import Estimate
from majestic.server.search import K_STEP

_GPU_COLUMNS = ("total_ns", "low_ns", "high_ns", "tflops", "bound", "extrapolated")
_MAP_BATCHES = 4 ** np.arange(9)
_MAP_SIZES = 2 ** np.arange(8, 16)


def bases(chip: gpu.Chip, *dtypes: str) -> list[str]:
    """Those on which the chip can be timed in all of these types."""
    offered = {"ideal": chip.dtypes, "calibrated": chip.calibrated_dtypes}
    return [basis for basis, known in offered.items() if set(dtypes) <= set(known)]


def against(setup: Setup, chips: Sequence[gpu.Chip]) -> pd.DataFrame:
    """A row for each chip and basis. `ratio` is the chip's time over Majestic's."""
    r, rows = setup.result, []
    for chip in chips:
        for basis in bases(chip, r.compute_type):
            theirs = gpu.estimate(r.m, r.k, r.n, chip, r.compute_type, basis, count=r.count)
            rows.append([chip.name, basis, *(getattr(theirs, name) for name in _GPU_COLUMNS)])
    frame = pd.DataFrame(rows, columns=["chip", "basis", *_GPU_COLUMNS])
    times_ns = frame.total_ns.to_numpy(dtype=float)
    return frame.assign(
        ratio=times_ns / r.total_ns, break_even_macs_per_cycle=break_even(setup, times_ns)
    )


def break_even(setup: Setup, times_ns: Values) -> Values:
    """The flat MACs/cycle per MIND at which Majestic takes each time; NaN where no rate would do.

    No rate table enters. Automatic tiling would bring one in, so it weighs every tile that fits.
    """
    tiles = tile_shapes(setup) | {"tile_k": K_STEP} if setup.auto_tiling else {}
    design = setup.design(**tiles | ({"split_k": 1} if tiles else {}))
    at_one_mac_ns = design.given(span_cycles=design.span, rate_factor=1).compute_ns
    least_ns = design.given(compute_ns=0.0).total_ns
    times_ns = np.reshape(times_ns, (-1, 1))
    room_ns = times_ns - least_ns + (design.transfer_ns if setup.overlap else 0)
    possible = (times_ns > least_ns) & (design.fits | (not setup.auto_tiling))
    rates = np.where(possible, at_one_mac_ns / np.where(possible, room_ns, 1), np.inf).min(axis=1)
    return np.where(np.isfinite(rates), rates, np.nan)


class Contest(NamedTuple):
    majestic: Estimate
    rival: Values
    """The name of the fastest chip in each cell."""
    rival_ns: Values


def contest(setup: Setup, chips: Sequence[gpu.Chip], basis: str) -> Contest | None:
    """Batch against matrix size, with Majestic at its best tiling in each cell."""
    entrants = tuple(chip for chip in chips if basis in bases(chip, setup.result.compute_type))
    return _contest(setup_of(setup, m=1, k=1, n=1), entrants, basis) if entrants else None


@lru_cache(maxsize=32)
def _contest(setup: Setup, chips: tuple[gpu.Chip, ...], basis: str) -> Contest:
    size = _MAP_SIZES[:, None]
    ours = setup.best(m=_MAP_BATCHES, k=size, n=size)
    dtype = setup.result.compute_type
    theirs_ns = np.array(
        [
            gpu.estimate(_MAP_BATCHES, size, size, chip, dtype, basis, count=setup.count).total_ns
            for chip in chips
        ]
    )
    names = np.array([chip.name for chip in chips])
    return Contest(ours, names[theirs_ns.argmin(axis=0)], theirs_ns.min(axis=0))
