"""A simulation on sample matrices, which also knows where each operand came from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic.array.grid import COMPUTING
from majestic.array.simulation import sample_matrices, simulate


class Wavefront:
    def __init__(self, m: int, k: int, n: int, rows: int, cols: int, dataflow: str) -> None:
        self.a, self.b = sample_matrices(m, k, n)
        self.run = simulate(self.a, self.b, rows, cols, dataflow)
        # Data moves alike whatever its values, so a run on indices shows which value is where.
        in_a, in_b = np.arange(m * k).reshape(m, k), np.arange(k * n).reshape(k, n)
        self._positions = simulate(in_a, in_b, rows, cols, dataflow)

    def in_use(self, index: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The values of A and of B that this frame multiplies."""
        frame = self._positions.frames[index]
        busy = frame.phase == COMPUTING
        return _mask(self.a.shape, frame.a[busy]), _mask(self.b.shape, frame.b[busy])

    def complete(self, index: int) -> NDArray[np.bool_]:
        """The finished values of C. Samples are positive, so no partial sum equals its total."""
        return np.asarray(self.run.frames[index].output == self.run.product)


def _mask(shape: tuple[int, ...], positions: NDArray[Any]) -> NDArray[np.bool_]:
    mask = np.zeros(shape, dtype=bool)
    mask.flat[positions.astype(int)] = True
    return mask
