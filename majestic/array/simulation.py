"""A small GEMM run cycle by cycle, with a frame of each cycle for a player to show."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.array.accesses import LEVELS
from majestic.array.cycles import systolic
from majestic.array.grid import CellGrid, Operand
from majestic.array.schedule import DATAFLOWS
from majestic.core.checks import Floats, InputError, number, one_whole, option, refusal

_MAX_GRID_SIDE = 64
_MAX_MATRIX_SIDE = 256
_MAX_VALUE = 1e6  # With sides of 256, sums of whole numbers stay exact in float64.
_MAX_CYCLES = 10_000
_MAX_FRAME_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Frame:
    """The end of one cycle. NaN is an empty register, padding, or an output not yet written."""

    cycle: int
    """Counted from 1."""
    fold: int
    """Counted from 1."""
    phase: NDArray[np.int8]
    """For each cell, a position in (idle, loading, computing, padding)."""
    a: Floats
    b: Floats
    partial_sum: Floats
    output: Floats
    """C as the buffer holds it. Under `ws` and `is` it grows by one fold of K at a time."""
    macs: int
    """The multiplications so far."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """The result of `simulate`. Every count was taken as it happened."""

    product: NDArray[Any]
    cycles: int
    folds: int
    utilization: float
    a_reads: int
    b_reads: int
    c_writes: int
    accesses: dict[str, int]
    """By level, as in `Energy.accesses`."""
    frames: tuple[Frame, ...] = field(repr=False)


def _matrix(name: str, value: ArrayLike) -> Floats:
    try:
        shape = np.shape(value)
    except ValueError:
        raise refusal(name, "a matrix with rows of equal length", value) from None
    if len(shape) != 2 or not 1 <= min(shape) <= max(shape) <= _MAX_MATRIX_SIDE:
        raise refusal(f"the shape of {name}", f"two sides from 1 to {_MAX_MATRIX_SIDE}", shape)
    return number(name, value, -_MAX_VALUE, _MAX_VALUE)


def _require_small(m: int, k: int, n: int, rows: int, cols: int, dataflow: str) -> None:
    cycles = systolic(m, k, n, rows, cols, dataflow).cycles
    limit = min(_MAX_CYCLES, _MAX_FRAME_VALUES // (4 * rows * cols + m * n))
    if cycles > limit:
        raise InputError(
            f"a ({m}×{k}) and b ({k}×{n}) take {cycles:,} cycles on a {rows}×{cols} grid, and "
            f"the simulation keeps at most {limit:,} frames of that size; use smaller matrices"
        )


def simulate(
    a: ArrayLike, b: ArrayLike, rows: int = 4, cols: int = 4, dataflow: str = "os"
) -> Simulation:
    """Multiply `a @ b` by moving values between neighbouring cells, on `systolic`'s defaults.

    The product holds integers where both matrices hold only whole numbers.
    """
    left, right = _matrix("a", a), _matrix("b", b)
    rows = one_whole("rows", rows, high=_MAX_GRID_SIDE)
    cols = one_whole("cols", cols, high=_MAX_GRID_SIDE)
    dataflow = option("dataflow", dataflow, DATAFLOWS)
    (m, k), n = left.shape, right.shape[1]
    if len(right) != k:
        raise refusal("the rows of b", f"as many as the {k} columns of a", len(right))
    _require_small(m, k, n, rows, cols, dataflow)

    tally: Counter[str] = Counter()
    output = np.full((m, n), np.nan)
    # Holding A is holding the weights of the transposed product, Cᵀ = Bᵀ Aᵀ.
    transposed = dataflow == "is"
    if transposed:
        first, second = Operand("b", right.T, tally), Operand("a", left.T, tally)
    else:
        first, second = Operand("a", left, tally), Operand("b", right, tally)
    grid = CellGrid(rows, cols, output.T if transposed else output, tally)
    run_fold = grid.hold_outputs if dataflow == "os" else grid.hold_operand
    height, width = output.shape if dataflow == "os" else second.shape
    corners = list(product(range(0, height, rows), range(0, width, cols)))

    frames: list[Frame] = []
    for fold, (top, start) in enumerate(corners, start=1):
        for phase, from_left, from_above, sums in run_fold(first, second, top, start):
            in_a, in_b = (from_above, from_left) if transposed else (from_left, from_above)
            frame = Frame(
                cycle=len(frames) + 1,
                fold=fold,
                phase=phase,
                a=in_a,
                b=in_b,
                partial_sum=sums,
                output=output.copy(),
                macs=tally["mac"],
            )
            frames.append(frame)

    integral = not (left % 1).any() and not (right % 1).any()
    return Simulation(
        product=output.astype(np.int64) if integral else output,
        cycles=len(frames),
        folds=len(corners),
        utilization=tally["mac"] / (len(frames) * rows * cols),
        a_reads=tally["a_reads"],
        b_reads=tally["b_reads"],
        c_writes=tally["c_writes"],
        accesses={level: tally[level] for level in LEVELS},
        frames=tuple(frames),
    )


def sample_matrices(m: int, k: int, n: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """An A and a B of digits from 1 to 9, easy to follow by eye in a simulation."""
    random = np.random.default_rng(0)
    return random.integers(1, 10, (m, k)), random.integers(1, 10, (k, n))
