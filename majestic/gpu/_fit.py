"""What a calibration leaves in a chip: coefficients, their error, and the shapes they rest on."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from majestic.core.checks import MAX_DIMENSION, Floats, InputError, option
from majestic.gpu._record import Record
from majestic.gpu.dtypes import DTYPES

MAX_BAND_RATIO = 1e6
MAX_ERROR_PCT = 1e9

_Nanoseconds = Annotated[float, Field(ge=0.01, le=1e8)]
_Optional = Annotated[float, Field(ge=0, le=1e8)]
_Share = Annotated[float, Field(ge=0.001, le=1)]
_Ratio = Annotated[float, Field(ge=0.001, le=1000)]
_Side = Annotated[int, Field(ge=1, le=MAX_DIMENSION)]
_Macs = Annotated[float, Field(ge=1, le=1e28)]

# m, k and n may each be in range while their product is far outside it, so that is checked too.
_MACS_MARGIN = 2


class Coefficients(Record):
    """The terms of `_calibrated.py`. They trade off in a fit, so none is a physical figure.

    No efficiency exceeds one, so no estimate beats the peak FLOP rate.
    """

    launch_ns: _Nanoseconds
    ramp_ns: _Nanoseconds
    ramp_kib: float = Field(ge=0.1, le=1e5)
    quantise_passes: _Ratio
    quantise_l2_cost: _Share

    compute_efficiency: _Share
    feed_ratio: _Ratio
    step_ns: _Nanoseconds
    stall_share: _Share
    tile_ns: _Nanoseconds
    epilogue_passes: _Ratio
    fill_ns: _Nanoseconds
    wave_rounding: _Share
    split_ns: _Nanoseconds
    split_passes: _Ratio
    long_run_slowdown: _Share
    long_run_ns: _Nanoseconds

    read_efficiency: _Share
    write_efficiency: _Share
    resident_mib: float = Field(ge=0.1, le=1000)
    resident_weight: _Ratio
    l2_cost: _Share
    miss_ns: _Nanoseconds

    overlap_norm: float = Field(ge=1, le=12)

    # Fitted for 8-bit and 4-bit types only, whose libraries pick a kernel by m alone.
    past_64_rows_ns: _Optional = 0
    past_128_rows_step_ns: _Optional = 0
    least_steps: _Optional = 0
    scale_k_ns: _Optional = 0
    scale_rows_ns: _Optional = 0
    scale_rows: _Optional = 0


class Coverage(Record):
    """The measured range of each side and of m·k·n, and what every k and n was a multiple of."""

    m: tuple[_Side, _Side]
    k: tuple[_Side, _Side]
    n: tuple[_Side, _Side]
    macs: tuple[_Macs, _Macs]
    multiple_of: _Side
    most_count: _Side | None = None
    """Absent where no batched GEMM was measured."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name in ("m", "k", "n", "macs"):
            low, high = getattr(self, name)
            if low > high:
                raise InputError(f"coverage.{name} must be [least, greatest]; got [{low}, {high}]")
        return self

    def excludes(self, m: Floats, k: Floats, n: Floats, count: Floats) -> NDArray[np.bool_]:
        outside = (k % self.multiple_of != 0) | (n % self.multiple_of != 0)
        outside = outside | (count > (self.most_count or 1))
        macs = (self.macs[0] / _MACS_MARGIN, self.macs[1] * _MACS_MARGIN)
        for size, (low, high) in ((m, self.m), (k, self.k), (n, self.n), (m * k * n, macs)):
            outside = outside | (size < low) | (size > high)
        return np.asarray(outside)


class Fit(Record):
    """One type's calibration. The errors and the band come from held-out rows."""

    dtype: str
    rows: int = Field(ge=1, le=10**9)
    median_error_pct: float = Field(ge=0, le=MAX_ERROR_PCT)
    p90_error_pct: float = Field(ge=0, le=MAX_ERROR_PCT)
    low_ratio: float = Field(ge=1 / MAX_BAND_RATIO, le=1)
    high_ratio: float = Field(ge=1, le=MAX_BAND_RATIO)
    coverage: Coverage
    coefficients: Coefficients
    shipped: bool
    """Whether it came with a preset, rather than from the user's measurements."""

    @field_validator("dtype")
    @classmethod
    def _known(cls, dtype: str) -> str:
        return option("dtype", dtype, DTYPES)
