"""A plotly axis on a canvas: its range, ticks and title, and what falls outside it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from majestic.core.units import amount
from majestic.kit.charts.chart import FAINT, IDLE, Spec
from majestic.shell.report._canvas import Box, Canvas, Point, extent_px

TICK_FORMATS = {".0%": "{:.0%}", ",~r": "{:,.10g}"}
_GAP_PX, _TITLE_PX = 6, 20


@dataclass
class Axis:
    spec: Spec
    values: Iterable[float | None]
    """All that is drawn along it, for when it has no range of its own."""
    is_vertical: bool
    start_px: float = 0
    end_px: float = 1

    def __post_init__(self) -> None:
        self.is_log = self.spec.get("type") == "log"
        self.is_visible = self.spec.get("visible", True)
        self.title = self.spec.get("title", {}).get("text", "") if self.is_visible else ""
        ends: Point = self.spec.get("range") or self._range()
        self.low, self.high = ends if ends[0] != ends[1] else (ends[0], ends[0] + 1)
        self.ticks = self._ticks() if self.is_visible else []

    def _linear(self, value: float | None) -> float:
        if value is None:
            return math.nan
        return math.log10(max(value, 1e-99)) if self.is_log else value

    def _range(self) -> Point:
        values = [self._linear(x) for x in self.values if x is not None and (x or not self.is_log)]
        if self.spec.get("rangemode") == "tozero" and not self.is_log:
            values.append(0)
        low, high = min(values, default=0), max(values, default=1)
        pad = 0.06 * (high - low) or 1
        start = low - pad if low else 0
        return start, high + pad

    def _round_values(self, low: float, high: float) -> list[float]:
        """About seven, in steps of 1, 2 or 5 times a power of ten; on a log axis, whole decades."""
        rough = (high - low) / 7
        if self.is_log:
            rough = max(rough, 1)
        steps = (digit * 10.0 ** math.floor(math.log10(rough)) for digit in (1, 2, 5, 10))
        step = self.spec.get("dtick") or next(step for step in steps if step >= rough)
        values = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return [10.0**power for power in values] if self.is_log else values

    def _labels(self, values: Sequence[float]) -> list[str]:
        if "tickformat" in self.spec:
            texts = [TICK_FORMATS[self.spec["tickformat"]].format(value) for value in values]
        elif max(values, default=0) < 1e6:
            texts = [f"{value:,.6g}" for value in values]
        else:
            texts = [amount(value) for value in values]
        return [text + self.spec.get("ticksuffix", "") for text in texts]

    def _ticks(self) -> list[tuple[float, str]]:
        if not self.spec.get("showticklabels", True):
            return []
        low, high = sorted((self.low, self.high))
        values = self.spec.get("tickvals")
        if values is None:
            values = self._round_values(low, high)
        ticks = zip(values, self.spec.get("ticktext") or self._labels(values), strict=True)
        return [(x, text) for x, text in ticks if low - 1e-9 <= self._linear(x) <= high + 1e-9]

    def __call__(self, value: float | None) -> float:
        return self.at_share((self._linear(value) - self.low) / (self.high - self.low))

    def at_share(self, share: float) -> float:
        return self.start_px + share * (self.end_px - self.start_px)

    def _font_px(self) -> float:
        """The largest at which no label touches the next."""

        def length_em(text: str) -> float:
            width, height = extent_px(text, 1)
            return height if self.is_vertical else width

        filled = 1 if self.is_vertical else 0.88  # Labels side by side need a space between them.
        size = 13.0
        for (value, text), (next_value, next_text) in pairwise(self.ticks):
            apart_px = abs(self(next_value) - self(value))
            touching = 2 * apart_px / (length_em(text) + length_em(next_text) + 0.1)
            size = min(size, filled * touching)
        return size

    def room_px(self) -> float:
        """What its labels and title take, beside the plot."""
        size = self._font_px() if self.is_vertical else 13
        room = 0.0
        for _, text in self.ticks:
            width, height = extent_px(text, size)
            room = max(room, (width if self.is_vertical else height) + _GAP_PX)
        return room + _TITLE_PX if self.title else room

    def draw(self, canvas: Canvas, area: Box) -> None:
        self._draw_lines(canvas, area)
        font = {"size": self._font_px()}
        for value, text in self.ticks:
            if self.is_vertical:
                canvas.write(text, area.left - _GAP_PX, self(value), across=-1, font=font)
            else:
                canvas.write(text, self(value), area.bottom + _GAP_PX - 2, down=1, font=font)
        self._draw_title(canvas, area)

    def _draw_lines(self, canvas: Canvas, area: Box) -> None:
        def rule(px: float) -> list[Point]:
            if self.is_vertical:
                return [(area.left, px), (area.right, px)]
            return [(px, area.top), (px, area.bottom)]

        if self.spec.get("showgrid", True):
            rules = (rule(self(value)) for value, _ in self.ticks)
            canvas.draw(rules, line={"color": FAINT, "width": 0.7}, closed=False, name="Grid")
        if self.is_visible and self.spec.get("showline", True):
            end = (area.left, area.top) if self.is_vertical else (area.right, area.bottom)
            edge = [(area.left, area.bottom), end]
            canvas.draw([edge], line={"color": IDLE, "width": 1}, closed=False, name="Axis")

    def _draw_title(self, canvas: Canvas, area: Box) -> None:
        middle, room = self.at_share(0.5), self.room_px()
        length = abs(self.end_px - self.start_px) + 40
        width_em, _ = extent_px(self.title, 1)
        font = {"size": min(13, length / (width_em or 1))}
        if self.is_vertical:
            canvas.write(self.title, area.left - room + 7, middle, font=font, upright=False)
        elif self.spec.get("side") == "top":
            canvas.write(self.title, middle, area.top - 2, down=-1, font=font)
        else:
            canvas.write(self.title, middle, area.bottom + room, down=-1, font=font)


def _cut(points: Sequence[Point], area: Box) -> list[Point]:
    """With a point added wherever the line crosses the level of an edge."""
    cut = list(points[:1])
    for (x0, y0), (x1, y1) in pairwise(points):
        spans = zip(area, (x0, y0, x0, y0), (x1, y1, x1, y1), strict=True)
        shares = ((edge - a) / (b - a) for edge, a, b in spans if a < edge < b or b < edge < a)
        cut += [(x0 + t * (x1 - x0), y0 + t * (y1 - y0)) for t in sorted(shares)]
        cut.append((x1, y1))
    return cut


def clipped_line(points: Sequence[Point], area: Box) -> list[list[Point]]:
    """The pieces within the area. A point that is not a number also breaks the line."""
    runs = groupby(_cut(points, area), lambda point: area.holds(*point))
    return [list(run) for is_inside, run in runs if is_inside]


def clipped_area(points: Sequence[Point], area: Box) -> list[Point]:
    outline = [point for point in points if math.isfinite(sum(point))]
    return [
        (min(max(x, area.left), area.right), min(max(y, area.top), area.bottom))
        for x, y in _cut([*outline, *outline[:1]], area)
    ]
