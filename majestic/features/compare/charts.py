"""Who wins at each shape, and a fit against its measurements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.units import duration, percent, sig
from majestic.features.compare.answer import ShapeMap
from majestic.kit.charts import marks
from majestic.kit.charts.chart import CURRENT, FITS, IDLE, Chart, Spec, plain
from majestic.server import Estimate

_MOST_DOTS = 2000


def winners_chart(shapes: ShapeMap, now: Estimate, victor: str, footnote: Sequence[str]) -> Chart:
    """`victor` wins the scenario itself, whose GEMM is `now`. It is empty where none does."""
    basis, aiu, rival, rival_ns = shapes
    m, k = aiu.rows.m[..., 0], aiu.rows.k[..., 0]
    batches, sizes = m[0].tolist(), k[:, 0].tolist()
    lead = np.where(aiu.runs, rival_ns / aiu.total_ns, np.nan)
    winner = np.where(lead >= 1, "Majestic", rival)
    text, tips = np.empty((2, *lead.shape), dtype=object)
    for at, factor in np.ndenumerate(lead):
        text[at] = _cell(str(rival[at]), factor)
        theirs = f"{plain(rival[at])} {duration(rival_ns[at])}" if rival[at] else "No chip holds it"
        tips[at] = (
            f"M {m[at]:,}, K = N = {k[at]:,}<br>One AIU {duration(aiu.total_ns[at])}<br>{theirs}"
        )
    colors = {
        "colorscale": [[0, "#45bd9b"], [0.5, "#f4f4f4"], [1, "#5aa7dc"]],
        "zmin": -1,
        "zmax": 1,
    }
    z = np.where(aiu.runs, np.log10(lead).clip(-1, 1), -1)
    click = np.stack([m, k, k], axis=-1)
    column, row = (
        int(np.abs(np.log(np.divide(axis, at))).argmin())
        for axis, at in ((batches, now.m), (sizes, (now.k * now.n) ** 0.5))
    )
    layout: Spec = {
        "xaxis": marks.category_axis("Batch M", [f"{m:,}" for m in batches]),
        "yaxis": marks.category_axis("Matrix size, K = N", [f"{k:,}" for k in sizes]),
        "margin": {"l": 84, "r": 8},
    }
    key = "The winner (✓ is one AIU) and its lead"
    if victor in ("", winner[row, column]):
        layout["shapes"] = [marks.cell_outline(column, row)]
        key += "; the outlined cell is the nearest to this scenario"
    else:
        key += f"; at this scenario's own shape and tiling, {victor} wins"

    def data() -> pd.DataFrame:
        frame = aiu.rows.to_frame(["m", "k", "n", "aius", "total_ns"]).assign(fits=aiu.runs.ravel())
        return frame.assign(rival=rival.ravel(), rival_ns=rival_ns.ravel(), winner=winner.ravel())

    return Chart(
        "winners",
        f"One AIU wins {(lead >= 1).sum()} of {lead.size} shapes against {basis} GPUs",
        traces=[marks.cells(z, text, tips, click, showscale=False, **colors)],
        layout=layout,
        data=data,
        footnote=footnote,
        height=470,
        click=("m", "k", "n"),
        on_click={"auto_tiling": True, "subject": "gemm"},
        subtitle=key,
    )


def _cell(rival: str, lead: float) -> str:
    """Few letters, since on a phone the longest line in any cell sets the size of all."""
    if np.isnan(lead):
        return "✗<br>no fit"
    if np.isinf(lead):
        return "✓<br>alone"
    winner = "✓" if lead >= 1 else plain(rival.partition(" ")[0][:8])
    return f"{winner}<br>{sig(float(f'{max(lead, 1 / lead):.2g}'))}×"


def fit_chart(held_out: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    """Predicted against measured times, for the rows that a calibration held out."""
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
    off = (held_out[["predicted_us", "ideal_us"]].div(held_out.time_us, axis=0) - 1).abs().median()
    title = "The fit's median error is {}; the ideal roofline's, {}".format(*map(percent, off))
    key = "On rows held out of the fit"
    return Chart(
        "calibration", title, traces, layout, data=lambda: held_out, footnote=footnote, subtitle=key
    )
