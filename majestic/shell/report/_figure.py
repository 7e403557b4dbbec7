"""A chart's figure on a canvas: its legend, axes, traces, limits and labels.

It knows only what the screens' charts use. A test of the decks says when that has grown.
"""

import json
from collections.abc import Iterator, Sequence

from majestic.kit.charts.chart import Chart, Spec
from majestic.shell.report import _traces
from majestic.shell.report._axes import Axis, clipped_area, clipped_line
from majestic.shell.report._canvas import Box, Canvas, Point, extent_px
from majestic.shell.report._traces import Plot, sides

_KEY_PX, _KEY_ROW_PX, _KEY_FONT_PX = 30, 17, 12


def draw(canvas: Canvas, chart: Chart, box: Box) -> None:
    """Without its title and footnote, which a slide has places for."""
    figure = json.loads(chart.to_json(still=True))
    layout, traces = figure["layout"], figure["data"]
    notes = layout["annotations"][:-1]
    box = _legend(canvas, traces, layout, box)
    bars = list(_traces.placed_bars(traces, layout.get("barmode", "group")))
    traces = [*(t for t in traces if t["type"] != "bar"), *bars]
    plots = _plots(canvas, layout, traces, box)
    plot, shapes = plots["x"], layout.get("shapes", ())
    for shape in shapes:
        if shape.get("layer") == "below":
            _shape(plot, shape)
    for each in plots.values():
        each.x.draw(canvas, each.area, 0)
        each.y.draw(canvas, each.area, 1)
    for trace in traces:
        if trace["type"] == "heatmap":
            _traces.heatmap(plots[trace.get("xaxis", "x")], trace)
    for trace in bars:
        _traces.bar(plot, trace, layout.get("uniformtext", {}).get("minsize", 0))
    for i, trace in enumerate(traces):
        if trace["type"] == "scatter":
            _traces.scatter(plot, trace, traces[i - 1])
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
    return (
        box._replace(right=left - 12) if is_column else rest._replace(top=y + _KEY_ROW_PX / 2 + 2)
    )


def _key(canvas: Canvas, trace: Spec, x: float, y: float) -> None:
    if trace["type"] == "bar":
        paint = trace.get("marker", {}).get("pattern") or _traces.nth(_traces.color_of(trace), 0)
        canvas.draw([Box(x + 12, y - 6, x + 24, y + 6).corners], paint)
    if trace.get("fill"):
        paint = trace.get("fillpattern") or trace["fillcolor"]
        canvas.draw([Box(x, y - 5, x + 24, y + 5).corners], paint)
    if "lines" in trace.get("mode", ""):
        canvas.draw([[(x, y), (x + 24, y)]], line=trace.get("line"), closed=False)
    if "markers" in trace.get("mode", ""):
        _traces.markers(canvas, trace, {0: (x + (12 if "lines" in trace["mode"] else 17), y)}, 11)
    canvas.write(trace["name"], x + _KEY_PX, y, 1, 0, {"size": _KEY_FONT_PX})


def _values(traces: Sequence[Spec], layout: Spec, name: str) -> Iterator[float | None]:
    for trace in traces:
        if trace["type"] == "heatmap":
            yield from _traces.edges(trace, name)
        elif trace["type"] == "bar" and name == "x":
            yield from (0, *map(sum, zip(trace["base"], trace["x"], strict=True)))
        else:
            yield from trace[name]
    for shape in layout.get("shapes", ()):
        if shape.get(f"{name}ref") != "paper":
            yield from (shape[f"{name}0"], shape[f"{name}1"])


def _plots(canvas: Canvas, layout: Spec, traces: Sequence[Spec], box: Box) -> dict[str, Plot]:
    """By the name of their x axis. All but the first lie where their `domain` says."""
    plots = {}
    for key in dict.fromkeys(["x", *(trace.get("xaxis", "x") for trace in traces)]):
        x, y = (Axis(layout.get(f"{n}axis{key[1:]}", {}), _values(traces, layout, n)) for n in "xy")
        top = box.top + 8 + (x.room_px(0) if x.spec.get("side") == "top" else 0)
        bottom = box.bottom - (0 if x.spec.get("side") == "top" else x.room_px(0))
        y.start_px, y.end_px = bottom, top
        x.start_px, x.end_px = box.left + y.room_px(1), box.right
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
    start, end = (_point(plot, shape, shape[f"x{i}"], shape[f"y{i}"]) for i in "01")
    label = {"text": "", "textposition": "", "xanchor": "left"} | shape.get("label", {})
    if shape["type"] == "rect":
        outline = clipped_area(Box(*start, *end).corners, plot.area)
        plot.canvas.draw([outline], shape.get("fillcolor"), shape.get("line"))
        (left, *_, right), (top, *_, bottom) = map(sorted, zip(*outline, strict=True))
        across, down = (-side for side in sides(label["textposition"]))
        x, y = (
            (right, (left + right) / 2, left)[across + 1],
            (bottom, (top + bottom) / 2, top)[down + 1],
        )
    else:
        pieces = clipped_line([start, end], plot.area)
        if not pieces:
            return
        plot.canvas.draw(pieces, line=shape["line"], closed=False, name=label["text"].strip())
        (x, y), (across, down) = (
            start if label["textposition"] == "start" else end,
            _anchored(label),
        )
    plot.canvas.write(label["text"], x + 2 * across, y + 2 * down, across, down, label.get("font"))


def _note(plot: Plot, note: Spec) -> None:
    # Unlike all else, a note is placed on a log axis by its logarithm.
    place = (
        10 ** note[name] if axis.is_log and note.get(f"{name}ref") != "paper" else note[name]
        for name, axis in (("x", plot.x), ("y", plot.y))
    )
    x, y = _point(plot, note, *place)
    x, y = x + note.get("xshift", 0), y - note.get("yshift", 0)
    plot.canvas.write(note["text"], x, y, *_anchored(note), note.get("font"))
