"""Cycles, buffer accesses and utilisation of one GEMM on a generic systolic array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majestic.array._counts import Counts, exact_multiple
from majestic.array._result import ArrayResult
from majestic.array.schedule import DATAFLOWS, FoldSchedule
from majestic.core import checks
from majestic.core.checks import Floats, Values, exact_product, flag, number, whole
from majestic.core.lazy import cached_property

_PACKINGS = (1, 2, 4, 8)


def _figure(of: Callable[[FoldSchedule], ArrayLike]) -> Any:
    """An attribute of `Systolic`, computed from its schedule when first read."""
    return cached_property(lambda result: result._spread(of(result.schedule)))


def _whole_number(name: str) -> Any:
    return _figure(lambda s: getattr(s, name).astype(np.int64))


def _accesses(height: Floats, width: Floats, passes: Floats) -> Counts:
    # One matrix always fits int64, so only the last product may need Python integers.
    return exact_multiple(exact_product(height, width), passes)


class Systolic(ArrayResult):
    """The result of `systolic`.

    Attributes:
        stream_length: the values that pass each cell in one fold.
        utilization: real multiplications over those that the grid could do in `cycles`: 0 to 1.
        useful_cycles: what a grid that was always full would take. A fraction, like the padding.
        loading_cycles: loading the stationary operand, and waiting for weights.
    """

    _COLUMNS = (
        "m",
        "k",
        "n",
        "rows",
        "cols",
        "dataflow",
        "cycles",
        "utilization",
        "useful_cycles",
        "padding_cycles",
        "fill_drain_cycles",
        "loading_cycles",
        "folds",
        "row_folds",
        "col_folds",
        "stream_length",
        "a_reads",
        "b_reads",
        "c_writes",
    )
    _SUMMARY = "cycles={0.cycles}, utilization={0.utilization:.4g}"

    def __init__(self, schedule: FoldSchedule) -> None:
        self.schedule, self.shape = schedule, checks.common_shape(**schedule.inputs())
        _ = schedule.loading_per_fold  # Refuse an impossible bandwidth now, not at first use.

    m = _whole_number("m")
    k = _whole_number("k")
    n = _whole_number("n")
    rows = _whole_number("rows")
    cols = _whole_number("cols")
    row_folds = _whole_number("row_folds")
    col_folds = _whole_number("col_folds")
    stream_length = _whole_number("stream_length")
    dataflow = _figure(lambda s: np.array(DATAFLOWS)[s.dataflow])
    folds = _figure(lambda s: s.folds)

    cycles = _figure(lambda s: exact_multiple(s.folds, s.fold_cycles))
    utilization = _figure(lambda s: s.utilization)
    useful_cycles = _figure(lambda s: s.folds * s.stream_length * s.occupancy)
    padding_cycles = _figure(lambda s: s.folds * s.stream_length * (1 - s.occupancy))
    fill_drain_cycles = _figure(lambda s: exact_multiple(s.folds, s.fill_drain_per_fold))
    loading_cycles = _figure(lambda s: exact_multiple(s.folds, s.loading_per_fold))

    a_reads = _figure(lambda s: _accesses(s.m, s.k, s.a_passes))
    b_reads = _figure(lambda s: _accesses(s.kept_k, s.n, s.b_passes))
    c_writes = _figure(lambda s: _accesses(s.m, s.n, s.c_passes))

    @cached_property
    def speedup(self) -> Values:
        """What `packing` and `sparse` gain over the same array with neither."""
        plain = replace(self.schedule, packing=np.array(1.0), sparse=np.array(False))
        return self._spread(plain.rounded_cycles / self.schedule.rounded_cycles)

    def time_ns(self, clock_mhz: ArrayLike) -> Values:
        return self._to_ns(self.schedule.rounded_cycles, clock_mhz)


def systolic(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    rows: ArrayLike = 128,
    cols: ArrayLike = 128,
    dataflow: ArrayLike = "os",
    *,
    hide_load: ArrayLike = False,
    weight_bytes_per_cycle: ArrayLike | None = None,
    weight_bytes: ArrayLike = 1,
    packing: ArrayLike = 1,
    sparse: ArrayLike = False,
) -> Systolic:
    """C (m × n) = A (m × k) @ B (k × n) on a grid of rows × cols cells. Every input broadcasts.

    Args:
        dataflow: what stays in the cells: `os` the output, `ws` the weights B, `is` the input A.
        hide_load: load each stationary tile while the one before it computes.
        weight_bytes_per_cycle: the rate at which B can be fetched; None for no limit.
        weight_bytes: the size of a full-width weight, for that limit. 1 is the first TPU's.
        packing: a hardware assumption: values 2, 4 or 8 times narrower, of which a cell
            multiplies that many along K in a cycle.
        sparse: a hardware assumption: B is 2:4 sparse along K, and the cells skip its zeros.
    """
    packed = whole("packing", packing, high=max(_PACKINGS))
    if (odd := ~np.isin(packed, _PACKINGS)).any():
        raise checks.refusal("packing", "1, 2, 4 or 8", packed[odd].flat[0])
    fetch_rate = None
    if weight_bytes_per_cycle is not None:
        fetch_rate = number("weight_bytes_per_cycle", weight_bytes_per_cycle, low=1e-3, high=1e12)
    schedule = FoldSchedule(
        m=whole("m", m),
        k=whole("k", k),
        n=whole("n", n),
        rows=whole("rows", rows),
        cols=whole("cols", cols),
        dataflow=checks.choice("dataflow", dataflow, DATAFLOWS),
        hide_load=flag("hide_load", hide_load),
        weight_bytes_per_cycle=fetch_rate,
        weight_bytes=number("weight_bytes", weight_bytes, low=0.125, high=16),
        packing=packed,
        sparse=flag("sparse", sparse),
    )
    return Systolic(schedule)
