"""How far to trust a chip's fits, and whose they are."""

from collections.abc import Sequence

from majestic import gpu
from majestic.core.units import counted, sig
from majestic.features.compare.charts import fit_chart
from majestic.kit.view import Block, Notice, Table


def fits_table(chips: Sequence[gpu.Chip]) -> list[Block]:
    rows = [
        [
            chip.name,
            fit.dtype,
            f"{fit.rows:,} {'of yours' if not fit.shipped else 'published by NVIDIA'}",
            f"{sig(fit.median_error_pct)}%",
            f"{sig(fit.p90_error_pct)}%",
            f"{sig(fit.low_ratio)}× to {sig(fit.high_ratio)}×",
        ]
        for chip in chips
        for fit in chip.fits
    ]
    headers = ["Chip", "Type", "Timings", "Median error", "p90 error", "Band"]
    return [Table("calibration-errors", "Fits, on held-out shapes", headers, rows)] if rows else []


def whose_fits(own: gpu.Chip) -> list[str]:
    """One paragraph on the user's chip, or none."""
    said = [
        f"{fit.dtype} is fitted to {fit.rows:,} of your timings, with a median error of "
        f"{sig(fit.median_error_pct)}% (p90 {sig(fit.p90_error_pct)}%) on held-out shapes."
        if not fit.shipped
        else f"{fit.dtype} is a preset's fit, not made from your timings."
        for fit in own.fits
    ]
    return [f"{own.name}: {' '.join(said)}"] if said else []


def lost_fits(old: gpu.Chip, new: gpu.Chip) -> str:
    """A sentence, or nothing where every fit carried over."""
    lost = [
        f"{fit.dtype} fit to {counted(fit.rows, 'timing')}"
        for fit in old.fits
        if fit not in new.fits
    ]
    if not lost:
        return ""
    return (
        f"This replaced {old.name} and its {' and '.join(lost)}. A fit holds only with the peak, "
        "bandwidth and SMs that it was made with, and a chip has one for each type."
    )


def held_out_blocks(fitted: gpu.Calibration, name: str) -> list[Block]:
    """What a chip file does not keep: the rows that were left out, and each row's prediction."""
    footnote = [f"{name}: your measurements, held out by (k, n) pair"]
    notices = [Notice(" ".join(fitted.notes), "warning")] if fitted.notes else []
    return [*notices, fit_chart(fitted.held_out, footnote)]
