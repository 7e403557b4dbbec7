"""What only a single GEMM can be asked against chips: the break-even rate, and other shapes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majestic.core.checks import Floats, Values
from majestic.kit.analysis.rivals import Comparison, Rival
from majestic.kit.analysis.subject import Subject
from majestic.server import RateTable
from majestic.server.design import Design
from majestic.server.result import design_of
from majestic.server.search import search
from majestic.server.setup import Setup, setup_of
from majestic.server.tiling import TILING
from majestic.workload.evaluation import evaluate
from majestic.workload.server_times import ServerTimes

_MAP_BATCHES, _MAP_SIZES = 4 ** np.arange(9), 2 ** np.arange(8, 16)[:, None]
_MAP_SIDES: dict[str, Any] = {"m": _MAP_BATCHES, "k": _MAP_SIZES, "n": _MAP_SIZES}
_ONE_MAC = RateTable("flat", bf16=((1, 1.0),), fp8=((1, 1.0),))
_BOUNDLESS_RATE = 1e15


def gemm_figures(subject: Subject, rivals: Sequence[Rival]) -> list[dict[str, Any]]:
    """For each rival of a single GEMM: its own figures, and the rate at which one AIU ties it."""
    rates = break_even(subject.one_aiu.setup, np.array([rival.total_ns for rival in rivals]))
    flops = 2 * float(subject.operations.macs[0] * subject.operations.unmasked_share[0])
    return [
        {
            "tflops": flops / rival.total_ns / 1e3,
            "bound": str(rival.times.rows.plain.bound[0]),
            "extrapolated": rival.extrapolated_share > 0,
            "break_even_macs_per_cycle": rate,
        }
        for rival, rate in zip(rivals, rates.tolist(), strict=True)
    ]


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
    aiu: ServerTimes
    rival: Values
    """The name of the fastest chip that holds each cell's GEMM; empty where none does."""
    rival_ns: Values


def shape_map(comparison: Comparison) -> ShapeMap | None:
    """Batch against matrix size, with one AIU at its best tiling in each cell."""
    if not (rivals := comparison.rivals):
        return None
    aiu = _best_by_cell(setup_of(comparison.subject.one_aiu.setup, m=1, k=1, n=1))
    on_chips = [evaluate(aiu.operations, rival.machine) for rival in rivals]
    times_ns = np.array([np.where(times.runs, times.total_ns, np.inf) for times in on_chips])
    names = np.array([rival.chip.name for rival in rivals])[times_ns.argmin(axis=0)]
    least_ns = times_ns.min(axis=0)
    return ShapeMap(
        basis=" and ".join(sorted({rival.basis for rival in rivals})),
        aiu=aiu,
        rival=np.where(np.isfinite(least_ns), names, ""),
        rival_ns=least_ns,
    )


@lru_cache(maxsize=32)
def _best_by_cell(setup: Setup) -> ServerTimes:
    return Subject.of_gemm(setup).under(retile=True, **_MAP_SIDES)
