"""Log-log roofs, and points under them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic.core.units import sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, Chart, Spec, plain
from majestic.kit.charts.curves import translucent
from majestic.kit.charts.rates import TYPE_COLORS
from majestic.server import Estimate, Tiling
from majestic.server.setup import Setup, setup_of

_MOST_LABELS = 12
_SIDES = {
    "top left": (-1, 1),
    "top right": (1, 1),
    "bottom right": (1, -1),
    "bottom left": (-1, -1),
    "bottom center": (0, -1),
    "top center": (0, 1),
}


class Roof(NamedTuple):
    name: str
    peak_tflops: float
    ridge: float
    color: str
    dash: str = "solid"


class Point(NamedTuple):
    label: str
    """Written beside it, unless empty."""
    intensity: float
    tflops: float
    color: str
    symbol: str = "circle"
    size: float = 11
    kind: str = ""
    """Its entry in the legend, if it has one."""


class Zone(NamedTuple):
    """The area under the first roof, on one side of its ridge."""

    name: str
    color: str


def roofline_chart(
    name: str,
    title: str,
    roofs: Sequence[Roof],
    points: Sequence[Point],
    footnote: Sequence[str],
    subtitle: str = "",
    zones: tuple[Zone, Zone] | None = None,
) -> Chart:
    """`points` are labelled in their order while there is room, then the ridges."""
    xs = [*(point.intensity for point in points), *(roof.ridge for roof in roofs)]
    xaxis = marks.log_axis("Arithmetic intensity (FLOP/byte)", xs, min(xs) / 3, pad=4)
    x_low, x_high = 10 ** np.array(xaxis["range"])
    ys = [*(point.tflops for point in points), *(roof.peak_tflops for roof in roofs)]
    yaxis = marks.log_axis("TFLOP/s", ys, min(ys) / 2, pad=2.6)
    traces = _shaded(roofs[0], zones, xaxis, yaxis) if zones else []
    for roof in roofs:
        x = [x_low, roof.ridge, x_high]
        y = [roof.peak_tflops * x_low / roof.ridge, roof.peak_tflops, roof.peak_tflops]
        text = f"{roof.name}: {sig(roof.peak_tflops)} TFLOP/s from {sig(roof.ridge)} FLOP/byte"
        trace = marks.line(roof.name, x, y, roof.color, roof.dash, mode="lines+markers")
        traces.append(
            trace | {"marker": {"size": [0, 7, 0], "opacity": 1}} | marks.hover(plain(text))
        )
    for kind in dict.fromkeys(point.kind for point in points):
        group = [point for point in points if point.kind == kind]
        traces.append(_dots(kind, group))
    labelled = [(p.intensity, p.tflops, marks.shortened(p.label)) for p in points[:_MOST_LABELS]]
    labelled += [(roof.ridge, roof.peak_tflops, f"ridge {sig(roof.ridge)}") for roof in roofs]
    traces.append(_labels(labelled, roofs, xaxis, yaxis))
    layout = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "legend": {"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top"},
        "margin": {
            "l": 86,
            "r": 36 + marks.label_margin(trace.get("name", "") for trace in traces),
        },
    }

    def data() -> pd.DataFrame:
        rows = [("ridge", roof.name, roof.ridge, roof.peak_tflops) for roof in roofs]
        rows += [("point", p.label or p.kind, p.intensity, p.tflops) for p in points]
        return pd.DataFrame(rows, columns=["kind", "name", "flop_per_byte", "tflops"])

    return Chart(name, title, traces, layout, data, footnote, height=470, subtitle=subtitle)


def _shaded(roof: Roof, zones: tuple[Zone, Zone], xaxis: Spec, yaxis: Spec) -> list[Spec]:
    x_low, x_high = 10 ** np.array(xaxis["range"])
    ridge, peak = roof.ridge, roof.peak_tflops
    at_left = peak * x_low / ridge
    bottom = min(10 ** yaxis["range"][0], at_left)
    sloped, flat = zones
    return [
        marks.shade(
            sloped.name,
            x=[x_low, x_low, ridge, ridge],
            y=[bottom, at_left, peak, bottom],
            color=translucent(sloped.color, opacity=0.16),
        ),
        marks.shade(
            flat.name,
            x=[ridge, ridge, x_high, x_high],
            y=[bottom, peak, peak, bottom],
            color=translucent(flat.color, opacity=0.16),
        ),
    ]


def _dots(kind: str, points: Sequence[Point]) -> Spec:
    marker = {
        "color": [point.color for point in points],
        "symbol": [point.symbol for point in points],
        "size": [point.size for point in points],
        "opacity": 1,
    }
    tips = [
        f"{plain(p.label or kind)}<br>{sig(p.intensity)} FLOP/byte, {sig(p.tflops)} TFLOP/s"
        for p in points
    ]
    x, y = [point.intensity for point in points], [point.tflops for point in points]
    return marks.dots(kind, x, y, marker) | marks.hover(tips)


def _labels(
    points: Sequence[tuple[float, float, str]], roofs: Sequence[Roof], xaxis: Spec, yaxis: Spec
) -> Spec:
    """Labels in order of importance: none upon another, and none on a roof.

    Room is judged for the narrowest plot that a screen shows. A label with none is left to hover.
    """
    width, height, line_px = 420, 280, 15
    (x_low, x_high), (y_low, y_high) = xaxis["range"], yaxis["range"]
    x_scale, y_scale = width / (x_high - x_low), height / (y_high - y_low)

    def pixel(x: float, y: float) -> tuple[float, float]:
        return (math.log10(x) - x_low) * x_scale, (math.log10(y) - y_low) * y_scale

    ridges = [pixel(roof.ridge, roof.peak_tflops) for roof in roofs]

    def on_a_roof(left: float, bottom: float, right: float, top: float) -> bool:
        slope = y_scale / x_scale
        return any(
            y + slope * min(left - x, 0) < top and y + slope * min(right - x, 0) > bottom
            for x, y in ridges
        )

    pixels = [pixel(x, y) for x, y, _ in points]
    taken = [(x - 4, y - 4, x + 4, y + 4) for x, y in pixels]
    xs, ys, texts, sides = [], [], [], []
    for (x, y, text), (px, py) in zip(points, pixels, strict=True):
        free = {}
        for side, (dx, dy) in _SIDES.items():
            half_px = 3.1 * len(text)
            middle = px + (5 + half_px) * dx
            left, right = middle - half_px, middle + half_px
            bottom, top = sorted((py + 2 * dy, py + (2 + line_px) * dy))
            clash = any(left < r and right > lf and bottom < t and top > b for lf, b, r, t in taken)
            if not clash and left >= 0 and right <= width and bottom >= 0 and top <= height:
                free[side] = (left, bottom, right, top)
        clear = [side for side, box in free.items() if not on_a_roof(*box)]
        if text and clear:
            side = clear[0]
            taken.append(free[side])
            xs.append(x)
            ys.append(y)
            texts.append(plain(text))
            sides.append(side)
    # Text takes its distance from the marker, which itself is not seen.
    return marks.dots(
        "",
        xs,
        ys,
        marker={"size": 10, "opacity": 0},
        mode="markers+text",
        text=texts,
        textposition=sides,
        textfont={"size": 12},
        hoverinfo="skip",
    )


def memory_ridge(s: Setup, r: Estimate) -> float:
    return float(1e3 * r.peak_tflops / s.total_memory_gbps)


def majestic_roofs(setup: Setup, compute_type: str) -> Iterator[Roof]:
    """A roof for the links in each type, and one for memory, whose slope is the same in all."""
    step = setup.tile_step
    fixed = setup_of(setup, m=1, n=1, count=1, **Tiling(step, step).changes)
    for dtype in setup.rate_table.types:
        r = fixed.estimate(type_a=dtype, type_b=dtype)
        # The types share one slope, so that of the type in use must show through the others'.
        dash = "solid" if dtype == compute_type else "dash"
        yield Roof(f"Majestic {dtype}", r.peak_tflops, r.ridge, TYPE_COLORS[dtype], dash)
        if dtype == compute_type and (ridge := memory_ridge(setup, r)):
            yield Roof("Majestic's memory", r.peak_tflops, ridge, BOTTLENECK["memory"], "dot")
