"""A chart's figure on a canvas: its legend, axes, traces, limits and labels.

It knows only what the screens' charts use. A test of the decks says when that has grown.
"""

import json
from collections.abc import Iterator, Sequence

from majestic.kit.charts.chart import Chart, Spec
from majestic.shell.report._axes import Axis, clipped_area, clipped_line
from majestic.shell.report._canvas import Box, Canvas, Point, extent_px
from majestic.shell.report._traces import (
    Plot,
    color_of,
    draw_bars,
    draw_heatmap,
    draw_markers,
    draw_scatter,
    edges,
    nth,
    placed_bars,
    sides,
)

_KEY_PX, _KEY_ROW_PX, _KEY_FONT_PX = 30, 17, 12


def draw_chart(canvas: Canvas, chart: Chart, box: Box) -> None:
    """Without its title and footnote, which a slide has places for."""
    figure = json.loads(chart.to_json(still=True))
    layout, traces = figure["layout"], figure["data"]
    notes = layout["annotations"][:-1]
    box = _legend(canvas, traces, layout, box)
    bars = list(placed_bars(traces, layout.get("barmode", "group")))
    traces = [*(t for t in traces if t["type"] != "bar"), *bars]
    plots = _plots(canvas, layout, traces, box)
    plot, shapes = plots["x"], layout.get("shapes", ())
    for shape in shapes:
        if shape.get("layer") == "below":
            _shape(plot, shape)
    for each in plots.values():
        each.x.draw(canvas, each.area)
        each.y.draw(canvas, each.area)
    for trace in traces:
        if trace["type"] == "heatmap":
            draw_heatmap(plots[trace.get("xaxis", "x")], trace)
    for trace in bars:
        draw_bars(plot, trace, least_px=layout.get("uniformtext", {}).get("minsize", 0))
    for i, trace in enumerate(traces):
        if trace["type"] == "scatter":
            draw_scatter(plot, trace, before=traces[i - 1])
    for shape in shapes:
        if shape.get("layer") != "below":
            _shape(plot, shape)
    for note in notes:
        _note(plot, note)


def _legend(canvas: Canvas, traces: Sequence[Spec], layout: Spec, box: Box) -> Box:
    """A column on the right, or rows on top. Returns the room that is left for the plot."""
    legend, rest = layout["legend"], box._replace(right=box.right - layout["margin"]["r"])
    entries = [t for t in traces if t.get("showlegend", True) and t["type"] != "heatmap" and t["x"]]
    if not entries:
        return rest
    if "traceorder" not in legend and any(t.get("fill") == "tonexty" for t in traces):
        entries.reverse()
    widths = [_KEY_PX + extent_px(t["name"], _KEY_FONT_PX)[0] + 14 for t in entries]
    is_column = legend.get("orientation") == "v"
    left = box.right - max(widths) + 14 if is_column else box.left
    x, y = left, box.top + _KEY_ROW_PX / 2
    for trace, width in zip(entries, widths, strict=True):
        if x > left and (is_column or x + width - 14 > box.right):
            x, y = left, y + _KEY_ROW_PX
        _key(canvas, trace, x, y)
        x += width
    if is_column:
        return box._replace(right=left - 12)
    return rest._replace(top=y + _KEY_ROW_PX / 2 + 2)


def _key(canvas: Canvas, trace: Spec, x: float, y: float) -> None:
    if trace["type"] == "bar":
        paint = trace.get("marker", {}).get("pattern") or nth(color_of(trace), 0)
        canvas.draw([Box(x + 12, y - 6, x + 24, y + 6).corners], paint)
    if trace.get("fill"):
        paint = trace.get("fillpattern") or trace["fillcolor"]
        canvas.draw([Box(x, y - 5, x + 24, y + 5).corners], paint)
    if "lines" in trace.get("mode", ""):
        canvas.draw([[(x, y), (x + 24, y)]], line=trace.get("line"), closed=False)
    if "markers" in trace.get("mode", ""):
        indent = 12 if "lines" in trace["mode"] else 17
        draw_markers(canvas, trace, {0: (x + indent, y)}, largest_px=11)
    canvas.write(trace["name"], x + _KEY_PX, y, across=1, font={"size": _KEY_FONT_PX})


def _values(traces: Sequence[Spec], layout: Spec, name: str) -> Iterator[float | None]:
    for trace in traces:
        if trace["type"] == "heatmap":
            yield from edges(trace, name)
        elif trace["type"] == "bar" and name == "x":
            yield 0
            for base, length in zip(trace["base"], trace["x"], strict=True):
                yield base + length
        else:
            yield from trace[name]
    for shape in layout.get("shapes", ()):
        if shape.get(f"{name}ref") != "paper":
            yield from (shape[f"{name}0"], shape[f"{name}1"])


def _plots(canvas: Canvas, layout: Spec, traces: Sequence[Spec], box: Box) -> dict[str, Plot]:
    """By the name of their x axis. All but the first lie where their `domain` says."""
    plots = {}
    for key in dict.fromkeys(["x", *(trace.get("xaxis", "x") for trace in traces)]):
        suffix = key.removeprefix("x")
        x = Axis(layout.get(f"xaxis{suffix}", {}), _values(traces, layout, "x"), is_vertical=False)
        y = Axis(layout.get(f"yaxis{suffix}", {}), _values(traces, layout, "y"), is_vertical=True)
        y.start_px, y.end_px = box.bottom, box.top + 8
        if x.spec.get("side") == "top":
            y.end_px += x.room_px()
        else:
            y.start_px -= x.room_px()
        x.start_px, x.end_px = box.left + y.room_px(), box.right
        for axis in (x, y):
            axis.start_px, axis.end_px = map(axis.at_share, axis.spec.get("domain", (0, 1)))
        if "scaleanchor" in y.spec:
            unit_px = min(abs(axis(1) - axis(0)) for axis in (x, y))
            x.end_px = x.start_px + unit_px * abs(x.high - x.low)
            y.start_px = y.end_px + unit_px * abs(y.high - y.low)
        plots[key] = Plot(canvas, x, y)
    return plots


def _point(plot: Plot, item: Spec, x: float, y: float) -> Point:
    return (
        plot.x.at_share(x) if item.get("xref") == "paper" else plot.x(x),
        plot.y.at_share(y) if item.get("yref") == "paper" else plot.y(y),
    )


def _anchored(item: Spec) -> tuple[int, int]:
    across, down = sides(item.get("xanchor", "") + item.get("yanchor", ""))
    return -across, -down


def _shape(plot: Plot, shape: Spec) -> None:
    start = _point(plot, shape, shape["x0"], shape["y0"])
    end = _point(plot, shape, shape["x1"], shape["y1"])
    label = {"text": "", "textposition": "", "xanchor": "left"} | shape.get("label", {})
    if shape["type"] == "rect":
        outline = clipped_area(Box(*start, *end).corners, plot.area)
        plot.canvas.draw([outline], fill=shape.get("fillcolor"), line=shape.get("line"))
        xs, ys = zip(*outline, strict=True)
        to_right, to_bottom = sides(label["textposition"])
        x, y = _place_along(xs, to_right), _place_along(ys, to_bottom)
        across, down = -to_right, -to_bottom  # From an edge, the label runs inwards.
    else:
        pieces = clipped_line([start, end], plot.area)
        if not pieces:
            return
        plot.canvas.draw(pieces, line=shape["line"], closed=False, name=label["text"].strip())
        x, y = start if label["textposition"] == "start" else end
        across, down = _anchored(label)
    x, y = x + 2 * across, y + 2 * down
    plot.canvas.write(label["text"], x, y, across=across, down=down, font=label.get("font"))


def _place_along(values: Sequence[float], side: int) -> float:
    """Their least, their middle or their greatest, for a side of -1, 0 or 1."""
    if side == 0:
        return (min(values) + max(values)) / 2
    return max(values) if side > 0 else min(values)


def _note(plot: Plot, note: Spec) -> None:
    x, y = note["x"], note["y"]
    # Unlike all else, a note is placed on a log axis by its logarithm.
    if plot.x.is_log and note.get("xref") != "paper":
        x = 10**x
    if plot.y.is_log and note.get("yref") != "paper":
        y = 10**y
    x, y = _point(plot, note, x, y)
    x, y = x + note.get("xshift", 0), y - note.get("yshift", 0)
    across, down = _anchored(note)
    plot.canvas.write(note["text"], x, y, across=across, down=down, font=note.get("font"))
