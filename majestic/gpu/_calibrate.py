"""Fit a chip to measurements, and judge the fit on (k, n) pairs that it has not seen."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from majestic._checks import Floats, InputError
from majestic._files import Source
from majestic._units import counted, sig
from majestic.gpu._calibrated import Model
from majestic.gpu._chip import Chip
from majestic.gpu._dtypes import DTYPES
from majestic.gpu._fit import MAX_BAND_RATIO, MAX_ERROR_PCT, Coverage, Fit
from majestic.gpu._measurements import SIDES, checked, read_measurements
from majestic.gpu._presets import resolve
from majestic.gpu._roofline import Gemms, ideal_times
from majestic.gpu._solver import Sample, fit_coefficients

FOLDS = 5
MIN_SHAPES = 40
MIN_PAIRS = FOLDS

_NEEDS = (
    f"a fit needs at least {MIN_SHAPES} different shapes over at least {MIN_PAIRS} (k, n) pairs"
)
_BAND_PERCENTILES = (5, 95)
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


def calibrate(
    measurements: pd.DataFrame | Source,
    chip: str | Chip = "h100_sxm",
    dtype: str | None = None,
    name: str | None = None,
) -> Calibration:
    """Fit the calibrated model to a table of m, k, n and time_us that was measured on `chip`.

    Every type in the table's dtype column is fitted, or only `dtype`. Without that column the
    rows are of `dtype`, or BF16. `name` renames the fitted chip.
    """
    chip = resolve(chip)
    if name is not None:
        chip = Chip.model_validate({**dict(chip), "name": name})
    if isinstance(measurements, str | bytes | os.PathLike):
        measurements = read_measurements(measurements)
    table = checked(measurements, dtype)
    by_type = {t: rows for t in DTYPES if len(rows := table[table["dtype"] == t])}
    if not by_type:
        raise InputError(f"Too few measurements: the table has no rows, and {_NEEDS}")
    for type_name, rows in by_type.items():
        _require_fittable(rows, chip, type_name)

    held_out = {t: _cross_validate(rows, chip, t) for t, rows in by_type.items()}
    fits = {fit.dtype: fit for fit in chip.fits} | {
        t: _fit(rows, chip, t) for t, rows in held_out.items()
    }
    return Calibration(
        Chip.model_validate({**dict(chip), "fits": [fits[t] for t in DTYPES if t in fits]}),
        pd.DataFrame([_errors(rows, t) for t, rows in held_out.items()]),
        pd.concat(held_out.values()).sort_index().reset_index(drop=True),
    )


def _require_fittable(rows: pd.DataFrame, chip: Chip, dtype: str) -> None:
    sample = _sample(rows)
    over_peak = ideal_times(sample.gemms, chip, dtype).compute_ns / sample.time_ns
    if chip.sms is None:
        raise InputError(
            f"sms: calibrating needs the number of SMs or cores, which {chip.name} does not give. "
            "Describe the chip in a chip file that has sms"
        )
    shapes, pairs = len(rows.drop_duplicates(list(SIDES))), _pair_of(rows).max() + 1
    if shapes < MIN_SHAPES or pairs < MIN_PAIRS:
        raise InputError(
            f"Too few {dtype} measurements: {counted(len(rows), 'row')} with "
            f"{counted(shapes, 'shape')} over {counted(pairs, '(k, n) pair')}, and {_NEEDS}"
        )
    # A stray row is noise, but the model cannot follow a table that beats the peak throughout.
    if np.percentile(over_peak, 95) > 1.25:
        m, k, n, time_us = (rows[c].iloc[int(over_peak.argmax())] for c in (*SIDES, "time_us"))
        raise InputError(
            f"time_us: many rows beat the {dtype} peak of {chip.name}; {m}×{k}×{n} in {time_us:g} "
            f"µs is {sig(over_peak.max())} times it. Check the unit, the type and the chip"
        )


def _sample(rows: pd.DataFrame) -> Sample:
    m, k, n, time_us = (rows[column].to_numpy(float) for column in (*SIDES, "time_us"))
    return Sample(Gemms(m, k, n, np.ones_like(m)), time_us * 1e3)


def _pair_of(rows: pd.DataFrame) -> NDArray[np.intp]:
    return np.asarray(rows.groupby(["k", "n"]).ngroup(), dtype=np.intp)


def _cross_validate(rows: pd.DataFrame, chip: Chip, dtype: str) -> pd.DataFrame:
    """Whole pairs are held out: rows of one pair are so alike that splitting it would flatter."""
    sample, pair = _sample(rows), _pair_of(rows)
    fold_of = np.random.default_rng(0).permutation(pair.max() + 1)[pair] % FOLDS
    predicted_ns = np.empty(len(rows))
    for fold in range(FOLDS):
        held = fold_of == fold
        model = Model(chip, dtype, fit_coefficients(sample.take(~held), chip, dtype))
        predicted_ns[held] = model.times(sample.take(held).gemms).total_ns
    ideal_ns = ideal_times(sample.gemms, chip, dtype).total_ns
    return rows.assign(ideal_us=ideal_ns / 1e3, predicted_us=predicted_ns / 1e3)


def _median_and_p90_pct(held_out: pd.DataFrame, column: str) -> Floats:
    error_pct = 100 * (held_out[column] / held_out["time_us"] - 1).abs()
    return np.percentile(error_pct, [50, 90])


def _errors(held_out: pd.DataFrame, dtype: str) -> dict[str, object]:
    errors = {"dtype": dtype, "rows": len(held_out), "pairs": _pair_of(held_out).max() + 1}
    for stage, column in (("before", "ideal_us"), ("after", "predicted_us")):
        median, p90 = _median_and_p90_pct(held_out, column)
        errors |= {f"{stage}_median_pct": median, f"{stage}_p90_pct": p90}
    return errors


def _fit(held_out: pd.DataFrame, chip: Chip, dtype: str) -> Fit:
    median, p90 = np.minimum(_median_and_p90_pct(held_out, "predicted_us"), MAX_ERROR_PCT)
    low, high = np.percentile(held_out["time_us"] / held_out["predicted_us"], _BAND_PERCENTILES)
    return Fit(
        dtype=dtype,
        rows=len(held_out),
        median_error_pct=round(median, 2),
        p90_error_pct=round(p90, 2),
        low_ratio=float(f"{np.clip(low, 1 / MAX_BAND_RATIO, 1):.4g}"),
        high_ratio=float(f"{np.clip(high, 1, MAX_BAND_RATIO):.4g}"),
        coverage=_coverage(held_out),
        coefficients=fit_coefficients(_sample(held_out), chip, dtype),
    )


def _coverage(rows: pd.DataFrame) -> Coverage:
    m, k, n = ((int(rows[side].min()), int(rows[side].max())) for side in SIDES)
    macs = rows[list(SIDES)].to_numpy(float).prod(axis=1)
    multiple_of = int(np.gcd.reduce([_COARSEST_ALIGNMENT, *rows["k"], *rows["n"]]))
    return Coverage(m=m, k=k, n=n, macs=(macs.min(), macs.max()), multiple_of=multiple_of)
