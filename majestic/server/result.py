"""What an estimate tells its caller: its inputs, and every equation that is reported."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from majestic.core.checks import Values, spread
from majestic.core.lazy import cached_property
from majestic.server.design import Design, check_task_count
from majestic.server.equations import EQUATIONS, TERMS, peak, schedule, time
from majestic.server.hardware import HARDWARE, Hardware, numbers_of
from majestic.server.inputs import INPUT_SETTINGS, INPUTS
from majestic.server.rates import RateTable
from majestic.server.tiling import Tiling

_REPORTS: dict[str, Callable[[Any], Any]] = {
    **{name: INPUT_SETTINGS[name].from_array for name in INPUTS},
    **{
        name: equation.report
        for part in (time, schedule, peak)
        for name, equation in EQUATIONS.items()
        if equation.report and equation.function.__module__ == part.__name__
    },
}
ATTRIBUTES = tuple(_REPORTS)
"""Every per-point attribute of an Estimate, in column order."""


class Estimate:
    """One design point or an array of them. Attributes are Python scalars or read-only arrays."""

    def __init__(self, design: Design) -> None:
        """Private: call `estimate` or `best_tiling`."""
        check_task_count(design.tasks)
        _ = design.peak_macs_per_cycle  # A table that lacks the type is refused now, not later.
        self._design = design

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Values: ...

    @property
    def shape(self) -> tuple[int, ...]:
        return self._design.shape

    @property
    def hardware(self) -> Hardware:
        return self._design.hardware

    @property
    def rate_table(self) -> str:
        """Which MACs/cycle table the compute times rest on."""
        return table_label(self.hardware.rates)

    @property
    def terms(self) -> dict[str, Values]:
        """The parts of the time, in nanoseconds by name."""
        return {name: getattr(self, term.attribute) for name, term in TERMS.items()}

    def to_frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """One row per design point: `columns`, or every attribute and swept hardware figure."""
        figures = numbers_of(self.hardware)
        if columns is None:
            swept = [name for name, value in figures.items() if np.ndim(value)]
            columns = [*swept, *ATTRIBUTES, "rate_table"]
        values = {c: figures[c] if c in HARDWARE else getattr(self, c) for c in columns}
        return pd.DataFrame({c: np.broadcast_to(v, self.shape).ravel() for c, v in values.items()})

    def __repr__(self) -> str:
        if self.shape:
            return f"<Estimate of {' × '.join(map(str, self.shape))} design points>"
        return (
            f"<Estimate {self.m}×{self.k}×{self.n}: total_ns={self.total_ns:.6g}, "
            f"fits={self.fits}, rates: {self.rate_table}>"
        )


def _add_attribute(name: str) -> None:
    # A result's tile_k is the depth of K that SRAM really holds, never None.
    quantity = "depth" if name == "tile_k" else name

    def value(result: Estimate) -> Values:
        return spread(_REPORTS[name](getattr(result._design, quantity)), result.shape)

    attribute = cached_property(value)
    attribute.__doc__ = (
        INPUT_SETTINGS[name].help if name in INPUTS else EQUATIONS[name].function.__doc__
    )
    attribute.__set_name__(Estimate, name)
    setattr(Estimate, name, attribute)


for _name in ATTRIBUTES:
    _add_attribute(_name)


def design_of(result: Estimate) -> Design:
    """Gives access to the quantities that a result does not report."""
    return result._design


def tiling_at(result: Estimate, index: Any) -> Tiling:
    """The tiling of one of a result's points."""
    return Tiling.for_k(*(int(getattr(result, name)[index]) for name in ("k", *Tiling._fields)))


def table_label(rates: RateTable) -> str:
    return "stand-in (approximation)" if rates.is_stand_in else rates.name
