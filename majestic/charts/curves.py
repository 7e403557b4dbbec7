"""Any quantity against batch size, for Majestic and the chips beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from majestic._checks import Values
from majestic.charts import marks
from majestic.charts.chart import Chart, Spec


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
) -> Chart:
    """The first of `x_limits` is labelled at the top of the plot, and any other at its foot."""
    traces: list[Spec] = []
    ys = [now[1], *(one.y for one in series), *([y_limit[0]] if y_limit else [])]
    for one in series:
        if one.band:
            edge = {"line": {"width": 0}, "hoverinfo": "skip"}
            traces.append(marks.line("", one.x, one.band[0], one.color) | edge)
            fill = {"fill": "tonexty", "fillcolor": _translucent(one.color)}
            traces.append(marks.line("", one.x, one.band[1], one.color) | edge | fill)
            ys += one.band
        tip = f"%{{x:,}}: {quantity.column} %{{y:,.3~r}}"
        traces.append(marks.line(one.name, one.x, one.y, one.color, one.dash, hovertemplate=tip))
    xaxis = marks.binary_axis(x_title, now[0], *(one.x for one in series))
    shapes = [marks.horizontal(*y_limit)] if y_limit else []
    shapes += [
        marks.vertical(x, text, left=marks.past_middle(x, xaxis), low=i > 0)
        for i, (x, text) in enumerate(x_limits)
    ]
    layout = {"xaxis": xaxis, "yaxis": quantity.axis(*ys), "shapes": shapes}
    layout["legend"] = {"traceorder": "normal"}

    def data() -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame(
                {"series": one.name, "batch": one.x, quantity.column: one.y}
                | (dict(zip(("band_low", "band_high"), one.band, strict=True)) if one.band else {})
            )
            for one in series
        )

    name = f"{quantity.column}-by-batch".replace("_", "-")
    return Chart(
        name, quantity.title, [*traces, *extra, marks.current(*now)], layout, data, footnote
    )


def _translucent(color: str) -> str:
    red, green, blue = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},0.2)"
