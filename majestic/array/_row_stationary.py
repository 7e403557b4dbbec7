"""A convolution on a row-stationary grid, as on Eyeriss.

A cell slides one filter row along one input row. Filter rows × output rows of them form a *set*,
which convolves one channel of one image with one filter.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array._counts import exact_multiple
from majestic.array._result import Result
from majestic.core.checks import Values, common_shape, exact_product, refusal, whole

_MAX_DRAWN_CELLS = 2**18


class RowStationary(Result):
    """The result of `row_stationary`.

    Attributes:
        pieces: the parts into which a set is cut so that each fits the grid.
        sets_at_once: the sets that share the grid in a pass.
        active_cells: the cells that work in the first pass; no pass has more.
        passes: how often the grid is filled. A pass takes filter columns × output columns cycles.
    """

    _COLUMNS = (
        *("filter_rows", "output_rows", "rows", "cols", "pieces", "sets_at_once", "active_cells"),
        *("passes", "macs", "cycles", "utilization"),
    )
    _SUMMARY = "active_cells={0.active_cells}, cycles={0.cycles}"

    def __init__(self, **given: ArrayLike) -> None:
        size = {name: whole(name, value).astype(np.int64) for name, value in given.items()}
        self.shape = common_shape(**size)
        filter_rows, output_rows = size["filter_rows"], size["output_rows"]
        rows, cols = size["rows"], size["cols"]
        row_macs = size["filter_cols"] * size["output_cols"]
        sets = exact_product(size["channels"], size["filters"], size["batch"])

        height, width = np.minimum(filter_rows, rows), np.minimum(output_rows, cols)
        pieces = -(-filter_rows // height) * -(-output_rows // width)
        slots = (rows // height) * (cols // width)
        room = np.maximum(slots // pieces, 1)
        at_once = np.where(sets < room, sets, room).astype(np.int64)
        active = np.where(
            pieces <= slots, at_once * filter_rows * output_rows, slots * height * width
        )
        rounds = np.asarray(-(-sets // at_once.astype(sets.dtype)), dtype=sets.dtype)
        passes = exact_multiple(rounds, -(-pieces // slots))
        cycles = exact_multiple(passes, row_macs)
        macs = exact_multiple(sets, filter_rows * output_rows, row_macs)
        capacity = exact_multiple(cycles, rows * cols)

        self.filter_rows, self.output_rows = self._spread(filter_rows), self._spread(output_rows)
        self.rows, self.cols = self._spread(rows), self._spread(cols)
        self.pieces = self._spread(pieces)
        self.sets_at_once = self._spread(at_once)
        self.active_cells = self._spread(active)
        self.passes = self._spread(passes)
        self.macs = self._spread(macs)
        self.cycles = self._spread(cycles)
        self.utilization = self._spread(macs.astype(float) / capacity.astype(float))
        self._piece_size = height, width

    def time_ns(self, clock_mhz: ArrayLike) -> Values:
        return self._to_ns(self.cycles, clock_mhz)

    def mapping(self) -> pd.DataFrame:
        """Each active cell of the first pass: its place, set, piece, filter row and output row."""
        self._require_one_case("mapping")
        if (cells := self.rows * self.cols) > _MAX_DRAWN_CELLS:
            raise refusal("rows × cols", f"at most {_MAX_DRAWN_CELLS:,} to list each cell", cells)
        height, width = map(int, self._piece_size)
        slots_down, slots_across = self.rows // height, self.cols // width
        row, col = np.indices((slots_down * height, slots_across * width)).reshape(2, -1)
        which_set, piece = np.divmod(col // width * slots_down + row // height, self.pieces)
        band, strip = np.divmod(piece, -(-self.output_rows // width))
        filter_row, output_row = band * height + row % height, strip * width + col % width
        active = (
            (which_set < self.sets_at_once)
            & (filter_row < self.filter_rows)
            & (output_row < self.output_rows)
        )
        cells = {"row": row, "col": col, "set": which_set, "piece": piece}
        cells |= {"filter_row": filter_row, "output_row": output_row}
        return pd.DataFrame({name: values[active] for name, values in cells.items()})


def row_stationary(
    filter_rows: ArrayLike,
    output_rows: ArrayLike,
    rows: ArrayLike = 12,
    cols: ArrayLike = 14,
    *,
    channels: ArrayLike,
    filters: ArrayLike,
    batch: ArrayLike = 1,
    filter_cols: ArrayLike | None = None,
    output_cols: ArrayLike | None = None,
) -> RowStationary:
    """Map a convolution onto a grid, by default Eyeriss's 12 × 14. Every input broadcasts.

    A set larger than the grid is cut into pieces that fit. The grid takes as many whole sets as
    it has room for; where it has no room for one, a set's pieces take turns. Cells never wait
    for data, so the cycles are a lower bound.

    Args:
        channels: the input channels that one filter sees, which is fewer in a grouped layer.
        filter_cols, output_cols: by default the filter and the output are square.
    """
    return RowStationary(
        filter_rows=filter_rows,
        output_rows=output_rows,
        filter_cols=filter_rows if filter_cols is None else filter_cols,
        output_cols=output_rows if output_cols is None else output_cols,
        rows=rows,
        cols=cols,
        channels=channels,
        filters=filters,
        batch=batch,
    )
