"""One GEMM on Majestic and on comparison chips."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic import gpu
from majestic.core.checks import Floats, Values
from majestic.gpu.dtypes import operands
from majestic.kit.content.rivals import bases, basis_of
from majestic.server import Estimate, RateTable
from majestic.server.design import Design
from majestic.server.result import design_of
from majestic.server.search import search
from majestic.server.setup import Setup, setup_of
from majestic.server.tiling import TILING

_GPU_COLUMNS = ("total_ns", "low_ns", "high_ns", "tflops", "bound", "extrapolated")
_MAP_BATCHES, _MAP_SIZES = 4 ** np.arange(9), 2 ** np.arange(8, 16)[:, None]
_ONE_MAC = RateTable("flat", bf16=((1, 1.0),), fp8=((1, 1.0),))
_BOUNDLESS_RATE = 1e15


def gpu_type(setup: Setup) -> str:
    """What a comparison chip computes this GEMM in, which need not be what Majestic does."""
    return operands(setup.type_a, setup.type_b).dtype


def gpu_bytes(setup: Setup, m: Values, k: Values, n: Values) -> Values:
    """What a comparison chip must hold of a GEMM of these sides: A, B and C."""
    types = operands(setup.type_a, setup.type_b)
    return setup.count * (m * k * types.a_bytes + k * n * types.b_bytes + m * n * types.wider_bytes)


def _on_chip(setup: Setup, chip: gpu.Chip, basis: str, sides: Sequence[Values]) -> gpu.Estimate:
    m, k, n = sides
    return gpu.estimate(m, k, n, chip, setup.type_a, basis, count=setup.count, type_b=setup.type_b)


def time_on(setup: Setup, chip: gpu.Chip, basis: str) -> dict[str, Any]:
    """`ratio` is the chip's time over Majestic's."""
    theirs = _on_chip(setup, chip, basis, (setup.m, setup.k, setup.n))
    figures = {name: getattr(theirs, name) for name in _GPU_COLUMNS}
    ratio = theirs.total_ns / setup.result.total_ns
    return {"chip": chip.name, "basis": basis, **figures, "ratio": ratio}


def shown_bases(setup: Setup, chips: Sequence[gpu.Chip], wanted: str) -> dict[gpu.Chip, str]:
    """The basis of each chip that has the GEMM's type."""
    return {chip: basis for chip in chips if (basis := basis_of(chip, gpu_type(setup), wanted))}


def against(setup: Setup, chips: Sequence[gpu.Chip]) -> list[dict[str, Any]]:
    """A row for each chip and basis, with the rate at which Majestic would tie it."""
    rows = [time_on(setup, chip, x) for chip in chips for x in bases(chip, gpu_type(setup))]
    rates = break_even(setup, np.array([row["total_ns"] for row in rows])).tolist()
    return [row | {"break_even_macs_per_cycle": x} for row, x in zip(rows, rates, strict=True)]


def break_even(setup: Setup, times_ns: Values) -> Floats:
    """The flat MACs/cycle per MIND at which Majestic takes each time; NaN where no rate would do.

    The best tiling depends on the rate, so automatic tiling alternates between the two. From
    what the tiling in use needs, each round lowers the rate, until no tiling needs less.
    """
    times_ns = np.atleast_1d(times_ns)
    flat = setup_of(setup, rates=_ONE_MAC).design()
    if not setup.auto_tiling:
        return _rate_needed(flat, times_ns)
    in_use = flat.given(**{name: getattr(design_of(setup.result), name) for name in TILING})
    rates = np.fmin(np.where(in_use.fits, _rate_needed(in_use, times_ns), np.nan), _BOUNDLESS_RATE)
    while True:
        best = design_of(search(flat.given(rate_factor=rates)))
        needed = np.where(best.fits, _rate_needed(best, times_ns), np.nan)
        if not (needed < rates * (1 - 1e-9)).any():
            return needed
        rates = np.fmin(rates, needed)


def _rate_needed(design: Design, times_ns: Floats) -> Floats:
    """The MACs/cycle that fits compute into what the other terms leave of each time."""
    unhidden_ns = design.given(compute_ns=times_ns).total_ns - times_ns
    possible = design.given(compute_ns=0.0).total_ns < times_ns
    room_ns = np.where(possible, times_ns - unhidden_ns, np.nan)
    return np.asarray(design.given(rate_factor=1.0).compute_ns / room_ns)


class ShapeMap(NamedTuple):
    basis: str
    majestic: Estimate
    rival: Values
    """The name of the fastest chip that holds each cell's GEMM; empty where none does."""
    rival_ns: Values


def shape_map(setup: Setup, chips: Sequence[gpu.Chip], basis: str) -> ShapeMap | None:
    """Batch against matrix size, with Majestic at its best tiling in each cell."""
    if not (used := shown_bases(setup, chips, basis)):
        return None
    sides = _MAP_BATCHES, _MAP_SIZES, _MAP_SIZES
    holds = [gpu_bytes(setup, *sides) <= (chip.memory_bytes or np.inf) for chip in used]
    times_ns = np.where(holds, [_on_chip(setup, c, used[c], sides).total_ns for c in used], np.inf)
    names = np.array([chip.name for chip in used])[times_ns.argmin(axis=0)]
    return ShapeMap(
        " and ".join(sorted(set(used.values()))),
        _best_by_cell(setup_of(setup, m=1, k=1, n=1)),
        np.where(np.any(holds, axis=0), names, ""),
        times_ns.min(axis=0),
    )


@lru_cache(maxsize=32)
def _best_by_cell(setup: Setup) -> Estimate:
    return setup.best(m=_MAP_BATCHES, k=_MAP_SIZES, n=_MAP_SIZES)
