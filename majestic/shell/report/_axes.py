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
        return low - pad if low else 0, high + pad

    def _ticks(self) -> list[tuple[float, str]]:
        spec, (low, high) = self.spec, sorted((self.low, self.high))
        if not spec.get("showticklabels", True):
            return []
        if (values := spec.get("tickvals")) is None:
            rough = max((high - low) / 7, self.is_log)
            steps = (digit * 10.0 ** math.floor(math.log10(rough)) for digit in (1, 2, 5, 10))
            step = spec.get("dtick") or next(step for step in steps if step >= rough)
            values = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
            values = [10.0**power for power in values] if self.is_log else values
        usual = "{:,.6g}".format if max(values, default=0) < 1e6 else amount
        worded = TICK_FORMATS[spec["tickformat"]].format if "tickformat" in spec else usual
        texts = spec.get("ticktext") or [worded(x) + spec.get("ticksuffix", "") for x in values]
        ticks = zip(values, texts, strict=True)
        return [(x, text) for x, text in ticks if low - 1e-9 <= self._linear(x) <= high + 1e-9]

    def __call__(self, value: float | None) -> float:
        return self.at_share((self._linear(value) - self.low) / (self.high - self.low))

    def at_share(self, share: float) -> float:
        return self.start_px + share * (self.end_px - self.start_px)

    def _font_px(self, side: int) -> float:
        """The largest at which no label touches the next. `side` is 0 across, and 1 down."""
        sizes = (
            2 * abs(self(b) - self(a)) / (extent_px(p, 1)[side] + extent_px(q, 1)[side] + 0.1)
            for (a, p), (b, q) in pairwise(self.ticks)
        )
        return min([13, *((0.88, 1)[side] * size for size in sizes)])

    def room_px(self, side: int) -> float:
        """What its labels and title take, beside the plot."""
        size = self._font_px(1) if side else 13
        labels = [extent_px(text, size)[1 - side] + _GAP_PX for _, text in self.ticks]
        return max(labels, default=0) + _TITLE_PX * bool(self.title)

    def draw(self, canvas: Canvas, area: Box, side: int) -> None:
        def rule(px: float) -> list[Point]:
            if side:
                return [(area.left, px), (area.right, px)]
            return [(px, area.top), (px, area.bottom)]

        if self.spec.get("showgrid", True):
            rules = (rule(self(value)) for value, _ in self.ticks)
            canvas.draw(rules, line={"color": FAINT, "width": 0.7}, closed=False, name="Grid")
        if self.is_visible and self.spec.get("showline", True):
            edge = [area.corners[3], area.corners[0 if side else 2]]
            canvas.draw([edge], line={"color": IDLE, "width": 1}, closed=False, name="Axis")
        font, middle, room = {"size": self._font_px(side)}, self.at_share(0.5), self.room_px(side)
        for value, text in self.ticks:
            if side:
                canvas.write(text, area.left - _GAP_PX, self(value), -1, 0, font)
            else:
                canvas.write(text, self(value), area.bottom + _GAP_PX - 2, 0, 1, font)
        length = abs(self.end_px - self.start_px) + 40
        font = {"size": min(13, length / (extent_px(self.title, 1)[0] or 1))}
        if side:
            canvas.write(self.title, area.left - room + 7, middle, font=font, upright=False)
        elif self.spec.get("side") == "top":
            canvas.write(self.title, middle, area.top - 2, 0, -1, font)
        else:
            canvas.write(self.title, middle, area.bottom + room, 0, -1, font)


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
