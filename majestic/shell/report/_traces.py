"""Plotly's traces on a canvas, as far as the screens' charts use them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from majestic.kit.charts.chart import COMPUTE, Spec
from majestic.shell.report._axes import Axis, clipped_area, clipped_line
from majestic.shell.report._canvas import Box, Canvas, Point, extent_px, rgba

SYMBOLS = {
    "circle": [(1.0, i / 20) for i in range(20)],
    "square": [(1.41, i / 4 + 1 / 8) for i in range(4)],
    "diamond": [(1.3, i / 4) for i in range(4)],
    "star": [(radius, i / 10) for i, radius in enumerate([1.4, 0.535] * 5)],
    "x": [(radius, i / 12) for i, radius in enumerate([0.57, 1.27, 1.27] * 4)],
    "line-ns": [(1.4, 0.0), (1.4, 0.5)],
}
"""Each corner's distance from the centre, in radii, and its turn from the top."""
_LEAST_LEGIBLE_PX = 6


class Plot(NamedTuple):
    canvas: Canvas
    x: Axis
    y: Axis

    @property
    def area(self) -> Box:
        return Box(self.x.start_px, self.y.end_px, self.x.end_px, self.y.start_px)

    def points(self, trace: Spec) -> list[Point]:
        return [(self.x(x), self.y(y)) for x, y in zip(trace["x"], trace["y"], strict=True)]


def nth(option: Any, i: int) -> Any:
    """Most options are one value, or one for each point."""
    return option[i] if isinstance(option, list) else option


def sides(position: str) -> tuple[int, int]:
    """Which way a text lies from its point: -1, 0 or 1 across, and likewise down."""
    across = ("right" in position) - ("left" in position)
    return across, ("bottom" in position) - ("top" in position)


def color_of(trace: Spec) -> Any:
    return trace.get("marker", {}).get("color") or trace.get("line", {}).get("color") or COMPUTE


def draw_markers(
    canvas: Canvas, trace: Spec, points: dict[int, Point], largest_px: float = math.inf
) -> None:
    """One shape for all the points that look alike."""
    marker, alike = trace.get("marker", {}), defaultdict(list)
    for i, (x, y) in points.items():
        symbol = nth(marker.get("symbol", "circle"), i)
        radius = min(nth(marker.get("size", 6), i), largest_px) / 2
        corners = [
            (radius * r, math.tau * turn) for r, turn in SYMBOLS[symbol.removesuffix("-open")]
        ]
        outline = [(x + r * math.sin(angle), y - r * math.cos(angle)) for r, angle in corners]
        alike[nth(color_of(trace), i), symbol.endswith("-open")].append(outline)
    # Plotly takes markers of several sizes for bubbles.
    opacity = marker.get("opacity", 0.7 if isinstance(marker.get("size"), list) else 1)
    if not opacity:
        return
    for (color, is_open), outlines in alike.items():
        line = {"color": color, "width": 1.2 if is_open else 0} | marker.get("line", {})
        fill = None if is_open else color
        canvas.draw(outlines, fill=fill, line=line, opacity=opacity, name=trace["name"])


def _whiskers(plot: Plot, trace: Spec, errors: Spec) -> Iterator[list[Point]]:
    """Each error bar as one line: over its left cap, across, and over its right cap."""
    spans = zip(trace["x"], trace["y"], errors["arrayminus"], errors["array"], strict=True)
    for x, y, less, more in spans:
        if less or more:
            ends_px, y_px = (plot.x(x - less), plot.x(x + more)), plot.y(y)
            yield [(end_px, y_px + cap_px) for end_px in ends_px for cap_px in (0, -4, 4, 0)]


def draw_scatter(plot: Plot, trace: Spec, before: Spec) -> None:
    canvas, area, name, mode = plot.canvas, plot.area, trace["name"], trace["mode"]
    points, line = plot.points(trace), trace.get("line", {})
    if fill := trace.get("fill"):
        outline = points + plot.points(before)[::-1] if fill == "tonexty" else points
        paint = trace.get("fillpattern") or trace["fillcolor"]
        canvas.draw([clipped_area(outline, area)], paint, name=name)
    if errors := trace.get("error_x"):
        whiskers = _whiskers(plot, trace, errors)
        canvas.draw(whiskers, line={"color": color_of(trace)}, closed=False, name=name)
    if "lines" in mode:
        path = points
        if line.get("shape") == "vh":  # Steps: each goes up or down first, and then across.
            path = points[:1]
            for (x0, _), (x1, y1) in pairwise(points):
                path += [(x0, y1), (x1, y1)]
        canvas.draw(clipped_line(path, area), line=line, closed=False, name=name)
    shown = {i: point for i, point in enumerate(points) if area.holds(*point)}
    if "markers" in mode:
        draw_markers(canvas, trace, shown)
    if "text" not in mode:
        return
    for i, (x, y) in shown.items():
        across, down = sides(nth(trace.get("textposition", ""), i))
        gap = nth(trace["marker"].get("size", 6), i) / 1.6 + 1 if "markers" in mode else 0
        x, y = x + across * gap, y + down * gap * 0.7
        canvas.write(
            nth(trace["text"], i), x, y, across=across, down=down, font=trace.get("textfont")
        )


def placed_bars(traces: Sequence[Spec], barmode: str) -> Iterator[Spec]:
    """With a `base`, `offset` and `width` for every bar, as stacking or grouping gives them."""
    bars = [trace for trace in traces if trace["type"] == "bar"]
    ends: defaultdict[float, float] = defaultdict(float)
    for position, trace in enumerate(bars):
        if barmode == "group":
            width = trace.get("width", 0.8 / len(bars))
            offset = width * (position - len(bars) / 2)
        else:
            width = trace.get("width", 0.8)
            offset = -width / 2
        lengths, base = [x or 0 for x in trace["x"]], []
        for i, (length, y) in enumerate(zip(lengths, trace["y"], strict=True)):
            base.append(nth(trace.get("base", ends[y]), i))
            if barmode == "stack":
                ends[y] += length
        yield {"width": width, "offset": offset} | trace | {"x": lengths, "base": base}


def _is_dark(color: str) -> bool:
    luma = np.dot(rgba(color)[:3], (0.299, 0.587, 0.114))  # Of 255.
    return bool(luma < 142)


def draw_bars(plot: Plot, trace: Spec, least_px: float) -> None:
    """A label that would be smaller than `least_px` is left out."""
    for i, (start, length, y) in enumerate(zip(trace["base"], trace["x"], trace["y"], strict=True)):
        top, bottom = sorted(plot.y(y + trace["offset"] + x) for x in (0, trace["width"]))
        ends = sorted((plot.x(start), plot.x(start + length)))
        left, right = (min(max(x, plot.area.left), plot.area.right) for x in ends)
        color, text = nth(color_of(trace), i), nth(trace.get("text", ""), i)
        if right > left:
            paint = trace.get("marker", {}).get("pattern") or color
            plot.canvas.draw([Box(left, top, right, bottom).corners], paint, name=trace["name"])
        font = {"size": 13} | trace.get("textfont", {})
        width, height = extent_px(text, 1)
        font["size"] = min(font["size"], 1.1 * (bottom - top) / height)
        if trace.get("textposition") == "outside":
            plot.canvas.write(text, right + 3, (top + bottom) / 2, across=1, font=font)
            continue
        font["size"] = min(font["size"], (right - left - 4) / (width or 1))
        if font["size"] >= max(least_px, _LEAST_LEGIBLE_PX):
            if _is_dark(color):
                font = {"color": "white"} | font
            plot.canvas.write(text, (left + right) / 2, (top + bottom) / 2, font=font)


def edges(trace: Spec, name: str) -> list[float]:
    """Those of a heatmap's cells, along "x" or "y"."""
    count = len(trace["z"][0] if name == "x" else trace["z"])
    given: list[float] = trace.get(name, list(range(count)))
    if len(given) > count:
        return given
    ends = (2 * given[0] - given[1], 2 * given[-1] - given[-2]) if count > 1 else (-1, 1)
    return [(a + b) / 2 for a, b in pairwise([ends[0], *given, ends[1]])]


def draw_heatmap(plot: Plot, trace: Spec) -> None:
    cells = {(j, i): z for j, row in enumerate(trace["z"]) for i, z in enumerate(row)}
    cells = {at: z for at, z in cells.items() if z is not None}
    if not cells:
        return
    low, high = trace.get("zmin", min(cells.values())), trace.get("zmax", max(cells.values()))
    stops, colors = zip(*((at, rgba(color)) for at, color in trace["colorscale"]), strict=True)

    def color_at(z: float) -> str:
        share = (z - low) / (high - low) if high > low else 0.5
        parts = (np.interp(share, stops, part) for part in zip(*colors, strict=True))
        return "rgba({:.0f},{:.0f},{:.0f},{:.2f})".format(*parts)

    def spans(axis: Axis, name: str) -> list[Point]:
        pairs = map(sorted, pairwise(map(axis, edges(trace, name))))
        gap = trace.get(f"{name}gap", 0) / 2
        return [(a + min(gap, (b - a) / 8), b - min(gap, (b - a) / 8)) for a, b in pairs]

    xs, ys = spans(plot.x, "x"), spans(plot.y, "y")
    boxes = {}
    for j, i in cells:
        (left, right), (top, bottom) = xs[i], ys[j]
        boxes[j, i] = Box(left, top, right, bottom)
    color_by_z = {z: color_at(z) for z in set(cells.values())}
    alike = defaultdict(list)
    for at, z in cells.items():
        alike[color_by_z[z]].append(boxes[at].corners)
    for color, outlines in alike.items():
        plot.canvas.draw(outlines, fill=color, name="Cells")
    if "text" in trace:
        texts = [(trace["text"][j][i], box) for (j, i), box in boxes.items()]
        _draw_cell_texts(plot.canvas, texts, {"size": 13} | trace.get("textfont", {}))
    if trace.get("showscale", True):
        _draw_color_bar(plot, trace.get("colorbar", {}) | {"range": [low, high]}, color_at)


def _draw_cell_texts(canvas: Canvas, texts: Sequence[tuple[str, Box]], font: Spec) -> None:
    """All in the largest type that fits every cell, or none if that could not be read."""
    size = font["size"]
    for text, box in texts:
        width, height = extent_px(text, 1)
        size = min(size, (box.width - 2) / (width or 1), box.height / height)
    if size < _LEAST_LEGIBLE_PX:
        return
    for text, box in texts:
        x, y = box.middle
        canvas.write(text, x, y, font=font | {"size": size})


def _draw_color_bar(plot: Plot, spec: Spec, color_at: Callable[[float], str]) -> None:
    area = plot.area
    key = Axis(spec, values=(), is_vertical=True, start_px=area.bottom, end_px=area.top)
    low, high = spec["range"]
    left = area.right + 10
    for lower, upper in pairwise(np.linspace(low, high, 25).tolist()):
        step = Box(left=left, top=key(upper) - 0.5, right=left + 12, bottom=key(lower))
        plot.canvas.draw([step.corners], fill=color_at((lower + upper) / 2), name="Colour bar")
    for value, text in key.ticks:
        plot.canvas.write(text, left + 16, key(value), across=1, font={"size": 12})
