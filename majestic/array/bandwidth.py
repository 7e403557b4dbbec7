"""The link bandwidth that keeps one matrix-vector array computing, in ideal steady state."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.array._result import Result
from majestic.core.checks import Floats, Values, common_shape, flag, number, whole

SIZES = (32, 64, 128, 256, 512, 1024)
_BANDWIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


def bandwidths_around(marks: Floats) -> Floats:
    """Bandwidths to plot: the marks, and points dense enough for a linear or a logarithmic axis."""
    low, high = marks[marks > 0].min() / 4, 1.25 * marks.max()
    return np.unique(np.concatenate([np.linspace(0, high, 61), np.geomspace(low, high, 90), marks]))


class Link(Result):
    """The result of `link`. Bandwidths are in bytes a cycle: each way, or in total if shared.

    Attributes:
        required_bandwidth: the least at which the array never waits.
        balance_n: the array size at which the link is just enough; it need not be whole.
        throughput: completed MVMs a cycle.
        output_per_cycle: output values a cycle.
    """

    _COLUMNS = (
        *("n", "mvm_cycles", "bandwidth", "shared", "required_bandwidth", "utilization"),
        *("balance_n", "throughput", "output_per_cycle", "bound"),
    )
    _SUMMARY = "required_bandwidth={0.required_bandwidth:.6g}, utilization={0.utilization:.4g}"

    def __init__(self, **inputs: Any) -> None:
        self._inputs, self.shape = inputs, common_shape(**inputs)
        n, mvm_cycles, shared = inputs["n"], inputs["mvm_cycles"], inputs["shared"]
        # What one link carries in an MVM for each row of the array.
        row_bytes = np.where(shared, 2, 1) * inputs["value_bytes"]
        required = row_bytes * n / mvm_cycles
        bandwidth = required if inputs["bandwidth"] is None else inputs["bandwidth"]

        self.n = self._spread(n.astype(np.int64))
        self.mvm_cycles = self._spread(mvm_cycles)
        self.bandwidth = self._spread(bandwidth)
        self.shared = self._spread(shared)
        self.required_bandwidth = self._spread(required)
        self.utilization = self._spread(np.minimum(bandwidth / required, 1))
        self.balance_n = self._spread(bandwidth * mvm_cycles / row_bytes)
        self.throughput = self._spread(self.utilization / mvm_cycles)
        self.output_per_cycle = self._spread(self.throughput * n)

    @property
    def bound(self) -> Values:
        """What limits the output: `array size` or `link bandwidth`."""
        waits = self.utilization < 1 - 1e-12  # Rounding must not make the balance point wait.
        return self._spread(np.where(waits, "link bandwidth", "array size"))

    def _with(self, **changes: Any) -> "Link":
        return Link(**self._inputs | {"bandwidth": self.bandwidth} | changes)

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
        """A curve against array size, through the exact balance point (`balance`) if in range."""
        self._require_one_case("by_size")
        marks = [size for size in (self.n, self.balance_n) if smallest <= size <= largest]
        points = np.union1d(np.linspace(smallest, largest, 125).round(), marks)
        return self._with(n=points)._frame(n=points, balance=points == self.balance_n)

    def utilization_map(self) -> pd.DataFrame:
        """Utilisation at this MVM time: a row for each bandwidth, a column for each size."""
        self._require_one_case("utilization_map")
        across, down = np.array(SIZES), np.array(_BANDWIDTHS, dtype=float)
        return pd.DataFrame(
            self._with(n=across, bandwidth=down[:, None]).utilization,
            index=pd.Index(down, name="bandwidth"),
            columns=pd.Index(across, name="n"),
        )


def link(
    n: ArrayLike,
    mvm_cycles: ArrayLike,
    bandwidth: ArrayLike | None = None,
    shared: ArrayLike = False,
    value_bytes: ArrayLike = 4,
) -> Link:
    """An n × n array that takes `mvm_cycles` for a matrix-vector product. Every input broadcasts.

    Args:
        bandwidth: bytes a cycle; None for exactly what the array needs.
        shared: one link carries both the input and the output vector, instead of one each.
    """
    return Link(
        n=whole("n", n),
        mvm_cycles=number("mvm_cycles", mvm_cycles, 1e-3, 1e9),
        bandwidth=None if bandwidth is None else number("bandwidth", bandwidth, 0, 1e15),
        shared=flag("shared", shared),
        value_bytes=number("value_bytes", value_bytes, 0.125, 16),
    )
