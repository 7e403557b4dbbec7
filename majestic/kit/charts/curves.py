"""Any quantity against batch size, for Majestic and the chips beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import amount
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
    axis: Callable[..., Spec]
    """From all the values drawn to the y axis."""
    title: str = ""
    """With places for the batch at which it is best, and for its value there."""
    worded: Callable[[float], str] = amount
    best: Callable[[Values], Any] = np.max


class Conclusion(NamedTuple):
    title: str
    at: tuple[float, float] | None = None
    """The point to mark."""
    name: str = ""
    """The mark's entry in the legend."""


def _at_its_best(quantity: Quantity, own: Series) -> Conclusion:
    i = np.isclose(own.y, quantity.best(own.y), rtol=1e-9, atol=0).argmax()
    x, y = own.x[i], own.y[i]
    return Conclusion(quantity.title.format(x, quantity.worded(y)), (x, y), "Best")


def curves_chart(
    quantity: Quantity,
    x_title: str,
    series: Sequence[Series],
    now: tuple[float, float],
    footnote: Sequence[str],
    *,
    y_limit: tuple[float, str] | None = None,
    x_limit: tuple[float, str] | None = None,
    extra: Sequence[Spec] = (),
    conclusion: Conclusion | None = None,
) -> Chart:
    """The first of `series` is Majestic's; with no `conclusion`, the title gives its best point."""
    conclusion = conclusion or _at_its_best(quantity, series[0])
    traces: list[Spec] = []
    ys = [now[1], *(one.y for one in series)]
    if y_limit:
        ys.append(y_limit[0])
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
    if x_limit:
        shapes.append(marks.vertical(*x_limit, left=marks.past_middle(x_limit[0], xaxis)))
    layout = {
        "xaxis": xaxis,
        "yaxis": quantity.axis(*ys),
        "shapes": shapes,
        "legend": {"traceorder": "normal"},
        "margin": {"r": marks.BESIDE_PX} if y_limit else {},
    }

    def data() -> pd.DataFrame:
        frames = []
        for one in series:
            columns = {"series": one.name, "batch": one.x, quantity.column: one.y}
            if one.band:
                columns["band_low"], columns["band_high"] = one.band
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames)

    name = f"{quantity.column}-by-batch".replace("_", "-")
    traces += extra
    if conclusion.at:
        traces.append(marks.answer(*conclusion.at, conclusion.name, hoverinfo="name"))
    traces.append(marks.current(*now))
    return Chart(name, conclusion.title, traces, layout, data, footnote)


def translucent(color: str, opacity: float = 0.2) -> str:
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},{opacity})"
