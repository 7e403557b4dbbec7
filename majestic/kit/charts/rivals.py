"""Majestic's time beside each chip's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import duration
from majestic.kit.charts import marks
from majestic.kit.charts.chart import CURRENT, FITS, IDLE, Chart
from majestic.kit.content import rivals, wording


def times_chart(standing: rivals.Standing, footnote: Sequence[str]) -> Chart:
    rows, majestic_ns = standing.rows, standing.total_ns

    def column(name: str) -> Values:
        return np.array([getattr(row, name) for row in rows])

    label = f"{standing.name} (overflows)" if standing.fault else standing.name
    bases, times_ns = column("basis"), column("total_ns")
    labels = [label, *(f"{marks.shortened(row.chip, 20)}, {row.basis}" for row in rows)]
    y, holds = np.arange(1, len(labels)), column("chips_needed") == 1
    ideal, fitted = (holds & (bases == basis) for basis in ("ideal", "calibrated"))
    low_ns, high_ns = np.where(holds, [column("low_ns"), column("high_ns")], times_ns)
    band = {"array": (high_ns - times_ns)[fitted], "arrayminus": (times_ns - low_ns)[fitted]}
    crossed = {"color": IDLE, "size": 11, "symbol": "x"}
    marker = {"color": FITS, "size": 11}
    texts = [f"\u2003{duration(ns)}\u2003" for ns in (majestic_ns, *times_ns)]
    # Each time is written on the side away from Majestic's line.
    left = np.r_[False, high_ns < majestic_ns]
    ends = np.where(left, np.r_[majestic_ns, low_ns], np.r_[majestic_ns, high_ns])
    sides = np.where(left, "middle left", "middle right")
    traces = [
        marks.current(majestic_ns, 0, "Majestic, modelled"),
        marks.dots("Ideal roofline", times_ns[ideal], y[ideal], marker | {"symbol": "circle-open"}),
        marks.dots("Calibrated, with its band", times_ns[fitted], y[fitted], marker, error_x=band),
        marks.dots("One chip cannot hold it", times_ns[~holds], y[~holds], crossed),
        marks.words(ends, np.r_[0, y], texts, sides),
    ]
    traces = [trace for trace in traces if np.size(trace["x"])]
    low, high = marks.extent(majestic_ns, low_ns, high_ns)
    layout = {
        "xaxis": marks.time_axis("Time", low, high, pad=max(1.5, (high / low) ** 0.28)),
        "shapes": [marks.vertical(majestic_ns, "", CURRENT)],
        **marks.rows(labels, {"showgrid": True}),
    }

    def data() -> pd.DataFrame:
        own = {"chip": label, "basis": "model", "total_ns": majestic_ns}
        return pd.DataFrame([own, *map(vars, rows)])

    title = f"Majestic takes {duration(majestic_ns)}"
    if not standing.is_whole:
        title = f"Majestic takes at least {duration(majestic_ns)}; every time here is a lower bound"
    elif best := standing.fastest:
        gpu = "GPU" if holds.all() else "GPU that holds it"
        title += f"; the fastest {best.basis} {gpu}, {duration(best.total_ns)}"
    elif rows:
        title += "; none of these GPUs can hold it alone"
    height = 230 + 22 * len(labels)
    name = "workload-gpus" if standing.is_workload else "compare"
    subtitle = f"{standing.subject}: {wording.aius(standing.setup)} against one chip"
    footnote = [*footnote, rivals.footnote(*standing.dtypes)]
    return Chart(name, title, traces, layout, data, footnote, height, subtitle=subtitle)
