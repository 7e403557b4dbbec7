"""The simulated hardware: registers that shift, and a buffer that counts what leaves it.

Nothing here uses the closed form: a fold ends when its last value has crossed the grid.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats

PHASES = ("idle", "loading", "computing", "padding")
IDLE, LOADING, COMPUTING, PADDING = range(4)


class Snapshot(NamedTuple):
    """The cells at the end of a cycle. NaN is an empty register, or padding."""

    phase: NDArray[np.int8]
    from_left: Floats
    from_above: Floats
    partial_sum: Floats


def _real(values: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


class Operand:
    """A matrix in the buffer, fetched from DRAM on first use."""

    def __init__(self, name: str, values: Floats, tally: Counter[str]) -> None:
        self._name, self._values, self._tally = name, values, tally
        self._fetched = np.zeros(values.shape, dtype=bool)
        self.shape = values.shape

    def read(self, row: int, col: int) -> float:
        if not (0 <= row < self.shape[0] and 0 <= col < self.shape[1]):
            return np.nan
        self._tally[f"{self._name}_reads"] += 1
        self._tally["buffer"] += 1
        self._tally["dram"] += not self._fetched[row, col]
        self._fetched[row, col] = True
        return float(self._values[row, col])


class CellGrid:
    """One product on a grid. Each way of running a fold yields a snapshot for every cycle."""

    def __init__(self, rows: int, cols: int, output: Floats, tally: Counter[str]) -> None:
        self._rows, self._cols, self._output, self._tally = rows, cols, output, tally

    def _empty(self) -> Floats:
        return np.full((self._rows, self._cols), np.nan)

    def _shift_down(self, registers: Floats, entering: list[float]) -> Floats:
        self._tally["neighbour"] += _real(registers[:-1])
        return np.vstack([entering, registers[:-1]])

    def _shift_right(self, registers: Floats, entering: list[float]) -> Floats:
        self._tally["neighbour"] += _real(registers[:, :-1])
        return np.column_stack([entering, registers[:, :-1]])

    def _write(self, row: int, col: int, value: float) -> None:
        first = bool(np.isnan(self._output[row, col]))
        self._tally["c_writes"] += 1
        self._tally["buffer"] += 1 if first else 2
        self._tally["dram"] += first
        self._output[row, col] = value if first else self._output[row, col] + value

    def _wavefront(self, length: int) -> Iterator[NDArray[np.int64]]:
        """The stream position in each cell, or -1, for as long as any is in the grid.

        Each row starts a cycle after the one above, and a position moves right with its value.
        """
        position = np.full((self._rows, self._cols), -1)
        entering = -np.arange(self._rows)
        while True:
            first_column = np.where(entering < length, entering, -1)
            position = np.maximum(np.column_stack([first_column, position[:, :-1]]), -1)
            if position.max() < 0:
                return
            yield position
            entering = entering + 1

    def _multiply(
        self, position: NDArray[np.int64], left: Floats, above: Floats
    ) -> tuple[Floats, NDArray[np.int8]]:
        products = left * above
        self._tally["mac"] += _real(products)
        phase = np.where(np.isnan(products), np.where(position < 0, IDLE, PADDING), COMPUTING)
        return products, phase.astype(np.int8)

    def hold_outputs(self, a: Operand, b: Operand, top: int, start: int) -> Iterator[Snapshot]:
        """A moves right and B down; each cell keeps one sum, and hands it over when complete."""
        length = a.shape[1]
        left, above, sums = self._empty(), self._empty(), self._empty()
        for cycle, position in enumerate(self._wavefront(length)):
            left = self._shift_right(left, [a.read(top + i, cycle - i) for i in range(self._rows)])
            above = self._shift_down(
                above, [b.read(cycle - j, start + j) for j in range(self._cols)]
            )
            products, phase = self._multiply(position, left, above)
            working = phase == COMPUTING
            sums = np.where(working, np.nan_to_num(sums) + products, sums)
            self._tally["register"] += 2 * _real(products)
            for i, j in np.argwhere(working & (position == length - 1)):
                self._write(top + i, start + j, sums[i, j])
            yield Snapshot(phase, left, above, sums)

    def hold_operand(
        self, stream: Operand, held: Operand, top: int, start: int
    ) -> Iterator[Snapshot]:
        """A tile of `held` shifts in and stays; `stream` moves right, and sums move down."""
        left, tile, sums = self._empty(), self._empty(), self._empty()
        for loaded, row in enumerate(reversed(range(self._rows)), start=1):
            tile = self._shift_down(
                tile, [held.read(top + row, start + j) for j in range(self._cols)]
            )
            phase = np.full(tile.shape, IDLE, dtype=np.int8)
            phase[:loaded] = LOADING
            yield Snapshot(phase, left, tile, sums)
        self._tally["register"] += _real(tile)

        for cycle, position in enumerate(self._wavefront(stream.shape[0])):
            left = self._shift_right(
                left, [stream.read(cycle - i, top + i) for i in range(self._rows)]
            )
            sums = self._shift_down(sums, [np.nan] * self._cols)
            products, phase = self._multiply(position, left, tile)
            sums = np.where(phase == COMPUTING, np.nan_to_num(sums) + products, sums)
            self._tally["register"] += _real(products)
            for j in np.flatnonzero(~np.isnan(sums[-1])):
                self._write(position[-1, j], start + int(j), sums[-1, j])
            yield Snapshot(phase, left, tile, sums)
