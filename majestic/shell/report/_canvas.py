"""Outlines and text as PowerPoint's own shapes, placed in the pixels of an exported chart.

They are written as DrawingML, since python-pptx has no transparency, and takes a time that grows
with the square of an outline's points.
"""

import html
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from majestic.core.checks import printable
from majestic.kit.charts.chart import SLIDE, Spec

Point: TypeAlias = tuple[float, float]

EMU_PER_PX: int = 12_192_000 // SLIDE["width"]
FONT, INK, LINE_EM = "Arial", "#1c2430", 1.2
_USUAL_FONT: Spec = {"size": 13, "color": INK}

DASHES = {
    "solid": "solid",
    "dot": "sysDot",
    "dash": "dash",
    "longdash": "lgDash",
    "dashdot": "dashDot",
    "longdashdot": "lgDashDot",
}
_LETTERS_BY_EM = {
    0.23: "ijl'|",
    0.28: "ftI .,:;!/[]\N{NO-BREAK SPACE}",
    0.34: "r()-“”",
    0.5: "cksvxyz",
    0.73: "w",
    0.88: "mMW%@",
}
_EMS = {letter: em for em, letters in _LETTERS_BY_EM.items() for letter in letters}
"""The widths of Arial's letters, where they are not the usual."""
_ALIGNMENTS = {-1: "r", 0: "ctr", 1: "l"}
"""By the side of its point on which a text lies."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def corners(self) -> list[Point]:
        left, top, right, bottom = self
        return [(left, top), (right, top), (right, bottom), (left, bottom)]

    def holds(self, x: float, y: float) -> bool:
        return self.left - 0.5 < x < self.right + 0.5 and self.top - 0.5 < y < self.bottom + 0.5


def emu(px: float) -> int:
    return round(px * EMU_PER_PX)


def type_pt(px: float) -> float:
    """A size of type, down to the half point. PowerPoint refuses one under 1."""
    return max(1, math.floor(2 * px * EMU_PER_PX / 12_700) / 2)


def storable(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return re.sub("[\ufffe\uffff]", "?", printable(text.replace("\r\n", "\n")))


def lines_of(markup: str) -> list[str]:
    """What plotly would print: the inverse of `plain`."""
    return [html.unescape(re.sub("<[^>]*>", "", line)) for line in markup.split("<br>")]


def _em(letter: str) -> float:
    if letter in _EMS:
        return _EMS[letter]
    if letter > "\u2500":  # Symbols and East Asian scripts are square.
        return 1
    return 0.69 if letter.isupper() else 0.56


def width_px(text: str, size: float) -> float:
    return size * sum(map(_em, text))


def extent_px(markup: str, size: float) -> Point:
    lines = lines_of(markup)
    return max(width_px(line, size) for line in lines), LINE_EM * size * len(lines)


def rgba(color: str) -> list[float]:
    if color.startswith("rgb"):
        parts = [float(part) for part in re.findall(r"[\d.]+", color)]
        return parts if len(parts) == 4 else [*parts, 1]
    code = {"white": "#ffffff", "black": "#000000"}.get(color, color)
    return [*bytes.fromhex(code.removeprefix("#")), 1]


def _color(color: str, opacity: float = 1) -> str:
    *rgb, alpha = rgba(color)
    code, share = bytes(map(round, rgb)).hex().upper(), round(1e5 * alpha * opacity)
    return f'<a:srgbClr val="{code}"><a:alpha val="{share}"/></a:srgbClr>'


def _fill(paint: str | Spec | None, opacity: float = 1) -> str:
    if isinstance(paint, dict):
        # LibreOffice ignores the transparency of a pattern, so its ground is mixed with white.
        *rgb, alpha = rgba(paint["bgcolor"])
        ground = "rgb({},{},{})".format(*(255 + alpha * (part - 255) for part in rgb))
        front, back = _color(paint["fgcolor"]), _color(ground)
        colors = f"<a:fgClr>{front}</a:fgClr><a:bgClr>{back}</a:bgClr>"
        return f'<a:pattFill prst="wdUpDiag">{colors}</a:pattFill>'
    return f"<a:solidFill>{_color(paint, opacity)}</a:solidFill>" if paint else "<a:noFill/>"


def _place(box: Box, turn: str = "") -> str:
    size = f'cx="{emu(box.width)}" cy="{emu(box.height)}"'
    return f'<a:xfrm{turn}><a:off x="{emu(box.left)}" y="{emu(box.top)}"/><a:ext {size}/></a:xfrm>'


class Canvas:
    def __init__(self, first_id: int) -> None:
        self.shapes: list[str] = []
        self._first_id = first_id

    def _add(self, name: str, content: str, kind: str = "") -> None:
        number, name = self._first_id + len(self.shapes), html.escape(storable(name))
        self.shapes.append(
            f'<p:sp><p:nvSpPr><p:cNvPr id="{number}" name="{name}"/><p:cNvSpPr{kind}/><p:nvPr/>'
            f"</p:nvSpPr>{content}</p:sp>"
        )

    def draw(
        self,
        outlines: Iterable[Sequence[Point]],
        fill: str | Spec | None = None,
        line: Spec | None = None,
        *,
        closed: bool = True,
        opacity: float = 1,
        name: str = "",
    ) -> None:
        """All as one shape. `fill` is a colour or plotly's pattern, and `line` is plotly's."""
        outlines = [points for points in outlines if len(points) > 1]
        if not outlines:
            return
        xs, ys = zip(*(point for points in outlines for point in points), strict=True)
        box = Box(min(xs), min(ys), max(xs), max(ys))
        size = f'w="{max(1, emu(box.width))}" h="{max(1, emu(box.height))}"'

        def path(points: Sequence[Point]) -> str:
            first, *rest = (
                f'<a:pt x="{emu(x - box.left)}" y="{emu(y - box.top)}"/>' for x, y in points
            )
            steps = "".join(f"<a:lnTo>{point}</a:lnTo>" for point in rest)
            if closed:
                steps += "<a:close/>"
            return f"<a:path {size}><a:moveTo>{first}</a:moveTo>{steps}</a:path>"

        stroke = "<a:ln><a:noFill/></a:ln>"
        if line and (width := line.get("width", 2)):
            dash = f'<a:prstDash val="{DASHES[line.get("dash", "solid")]}"/>'
            paint = _fill(line.get("color", INK), opacity)
            stroke = f'<a:ln w="{emu(width)}" cap="flat">{paint}{dash}<a:round/></a:ln>'
        geometry = f"<a:custGeom><a:pathLst>{''.join(map(path, outlines))}</a:pathLst></a:custGeom>"
        content = f"<p:spPr>{_place(box)}{geometry}{_fill(fill, opacity)}{stroke}</p:spPr>"
        self._add(lines_of(name)[0] or "Shape", content)

    def write(
        self,
        markup: str,
        x: float,
        y: float,
        *,
        across: int = 0,
        down: int = 0,
        font: Spec | None = None,
        upright: bool = True,
    ) -> None:
        """`across` and `down` are -1, 0 or 1: the side of the point on which the text lies."""
        lines, font = lines_of(markup), _USUAL_FONT | (font or {})
        if not "".join(lines).strip() or not math.isfinite(x + y):
            return
        width, height = extent_px(markup, font["size"])
        width = 1.15 * width + 6  # Another font may stand in, and the text must not wrap.
        left, top = x + (across - 1) * width / 2, y + (down - 1) * height / 2
        size = round(100 * type_pt(font["size"]))
        style = f'<a:rPr sz="{size}">{_fill(font["color"])}<a:latin typeface="{FONT}"/></a:rPr>'
        paragraphs = "".join(
            f'<a:p><a:pPr algn="{_ALIGNMENTS[across]}"/>'
            f"<a:r>{style}<a:t>{html.escape(storable(_padded(line)))}</a:t></a:r></a:p>"
            for line in lines
        )
        turn = "" if upright else ' rot="16200000"'
        self._add(
            "Label",
            f"<p:spPr>{_place(Box(left, top, left + width, top + height), turn)}"
            '<a:prstGeom prst="rect"><a:avLst/></a:prstGeom></p:spPr><p:txBody>'
            '<a:bodyPr wrap="square" lIns="0" tIns="0" rIns="0" bIns="0" anchor="ctr"/>'
            f"{paragraphs}</p:txBody>",
            kind=' txBox="1"',
        )


def _padded(line: str) -> str:
    """Charts set a label off with spaces, which PowerPoint drops from the end of a line."""
    return line.rstrip(" ").ljust(len(line), "\N{NO-BREAK SPACE}")
