"""How well a fit to the user's measurements predicts the rows that it never saw."""

from typing import Any

from majestic import gpu
from majestic._units import sig
from majestic.charts.compare import fit_chart
from majestic.screens.view import Block, Table


def calibration_blocks(fitted: gpu.Calibration) -> list[Block]:
    errors: list[Any] = list(fitted.errors.itertuples())
    rows = [
        [
            e.dtype,
            f"{e.rows:,}",
            f"{sig(e.before_median_pct)}% / {sig(e.before_p90_pct)}%",
            f"{sig(e.after_median_pct)}% / {sig(e.after_p90_pct)}%",
        ]
        for e in errors
    ]
    headers = ["Type", "Rows", "Ideal roofline", "Calibrated"]
    table = Table("calibration-errors", "Median / p90 error on held-out rows", headers, rows)
    footnote = [f"{fitted.chip.name}: your measurements, held out by (k, n) pair"]
    return [table, fit_chart(fitted.held_out, footnote)]
