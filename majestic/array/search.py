"""The aspect ratio and dataflow that make the most of a budget of cells."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array.cycles import systolic
from majestic.array.schedule import DATAFLOWS, FoldSchedule
from majestic.core.checks import Floats, InputError, choice, common_shape, one_whole, refusal, whole

MAX_CELLS = 2**24
_BLOCK = 2**15  # Cases evaluated at once: small enough to stay in cache.
_MOST_CASES = 10**7  # The most pairs of a GEMM and a grid to try for one dataflow.


def _grids(cells: int) -> Floats:
    """Every factorisation of the budget, and the fullest grids with a power-of-two side.

    The second kind gives a budget with few factors, such as a prime, something near square.
    """
    sides = {side for side in range(1, math.isqrt(cells) + 1) if cells % side == 0}
    sides |= {2**power for power in range(math.isqrt(cells).bit_length())}
    pairs = {(side, cells // side) for side in sides}
    return np.array(sorted(pairs | {pair[::-1] for pair in pairs}), dtype=float)


def _cycles_by_grid(
    work: FoldSchedule, weights: Floats, grids: Floats, folded_on: Floats | None = None
) -> Floats:
    """Each grid's total cycles. With `folded_on`, the folds are counted on those grids instead."""
    totals = np.zeros(len(grids))
    step = max(_BLOCK // len(weights), 1)
    for first in range(0, len(weights), _BLOCK):
        part = slice(first, first + _BLOCK)
        gemms = {name: value[part] for name, value in work.inputs().items() if value.ndim}
        for start in range(0, len(grids), step):
            some = slice(start, start + step)
            plan = folded = replace(work, **gemms, rows=grids[some, :1], cols=grids[some, 1:])
            if folded_on is not None:
                folded = replace(plan, rows=folded_on[some, :1], cols=folded_on[some, 1:])
            cycles = folded.row_folds * folded.col_folds * plan.fold_cycles
            totals[some] += (cycles * weights[part]).sum(axis=1)
    return totals


def _fastest(
    work: FoldSchedule, weights: Floats, cells: int, to_beat: float
) -> tuple[Floats, bool]:
    """The fastest of all grids if it beats `to_beat`, and whether the search ran to its end.

    Branch and bound on boxes of grids. A larger grid makes no more folds and no shorter ones, so
    none in a box beats the folds of its largest at the cycles a fold of its smallest.
    """
    low, high = np.ones((1, 2)), np.full((1, 2), float(cells))
    found, cases = np.empty((0, 2)), 0
    while len(low):
        cases += len(low) * len(weights)
        if cases > _MOST_CASES:
            return found, False
        cycles = _cycles_by_grid(work, weights, low)
        if cycles.min() < to_beat:
            found, to_beat = low[[cycles.argmin()]], cycles.min()
        hopeful = _cycles_by_grid(work, weights, low, folded_on=high) < to_beat
        low, high = low[hopeful], high[hopeful]
        # Each box is halved across its relatively longer side.
        halved = np.arange(2) == (high / low).argmax(axis=1)[:, None]
        middle = np.floor(np.sqrt(low * high))
        low = np.r_[low, np.where(halved, middle + 1, low)]
        high = np.minimum(np.r_[np.where(halved, middle, high), high], cells // low[:, ::-1])
        within = (low <= high).all(axis=1)
        low, high = low[within], high[within]
    return found, True


def best_shape(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    cells: int = 128 * 128,
    *,
    weights: ArrayLike = 1,
    dataflows: ArrayLike = DATAFLOWS,
    hide_load: ArrayLike = False,
    weight_bytes_per_cycle: ArrayLike | None = None,
    weight_bytes: ArrayLike = 1,
    packing: ArrayLike = 1,
    sparse: ArrayLike = False,
) -> pd.DataFrame:
    """Rank grids of at most `cells` cells on one GEMM, or on arrays of them that share one grid.

    Args:
        weights: how often each GEMM runs.
        dataflows: those to try. The other options are `systolic`'s, and may differ by GEMM.

    Returns:
        For each dataflow, the fastest of all grids and a range of grids that fill the budget
        (`full`). Fastest first and squarest among equals: `rows`, `cols`, `dataflow`, `cells`,
        `aspect_ratio` (rows over columns), `cycles`, `utilization`, and `slowdown` against the
        first. Cycles are integers, or floats once a total passes 2^53. `attrs["exhaustive"]` is
        False where there were too many GEMMs to rule out every other grid.
    """
    budget = one_whole("cells", cells, high=MAX_CELLS)
    work = systolic(
        m,
        k,
        n,
        rows=1,
        cols=1,
        hide_load=hide_load,
        weight_bytes_per_cycle=weight_bytes_per_cycle,
        weight_bytes=weight_bytes,
        packing=packing,
        sparse=sparse,
    ).schedule
    flows = np.unique(choice("dataflow", dataflows, DATAFLOWS))
    if not flows.size:
        raise refusal("dataflows", f"at least one of {', '.join(DATAFLOWS)}", dataflows)
    runs = whole("weights", weights, low=0, high=10**18)
    shape = common_shape(**work.inputs(), weights=runs)
    runs = np.broadcast_to(runs, shape).ravel()
    if not runs.any():
        raise InputError("There is no GEMM to rank grids on: m, k and n are empty or weights is 0")
    varying = {name for name, value in work.inputs().items() if value.ndim} | {"m"}
    work = replace(
        work, **{name: np.broadcast_to(getattr(work, name), shape).ravel() for name in varying}
    )

    full, parts, exhaustive = _grids(budget), [], True
    for flow in flows:
        one = replace(work, dataflow=np.array(flow))
        cycles = _cycles_by_grid(one, runs, full)
        faster, finished = _fastest(one, runs, budget, cycles.min())
        exhaustive &= finished
        cycles = np.r_[cycles, _cycles_by_grid(one, runs, faster)]
        is_full = np.arange(len(cycles)) < len(full)
        parts.append((np.r_[full, faster], cycles, np.full(len(cycles), flow), is_full))
    grids, cycles, flows, is_full = map(np.concatenate, zip(*parts, strict=True))
    rows, cols = grids.astype(np.int64).T
    busy_cell_cycles = (work.m * work.kept_k * work.n / work.packing * runs).sum()
    frame = pd.DataFrame(
        {
            "rows": rows,
            "cols": cols,
            "dataflow": np.array(DATAFLOWS)[flows],
            "cells": rows * cols,
            "aspect_ratio": rows / cols,
            "cycles": cycles.astype(np.int64) if cycles.max() < 2**53 else cycles,
            # The two sums round differently past 2^53.
            "utilization": np.minimum(busy_cell_cycles / (cycles * rows * cols), 1),
            "slowdown": cycles / cycles.min(),
            "full": is_full,
        }
    )
    frame.attrs["exhaustive"] = exhaustive
    return frame.iloc[np.lexsort((rows + cols, cycles))].reset_index(drop=True)
