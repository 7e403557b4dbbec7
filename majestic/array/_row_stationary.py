"""A convolution on a row-stationary grid, as on Eyeriss.

A cell slides one filter row along one input row. Filter rows × output rows of them form a *set*,
which convolves one channel of one image with one filter.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array._convolution import Convolution, Sizes
from majestic.array._counts import Counts, ceil_divide, exact_multiple, exact_sum
from majestic.array._result import ArrayResult
from majestic.array.accesses import Energy, checked_costs
from majestic.core.checks import Floats, Values, common_shape, refusal, whole
from majestic.core.lazy import cached_property

_MAX_DRAWN_CELLS = 2**18
_REGISTERS_PER_MAC = 4  # It reads a weight, an input and a sum, and writes the sum.


@dataclass(frozen=True, eq=False)
class _Cut:
    """How a set is cut to fit the grid: into bands of filter rows, and strips of output rows."""

    height: Sizes
    width: Sizes
    bands: Sizes
    strips: Sizes

    @classmethod
    def of(cls, layer: Convolution, rows: Sizes, cols: Sizes) -> "_Cut":
        height = np.minimum(layer.filter_rows, rows)
        width = np.minimum(layer.output_rows, cols)
        return cls(
            height=height,
            width=width,
            bands=ceil_divide(layer.filter_rows, height),
            strips=ceil_divide(layer.output_rows, width),
        )


def _input_rows_read(layer: Convolution, cut: _Cut) -> Sizes:
    """The input rows that a set's pieces take from the buffer. Each piece takes its own once."""
    last_height = layer.filter_rows - (cut.bands - 1) * cut.height
    last_width = layer.output_rows - (cut.strips - 1) * cut.width

    def in_band(height: Sizes) -> Sizes:
        full_strip = layer.inputs_touched(taps=height, outputs=cut.width)
        last_strip = layer.inputs_touched(taps=height, outputs=last_width)
        return (cut.strips - 1) * full_strip + last_strip

    return (cut.bands - 1) * in_band(cut.height) + in_band(last_height)


def _accesses(layer: Convolution, cut: _Cut) -> dict[str, Counts]:
    """By level. Within a piece, weights move across, inputs diagonally, and sums down."""

    def in_all_sets(*factors: ArrayLike) -> Counts:
        return exact_multiple(layer.sets, *factors)

    cells = layer.filter_rows * layer.output_rows
    weights = layer.filter_rows * layer.filter_cols
    sums = layer.output_rows * layer.output_cols
    row_length = layer.inputs_touched(taps=layer.filter_cols, outputs=layer.output_cols)
    rows_read = _input_rows_read(layer, cut)
    return {
        "mac": layer.macs,
        "register": exact_sum(
            exact_multiple(layer.macs, _REGISTERS_PER_MAC),
            in_all_sets(cells, layer.filter_cols + row_length),  # Each cell stores its two rows.
        ),
        "neighbour": exact_sum(
            in_all_sets(weights, layer.output_rows - cut.strips),
            in_all_sets(row_length, cells - rows_read),
            in_all_sets(sums, layer.filter_rows - cut.bands),
        ),
        "buffer": exact_sum(
            in_all_sets(weights, cut.strips),
            in_all_sets(row_length, rows_read),
            # Every write of a sum but the first reads the one before it.
            in_all_sets(sums, 2 * cut.bands),
            np.asarray(-layer.outputs),
        ),
        "dram": layer.values,
    }


class RowStationary(ArrayResult):
    """The result of `row_stationary`.

    Attributes:
        pieces: the parts into which a set is cut so that each fits the grid.
        sets_at_once: the sets that share the grid in a pass.
        active_cells: the cells that work in the first pass; no pass has more.
        passes: how often the grid is filled. A pass takes filter columns × output columns cycles.
    """

    _COLUMNS = (
        "filter_rows",
        "output_rows",
        "rows",
        "cols",
        "pieces",
        "sets_at_once",
        "active_cells",
        "passes",
        "macs",
        "cycles",
        "utilization",
    )
    _SUMMARY = "active_cells={0.active_cells}, cycles={0.cycles}"

    def __init__(
        self, layer: Convolution, *, rows: Sizes, cols: Sizes, costs: Mapping[str, Floats]
    ) -> None:
        self.shape = common_shape(**vars(layer), rows=rows, cols=cols, **costs)
        cut, sets = _Cut.of(layer, rows, cols), layer.sets
        self.layer, self.costs, self._cut = layer, costs, cut

        pieces = cut.bands * cut.strips
        slots = (rows // cut.height) * (cols // cut.width)
        room = np.maximum(slots // pieces, 1)
        at_once = np.where(sets < room, sets, room).astype(np.int64)
        active = np.where(
            pieces <= slots,
            at_once * layer.filter_rows * layer.output_rows,
            slots * cut.height * cut.width,
        )
        rounds = np.asarray(ceil_divide(sets, at_once.astype(sets.dtype)), dtype=sets.dtype)
        passes = exact_multiple(rounds, ceil_divide(pieces, slots))
        cycles = exact_multiple(passes, layer.filter_cols, layer.output_cols)
        capacity = exact_multiple(cycles, rows, cols)

        self.filter_rows = self._spread(layer.filter_rows)
        self.output_rows = self._spread(layer.output_rows)
        self.rows, self.cols = self._spread(rows), self._spread(cols)
        self.pieces = self._spread(pieces)
        self.sets_at_once = self._spread(at_once)
        self.active_cells = self._spread(active)
        self.passes = self._spread(passes)
        self.macs = self._spread(layer.macs)
        self.cycles = self._spread(cycles)
        self.utilization = self._spread(layer.macs.astype(float) / capacity.astype(float))

    @cached_property
    def energy(self) -> Energy:
        counts = _accesses(self.layer, self._cut)
        return Energy(shape=self.shape, dataflow="rs", counts=counts, costs=self.costs)

    def time_ns(self, clock_mhz: ArrayLike) -> Values:
        return self._to_ns(self.cycles, clock_mhz)

    def mapping(self) -> pd.DataFrame:
        """Each active cell of the first pass: its place, set, piece, filter row and output row."""
        self._require_one_case("mapping")
        if (cells := self.rows * self.cols) > _MAX_DRAWN_CELLS:
            raise refusal("rows × cols", f"at most {_MAX_DRAWN_CELLS:,} to list each cell", cells)
        height, width = int(self._cut.height), int(self._cut.width)
        slots_down, slots_across = self.rows // height, self.cols // width
        row, col = np.indices((slots_down * height, slots_across * width)).reshape(2, -1)
        which_set, piece = np.divmod(col // width * slots_down + row // height, self.pieces)
        band, strip = np.divmod(piece, int(self._cut.strips))
        filter_row, output_row = band * height + row % height, strip * width + col % width
        active = (
            (which_set < self.sets_at_once)
            & (filter_row < self.filter_rows)
            & (output_row < self.output_rows)
        )
        cells = {
            "row": row,
            "col": col,
            "set": which_set,
            "piece": piece,
            "filter_row": filter_row,
            "output_row": output_row,
        }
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
    stride: ArrayLike = 1,
    dilation: ArrayLike = 1,
    groups: ArrayLike = 1,
    costs: Mapping[str, ArrayLike] | None = None,
) -> RowStationary:
    """Map a convolution onto a grid, by default Eyeriss's 12 × 14. Every input broadcasts.

    A set larger than the grid is cut into pieces that fit. The grid takes as many whole sets as
    it has room for; where it has no room for one, a set's pieces take turns. Cells never wait
    for data, so the cycles are a lower bound.

    Args:
        channels: the input channels that one filter sees, which is fewer in a grouped layer.
        filter_cols, output_cols: by default the filter and the output are square.
        stride, dilation, groups: say which inputs are shared, and so change only the `energy`.
        costs: as for `energy`.
    """
    layer = Convolution(
        filter_rows=_sizes("filter_rows", filter_rows),
        output_rows=_sizes("output_rows", output_rows),
        filter_cols=_sizes("filter_cols", filter_rows if filter_cols is None else filter_cols),
        output_cols=_sizes("output_cols", output_rows if output_cols is None else output_cols),
        channels=_sizes("channels", channels),
        filters=_sizes("filters", filters),
        batch=_sizes("batch", batch),
        stride=_sizes("stride", stride),
        dilation=_sizes("dilation", dilation),
        groups=_sizes("groups", groups),
    )
    return RowStationary(
        layer, rows=_sizes("rows", rows), cols=_sizes("cols", cols), costs=checked_costs(costs)
    )


def _sizes(name: str, value: ArrayLike) -> Sizes:
    return whole(name, value).astype(np.int64)
