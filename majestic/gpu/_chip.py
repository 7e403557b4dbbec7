"""A comparison chip: its datasheet figures, and the fits of the calibrated model."""

import unicodedata
from typing import Self

from pydantic import Field, field_validator, model_validator

from majestic.core.checks import InputError, option, refusal
from majestic.core.units import GIB
from majestic.gpu._fit import TypeFit
from majestic.gpu._record import Record
from majestic.gpu.dtypes import DTYPES, PEAK_FIELDS, STORED_TYPES, operands


class Chip(Record):
    """A name, one dense peak and the memory bandwidth are enough for the ideal basis.

    Calibrating also needs `sms`. On-chip figures only draw the roofline. The links, the power
    and the cost are each for one chip of a system, and only serving reads them.
    """

    name: str = Field(min_length=1, max_length=80)
    bf16_tflops: float | None = Field(default=None, ge=1e-3, le=1e7)
    fp8_tflops: float | None = Field(default=None, ge=1e-3, le=1e7)
    int8_tflops: float | None = Field(default=None, ge=1e-3, le=1e7)
    fp32_tflops: float | None = Field(default=None, ge=1e-3, le=1e7)
    fp4_tflops: float | None = Field(default=None, ge=1e-3, le=1e7)
    memory_gbps: float = Field(ge=1e-3, le=1e9)
    memory_gb: float | None = Field(default=None, ge=1e-3, le=1e7)
    sms: int | None = Field(default=None, ge=1, le=10**6)
    l2_mib: float | None = Field(default=None, ge=1e-3, le=1e6)
    l2_gbps: float | None = Field(default=None, ge=1e-3, le=1e9)
    shared_gbps: float | None = Field(default=None, ge=1e-3, le=1e9)
    nvlink_gbps: float | None = Field(default=None, ge=1e-3, le=1e9)
    nvlink_gpus: int | None = Field(default=None, ge=1, le=10**6)
    network_gbps: float | None = Field(default=None, ge=1e-3, le=1e9)
    host_gbps: float | None = Field(default=None, ge=1e-3, le=1e9)
    power_kw: float | None = Field(default=None, ge=1e-6, le=1e6)
    usd_per_hour: float | None = Field(default=None, ge=1e-6, le=1e6)
    fits: tuple[TypeFit, ...] = Field(default=(), max_length=len(DTYPES))

    @field_validator("name")
    @classmethod
    def _printable(cls, name: str) -> str:
        tidy = " ".join(name.split())
        if not tidy or any(unicodedata.category(letter) == "Cc" for letter in tidy):
            raise refusal("name", "text without control characters", name)
        return tidy

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.dtypes:
            fields = ", ".join(dict.fromkeys(PEAK_FIELDS.values()))
            raise InputError(f"A chip needs at least one peak: {fields}")
        fitted = [fit.dtype for fit in self.fits]
        for dtype in fitted:
            if dtype not in self.dtypes:
                raise InputError(f"fits: the {dtype} fit needs {PEAK_FIELDS[dtype]}")
            if fitted.count(dtype) > 1:
                raise InputError(f"fits: {dtype} is fitted more than once")
        if fitted and self.sms is None:
            raise InputError("sms: a chip with fits needs its number of SMs")
        return self

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The types that have a peak."""
        return tuple(dtype for dtype in DTYPES if getattr(self, PEAK_FIELDS[dtype]) is not None)

    @property
    def calibrated_dtypes(self) -> tuple[str, ...]:
        """The types that have a fit."""
        return tuple(dtype for dtype in DTYPES if any(fit.dtype == dtype for fit in self.fits))

    @property
    def memory_bytes(self) -> float | None:
        """Memory that is sold as 80 GB holds 80 GiB."""
        return self.memory_gb and self.memory_gb * GIB

    def peak_tflops(self, dtype: str = "BF16") -> float:
        """The dense peak, in TFLOP/s (TOP/s for INT8)."""
        dtype = operands(option("dtype", dtype, STORED_TYPES)).dtype
        peak: float | None = getattr(self, PEAK_FIELDS[dtype]) if dtype in DTYPES else None
        if peak is None:
            raise InputError(
                f"dtype: {self.name} has no {dtype} peak; it has {', '.join(self.dtypes)}"
            )
        return peak

    def ridge(self, dtype: str = "BF16") -> float:
        """The intensity, in FLOP/byte, above which the ideal time is bound by compute."""
        return ridge_of(self.peak_tflops(dtype), self.memory_gbps)


def ridge_of(peak_tflops: float, memory_gbps: float) -> float:
    return peak_tflops * 1e3 / memory_gbps


def fit_of(chip: Chip, dtype: str) -> TypeFit:
    for fit in chip.fits:
        if fit.dtype == dtype:
            return fit
    others = f" (only for {', '.join(chip.calibrated_dtypes)})" if chip.fits else ""
    raise InputError(
        f"basis: {chip.name} is not calibrated for {dtype}{others}. Use the ideal basis, or fit "
        "measurements with `majestic calibrate`"
    )
