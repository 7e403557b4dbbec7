"""The link bandwidth that keeps one matrix-vector array computing, in ideal steady state."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array._result import ArrayResult
from majestic.core.checks import Floats, Values, common_shape, flag, number, whole

SIZES = (32, 64, 128, 256, 512, 1024)
_BANDWIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


def bandwidths_around(marks: Floats) -> Floats:
    """Bandwidths to plot: the marks, and points dense enough for a linear or a logarithmic axis."""
    low, high = marks[marks > 0].min() / 4, 1.25 * marks.max()
    return np.unique(np.concatenate([np.linspace(0, high, 61), np.geomspace(low, high, 90), marks]))


class Link(ArrayResult):
    """The result of `link`. Bandwidths are in bytes a cycle: each way, or in total if shared.

    Attributes:
        n, cols: the array's rows and columns. An MVM takes `n` values in and gives `cols` out.
        required_bandwidth: the least at which the array never waits.
        balance_n: the rows at which the link is just enough for an array of these proportions.
            It need not be whole.
        throughput: completed MVMs a cycle.
        output_per_cycle: output values a cycle.
    """

    _COLUMNS = (
        "n",
        "mvm_cycles",
        "bandwidth",
        "shared",
        "required_bandwidth",
        "utilization",
        "balance_n",
        "throughput",
        "output_per_cycle",
        "bound",
        "cols",
    )
    _SUMMARY = "required_bandwidth={0.required_bandwidth:.6g}, utilization={0.utilization:.4g}"

    def __init__(self, **inputs: Any) -> None:
        self._inputs, self.shape = inputs, common_shape(**inputs)
        n, cols = inputs["n"], inputs["cols"]
        mvm_cycles, shared = inputs["mvm_cycles"], inputs["shared"]
        # Of two separate links, the one with the longer vector sets the pace.
        link_values = np.where(shared, n + cols, np.maximum(n, cols))
        required = inputs["value_bytes"] * link_values / mvm_cycles
        bandwidth = required if inputs["bandwidth"] is None else inputs["bandwidth"]
        bytes_per_row = inputs["value_bytes"] * (link_values / n)

        self.n = self._spread(n.astype(np.int64))
        self.cols = self._spread(cols.astype(np.int64))
        self.mvm_cycles = self._spread(mvm_cycles)
        self.bandwidth = self._spread(bandwidth)
        self.shared = self._spread(shared)
        self.required_bandwidth = self._spread(required)
        self.utilization = self._spread(np.minimum(bandwidth / required, 1))
        self.balance_n = self._spread(bandwidth * mvm_cycles / bytes_per_row)
        self.throughput = self._spread(self.utilization / mvm_cycles)
        self.output_per_cycle = self._spread(self.throughput * cols)

    @property
    def longer_side(self) -> Values:
        return self._spread(np.maximum(self.n, self.cols))

    @property
    def balance_side(self) -> Values:
        """`balance_n`, as the length of the longer side."""
        return self._spread(self.balance_n * (self.longer_side / self.n))

    @property
    def bound(self) -> Values:
        """What limits the output: `array size` or `link bandwidth`."""
        waits = self.utilization < 1 - 1e-12  # Rounding must not make the balance point wait.
        return self._spread(np.where(waits, "link bandwidth", "array size"))

    def _with(self, **changes: Any) -> "Link":
        inputs = self._inputs | {"bandwidth": self.bandwidth} | changes
        return Link(**inputs)

    def by_bandwidth(
        self, mvm_cycles: ArrayLike | None = None, shared: ArrayLike | None = None
    ) -> pd.DataFrame:
        """A curve against bandwidth for each MVM time and kind of link, by default this one's.

        The points include this bandwidth and the exact start of every plateau (`plateau`).
        """
        self._require_one_case("by_bandwidth")
        times = self.mvm_cycles if mvm_cycles is None else mvm_cycles
        kinds = np.unique(self.shared if shared is None else shared)
        curves = self._with(mvm_cycles=np.unique(times)[:, None], shared=kinds[:, None, None])
        points = bandwidths_around(np.append(curves.required_bandwidth, self.bandwidth))
        swept = curves._with(bandwidth=points)
        return swept._frame(plateau=swept.bandwidth == swept.required_bandwidth)

    def by_size(self, smallest: int = SIZES[0], largest: int = SIZES[-1]) -> pd.DataFrame:
        """A curve against the longer `side`, for arrays of this one's proportions.

        It runs through the exact balance point (`balance`), if that is in range.
        """
        self._require_one_case("by_size")
        marks = [x for x in (self.longer_side, self.balance_side) if smallest <= x <= largest]
        sides = np.union1d(np.linspace(smallest, largest, 125).round(), marks)
        n = sides * (self.n / self.longer_side)
        cols = sides * (self.cols / self.longer_side)
        swept = self._with(n=n, cols=cols)
        return swept._frame(n=n, cols=cols, side=sides, balance=sides == self.balance_side)

    def utilization_map(self) -> pd.DataFrame:
        """Of square arrays at this MVM time: a row for each bandwidth, a column for each size."""
        self._require_one_case("utilization_map")
        across, down = np.array(SIZES), np.array(_BANDWIDTHS, dtype=float)
        return pd.DataFrame(
            self._with(n=across, cols=across, bandwidth=down[:, None]).utilization,
            index=pd.Index(down, name="bandwidth"),
            columns=pd.Index(across, name="n"),
        )


def link(
    n: ArrayLike,
    mvm_cycles: ArrayLike,
    bandwidth: ArrayLike | None = None,
    shared: ArrayLike = False,
    value_bytes: ArrayLike = 4,
    *,
    cols: ArrayLike | None = None,
) -> Link:
    """An array of n rows whose matrix-vector product takes `mvm_cycles`. Every input broadcasts.

    Args:
        bandwidth: bytes a cycle; None for exactly what the array needs.
        shared: one link carries both the input and the output vector, instead of one each.
        cols: the columns, and so the values in an output vector; by default n.
    """
    return Link(
        n=whole("n", n),
        cols=whole("cols", n if cols is None else cols),
        mvm_cycles=number("mvm_cycles", mvm_cycles, low=1e-3, high=1e9),
        bandwidth=None if bandwidth is None else number("bandwidth", bandwidth, low=0, high=1e15),
        shared=flag("shared", shared),
        value_bytes=number("value_bytes", value_bytes, low=0.125, high=16),
    )
