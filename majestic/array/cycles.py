"""Cycles, buffer accesses and utilisation of one GEMM on a generic systolic array."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array._counts import Counts, cycles_to_ns, exact_multiple, require_one_case, table
from majestic.array.schedule import DATAFLOWS, Schedule
from majestic.core.checks import (
    MAX_DIMENSION,
    Floats,
    Values,
    exact_product,
    spread,
    whole,
)
from majestic.core.lazy import cached_property

# For each dataflow: the matrix that stays put, then the dimension down, across and in time.
_LAYOUTS = (("C", "M", "N", "K"), ("B", "K", "N", "M"), ("Aᵀ", "K", "M", "N"))
_MAX_FOLD_LINES = 64
_COLUMNS = (
    *("m", "k", "n", "rows", "cols", "dataflow", "cycles", "utilization"),
    *("useful_cycles", "padding_cycles", "fill_drain_cycles", "loading_cycles"),
    *("folds", "row_folds", "col_folds", "stream_length", "a_reads", "b_reads", "c_writes"),
)


@dataclass(frozen=True)
class FoldMap:
    """The stationary matrix with the folds laid over it, measured in cells."""

    matrix: str
    row_axis: str
    col_axis: str
    stream_axis: str
    rows: int
    cols: int
    padded_rows: int
    padded_cols: int
    padding_share: float
    row_edges: tuple[int, ...]
    col_edges: tuple[int, ...]
    folds_per_edge: tuple[int, int]
    """Folds between two edges, down and across: more than 1 where there are too many to draw."""


def _whole_number(name: str) -> Any:
    """A property of `Systolic` that gives its schedule's figure as integers."""
    return property(lambda r: spread(getattr(r._schedule, name).astype(np.int64), r.shape))


class Systolic:
    """The result of `systolic`. Each figure is computed when first read."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.shape = schedule.shape
        _ = schedule.loading_per_fold  # Refuse an impossible bandwidth now, not at first use.

    def __repr__(self) -> str:
        if self.shape:
            return f"Systolic(shape={self.shape})"
        return f"Systolic(cycles={self.cycles}, utilization={self.utilization:.4g})"

    m, k, n, rows, cols = map(_whole_number, ("m", "k", "n", "rows", "cols"))
    row_folds, col_folds = map(_whole_number, ("row_folds", "col_folds"))
    stream_length = _whole_number("stream_length")
    """The values that pass each cell in one fold."""

    @property
    def dataflow(self) -> Values:
        return spread(np.array(DATAFLOWS)[self._schedule.dataflow], self.shape)

    @cached_property
    def _folds(self) -> Counts:
        return exact_product(self._schedule.row_folds, self._schedule.col_folds)

    def _over_all_folds(self, per_fold: Floats) -> Values:
        return spread(exact_multiple(self._folds, per_fold), self.shape)

    @property
    def folds(self) -> Values:
        return spread(self._folds, self.shape)

    @cached_property
    def cycles(self) -> Values:
        return self._over_all_folds(self._schedule.fold_cycles)

    @cached_property
    def utilization(self) -> Values:
        """Real multiplications over those that the grid could do in `cycles`: 0 to 1."""
        return spread(self._schedule.utilization, self.shape)

    @cached_property
    def _streaming_cycles(self) -> Floats:
        return self._folds * self._schedule.stream_length

    @cached_property
    def useful_cycles(self) -> Values:
        """What a grid that was always full would take. A fraction, like `padding_cycles`."""
        return spread(self._streaming_cycles * self._schedule.occupancy, self.shape)

    @cached_property
    def padding_cycles(self) -> Values:
        return spread(self._streaming_cycles * (1 - self._schedule.occupancy), self.shape)

    @cached_property
    def fill_drain_cycles(self) -> Values:
        return self._over_all_folds(self._schedule.fill_drain_per_fold)

    @cached_property
    def loading_cycles(self) -> Values:
        """Loading the stationary operand, and waiting for weights."""
        return self._over_all_folds(self._schedule.loading_per_fold)

    def _accesses(self, height: Floats, width: Floats, passes: Floats) -> Values:
        # One matrix always fits int64, so only the last product may need Python integers.
        return spread(exact_multiple(exact_product(height, width), passes), self.shape)

    @cached_property
    def a_reads(self) -> Values:
        return self._accesses(self._schedule.m, self._schedule.k, self._schedule.a_passes)

    @cached_property
    def b_reads(self) -> Values:
        return self._accesses(self._schedule.kept_k, self._schedule.n, self._schedule.b_passes)

    @cached_property
    def c_writes(self) -> Values:
        return self._accesses(self._schedule.m, self._schedule.n, self._schedule.c_passes)

    @cached_property
    def speedup(self) -> Values:
        """What `packing` and `sparse` gain over the same array with neither."""
        plain = replace(self._schedule, packing=np.array(1.0), sparse=np.array(False))
        return spread(plain.rounded_cycles / self._schedule.rounded_cycles, self.shape)

    def time_ns(self, clock_mhz: ArrayLike) -> Values:
        return cycles_to_ns(np.broadcast_to(self._schedule.rounded_cycles, self.shape), clock_mhz)

    def to_frame(self) -> pd.DataFrame:
        return table(self, _COLUMNS)

    def split(self) -> pd.DataFrame:
        """Where the cycles go: `part`, `cycles` and `share`."""
        require_one_case("split", self.shape)
        parts = {
            "useful": self.useful_cycles,
            "padding": self.padding_cycles,
            "fill and drain": self.fill_drain_cycles,
            "loading": self.loading_cycles,
        }
        cycles = np.array(list(parts.values()), dtype=float)
        return pd.DataFrame({"part": list(parts), "cycles": cycles, "share": cycles / cycles.sum()})

    def fold_map(self) -> FoldMap:
        require_one_case("fold_map", self.shape)
        rows, cols = int(self._schedule.mapped_rows), int(self._schedule.mapped_cols)
        padded_rows, padded_cols = self.row_folds * self.rows, self.col_folds * self.cols
        down, across = (-(-folds // _MAX_FOLD_LINES) for folds in (self.row_folds, self.col_folds))
        return FoldMap(
            *_LAYOUTS[int(self._schedule.dataflow)],
            rows=rows,
            cols=cols,
            padded_rows=padded_rows,
            padded_cols=padded_cols,
            padding_share=1 - rows * cols / (padded_rows * padded_cols),
            row_edges=(*range(0, padded_rows, down * self.rows), padded_rows),
            col_edges=(*range(0, padded_cols, across * self.cols), padded_cols),
            folds_per_edge=(down, across),
        )

    def by_stream_length(self, lengths: ArrayLike | None = None) -> pd.DataFrame:
        """Utilisation as only the streamed dimension changes.

        `lengths` are values of that dimension (K, M or N); by default a log scale through this
        GEMM's own, which `current` marks. `unpadded_utilization` is that of a full grid.
        """
        require_one_case("by_stream_length", self.shape)
        base = self._schedule
        own = float(base.pick(os=base.k, ws=base.m, is_=base.n))
        if lengths is None:
            longest = min(max(4 * own, 100 * (self.rows + self.cols)), MAX_DIMENSION)
            lengths = np.union1d(np.geomspace(1, longest, 120).round(), [own])
        points = whole("lengths", lengths).ravel()
        swept = replace(
            base,
            m=base.pick(os=base.m, ws=points, is_=base.m),
            k=base.pick(os=points, ws=base.k, is_=base.k),
            n=base.pick(os=base.n, ws=base.n, is_=points),
        )
        return pd.DataFrame(
            {
                "length": points.astype(np.int64),
                "utilization": swept.utilization,
                "unpadded_utilization": swept.stream_length / swept.fold_cycles,
                "current": points == own,
            }
        )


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
    return Systolic(
        Schedule.checked(
            *(m, k, n, rows, cols, dataflow),
            hide_load=hide_load,
            weight_bytes_per_cycle=weight_bytes_per_cycle,
            weight_bytes=weight_bytes,
            packing=packing,
            sparse=sparse,
        )
    )
