"""What the results of this package have in common."""

from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from majestic.core.checks import InputError, Values, common_shape, number, spread


class ArrayResult:
    """One case, whose figures are Python scalars, or many, whose figures are read-only arrays."""

    shape: tuple[int, ...]
    _COLUMNS: ClassVar[tuple[str, ...]]
    _SUMMARY: ClassVar[str]
    """A format of the result, for the repr of one case."""

    def __repr__(self) -> str:
        summary = f"shape={self.shape}" if self.shape else self._SUMMARY.format(self)
        return f"{type(self).__name__}({summary})"

    def to_frame(self) -> pd.DataFrame:
        """One row a case."""
        return self._frame()

    def _frame(self, **more: Values) -> pd.DataFrame:
        series = {}
        figures = {name: getattr(self, name) for name in self._COLUMNS} | more
        for name, figure in figures.items():
            values = np.ravel(figure)
            # Stating the type stops pandas from trying to narrow very large integers.
            series[name] = pd.Series(values, dtype=object) if values.dtype == object else values
        return pd.DataFrame(series)

    def _spread(self, values: ArrayLike) -> Values:
        return spread(values, self.shape)

    def _to_ns(self, cycles: ArrayLike, clock_mhz: ArrayLike) -> Values:
        clock = number("clock_mhz", clock_mhz, low=1e-3, high=1e6)
        each = np.broadcast_to(np.asarray(cycles, dtype=float), self.shape)
        shape = common_shape(cycles=each, clock_mhz=clock)
        return spread(each * 1e3 / clock, shape)

    def _require_one_case(self, what: str) -> None:
        if shape := self.shape:
            raise InputError(f"{what} needs one value for each input; got arrays of shape {shape}")
