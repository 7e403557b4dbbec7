"""Any quantity against batch size, for Majestic and the chips beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import amount, counted, duration, percent, sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import Chart, Spec


@dataclass(frozen=True)
class Series:
    name: str
    x: Values
    y: Values
    color: str
    dash: str = "solid"
    band: tuple[Values, Values] | None = None


@dataclass(frozen=True)
class Quantity:
    column: str
    title: str
    axis: Callable[..., Spec]
    """From all the values drawn to the y axis."""


class Answer(NamedTuple):
    title: str
    at: tuple[float, float] | None = None
    """The point to mark."""
    name: str = ""
    """The mark's entry in the legend."""


_BEST: dict[str, tuple[str, Callable[[float], str], Callable[[Values], Any]]] = {
    "rows_per_s": ("Majestic's throughput is highest at batch {:,}: {} rows/s", amount, np.argmax),
    "tokens_per_s": (
        "Majestic's throughput is highest at batch {:,}: {} tokens/s",
        amount,
        np.argmax,
    ),
    "ns_per_row": ("A row costs the least at batch {:,}: {}", duration, np.argmin),
    "busy_share": ("Majestic is busiest at batch {:,}: {} of peak", percent, np.argmax),
    "intensity": ("Intensity as tiled is highest at batch {:,}: {} FLOP/byte", sig, np.argmax),
}


def _answer(quantity: Quantity, own: Series, x_limits: Sequence[tuple[float, str]]) -> Answer:
    """The best point of the curve; for a time, the knee that is first among `x_limits`."""
    x, y = own.x, own.y
    if quantity.column in _BEST:
        sentence, worded, best = _BEST[quantity.column]
        i = np.isclose(y, y[best(y)], rtol=1e-9, atol=0).argmax()
        return Answer(sentence.format(x[i], worded(y[i])), (x[i], y[i]), "Best")
    if x_limits:
        at = x_limits[0][0], float(np.interp(x_limits[0][0], x, y))
        return Answer(
            f"Batching is free, within 10%, up to {counted(int(at[0]), 'row')}",
            at,
            "Last free batch",
        )
    return Answer(f"Majestic takes {duration(y[0])} at batch 1, and {duration(y[-1])} at {x[-1]:,}")


def curves_chart(
    quantity: Quantity,
    x_title: str,
    series: Sequence[Series],
    now: tuple[float, float],
    footnote: Sequence[str],
    *,
    y_limit: tuple[float, str] | None = None,
    x_limits: Sequence[tuple[float, str]] = (),
    extra: Sequence[Spec] = (),
    answer: Answer | None = None,
) -> Chart:
    """The first of `series` is Majestic's; with no `answer`, the title is about that curve.

    The first of `x_limits` is labelled at the top of the plot, and any other at its foot.
    """
    answer = answer or _answer(quantity, series[0], x_limits)
    traces: list[Spec] = []
    ys = [now[1], *(one.y for one in series), *([y_limit[0]] if y_limit else [])]
    for one in series:
        if one.band:
            edge = {"line": {"width": 0}, "hoverinfo": "skip"}
            traces.append(marks.line("", one.x, one.band[0], one.color) | edge)
            fill = {"fill": "tonexty", "fillcolor": translucent(one.color)}
            traces.append(marks.line("", one.x, one.band[1], one.color) | edge | fill)
            ys += one.band
        tip = f"%{{x:,}}: {quantity.column} %{{y:,.3~r}}"
        traces.append(marks.line(one.name, one.x, one.y, one.color, one.dash, hovertemplate=tip))
    xaxis = marks.binary_axis(x_title, now[0], *(one.x for one in series))
    shapes = [marks.horizontal(*y_limit, beside=True)] if y_limit else []
    shapes += [
        marks.vertical(x, text, left=marks.past_middle(x, xaxis), low=i > 0)
        for i, (x, text) in enumerate(x_limits)
    ]
    layout = {
        "xaxis": xaxis,
        "yaxis": quantity.axis(*ys),
        "shapes": shapes,
        "legend": {"traceorder": "normal"},
        "margin": {"r": marks.BESIDE_PX} if y_limit else {},
    }

    def data() -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame(
                {"series": one.name, "batch": one.x, quantity.column: one.y}
                | (dict(zip(("band_low", "band_high"), one.band, strict=True)) if one.band else {})
            )
            for one in series
        )

    name = f"{quantity.column}-by-batch".replace("_", "-")
    marked = [marks.answer(*answer.at, answer.name, hoverinfo="name")] if answer.at else []
    traces += [*extra, *marked, marks.current(*now)]
    return Chart(name, answer.title, traces, layout, data, footnote)


def translucent(color: str, opacity: float = 0.2) -> str:
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},{opacity})"
