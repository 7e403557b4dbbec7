"""The one function that times operations, on any machine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from majestic.core.checks import Floats, Values, spread
from majestic.core.lazy import cached_property
from majestic.workload.caveats import LOWER_BOUND, Caveat
from majestic.workload.operations import PARTS, Operations

Progress: TypeAlias = Callable[[int, int], object]
"""Called with the number of rows that are done, and the total."""


class RowTimes(Protocol):
    @property
    def total_ns(self) -> Values:
        """The time of one repeat of each row."""


SRAM, MEMORY = "SRAM", "memory"
"""The faults: what the work overflows, so that its time cannot be had."""

Rows_co = TypeVar("Rows_co", bound=RowTimes, covariant=True)


class Machine(Protocol[Rows_co]):
    """Its figures may be arrays, which broadcast with the step's."""

    def time_rows(self, operations: Operations, progress: Progress | None) -> Rows_co: ...

    def time_between(self, operations: Operations) -> Mapping[str, Floats]:
        """Named times of a step that belong to no row, such as communication."""
        return {}

    @property
    def capacity_bytes(self) -> Values:
        """The size of its memory."""
        return math.inf

    def fits_in_sram(self, rows: Any) -> Values:
        """Whether all of these rows, as it timed them, have room for their tiles."""
        return True


@dataclass(frozen=True)
class Times(Generic[Rows_co]):
    """Some work's time on a machine, with all that says whether that time can be had."""

    operations: Operations
    machine: Machine[Rows_co]
    rows: Rows_co
    """The machine's own result, with a value for each row."""
    between: Mapping[str, Floats]

    def summed(self, each_ns: Values) -> Values:
        """The sum over all rows and their repeats."""
        return (each_ns * self.operations.repeat).sum(axis=-1)

    @cached_property
    def total_ns(self) -> Values:
        return self.summed(self.rows.total_ns) + sum(self.between.values())

    @cached_property
    def terms(self) -> dict[str, Values]:
        """The parts of `total_ns`, by name."""
        part, each_ns = self.operations.part, self.rows.total_ns
        of_rows = {name: self.summed(each_ns * (part == i)) for i, name in enumerate(PARTS)}
        shape = np.shape(self.total_ns)
        return of_rows | {name: np.broadcast_to(ns, shape) for name, ns in self.between.items()}

    @property
    def held_bytes(self) -> Values:
        return self.operations.held_bytes

    @cached_property
    def fault(self) -> Values:
        """SRAM, MEMORY, or empty where the work can run."""
        of_memory = np.where(self.held_bytes > self.machine.capacity_bytes, MEMORY, "")
        faults = np.where(self.machine.fits_in_sram(self.rows), of_memory, SRAM)
        return spread(faults, np.broadcast_shapes(faults.shape, np.shape(self.total_ns)))

    @property
    def runs(self) -> Values:
        return self.fault == ""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        return self.operations.caveats

    @property
    def is_lower_bound(self) -> bool:
        return any(caveat.kind == LOWER_BOUND for caveat in self.caveats)


def evaluate(
    operations: Operations, machine: Machine[Rows_co], progress: Progress | None = None
) -> Times[Rows_co]:
    rows = machine.time_rows(operations, progress)
    return Times(operations, machine, rows, machine.time_between(operations))


def lead(times: Times[Any], over: Times[Any]) -> Values:
    """How many times faster it is than the other; NaN where either cannot run or is a bound."""
    is_whole = not (times.is_lower_bound or over.is_lower_bound)
    is_fair = np.logical_and(times.runs, over.runs) & is_whole
    return np.where(is_fair, over.total_ns / times.total_ns, np.nan)[()]
