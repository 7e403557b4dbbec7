"""A fit of the server to measured times: how well it predicts them, and the rates that it found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.units import duration, percent, sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FAINT, IDLE, OVERFLOW, Chart, Spec
from majestic.kit.charts.curves import translucent
from majestic.kit.charts.rates import TYPE_COLORS
from majestic.server.fit.api import Fit

_MOST_DOTS = 1500


def timings_chart(fit: Fit, footnote: Sequence[str]) -> Chart:
    rows = fit.rows
    ends = np.array(marks.extent(rows["predicted_ns"]))
    low, high = (ends * ratio for ratio in fit.band)
    band = marks.shade("Band", [*ends, *ends[::-1]], [*low, *high[::-1]], FAINT)
    traces = [band, marks.line("Exact", ends, ends, IDLE, "dash", hoverinfo="skip")]
    odd = rows["unexplained"]
    traces += _dots("Your timings", rows[~odd], {"color": COMPUTE, "size": 6})
    traces += _dots("Not explained", rows[odd], {"color": OVERFLOW, "size": 9, "symbol": "x"})
    layout = {
        "xaxis": marks.time_axis("Predicted", ends),
        "yaxis": marks.time_axis("Measured", rows["time_ns"], low, high),
    }
    error = percent((rows["predicted_ns"] / rows["time_ns"] - 1).abs().median())
    title = f"The fit predicts your timings with a median error of {error}"
    key = "Each by a fit that had not seen that GEMM"
    return Chart("fit-timings", title, traces, layout, rows.reset_index, footnote, subtitle=key)


def _dots(name: str, rows: pd.DataFrame, marker: Spec) -> list[Spec]:
    if rows.empty:
        return []
    drawn = rows.iloc[:: -(-len(rows) // _MOST_DOTS)]
    tips = [
        f"Row {line}: {r['m']}×{r['k']}×{r['n']}<br>measured {duration(r['time_ns'])}, "
        f"predicted {duration(r['predicted_ns'])}"
        for line, r in drawn.to_dict("index").items()
    ]
    x, y = drawn["predicted_ns"].to_numpy(), drawn["time_ns"].to_numpy()
    return [marks.dots(name, x, y, marker, **marks.hover(tips))]


def rates_chart(rates: pd.DataFrame, footnote: Sequence[str], *, settled: bool) -> Chart:
    """`rates` holds those rows of a fit's figures."""
    traces, top = [], 1.3 * rates["value"].max()
    for dtype, curve in rates.groupby("type", sort=False):
        k, color = curve["k"].to_numpy(float), TYPE_COLORS[str(dtype)]
        edge = [*curve["low"], *curve["high"].clip(upper=top)[::-1]]
        interval = marks.shade("", [*k, *k[::-1]], edge, translucent(color))
        traces += [interval, marks.line(str(dtype), k, curve["value"].to_numpy(), color)]
    layout = {
        "xaxis": marks.binary_axis("K held in SRAM", rates["k"].to_numpy(float)),
        "yaxis": marks.linear_axis("MACs/cycle per MIND", tickformat=",~r", range=[0, top]),
    }
    best = rates.sort_values("low").iloc[-1]  # Not a peak at some K that no row came near.
    title = f"A MIND reaches about {sig(best['value'])} MACs a cycle in {best['type']}"
    if not settled:
        title = "These timings do not settle the MACs/cycle"
    key = "The shade is the 95% interval: wide where few rows speak"
    return Chart("fit-rates", title, traces, layout, lambda: rates, footnote, subtitle=key)
