"""What a calibration leaves in a chip: coefficients, their error, and the shapes they rest on."""

from typing import Annotated, Any, Self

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


def _typically(value: float, **field: Any) -> Any:
    """A fit starts from `value`, and stays near it where the measurements say nothing."""
    return Field(json_schema_extra={"typical": value}, **field)


class Coefficients(Record):
    """The terms of `_calibrated.py`. They trade off in a fit, so none is a physical figure.

    No efficiency exceeds one, so no estimate beats the peak FLOP rate.
    """

    launch_ns: _Nanoseconds = _typically(2500)
    ramp_ns: _Nanoseconds = _typically(300)
    ramp_kib: float = _typically(100, ge=0.1, le=1e5)
    quantise_passes: _Ratio = _typically(0.05)
    quantise_l2_cost: _Share = _typically(0.4)

    compute_efficiency: _Share = _typically(0.85)
    feed_ratio: _Ratio = _typically(10)
    step_ns: _Nanoseconds = _typically(60)
    stall_share: _Share = _typically(0.1)
    tile_ns: _Nanoseconds = _typically(200)
    epilogue_passes: _Ratio = _typically(0.4)
    fill_ns: _Nanoseconds = _typically(500)
    wave_rounding: _Share = _typically(0.4)
    split_ns: _Nanoseconds = _typically(2500)
    split_passes: _Ratio = _typically(1)
    long_run_slowdown: _Share = _typically(0.15)
    long_run_ns: _Nanoseconds = _typically(2e6)

    read_efficiency: _Share = _typically(0.85)
    write_efficiency: _Share = _typically(0.8)
    resident_mib: float = _typically(30, ge=0.1, le=1000)
    resident_weight: _Ratio = _typically(3)
    l2_cost: _Share = _typically(0.3)
    miss_ns: _Nanoseconds = _typically(1500)

    overlap_norm: float = _typically(3, ge=1, le=12)

    # Fitted for 8-bit and 4-bit types only, whose libraries pick a kernel by m alone.
    past_64_rows_ns: _Optional = _typically(200, default=0)
    past_128_rows_step_ns: _Optional = _typically(30, default=0)
    least_steps: _Optional = _typically(5, default=0)
    scale_k_ns: _Optional = _typically(0.02, default=0)
    scale_rows_ns: _Optional = _typically(200, default=0)
    scale_rows: _Optional = _typically(200, default=0)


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


class TypeFit(Record):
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
