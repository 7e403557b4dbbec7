"""Axes, lines, limits and labels that the charts share."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from majestic.core.checks import Values
from majestic.core.units import amount, duration, sig
from majestic.kit.charts.chart import COMPUTE, CURRENT, IDLE, Spec, plain

BESIDE_PX = 68
STAR = {"symbol": "star", "size": 20, "color": COMPUTE, "line": {"color": "white", "width": 1}}


def log_axis(
    title: str, *values: Values, label: Callable[[float], str] = sig, pad: float = 1.25
) -> Spec:
    """Spans all `values`, with ticks at round numbers."""
    low, high = extent(*values)
    low, high = low / pad, high * pad
    decades = math.log10(high / low)
    steps: Sequence[float] = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8) if decades < 0.7 else (1, 2, 5)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    if decades > 2.2:
        steps, powers = (1, 3) if decades < 3 else (1,), powers[:: math.ceil(decades / 7)]
    return _ticked(title, low, high, (s * 10.0**p for p in powers for s in steps), label)


def time_axis(title: str, *values_ns: Values, pad: float = 1.3) -> Spec:
    return log_axis(title, *values_ns, label=duration, pad=pad)


def binary_axis(
    title: str, *values: Values, label: Callable[[float], str] | None = None, pad: float = 1.1
) -> Spec:
    """For dimensions and bytes, with ticks at powers of two."""
    low, high = extent(*values)
    low, high = low / pad, high * pad
    stride = math.ceil(math.log2(high / low) / 9)
    ticks = (2.0**power for power in range(0, 100, stride))
    return _ticked(title, low, high, ticks, label or _count_label)


def _count_label(value: float) -> str:
    return f"{value:,.0f}" if value < 1e6 else amount(value)


def _ticked(
    title: str, low: float, high: float, ticks: Iterable[float], label: Callable[[float], str]
) -> Spec:
    kept = [tick for tick in ticks if low <= tick <= high]
    return {
        "title": {"text": title},
        "type": "log",
        "range": [math.log10(low), math.log10(high)],
        "tickvals": kept,
        "ticktext": [label(tick) for tick in kept],
        "tickangle": 0,
    }


def linear_axis(title: str, **more: Any) -> Spec:
    return {"title": {"text": title}, "rangemode": "tozero", **more}


def share_axis(title: str) -> Spec:
    return linear_axis(title, range=[0, 1.14], tickformat=".0%")


def category_axis(title: str, labels: Sequence[str], most: int = 100, **more: Any) -> Spec:
    """For marks at 0, 1, 2, …, so that equal or number-like labels stay apart and in order."""
    stride = math.ceil(len(labels) / most)
    return {
        "title": {"text": title},
        "tickvals": list(range(0, len(labels), stride)),
        "ticktext": [plain(label) for label in labels[::stride]],
        "range": [-0.5, len(labels) - 0.5],
        "showgrid": False,
        "tickangle": 0,
        **more,
    }


def rows_axis(labels: Sequence[str]) -> Spec:
    """Labels from the top down, for horizontal bars."""
    return category_axis("", labels, range=[len(labels) - 0.5, -0.5], showline=False)


def rows(labels: Sequence[str], axis: Spec | None = None, **margin_px: int) -> Spec:
    """The part of a layout that labels rows from the top down, with a margin to hold the labels."""
    return {
        "yaxis": rows_axis(labels) | (axis or {}),
        "margin": {"l": label_margin(labels), **margin_px},
    }


def label_margin(labels: Iterable[str]) -> int:
    return 20 + round(6.8 * max(map(len, labels)))


def shortened(text: str, length: int = 28) -> str:
    """The end stays, since names that are alike mostly differ there."""
    tail = length // 4
    return text if len(text) <= length else f"{text[: length - 1 - tail]}…{text[-tail:]}"


def extent(*values: Values) -> tuple[float, float]:
    every = np.concatenate([np.ravel(np.asarray(part, dtype=np.float64)) for part in values])
    return float(every.min()), float(every.max())


def _named(trace: Spec, name: str) -> Spec:
    """A trace with an empty name stays out of the legend."""
    return trace | {"name": plain(name)} if name else trace


def line(name: str, x: Values, y: Values, color: str, dash: str = "solid", **more: Any) -> Spec:
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": y}
    trace |= {"line": {"color": color, "dash": dash, "width": 2}, **more}
    return _named(trace, name)


def shade(name: str, x: Values, y: Values, color: str) -> Spec:
    """The area within an outline, which takes no hover."""
    fill = {"fill": "toself", "fillcolor": color, "line": {"width": 0}}
    return line(name, x, y, color, hoverinfo="skip") | fill


def dots(name: str, x: Values, y: Values, marker: Spec, **more: Any) -> Spec:
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker, **more}
    return _named(trace, name)


def bars(name: str, x: Values, y: Values, color: Any, **more: Any) -> Spec:
    """Horizontal."""
    trace = {"type": "bar", "orientation": "h", "x": x, "y": y, "marker": {"color": color}, **more}
    return _named(trace, name)


def inside(texts: Sequence[str]) -> Spec:
    """Words in the middle of bars."""
    return {"text": texts, "textposition": "inside", "insidetextanchor": "middle", "textangle": 0}


def outside(texts: Sequence[str]) -> Spec:
    return {"text": texts, "textposition": "outside", "constraintext": "none", "cliponaxis": False}


def words(x: Values, y: Values, texts: Sequence[str], side: Any = "middle right") -> Spec:
    """Texts beside points that are not drawn, such as the ends of stacked bars."""
    style = {"textposition": side, "cliponaxis": False, "hoverinfo": "skip"}
    return dots("", x, y, {}, mode="text", text=texts, **style)


def current(x: Values, y: Values, name: str = "This scenario", **more: Any) -> Spec:
    marker = {"symbol": "diamond", "size": 13, "color": CURRENT}
    marker["line"] = {"color": "white", "width": 1.5}
    return dots(name, [x], [y], marker, cliponaxis=False, **more)


def answer(x: float, y: float, name: str, **more: Any) -> Spec:
    """Marks the point that a chart's title is about."""
    return dots(name, [x], [y], STAR, cliponaxis=False, **more)


def hover(texts: Values) -> Spec:
    return {"hovertext": texts, "hoverinfo": "text"}


def clickable(tips: Values, values: Values) -> Spec:
    """`values` are each point's settings, in the order of its chart's `click`."""
    template = "%{hovertext}<br>Click to apply<extra></extra>"
    return {"hovertext": tips, "hovertemplate": template, "customdata": values}


def vertical(
    x: float, text: str, color: str = IDLE, *, left: bool = False, low: bool = False
) -> Spec:
    """A labelled limit across the plot; the label sits to its `left` or right, `low` or high."""
    label = {
        "text": f" {plain(text)} ",
        "textposition": "start" if low else "end",
        "textangle": 0,
        "xanchor": "right" if left else "left",
        "yanchor": "bottom" if low else "top",
    }
    return _limit(color, label) | {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}


def horizontal(y: float, text: str, color: str = IDLE, *, beside: bool = False) -> Spec:
    """Labelled above its left end, or `beside` the plot in a right margin of BESIDE_PX."""
    label = {"text": f" {plain(text)}", "textposition": "start", "yanchor": "bottom"}
    if beside:
        with_units = re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", text)
        wrapped = textwrap.wrap(with_units, 10, break_long_words=False)
        lines = "<br>".join(f" {plain(line)}" for line in wrapped)
        label = {"text": lines, "textposition": "end", "xanchor": "left", "yanchor": "middle"}
    return _limit(color, label) | {"y0": y, "y1": y, "xref": "paper", "x0": 0, "x1": 1}


def _limit(color: str, label: Spec) -> Spec:
    stroke = {"color": color, "width": 1.5, "dash": "dash"}
    return {"type": "line", "line": stroke, "label": label | {"font": {"size": 12}}}


def past_middle(value: float, axis: Spec) -> bool:
    """Whether a label at `value` has more room on its left."""
    return bool(
        2 * (math.log10(value) if axis.get("type") == "log" else value) > sum(axis["range"])
    )


def cell_outline(column: int, row: int) -> Spec:
    """Marks the current scenario's cell of a heatmap."""
    corners = {"x0": column - 0.5, "x1": column + 0.5, "y0": row - 0.5, "y1": row + 0.5}
    return {"type": "rect", **corners, "line": {"color": CURRENT, "width": 3}}


def cells(
    z: Values, text: Values | None, hovertext: Values, click: Values | None = None, **more: Any
) -> Spec:
    """A heatmap at 0, 1, 2, …. `click` holds the values that each cell applies."""
    trace = {"type": "heatmap", "z": z, "xgap": 2, "ygap": 2, **more}
    if text is not None:
        trace |= {
            "text": text,
            "texttemplate": "%{text}",
            "textfont": {"color": "#1c2430"},
        }
    return trace | (hover(hovertext) if click is None else clickable(hovertext, click))
