"""A fit of the server to measured times: how well it predicts them, and the rates that it found."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Floats
from majestic.core.units import capitalised, duration, percent, sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FAINT, IDLE, OVERFLOW, Chart, Spec
from majestic.kit.charts.curves import translucent
from majestic.kit.charts.rates import TYPE_COLORS
from majestic.server.fit.api import Fit
from majestic.server.fit.drift import QUANTITIES, Drift

_MOST_DOTS = 1500
_HOLLOW = {"color": IDLE, "size": 7, "symbol": "circle-open", "line": {"width": 2}}
# The axis of errors reaches this far each way at least, so that scatter looks as small as it is.
_LEAST_REACH_PCT = 12
# A drift that starts past this share of its axis would be a sliver on a logarithmic one.
_LINEAR_FROM = 1 / 8


def drift_chart(fit: Fit, drift: Drift, footnote: Sequence[str]) -> Chart:
    least, most = drift.measured
    between = (
        min(drift.low_end_band[0], drift.high_end_band[0]),
        max(drift.low_end_band[1], drift.high_end_band[1]),
    )
    zones = [
        _Zone(least, drift.low_end, drift.low_end_band),
        _Zone(drift.low_end, drift.high_end, between),
        _Zone(drift.high_end, most, drift.high_end_band),
    ]
    title = f"The error drifts with {drift.words}, by up to {drift_size(drift)}"
    is_linear = drift.low_end >= _LINEAR_FROM * most
    return _errors_chart(fit, drift.quantity, zones, title, footnote, is_linear=is_linear)


def drift_size(drift: Drift) -> str:
    return f"{abs(drift.slowdown - 1):.0%}"


def scatter_chart(fit: Fit, footnote: Sequence[str]) -> Chart:
    """For a fit with no drift: against the quantity that its errors come nearest to following."""
    rows = fit.rows
    errors = _errors_pct(rows)
    varied = [name for name in QUANTITIES if rows[name].nunique() > 1 and errors.nunique() > 1]
    closeness = {x: abs(np.corrcoef(rows[x].rank(), errors.rank())[0, 1]) for x in varied}
    quantity = max(closeness, key=lambda name: closeness[name], default="k")
    zone = _Zone(rows[quantity].min(), rows[quantity].max(), fit.band)
    error = percent((rows["predicted_ns"] / rows["time_ns"] - 1).abs().median())
    title = f"The fit predicts your timings with a median error of {error}"
    return _errors_chart(fit, quantity, [zone], title, footnote, is_linear=False)


class _Zone(NamedTuple):
    """A stretch of a quantity that has one band."""

    start: float
    end: float
    band: tuple[float, float]


def _errors_pct(rows: pd.DataFrame) -> "pd.Series[float]":
    return 100 * (rows["time_ns"] / rows["predicted_ns"] - 1)


def _errors_chart(
    fit: Fit,
    quantity: str,
    zones: Sequence[_Zone],
    title: str,
    footnote: Sequence[str],
    *,
    is_linear: bool,
) -> Chart:
    rows = fit.rows.assign(error_pct=_errors_pct(fit.rows))
    x_axis = _quantity_axis(quantity, rows[quantity].to_numpy(float), is_linear=is_linear)
    left, right = x_axis["range"] if is_linear else 10 ** np.array(x_axis["range"])
    edges = [edge for zone in zones for edge in (zone.start, zone.end)]
    edges[0], edges[-1] = left, right
    lows, highs = (100 * (np.repeat([zone.band for zone in zones], 2, axis=0) - 1)).T

    # An outlier would squash the rest, so the axis does not reach for it.
    is_odd = rows["unexplained"]
    least, most = marks.extent(rows["error_pct"][~is_odd], lows, highs)
    bottom, top = 1.2 * min(least, -_LEAST_REACH_PCT), 1.2 * max(most, _LEAST_REACH_PCT)
    rows["drawn_pct"] = rows["error_pct"].clip(bottom, top)
    is_off = rows["drawn_pct"] != rows["error_pct"]
    # Most effects slow one part of the time, so their trend shows in one kind of row.
    computes = rows["bottleneck"] == "compute"
    traces = [
        marks.shade("Band", [*edges, *edges[::-1]], [*lows, *highs[::-1]], FAINT),
        marks.line("", [left, right], [0, 0], IDLE, "dash", hoverinfo="skip"),
        *_dots("Compute-bound", rows[~is_odd & computes], quantity, {"color": COMPUTE, "size": 7}),
        *_dots("Others", rows[~is_odd & ~computes], quantity, _HOLLOW),
        *_dots("Not explained", rows[is_odd & ~is_off], quantity, _odd_marker("x")),
        *_dots("Off the scale", rows[is_off], quantity, _odd_marker("diamond")),
    ]
    margin = 0.04 * (top - bottom)
    y_axis = marks.linear_axis("Measured over predicted, %", range=[bottom - margin, top + margin])
    return Chart(
        f"fit-errors-{quantity}",
        title,
        traces,
        layout={"xaxis": x_axis, "yaxis": y_axis},
        data=rows.drop(columns="drawn_pct").reset_index,
        footnote=footnote,
        subtitle="Above 0, a GEMM ran slower than predicted by a fit that had not seen it",
    )


def _odd_marker(symbol: str) -> Spec:
    return {"color": OVERFLOW, "size": 9, "symbol": symbol}


def _quantity_axis(quantity: str, amounts: Floats, *, is_linear: bool) -> Spec:
    words, text = QUANTITIES[quantity].words.removeprefix("the "), QUANTITIES[quantity].text
    title = capitalised(words)
    if is_linear:
        most = float(amounts.max())
        # Quarters, as far as they are whole: nobody has 1.5 AIUs.
        quarters = [most * quarter / 4 for quarter in range(5)]
        ticks = [x for x in quarters if x == round(x) or quantity == "busy_share"]
        axis = marks.linear_axis(title, range=[-0.03 * most, 1.03 * most])
        return axis | {"tickvals": ticks, "ticktext": [text(tick) for tick in ticks]}
    if quantity == "busy_share":
        return marks.log_axis(title, amounts, label=text)
    return marks.binary_axis(title, amounts, label=text, pad=1.3)


def _dots(name: str, rows: pd.DataFrame, quantity: str, marker: Spec) -> list[Spec]:
    if rows.empty:
        return []
    drawn = rows.iloc[:: math.ceil(len(rows) / _MOST_DOTS)]
    tips = [
        f"Row {line}: {row['m']}×{row['k']}×{row['n']}<br>measured {duration(row['time_ns'])}, "
        f"predicted {duration(row['predicted_ns'])}: {row['error_pct']:+.0f}%"
        for line, row in drawn.to_dict("index").items()
    ]
    x, y = drawn[quantity].to_numpy(float), drawn["drawn_pct"].to_numpy()
    return [marks.dots(name, x, y, marker, **marks.hover(tips))]


def rates_chart(rates: pd.DataFrame, footnote: Sequence[str], *, settled: bool) -> Chart:
    """`rates` holds those rows of a fit's figures."""
    traces = []
    top = 1.3 * rates["value"].max()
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
    return Chart(
        "fit-rates", title, traces, layout, data=lambda: rates, footnote=footnote, subtitle=key
    )
