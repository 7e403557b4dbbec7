"""The link bandwidth that keeps one matrix-vector array computing, in ideal steady state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from majestic.array._counts import require_one_case, table
from majestic.core.checks import Floats, Values, common_shape, flag, number, spread, whole

SIZES = (32, 64, 128, 256, 512, 1024)
_BANDWIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
_COLUMNS = (
    *("n", "mvm_cycles", "bandwidth", "shared", "required_bandwidth", "utilization"),
    *("balance_n", "throughput", "output_per_cycle", "bound"),
)


def _mvm_cycles(value: object) -> Floats:
    return number("mvm_cycles", value, 1e-3, 1e9)


def _bandwidth(value: object) -> Floats:
    return number("bandwidth", value, 0, 1e15)


def bandwidths_around(marks: Floats) -> Floats:
    """Bandwidths to plot: the marks, and points dense enough for a linear or a logarithmic axis."""
    low, high = marks[marks > 0].min() / 4, 1.25 * marks.max()
    return np.unique(np.concatenate([np.linspace(0, high, 61), np.geomspace(low, high, 90), marks]))


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """The result of `link`. Bandwidths are in bytes a cycle: each way, or in total if shared."""

    _n: Floats
    _mvm_cycles: Floats
    _bandwidth: Floats
    _shared: NDArray[np.bool_]
    _value_bytes: Floats

    def __post_init__(self) -> None:
        _ = self.shape  # Refuse inputs that do not broadcast now, not at first use.

    def __repr__(self) -> str:
        if self.shape:
            return f"Link(shape={self.shape})"
        needed, busy = self.required_bandwidth, self.utilization
        return f"Link(required_bandwidth={needed:.6g}, utilization={busy:.4g})"

    @property
    def shape(self) -> tuple[int, ...]:
        return common_shape(
            n=self._n,
            mvm_cycles=self._mvm_cycles,
            bandwidth=self._bandwidth,
            shared=self._shared,
            value_bytes=self._value_bytes,
        )

    @property
    def n(self) -> Values:
        return spread(self._n.astype(np.int64), self.shape)

    @property
    def mvm_cycles(self) -> Values:
        return spread(self._mvm_cycles, self.shape)

    @property
    def bandwidth(self) -> Values:
        return spread(self._bandwidth, self.shape)

    @property
    def shared(self) -> Values:
        return spread(self._shared, self.shape)

    @property
    def _bytes_per_row(self) -> Floats:
        """What one link carries in an MVM for each row of the array."""
        return np.where(self._shared, 2, 1) * self._value_bytes

    @property
    def required_bandwidth(self) -> Values:
        """The least bandwidth at which the array never waits."""
        return spread(self._bytes_per_row * self._n / self._mvm_cycles, self.shape)

    @property
    def utilization(self) -> Values:
        return spread(np.minimum(self._bandwidth / self.required_bandwidth, 1), self.shape)

    @property
    def balance_n(self) -> Values:
        """The array size at which the link is just enough; it need not be whole."""
        return spread(self._bandwidth * self._mvm_cycles / self._bytes_per_row, self.shape)

    @property
    def throughput(self) -> Values:
        """Completed MVMs a cycle."""
        return spread(self.utilization / self._mvm_cycles, self.shape)

    @property
    def output_per_cycle(self) -> Values:
        """Output values a cycle."""
        return spread(self.throughput * self._n, self.shape)

    @property
    def bound(self) -> Values:
        """What limits the output: `array size` or `link bandwidth`."""
        waits = self.utilization < 1 - 1e-12  # Rounding must not make the balance point wait.
        return spread(np.where(waits, "link bandwidth", "array size"), self.shape)

    def to_frame(self) -> pd.DataFrame:
        return table(self, _COLUMNS)

    def by_bandwidth(
        self, mvm_cycles: ArrayLike | None = None, shared: ArrayLike | None = None
    ) -> pd.DataFrame:
        """A curve against bandwidth for each MVM time and kind of link, by default this one's.

        The points include this bandwidth and the exact start of every plateau (`plateau`).
        """
        require_one_case("by_bandwidth", self.shape)
        times = self._mvm_cycles if mvm_cycles is None else _mvm_cycles(mvm_cycles)
        kinds = np.unique(self._shared if shared is None else flag("shared", shared))
        curves = replace(self, _mvm_cycles=np.unique(times)[:, None], _shared=kinds[:, None, None])
        points = bandwidths_around(np.append(curves.required_bandwidth, self._bandwidth))
        frame = replace(curves, _bandwidth=points).to_frame()
        return frame.assign(plateau=frame["bandwidth"] == frame["required_bandwidth"])

    def by_size(self, smallest: int = SIZES[0], largest: int = SIZES[-1]) -> pd.DataFrame:
        """A curve against array size, through the exact balance point (`balance`) if in range."""
        require_one_case("by_size", self.shape)
        low = int(whole("smallest", smallest))
        high = int(whole("largest", largest, low))
        marks = [size for size in (self.n, self.balance_n) if low <= size <= high]
        points = np.union1d(np.linspace(low, high, 125).round(), marks)
        frame = replace(self, _n=points).to_frame()
        return frame.assign(n=points, balance=points == self.balance_n)

    def utilization_map(
        self, sizes: Sequence[int] = SIZES, bandwidths: Sequence[float] = _BANDWIDTHS
    ) -> pd.DataFrame:
        """Utilisation at this MVM time: a row for each bandwidth, a column for each size."""
        require_one_case("utilization_map", self.shape)
        across, down = whole("sizes", sizes).ravel(), _bandwidth(bandwidths).ravel()
        return pd.DataFrame(
            replace(self, _n=across, _bandwidth=down[:, None]).utilization,
            index=pd.Index(down, name="bandwidth"),
            columns=pd.Index(across.astype(np.int64), name="n"),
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
    result = Link(
        whole("n", n),
        _mvm_cycles(mvm_cycles),
        _bandwidth(0 if bandwidth is None else bandwidth),
        flag("shared", shared),
        number("value_bytes", value_bytes, 0.125, 16),
    )
    if bandwidth is None:
        return replace(result, _bandwidth=np.asarray(result.required_bandwidth))
    return result
