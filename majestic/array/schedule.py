"""How a GEMM folds onto a grid and what one fold costs: the timing equations, written once.

Every float here is a whole number below 2^53 or a ratio, so float64 holds it without loss.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic.array._counts import Counts
from majestic.core.checks import Floats, exact_product, refusal
from majestic.core.lazy import cached_property

DATAFLOWS = ("os", "ws", "is")
OS, WS, IS = range(3)

_SPARSE_INDEX_BYTES = 0.25  # Two bits say which of its four places a kept weight has.
_MAX_FETCH_CYCLES = 2**52


@dataclass(frozen=True, eq=False)
class FoldSchedule:
    m: Floats
    k: Floats
    n: Floats
    rows: Floats
    cols: Floats
    dataflow: NDArray[np.intp]
    hide_load: NDArray[np.bool_]
    weight_bytes_per_cycle: Floats | None
    weight_bytes: Floats
    packing: Floats
    sparse: NDArray[np.bool_]

    def inputs(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in given.items() if value is not None}

    def pick(self, *, os: Any, ws: Any, is_: Any) -> Floats:
        """The value that belongs to each case's dataflow."""
        if self.dataflow.ndim == 0:
            return np.asarray((os, ws, is_)[int(self.dataflow)])
        held = np.where(self.dataflow == WS, ws, is_)
        return np.asarray(np.where(self.dataflow == OS, os, held))

    @cached_property
    def kept_k(self) -> Floats:
        """The weights in a column of B that are multiplied: under 2:4, two of each four."""
        if not self.sparse.any():
            return self.k
        groups = np.floor(self.k / 4)
        return np.where(self.sparse, 2 * groups + np.minimum(self.k - 4 * groups, 2), self.k)

    @cached_property
    def k_steps(self) -> Floats:
        """K as the grid sees it: a cell takes `packing` of the kept values at a time."""
        return self.kept_k if (self.packing == 1).all() else np.ceil(self.kept_k / self.packing)

    @cached_property
    def mapped_rows(self) -> Floats:
        return self.pick(os=self.m, ws=self.k_steps, is_=self.k_steps)

    @cached_property
    def mapped_cols(self) -> Floats:
        return self.pick(os=self.n, ws=self.n, is_=self.m)

    @cached_property
    def stream_length(self) -> Floats:
        return self.pick(os=self.k_steps, ws=self.m, is_=self.n)

    @cached_property
    def row_folds(self) -> Floats:
        return np.ceil(self.mapped_rows / self.rows)

    @cached_property
    def col_folds(self) -> Floats:
        return np.ceil(self.mapped_cols / self.cols)

    @cached_property
    def folds(self) -> Counts:
        return exact_product(self.row_folds, self.col_folds)

    @cached_property
    def a_passes(self) -> Floats:
        """How often each value of A leaves the buffer."""
        return self.pick(os=self.col_folds, ws=self.col_folds, is_=1.0)

    @cached_property
    def b_passes(self) -> Floats:
        return self.pick(os=self.row_folds, ws=1.0, is_=self.col_folds)

    @cached_property
    def c_passes(self) -> Floats:
        return self.pick(os=1.0, ws=self.row_folds, is_=self.row_folds)

    @cached_property
    def fill_drain_per_fold(self) -> Floats:
        return self.rows + self.cols - 2

    @cached_property
    def loading_per_fold(self) -> Floats:
        """Cycles in which a fold only loads its stationary operand or waits for weights."""
        shifting = np.where(self.hide_load | (self.dataflow == OS), 0.0, self.rows)
        if self.weight_bytes_per_cycle is None:
            return shifting
        computing = self.stream_length + self.fill_drain_per_fold
        # If loading is not hidden, the weights must arrive during the load, not the compute.
        window = np.where((self.dataflow == WS) & ~self.hide_load, self.rows, computing)
        return shifting + np.maximum(self._fetch_cycles(self.weight_bytes_per_cycle) - window, 0)

    def _fetch_cycles(self, bytes_per_cycle: Floats) -> Floats:
        """The time to fetch one fold's block of B, padding included."""
        stream = self.stream_length
        words = self.pick(os=stream * self.cols, ws=self.rows * self.cols, is_=self.rows * stream)
        word_bytes = self.weight_bytes + self.sparse * self.packing * _SPARSE_INDEX_BYTES
        exact = words * word_bytes / bytes_per_cycle
        if (slow := exact > _MAX_FETCH_CYCLES).any():
            raise refusal(
                "weight_bytes_per_cycle",
                "enough to fetch one fold's weights in 2^52 cycles",
                np.broadcast_to(bytes_per_cycle, slow.shape)[slow].flat[0],
            )
        # Rounding noise in a rate such as 0.7 must not cost a whole cycle.
        return np.ceil(exact - np.minimum(exact * 1e-14, 0.5))

    @cached_property
    def fold_cycles(self) -> Floats:
        return self.stream_length + (self.fill_drain_per_fold + self.loading_per_fold)

    @cached_property
    def occupancy(self) -> Floats:
        """The share of the multipliers that hold real values while a fold streams."""
        down = self.mapped_rows / (self.row_folds * self.rows)
        across = self.mapped_cols / (self.col_folds * self.cols)
        if (self.packing == 1).all():
            return down * across
        return down * across * (self.kept_k / (self.k_steps * self.packing))

    @cached_property
    def utilization(self) -> Floats:
        # A product of ratios that are each at most 1, so rounding cannot lift it past 100%.
        return self.occupancy * (self.stream_length / self.fold_cycles)

    @property
    def rounded_cycles(self) -> Floats:
        """All the folds' cycles in float64: exact below 2^53."""
        return self.row_folds * self.col_folds * self.fold_cycles
