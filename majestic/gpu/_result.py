"""What an estimate tells its caller. All but the four times are computed on first use."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from majestic.core.checks import Floats, Values, exact_product, spread
from majestic.core.lazy import cached_property
from majestic.gpu._chip import Chip
from majestic.gpu._fit import TypeFit
from majestic.gpu._roofline import Gemms, bytes_moved, flops
from majestic.gpu.dtypes import PAIRS

BOUNDS = ("compute", "memory", "overhead")
COLUMNS = (
    "m",
    "k",
    "n",
    "count",
    "dtype",
    "total_ns",
    "low_ns",
    "high_ns",
    "compute_ns",
    "memory_ns",
    "overhead_ns",
    "bound",
    "extrapolated",
    "flops",
    "tflops",
    "intensity",
    "utilization",
)

# The band inside a model: the usual spread, a cold start, and slower kernels for unaligned sides.
_IN_MODEL_LOW, _IN_MODEL_HIGH = 0.8, 1.35
_COLD_START_NS = 2000
_ALIGNMENT, _UNALIGNED_SLOWDOWN = 8, 2.2

_DTYPE, _A_BYTES, _B_BYTES = map(np.array, zip(*PAIRS, strict=True))
_WIDENED = np.array([pair.widened for pair in PAIRS])


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Each figure is a Python scalar where every input was one, otherwise a read-only array."""

    chip: Chip
    basis: str
    shape: tuple[int, ...]
    total_ns: Values
    compute_ns: Values
    """Ideal: the FLOPs at the peak rate. Calibrated: what the SMs take over their tiles."""
    memory_ns: Values
    overhead_ns: Values
    """What overlaps with nothing: the launch, and any quantising. Zero on the ideal basis."""
    _gemms: Gemms
    _pair: NDArray[np.intp]

    @cached_property
    def m(self) -> Values:
        return self._integers(self._gemms.m)

    @cached_property
    def k(self) -> Values:
        return self._integers(self._gemms.k)

    @cached_property
    def n(self) -> Values:
        return self._integers(self._gemms.n)

    @cached_property
    def count(self) -> Values:
        return self._integers(self._gemms.batch)

    @cached_property
    def dtype(self) -> Values:
        """The type that is computed in."""
        return spread(_DTYPE[self._pair], self.shape)

    @cached_property
    def low_ns(self) -> Values:
        """With `high_ns`, the band that held 90% of held-out rows. It never beats the peak rate."""
        ratio = self._by_dtype({fit.dtype: fit.low_ratio for fit in self._fits})
        return spread(self.total_ns * np.maximum(ratio, self.utilization), self.shape)

    @cached_property
    def high_ns(self) -> Values:
        ratio = self._by_dtype({fit.dtype: fit.high_ratio for fit in self._fits})
        return spread(self.total_ns * ratio, self.shape)

    @cached_property
    def in_model_low_ns(self) -> Values:
        """With `in_model_high_ns`, the wider band of a GEMM that runs among a model's others."""
        ratio = self._by_dtype({f.dtype: min(f.low_ratio, _IN_MODEL_LOW) for f in self._fits})
        return spread(self.total_ns * np.maximum(ratio, self.utilization), self.shape)

    @cached_property
    def in_model_high_ns(self) -> Values:
        ratio = self._by_dtype({f.dtype: max(f.high_ratio, _IN_MODEL_HIGH) for f in self._fits})
        aligned = (self._gemms.k % _ALIGNMENT == 0) & (self._gemms.n % _ALIGNMENT == 0)
        high_ns = self.total_ns * ratio * np.where(aligned, 1, _UNALIGNED_SLOWDOWN) + _COLD_START_NS
        return spread(high_ns if self._fits else self.total_ns, self.shape)

    @cached_property
    def extrapolated(self) -> Values:
        """Whether a calibrated point is unlike those measured, so that its band may not hold."""
        outside = np.zeros(self.shape, dtype=bool)
        for fit in self._fits:
            of_type = np.isin(_DTYPE, fit.dtype)[self._pair]
            if of_type.any():
                outside |= of_type & (fit.coverage.excludes(*self._gemms) | _WIDENED[self._pair])
        return spread(outside, self.shape)

    @cached_property
    def bound(self) -> Values:
        """The largest of the three parts: compute, memory or overhead."""
        largest = np.argmax([self.compute_ns, self.memory_ns, self.overhead_ns], axis=0)
        return spread(np.array(BOUNDS)[largest], self.shape)

    @cached_property
    def flops(self) -> Values:
        """2·m·k·n·count, exactly."""
        return spread(exact_product(2, *self._gemms), self.shape)

    @cached_property
    def tflops(self) -> Values:
        return spread(flops(self._gemms) / self.total_ns / 1e3, self.shape)

    @cached_property
    def intensity(self) -> Values:
        """FLOPs per byte with each number moved once, whatever the basis."""
        moved_bytes = bytes_moved(self._gemms, _A_BYTES[self._pair], _B_BYTES[self._pair])
        return spread(flops(self._gemms) / moved_bytes, self.shape)

    @cached_property
    def utilization(self) -> Values:
        """The busy share: the rate reached over the type's peak."""
        peak = self._by_dtype({name: self.chip.peak_tflops(name) for name in self.chip.dtypes})
        return spread(np.minimum(self.tflops / peak, 1.0), self.shape)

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
    def _fits(self) -> tuple[TypeFit, ...]:
        return self.chip.fits if self.basis == "calibrated" else ()

    def _by_dtype(self, values: Mapping[str, float]) -> Floats:
        """Each point's entry of `values`, or one where its type has none."""
        return np.array([values.get(pair.dtype, 1) for pair in PAIRS], dtype=float)[self._pair]

    def _integers(self, values: Floats) -> Values:
        return spread(values.astype(np.int64), self.shape)
