"""`estimate`: check the inputs, run a basis over them in blocks, and present the result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from majestic._checks import (
    Floats,
    Values,
    choice,
    common_shape,
    exact_product,
    option,
    spread,
    whole,
)
from majestic.gpu._chip import Chip, fit_of
from majestic.gpu._dtypes import DTYPE_BYTES, DTYPES
from majestic.gpu._presets import resolve
from majestic.gpu._roofline import flops, ideal_ns, moved_bytes

BASES = ("ideal", "calibrated")
BOUNDS = ("compute", "memory", "overhead")
COLUMNS = (
    *("m", "k", "n", "count", "dtype"),
    *("total_ns", "low_ns", "high_ns", "compute_ns", "memory_ns", "overhead_ns"),
    *("bound", "extrapolated", "flops", "tflops", "intensity", "utilization"),
)

# Few enough points that a block's temporaries stay in the processor's cache.
_BLOCK_POINTS = 4096


class _Inputs(NamedTuple):
    m: Floats
    k: Floats
    n: Floats
    gemms: Floats
    dtype: NDArray[np.intp]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Each figure is a Python scalar where every input was one, otherwise a read-only array."""

    chip: Chip
    basis: str
    shape: tuple[int, ...]
    total_ns: Values
    compute_ns: Values
    """Ideal: FLOPs at the peak rate. Calibrated: the time that the SMs take over their tiles."""
    memory_ns: Values
    overhead_ns: Values
    """What overlaps with nothing, such as the launch. Zero on the ideal basis."""
    _inputs: _Inputs

    @cached_property
    def m(self) -> Values:
        return self._integers(self._inputs.m)

    @cached_property
    def k(self) -> Values:
        return self._integers(self._inputs.k)

    @cached_property
    def n(self) -> Values:
        return self._integers(self._inputs.n)

    @cached_property
    def count(self) -> Values:
        return self._integers(self._inputs.gemms)

    @cached_property
    def dtype(self) -> Values:
        return spread(np.array(DTYPES)[self._inputs.dtype], self.shape)

    @cached_property
    def low_ns(self) -> Values:
        return self.total_ns

    @cached_property
    def high_ns(self) -> Values:
        return self.total_ns

    @cached_property
    def extrapolated(self) -> Values:
        return spread(False, self.shape)

    @cached_property
    def bound(self) -> Values:
        """The largest of the three parts: compute, memory or overhead."""
        largest = np.argmax([self.compute_ns, self.memory_ns, self.overhead_ns], axis=0)
        return spread(np.array(BOUNDS)[largest], self.shape)

    @cached_property
    def flops(self) -> Values:
        """2·m·k·n·count, exactly."""
        return spread(exact_product(2, *self._inputs[:4]), self.shape)

    @cached_property
    def tflops(self) -> Values:
        m, k, n, count, _ = self._inputs
        return spread(count * flops(m, k, n) / self.total_ns / 1e3, self.shape)

    @cached_property
    def intensity(self) -> Values:
        """FLOPs per byte with each number moved once, whatever the basis."""
        m, k, n, _, dtype = self._inputs
        width = np.array(list(DTYPE_BYTES.values()), dtype=float)[dtype]
        return spread(flops(m, k, n) / moved_bytes(m, k, n, width), self.shape)

    @cached_property
    def utilization(self) -> Values:
        """The busy share: the rate reached over the type's peak."""
        return spread(np.minimum(self.tflops / self._peak_tflops, 1.0), self.shape)

    def to_frame(self) -> pd.DataFrame:
        """One row per point."""
        columns = {name: np.ravel(getattr(self, name)) for name in COLUMNS}
        return pd.DataFrame({"chip": self.chip.name, "basis": self.basis, **columns})

    def __repr__(self) -> str:
        on = f"on {self.chip.name}, {self.basis}"
        if self.shape:
            return f"<Estimate of {' × '.join(map(str, self.shape))} points {on}>"
        return f"<Estimate {self.m}×{self.k}×{self.n} {on}: total_ns={self.total_ns:.6g}>"

    @property
    def _peak_tflops(self) -> Floats:
        return self._by_dtype({name: self.chip.peak_tflops(name) for name in self.chip.dtypes})

    def _by_dtype(self, values: dict[str, float]) -> Floats:
        return np.array([values.get(name, 1.0) for name in DTYPES])[self._inputs.dtype]

    def _integers(self, values: Floats) -> Values:
        return spread(values.astype(np.int64), self.shape)


def estimate(
    m: ArrayLike,
    k: ArrayLike,
    n: ArrayLike,
    chip: str | Chip = "h100_sxm",
    dtype: ArrayLike = "BF16",
    basis: str = "ideal",
    *,
    count: ArrayLike = 1,
) -> Estimate:
    """The time of an m×k by k×n GEMM on one chip. m, k, n, dtype and count broadcast.

    `chip` is a key of `chips()` or a Chip. `basis` is "ideal", the datasheet roofline, or
    "calibrated", the model fitted to measurements. `count` independent GEMMs of the shape run as
    one batched launch.
    """
    chip = resolve(chip)
    basis = option("basis", basis, BASES)
    inputs = _Inputs(
        whole("m", m),
        whole("k", k),
        whole("n", n),
        whole("count", count),
        choice("dtype", dtype, DTYPES),
    )
    shape = common_shape(**dict(zip(COLUMNS, inputs, strict=False)))
    total_ns, compute_ns, memory_ns, overhead_ns = (
        spread(part.reshape(shape), shape) for part in _in_blocks(inputs, shape, chip, basis)
    )
    return Estimate(chip, basis, shape, total_ns, compute_ns, memory_ns, overhead_ns, inputs)


def _in_blocks(inputs: _Inputs, shape: tuple[int, ...], chip: Chip, basis: str) -> Floats:
    """Four rows, flat: total, compute, memory and overhead."""
    run = _ideal if basis == "ideal" else _calibrated
    present = np.flatnonzero(np.bincount(inputs.dtype.ravel()))
    parts = np.empty((4, math.prod(shape)))
    done = 0
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for *sizes, dtypes in np.nditer(inputs, flags, order="C", buffersize=_BLOCK_POINTS):
        m, k, n, count = sizes
        block = parts[:, done : done + len(m)]
        done += len(m)
        for position in present:
            rows = slice(None) if len(present) == 1 else dtypes == position
            block[:, rows] = run(m[rows], k[rows], n[rows], count[rows], chip, DTYPES[position])
    return parts


def _ideal(
    m: Floats, k: Floats, n: Floats, count: Floats, chip: Chip, dtype: str
) -> tuple[Floats, ...]:
    compute_ns, memory_ns = (count * ns for ns in ideal_ns(m, k, n, chip, dtype))
    return np.maximum(compute_ns, memory_ns), compute_ns, memory_ns, np.zeros_like(m)


def _calibrated(
    m: Floats, k: Floats, n: Floats, count: Floats, chip: Chip, dtype: str
) -> tuple[Floats, ...]:
    chip.peak_tflops(dtype)
    fit_of(chip, dtype)
    raise NotImplementedError
