"""The aspect ratio and dataflow that make the most of a budget of cells."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic._checks import Floats, InputError, common_shape, refusal, whole
from majestic.array._schedule import DATAFLOWS, Schedule

MAX_CELLS = 2**24
_BLOCK = 2**15  # Cases evaluated at once: small enough to stay in cache.


def _grids(cells: int) -> Floats:
    """Every factorisation of the budget, and the fullest grids with a power-of-two side.

    The second kind gives a budget with few factors, such as a prime, something near square.
    """
    sides = {side for side in range(1, math.isqrt(cells) + 1) if cells % side == 0}
    sides |= {2**power for power in range(math.isqrt(cells).bit_length())}
    pairs = {(side, cells // side) for side in sides}
    return np.array(sorted(pairs | {pair[::-1] for pair in pairs}), dtype=float)


def _cycles_by_grid(work: Schedule, weights: Floats, grids: Floats) -> Floats:
    totals = np.zeros(len(grids))
    step = max(_BLOCK // len(weights), 1)
    for first in range(0, len(weights), _BLOCK):
        part = slice(first, first + _BLOCK)
        gemms = {name: value[part] for name, value in work.inputs().items() if value.ndim}
        for start in range(0, len(grids), step):
            some = grids[start : start + step]
            plan = replace(work, **gemms, rows=some[:, :1], cols=some[:, 1:])
            totals[start : start + step] += (plan.rounded_cycles * weights[part]).sum(axis=1)
    return totals


def total_cycles(weights: ArrayLike = 1, **inputs: Any) -> float:
    """What `best_shape` ranks by, for the one grid that `systolic`'s inputs describe."""
    return float(np.sum(Schedule.checked(**inputs).rounded_cycles * np.asarray(weights)))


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
        One row a candidate, fastest first and squarest among equals: `rows`, `cols`, `dataflow`,
        `cells`, `aspect_ratio` (rows over columns), `cycles`, `utilization`, and `slowdown`
        against the first. Cycles are integers, or floats once a total passes 2^53.
    """
    budget = whole("cells", cells, 1, MAX_CELLS)
    if budget.ndim:
        raise refusal("cells", "one number", cells)
    work = Schedule.checked(
        *(m, k, n, 1, 1, dataflows),
        hide_load=hide_load,
        weight_bytes_per_cycle=weight_bytes_per_cycle,
        weight_bytes=weight_bytes,
        packing=packing,
        sparse=sparse,
    )
    flows = np.unique(work.dataflow)
    if not flows.size:
        raise refusal("dataflows", f"at least one of {', '.join(DATAFLOWS)}", dataflows)
    work = replace(work, dataflow=np.array(0))
    runs = whole("weights", weights, 0, 10**18)
    shape = common_shape(**work.inputs(), weights=runs)
    runs = np.broadcast_to(runs, shape).ravel()
    if not runs.any():
        raise InputError("There is no GEMM to rank grids on: m, k and n are empty or weights is 0")
    varying = {name for name, value in work.inputs().items() if value.ndim} | {"m"}
    work = replace(
        work, **{name: np.broadcast_to(getattr(work, name), shape).ravel() for name in varying}
    )

    grids = _grids(int(budget))
    cycles = np.concatenate(
        [_cycles_by_grid(replace(work, dataflow=np.array(flow)), runs, grids) for flow in flows]
    )
    rows, cols = np.tile(grids, (len(flows), 1)).astype(np.int64).T
    busy_cell_cycles = (work.m * work.kept_k * work.n / work.packing * runs).sum()
    frame = pd.DataFrame(
        {
            "rows": rows,
            "cols": cols,
            "dataflow": np.array(DATAFLOWS)[flows].repeat(len(grids)),
            "cells": rows * cols,
            "aspect_ratio": rows / cols,
            "cycles": cycles.astype(np.int64) if cycles.max() < 2**53 else cycles,
            # The two sums round differently past 2^53.
            "utilization": np.minimum(busy_cell_cycles / (cycles * rows * cols), 1),
            "slowdown": cycles / cycles.min(),
        }
    )
    return frame.iloc[np.lexsort((rows + cols, cycles))].reset_index(drop=True)
