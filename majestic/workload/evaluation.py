"""The one function that times operations, on any machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from majestic.core.checks import Floats, Values
from majestic.core.lazy import cached_property
from majestic.workload.operations import PARTS, Operations

Progress: TypeAlias = Callable[[int, int], object]
"""Called with the number of rows that are done, and the total."""


class RowTimes(Protocol):
    @property
    def total_ns(self) -> Values:
        """The time of one repeat of each row."""


Rows_co = TypeVar("Rows_co", bound=RowTimes, covariant=True)


class Machine(Protocol[Rows_co]):
    """Its figures may be arrays, which broadcast with the step's."""

    def time_rows(self, operations: Operations, progress: Progress | None) -> Rows_co: ...

    def time_between(self, operations: Operations) -> Mapping[str, Floats]:
        """Named times of a step that belong to no row, such as communication."""
        return {}


@dataclass(frozen=True)
class Times(Generic[Rows_co]):
    operations: Operations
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


def evaluate(
    operations: Operations, machine: Machine[Rows_co], progress: Progress | None = None
) -> Times[Rows_co]:
    rows = machine.time_rows(operations, progress)
    return Times(operations, rows, machine.time_between(operations))
