"""Log-log roofs, and points under them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic.core.units import sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, Chart, Spec, plain
from majestic.kit.charts.rates import TYPE_COLORS
from majestic.server import Estimate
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


def roofline_chart(
    name: str,
    title: str,
    roofs: Sequence[Roof],
    points: Sequence[Point],
    footnote: Sequence[str],
    subtitle: str = "",
) -> Chart:
    """`points` are labelled in their order while there is room, then the ridges."""
    xs = [*(point.intensity for point in points), *(roof.ridge for roof in roofs)]
    xaxis = marks.log_axis("Arithmetic intensity (FLOP/byte)", xs, min(xs) / 3, pad=4)
    x_low, x_high = 10 ** np.array(xaxis["range"])
    ys = [*(point.tflops for point in points), *(roof.peak_tflops for roof in roofs)]
    yaxis = marks.log_axis("TFLOP/s", ys, min(ys) / 2, pad=2.2)
    traces: list[Spec] = []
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
        labels, x_values, y_values, colors, symbols, sizes, _ = zip(*group, strict=True)
        marker = {"color": colors, "symbol": symbols, "size": sizes, "opacity": 1}
        texts = [
            f"{plain(label or kind)}<br>{sig(x)} FLOP/byte, {sig(y)} TFLOP/s"
            for label, x, y in zip(labels, x_values, y_values, strict=True)
        ]
        traces.append(marks.dots(kind, x_values, y_values, marker, **marks.hover(texts)))
    labelled = [(p.intensity, p.tflops, marks.shortened(p.label)) for p in points[:_MOST_LABELS]]
    labelled += [(roof.ridge, roof.peak_tflops, f"{sig(roof.ridge)} FLOP/byte") for roof in roofs]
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


def _labels(
    points: Sequence[tuple[float, float, str]], roofs: Sequence[Roof], xaxis: Spec, yaxis: Spec
) -> Spec:
    """Labels in order of importance: none upon another, and off the roofs where they can be.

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
    labels: list[tuple[float, float, str, str]] = []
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
        if not clear and (px, py) not in ridges:
            # A point's label matters enough to risk a line. The roofs lie above and to its left.
            clear = sorted(free, key=lambda side: side != "bottom right")
        if text and clear:
            side = clear[0]
            taken.append(free[side])
            labels.append((x, y, plain(text), side))
    xs, ys, texts, sides = zip(*labels, strict=True) if labels else ((),) * 4
    # Text takes its distance from the marker, which itself is not seen.
    words = {"mode": "markers+text", "text": texts, "textposition": sides, "hoverinfo": "skip"}
    return marks.dots("", xs, ys, {"size": 10, "opacity": 0}, textfont={"size": 12}, **words)


def memory_ridge(s: Setup, r: Estimate) -> float:
    return float(1e3 * r.peak_tflops / s.total_memory_gbps)


def majestic_roofs(setup: Setup, compute_type: str) -> Iterator[Roof]:
    """A roof for the links in each type, and one for memory, whose slope is the same in all."""
    step = setup.tile_step
    fixed = setup_of(setup, m=1, n=1, count=1, tile_m=step, tile_n=step, auto_tiling=False)
    for dtype in setup.rate_table.types:
        r = fixed.estimate(type_a=dtype, type_b=dtype)
        # The types share one slope, so that of the type in use must show through the others'.
        dash = "solid" if dtype == compute_type else "dash"
        yield Roof(f"Majestic {dtype}", r.peak_tflops, r.ridge, TYPE_COLORS[dtype], dash)
        if dtype == compute_type and (ridge := memory_ridge(setup, r)):
            yield Roof("Majestic's memory", r.peak_tflops, ridge, BOTTLENECK["memory"], "dot")
