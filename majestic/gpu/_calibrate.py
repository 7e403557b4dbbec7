"""Fit a chip to measurements, and judge the fit on (k, n) pairs that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from majestic.core.checks import Floats, InputError
from majestic.core.files import Source
from majestic.core.fitting import FOLDS, Mask, Progress, accuracy, held_out, one_thread, rounded
from majestic.core.timings import SIDES
from majestic.core.units import counted, sig
from majestic.gpu._calibrated import KernelModel
from majestic.gpu._chip import Chip
from majestic.gpu._fit import MAX_BAND_RATIO, MAX_ERROR_PCT, Coefficients, Coverage, TypeFit
from majestic.gpu._measurements import check_device, of_type, read_measurements
from majestic.gpu._presets import resolve
from majestic.gpu._roofline import Gemms, ideal_times
from majestic.gpu._solver import Sample, fit_coefficients
from majestic.gpu.dtypes import DTYPES, operands

MIN_SHAPES = 40
MIN_PAIRS = FOLDS

_NEEDS = (
    f"a fit needs at least {MIN_SHAPES} different shapes over at least {MIN_PAIRS} (k, n) pairs"
)
# Kernels gain nothing from sides aligned more coarsely than this.
_COARSEST_ALIGNMENT = 32


@dataclass(frozen=True, eq=False)
class Calibration:
    chip: Chip
    """Fitted on all the rows. Types that the table lacks keep any fit that they had."""
    errors: pd.DataFrame
    """A row per type: dtype, rows, pairs, and the median and p90 error in percent of the ideal
    roofline (before_median_pct, before_p90_pct) and of the fit (after_median_pct, after_p90_pct).
    """
    held_out: pd.DataFrame
    """Each measurement (m, k, n, time_us, dtype) with ideal_us, and predicted_us from a fit that
    saw no row of its (k, n) pair."""
    notes: tuple[str, ...] = ()
    """The rows and columns that were left out, and why."""


@one_thread()
def calibrate(
    measurements: pd.DataFrame | Source,
    chip: str | Chip = "h100_sxm",
    dtype: str | None = None,
    name: str | None = None,
    *,
    progress: Progress | None = None,
) -> Calibration:
    """Fit the calibrated model to a table of m, k, n and a time that was measured on `chip`.

    Every type in the table's dtype column is fitted, or only `dtype`. Without that column the
    rows are of `dtype`, or BF16. `name` renames the fitted chip. `progress` is told the share done.
    """
    chip, table = resolve(chip), read_measurements(measurements)
    doubts = check_device(chip, table.attrs["device"])
    if name is not None:
        chip = Chip.model_validate({**dict(chip), "name": name})
    by_type, notes = _fittable(of_type(table, dtype), chip)
    solves = count(1)

    def fit(sample: Sample, dtype: str) -> Coefficients:
        coefficients = fit_coefficients(sample, chip, operands(dtype))
        if progress:
            progress(next(solves) / (len(by_type) * (FOLDS + 1)))
        return coefficients

    judged = {t: _cross_validated(rows, chip, t, fit) for t, rows in by_type.items()}
    fits = {kept.dtype: kept for kept in chip.fits} | {
        t: _record(rows, t, fit(_sample(rows), t)) for t, rows in judged.items()
    }
    return Calibration(
        Chip.model_validate({**dict(chip), "fits": [fits[t] for t in DTYPES if t in fits]}),
        pd.DataFrame([_errors(rows, t) for t, rows in judged.items()]),
        pd.concat(judged.values()).sort_index().reset_index(drop=True),
        (*doubts, *table.attrs["notes"], *notes),
    )


def _fittable(table: pd.DataFrame, chip: Chip) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The rows by type. A type that cannot be fitted gets a note, and does not stop the others."""
    if chip.sms is None:
        raise InputError(
            f"sms: calibrating needs the number of SMs or cores, which {chip.name} does not give. "
            "Describe the chip in a chip file that has sms"
        )
    by_type, causes = {}, {}
    for dtype in sorted(set(table["dtype"]), key=lambda name: (*DTYPES, name).index(name)):
        rows = table[table["dtype"] == dtype]
        try:
            chip.peak_tflops(dtype)
            _require_enough(rows, dtype)
        except InputError as error:
            causes[dtype] = str(error)
        else:
            _require_possible(rows, chip, dtype)
            by_type[dtype] = rows
    if not by_type:
        raise InputError(" ".join([*table.attrs["notes"], ". ".join(causes.values())]))
    return by_type, [f"Left out the {dtype} rows. {cause}." for dtype, cause in causes.items()]


def _require_enough(rows: pd.DataFrame, dtype: str) -> None:
    shapes, pairs = len(rows.drop_duplicates(list(SIDES))), _pairs(rows)
    if shapes < MIN_SHAPES or pairs < MIN_PAIRS:
        raise InputError(
            f"Too few {dtype} measurements: {counted(len(rows), 'row')} with "
            f"{counted(shapes, 'shape')} over {counted(pairs, '(k, n) pair')}, and {_NEEDS}"
        )


def _require_possible(rows: pd.DataFrame, chip: Chip, dtype: str) -> None:
    """Refuse a table that beats the chip's peak in many rows. One odd row is only noise."""
    sample = _sample(rows)
    over_peak = ideal_times(sample.gemms, chip, operands(dtype)).compute_ns / sample.time_ns
    if np.percentile(over_peak, 95) > 1.25:
        m, k, n, time_us = (rows[c].iloc[int(over_peak.argmax())] for c in (*SIDES, "time_us"))
        raise InputError(
            f"time_us: many rows beat the {dtype} peak of {chip.name}; {m}×{k}×{n} in {time_us:g} "
            f"µs is {sig(over_peak.max())} times it. Check the unit, the type and the chip"
        )


def _sample(rows: pd.DataFrame) -> Sample:
    m, k, n, time_us = (rows[column].to_numpy(float) for column in (*SIDES, "time_us"))
    batch = rows["count"].to_numpy(float) if "count" in rows else np.ones_like(m)
    return Sample(Gemms(m, k, n, batch), time_us * 1e3)


def _pairs(rows: pd.DataFrame) -> int:
    return len(rows.drop_duplicates(["k", "n"]))


def _cross_validated(
    rows: pd.DataFrame, chip: Chip, dtype: str, fit: Callable[[Sample, str], Coefficients]
) -> pd.DataFrame:
    sample, types = _sample(rows), operands(dtype)

    def predict(held: Mask) -> Floats:
        model = KernelModel(chip, types, fit(sample.take(~held), dtype))
        return model.times(sample.take(held).gemms).total_ns

    ideal_ns = ideal_times(sample.gemms, chip, types).total_ns
    predicted_ns = held_out(rows[["k", "n"]], predict)
    return rows.assign(ideal_us=ideal_ns / 1e3, predicted_us=predicted_ns / 1e3)


def _errors(judged: pd.DataFrame, dtype: str) -> dict[str, object]:
    errors = {"dtype": dtype, "rows": len(judged), "pairs": _pairs(judged)}
    for stage, column in (("before", "ideal_us"), ("after", "predicted_us")):
        median, p90, *_ = accuracy(judged[column], judged["time_us"])
        errors |= {f"{stage}_median_pct": median, f"{stage}_p90_pct": p90}
    return errors


def _record(judged: pd.DataFrame, dtype: str, coefficients: Coefficients) -> TypeFit:
    median, p90, low, high = accuracy(judged["predicted_us"], judged["time_us"])
    return TypeFit(
        dtype=dtype,
        rows=len(judged),
        median_error_pct=round(min(median, MAX_ERROR_PCT), 2),
        p90_error_pct=round(min(p90, MAX_ERROR_PCT), 2),
        low_ratio=rounded(np.clip(low, 1 / MAX_BAND_RATIO, 1)),
        high_ratio=rounded(np.clip(high, 1, MAX_BAND_RATIO)),
        coverage=_coverage(judged),
        coefficients=coefficients,
        shipped=False,
    )


def _coverage(rows: pd.DataFrame) -> Coverage:
    m, k, n = ((int(rows[side].min()), int(rows[side].max())) for side in SIDES)
    macs = rows[list(SIDES)].to_numpy(float).prod(axis=1)
    return Coverage(
        m=m,
        k=k,
        n=n,
        macs=(macs.min(), macs.max()),
        multiple_of=int(np.gcd.reduce([_COARSEST_ALIGNMENT, *rows["k"], *rows["n"]])),
        most_count=int(rows["count"].max()) if "count" in rows else None,
    )
