"""What each option of a study gains: under each assumption, by job, and as its figure grows."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import Floats
from majestic.core.units import percent, typed
from majestic.features.study.answer import MOST_OF_THE_GAIN, Growth
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FITS, IDLE, OVERFLOW_TINT, SCALE, Chart, plain
from majestic.kit.scenario import SETTINGS
from majestic.study.comparison import StudyTimes
from majestic.study.ranking import TIE, Ranking, times

_SPEEDUP = "Speedup of the mix's GEMMs"
_GRID_COLUMNS = 84
"""The letters that fit side by side under a slide's heatmap."""
_LONGEST_HEAD_LINE = 12

Data = Callable[[], pd.DataFrame]
Opening = Callable[[int, int], Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class CellChart(Chart):
    """A click opens the scenario behind a cell, on the screen of its subject."""

    opening: Opening

    def changes(self, point: Sequence[Any]) -> dict[str, Any]:
        return dict(self.opening(*point))

    def route(self, point: Sequence[Any]) -> str:
        return screen_of(self.changes(point))


def screen_of(changes: Mapping[str, Any]) -> str:
    return "single" if changes["subject"] == "gemm" else "workload"


def gain_chart(timed: StudyTimes, ranking: Ranking, data: Data, footnote: Sequence[str]) -> Chart:
    fastest_first = np.argsort(-timed.speedups[:, 0], kind="stable")
    names = [timed.options[i] for i in fastest_first]
    speedups = timed.speedups[fastest_first]
    ran = np.isfinite(speedups)
    rows = np.flatnonzero(ran[:, 0])  # Of the options that run as set.
    low, high = np.nanmin(speedups[rows], axis=1), np.nanmax(speedups[rows], axis=1)

    ends: list[float | None] = []
    tips, sizes, symbols = [], [], []
    for row, least, most in zip(rows, low, high, strict=True):
        ends += [least, most, None]
        for assumption, speedup in zip(timed.assumptions, speedups[row], strict=True):
            if np.isfinite(speedup):
                tips.append(f"{assumption.label}: {times(speedup)}")
        wins = names[row] in ranking.winners
        sizes.append(20 if wins else 12)
        symbols.append("star" if wins else "circle")

    thick = {"line": {"color": SCALE[1][1], "width": 12}, "hoverinfo": "skip"}
    tick = {"symbol": "line-ns", "size": 9, "line": {"color": COMPUTE, "width": 1.5}}
    marker = {"size": sizes, "symbol": symbols, "color": FITS}
    traces = [
        marks.line("Range over the assumptions", ends, np.repeat(rows, 3), COMPUTE) | thick,
        marks.dots("One assumption", speedups[ran], np.nonzero(ran)[0], tick, **marks.hover(tips)),
        marks.dots("As set", speedups[rows, 0], rows, marker, hoverinfo="skip"),
    ]
    labels = [
        f"{marks.shortened(name)}: {times(x)}"
        for name, x in zip(names, speedups[:, 0], strict=True)
    ]
    layout = {
        "xaxis": marks.log_axis(_SPEEDUP, low, high, 1, label=lambda x: f"{x:g}×", pad=1.08),
        "shapes": [marks.vertical(1, "Today")],
        **marks.rows(labels, {"range": [len(labels) - 0.5, -1]}),
    }
    title = f"{ranking.lead}. {ranking.verdict.sentence()}"
    height = 230 + 28 * len(names)
    return Chart("study-gain", title, traces, layout, data, footnote, height)


def cell_chart(
    name: str,
    title: str,
    speedups: pd.DataFrame,
    opened: Sequence[Sequence[str]],
    opening: Opening,
    **more: Any,
) -> Chart:
    """`speedups` has a column for each option. `opened` says what a click on each cell opens."""
    values: Floats = speedups.to_numpy()
    options, wide = list(speedups.columns), len(speedups.columns) <= 6
    best = np.nan_to_num(values).max(axis=1, keepdims=True)
    leads = (values > TIE) & (values * TIE >= best)
    text, tips = np.empty(values.shape, object), np.empty(values.shape, object)
    for (row, column), x in np.ndenumerate(values):
        said = times(x)
        text[row, column] = f"<b>★{said}</b>" if leads[row, column] else said
        if np.isnan(x) and not wide:
            text[row, column] = "✗"
        about = plain(f"{options[column]}, {speedups.index[row]}: {said}")
        tips[row, column] = f"{about}<br>{plain(opened[row][column])}"
    shade = np.log(np.nan_to_num(values, nan=1))
    reach = max(float(np.abs(shade).max()), 0.1)
    colors = [[0, OVERFLOW_TINT], [0.5, SCALE[0][1]], [1, SCALE[-1][1]]]
    points = np.moveaxis(np.indices(values.shape), 0, -1)
    trace = marks.cells(shade, text, tips, points, zmin=-reach, zmax=reach, colorscale=colors)
    trace |= {"showscale": False, "hovertemplate": "%{hovertext}<extra></extra>"}
    trace["textfont"]["size"] = 13 if wide else 10
    labels = [marks.shortened(label, 56 if wide else 30) for label in speedups.index]
    width = _GRID_COLUMNS // len(options) - (2 if wide else 0)
    heads = [
        textwrap.wrap(marks.shortened(option, 3 * width - 4), min(width, _LONGEST_HEAD_LINE))
        for option in options
    ]
    ticks = {"ticktext": ["<br>".join(map(plain, lines)) for lines in heads], "showline": False}
    layout = {
        "xaxis": marks.category_axis("", options, tickfont={"size": 13 if wide else 10}) | ticks,
        **marks.rows(labels, b=14 + 16 * max(map(len, heads))),
    }
    more |= {"height": 220 + 26 * len(labels), "click": ("row", "option")}
    return CellChart(name, title, [trace], layout, opening=opening, **more)


def growth_chart(growth: Growth, scope: str, footnote: Sequence[str]) -> Chart:
    """`scope` is the ranking's."""
    setting, values, speedups = SETTINGS[growth.name], growth.values, growth.speedups

    def said(value: float) -> str:
        return f"{typed(float(f'{value:.5g}'))} {setting.unit}".strip()

    tips = [f"{said(v)}: {times(x)}" for v, x in zip(values, speedups, strict=True)]
    traces = [marks.line("", values, speedups, COMPUTE, **marks.hover(tips))]
    asked = np.isin(values, growth.asked)
    if asked.any():
        marker = {"size": 11, "color": FITS}
        traces.append(
            marks.dots("Option", values[asked], speedups[asked], marker, hoverinfo="skip")
        )
    if growth.today:
        traces.append(marks.current(growth.today, 1, "Today", hoverinfo="skip"))
    best, at = np.nanmax(speedups), growth.enough
    title = f"{setting.label} gains nothing{scope} from {said(values[0])} to {said(values[-1])}"
    if best > TIE:
        most = f"{percent(MOST_OF_THE_GAIN)} of the best gain drawn"
        traces.append(marks.answer(values[at], speedups[at], most, hoverinfo="skip"))
        pays = "still pays at" if at >= len(values) - 2 else "pays little past"
        gives = f"{times(speedups[at])}{scope}"
        title = f"{setting.label} {pays} {said(values[at])}, where it gives {gives}"
    axis = marks.binary_axis if values[0] >= 1 and values[-1] > 4 * values[0] else marks.log_axis
    span = [min(np.nanmin(speedups), 1) - 0.03, max(best * 1.05, 1.1)]
    layout = {
        "xaxis": axis(setting.title, values, pad=1.1),
        "yaxis": {"title": {"text": _SPEEDUP}, "ticksuffix": "×", "range": span},
        "shapes": [marks.horizontal(1, "", IDLE)],
    }
    frame = pd.DataFrame({growth.name: values, "speedup": speedups})
    return Chart(
        f"study-growth-{growth.name}",
        title,
        traces,
        layout,
        data=lambda: frame,
        footnote=footnote,
        height=400,
    )
