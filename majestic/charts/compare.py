"""Majestic against chips, against a baseline, and a fit against its measurements."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from majestic._checks import Values
from majestic._units import duration, sig, time_unit
from majestic.charts import marks
from majestic.charts.chart import COMPUTE, CURRENT, FITS, IDLE, TRANSFER, Chart, Spec, plain
from majestic.server import Estimate

_MOST_DOTS = 2000


def times_chart(
    name: str,
    title: str,
    majestic: tuple[str, float],
    rivals: pd.DataFrame,
    footnote: Sequence[str],
) -> Chart:
    """`rivals` has `chip`, `basis`, `total_ns`, `low_ns` and `high_ns`, for a row each."""
    label, majestic_ns = majestic
    labels = [
        label,
        *(f"{marks.shortened(c, 20)}, {b}" for c, b in zip(rivals.chip, rivals.basis, strict=True)),
    ]
    times_ns, low_ns, high_ns = (
        rivals[c].to_numpy(float) for c in ("total_ns", "low_ns", "high_ns")
    )
    y, ideal = np.arange(1, len(labels)), (rivals.basis == "ideal").to_numpy()
    band = {"array": (high_ns - times_ns)[~ideal], "arrayminus": (times_ns - low_ns)[~ideal]}
    marker = {"color": FITS, "size": 11}
    texts = [f"\u2003{duration(ns)}" for ns in (majestic_ns, *times_ns)]
    traces = [
        marks.current(majestic_ns, 0, "Majestic, modelled"),
        marks.dots("Ideal roofline", times_ns[ideal], y[ideal], marker | {"symbol": "circle-open"}),
        marks.dots("Calibrated, with its band", times_ns[~ideal], y[~ideal], marker, error_x=band),
        marks.dots("", np.r_[majestic_ns, high_ns], np.r_[0, y], {}, mode="text", text=texts)
        | {"textposition": "middle right", "cliponaxis": False, "hoverinfo": "skip"},
    ]
    layout = {
        "xaxis": marks.time_axis("Time", majestic_ns, low_ns, high_ns, pad=1.5),
        "yaxis": marks.rows_axis(labels) | {"showgrid": True},
        "shapes": [marks.vertical(majestic_ns, "", CURRENT)],
        "margin": {"l": marks.label_margin(labels), "r": 50},
    }

    def data() -> pd.DataFrame:
        own = pd.DataFrame([{"chip": label, "basis": "model", "total_ns": majestic_ns}])
        return pd.concat([own, rivals])

    return Chart(name, title, traces, layout, data, footnote, 210 + 22 * len(labels))


def winners_chart(
    basis: str,
    grid: Estimate,
    rival: Values,
    rival_ns: Values,
    now: Estimate,
    footnote: Sequence[str],
) -> Chart:
    """`grid` has M along its columns and K = N down its rows; `rival` is each cell's best chip."""
    batches, sizes = grid.m[0].tolist(), grid.k[:, 0].tolist()
    lead = np.where(grid.fits, rival_ns / grid.total_ns, np.nan)
    winner = np.where(lead >= 1, "Majestic", rival)
    short_names = np.char.partition(winner.astype(str), " ")[..., 0].astype("U8")
    text, tips = np.empty((2, *lead.shape), dtype=object)
    for at, factor in np.ndenumerate(lead):
        margin = (
            "✗ no fit" if np.isnan(factor) else f"{sig(float(f'{max(factor, 1 / factor):.2g}'))}×"
        )
        text[at] = f"{plain(str(short_names[at]))}<br>{margin}"
        tips[at] = (
            f"M {grid.m[at]:,}, K = N = {grid.k[at]:,}<br>Majestic {duration(grid.total_ns[at])}"
            f"<br>{plain(rival[at])} {duration(rival_ns[at])}<br>Click to apply"
        )
    colors = {
        "colorscale": [[0, "#45bd9b"], [0.5, "#f4f4f4"], [1, "#5aa7dc"]],
        "zmin": -1,
        "zmax": 1,
    }
    z = np.where(grid.fits, np.log10(lead), -1)
    click = np.stack([grid.m, grid.k, grid.n], axis=-1)
    column, row = (
        int(np.abs(np.log(np.divide(axis, at))).argmin())
        for axis, at in ((batches, now.m), (sizes, (now.k * now.n) ** 0.5))
    )
    layout = {
        "xaxis": marks.category_axis("Batch M", [f"{m:,}" for m in batches]),
        "yaxis": marks.category_axis("Matrix size, K = N", [f"{k:,}" for k in sizes]),
        "shapes": [marks.cell_outline(column, row)],
        "margin": {"r": 8},
    }

    def data() -> pd.DataFrame:
        frame = grid.to_frame(["m", "k", "n", "total_ns", "fits"])
        return frame.assign(rival=rival.ravel(), rival_ns=rival_ns.ravel(), winner=winner.ravel())

    return Chart(
        f"winners-{basis}",
        f"Who wins, and by how much: {basis} GPUs",
        [marks.cells(z, text, tips, click, showscale=False, **colors)],
        layout,
        data,
        ["The outlined cell is the nearest to this scenario", *footnote],
        height=450,
        click=("m", "k", "n"),
    )


def baseline_chart(
    before: Estimate, after: Estimate, data: Callable[[], pd.DataFrame], footnote: Sequence[str]
) -> Chart:
    pair = (before, after)
    unit_ns, unit = time_unit(max(r.total_ns for r in pair))

    def bars(name: str, color: str, times_ns: list[float]) -> Spec:
        bar = {"type": "bar", "orientation": "h", "name": name, "marker": {"color": color}}
        bar |= {"y": [0, 1], "x": np.divide(times_ns, unit_ns), "textposition": "outside"}
        return bar | {"text": [duration(ns) for ns in times_ns], "cliponaxis": False}

    traces = [
        bars("Compute", COMPUTE, [r.compute_ns for r in pair]),
        bars("Transfer", TRANSFER, [r.transfer_ns for r in pair]),
        bars("Total", IDLE, [r.total_ns for r in pair]),
    ]
    names = ("Baseline", "Now")
    labels = [name + " (overflows)" * (not r.fits) for name, r in zip(names, pair, strict=True)]
    layout = {
        "xaxis": marks.linear_axis(f"Time ({unit})"),
        "yaxis": marks.rows_axis(labels),
        "margin": {"l": marks.label_margin(labels), "r": 60},
    }
    return Chart("baseline", "Against the baseline", traces, layout, data, footnote, height=360)


def fit_chart(held_out: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    """`held_out` is that of a Calibration."""
    drawn = held_out.iloc[:: -(-len(held_out) // _MOST_DOTS)]
    measured, ideal, fitted = 1e3 * drawn[["time_us", "ideal_us", "predicted_us"]].to_numpy().T
    ends = marks.extent(measured)
    traces = [
        marks.dots("Ideal roofline", measured, ideal, {"color": IDLE, "size": 4, "opacity": 0.6}),
        marks.dots("Calibrated", measured, fitted, {"color": FITS, "size": 5}),
        marks.line("Exact", ends, ends, CURRENT, "dash"),
    ]
    layout = {
        "xaxis": marks.time_axis("Measured", measured),
        "yaxis": marks.time_axis("Predicted", measured, ideal, fitted),
    }
    title = "Measured against predicted, on rows held out of the fit"
    return Chart("calibration", title, traces, layout, lambda: held_out, footnote)
