"""A chart that stands alone on a slide, and the one theme that all of them share.

Figures are plain dicts: validating them costs more than a slider's whole rerun, so the tests do it.
"""

import colorsys
import html
import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import pandas as pd
from pydantic_core import to_json

from majestic.server.parts import PARTS

Spec: TypeAlias = dict[str, Any]

# After Okabe and Ito's colour-blind-safe set, lightened where it must also read on black.
COMPUTE = "#2b87c8"
TRANSFER = "#e69f00"
IDLE = "#8f98a3"
OVERFLOW = "#d55e00"
FITS = "#009e73"
CURRENT = "#d6609f"
FAINT = "rgba(143,152,163,0.25)"
MAJESTIC = ("#2b87c8", "#6cc0ee", "#7b6fd6", "#a0674b", "#8f98a3")
RIVALS = (
    "#8c8c5a",
    "#c9a227",
    "#009e73",
    "#5f7f8f",
    "#9b6fc9",
    "#c98a8a",
    "#8f98a3",
    "#6aa84f",
    "#c7793f",
    "#c0504d",
    "#3f7d3a",
    "#a3478f",
)
OWN_CHIP = "#4aa3a8"
_PART_COLORS = (COMPUTE, TRANSFER, "#a0674b", "#9b6fc9", "#5f7f8f", *RIVALS[5:])
BOTTLENECK = dict(zip(PARTS, _PART_COLORS, strict=False))
# Cells stay light enough for dark text, in either theme.
SCALE = [[0, "#f4f8fc"], [0.5, "#a9d1ee"], [1, "#4699d4"]]
FITS_TINT, OVERFLOW_TINT = "#8fd6bf", "#f3c9ab"

_AXIS = {
    "gridcolor": "rgba(143,152,163,0.2)",
    "linecolor": IDLE,
    "showline": True,
    "zeroline": False,
    "title": {"standoff": 8, "font": {"size": 13}},
    "ticklabelstandoff": 4,
    "ticks": "",
}
TEMPLATE = {
    "layout": {
        "font": {"family": "'Source Sans', 'Source Sans Pro', Arial, sans-serif", "size": 13},
        "colorway": [*MAJESTIC[:2], *RIVALS],
        "plot_bgcolor": "rgba(0,0,0,0)",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "legend": {
            "orientation": "h",
            "x": 0.006,
            "y": 1,
            "yanchor": "top",
            "font": {"size": 12},
            "bgcolor": "rgba(0,0,0,0)",
        },
    }
}
NOT_RUNNABLE = "NOT RUNNABLE"
"""A line of a footnote that starts so is lifted to stand under the title."""

SLIDE: Spec = {"width": 800, "height": 450, "scale": 2.4}
"""1920×1080, laid out small so that every chart's own type comes out large."""
_SLIDE_LAYOUT = {
    "paper_bgcolor": "white",
    # An image cannot load the page's web font, and a legend measured in that one would be cut.
    "font": {"family": "Arial, Helvetica, sans-serif", "color": "#1c2430"},
}
_SLIDE_TITLE_PX, _SLIDE_TITLE_COLUMNS = 20, 74
_SLIDE_FOOTNOTE_COLUMNS = {11: 148, 10: 164, 9: 182, 8: 204}  # By size of type.
_FOOTNOTE_COLUMNS, _AXIS_PX = 92, 51
_PHONE_PX = 10
_TOOLBAR_PX = 20
"""On a phone, the toolbar stands under the footnote."""
_POINTER = {"hovertext", "hovertemplate", "hoverinfo", "customdata"}
_UNNAMED = {"name": "", "showlegend": False}


def rival_color(position: int) -> str:
    """Past the palette's end, each hue is a golden angle on from the last, so none repeats."""
    if position < len(RIVALS):
        return RIVALS[position]
    hue = (0.64 + 0.381966 * (position - len(RIVALS))) % 1
    rgb = colorsys.hls_to_rgb(h=hue, l=0.66, s=0.6)
    return f"#{bytes(round(255 * part) for part in rgb).hex()}"


def plain(text: str) -> str:
    """Text that plotly prints as it is: not as markup, a template or mathematics."""
    return html.escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def _wrapped(line: str, columns: int) -> list[str]:
    """Between clauses where it can, so that a number keeps its unit."""
    lines: list[str] = []
    for clause in re.split(r"(?<=[;.:,]) ", line):
        if lines and len(lines[-1]) + len(clause) < columns:
            lines[-1] += f" {clause}"
        else:
            lines += [clause] if len(clause) <= columns else textwrap.wrap(clause, columns)
    return lines


def _two_lines(notes: Sequence[str]) -> tuple[list[str], int]:
    """A slide's footnote, and the largest type in which it fits."""
    text = ". ".join(note.removesuffix(".") for note in notes)
    for font_px, columns in _SLIDE_FOOTNOTE_COLUMNS.items():
        for lines in (notes, _wrapped(text, columns)):
            if len(lines) <= 2 and all(len(line) <= columns for line in lines):
                return list(lines), font_px
    # Neither the scenario nor what it rests on may crowd the other out.
    halves = notes[0], ". ".join(notes[1:])
    more = " … (more not shown)"
    return [textwrap.shorten(half, columns, placeholder=more) for half in halves], font_px


@dataclass(frozen=True)
class Chart:
    name: str
    """Names its downloads, and keeps it mounted from one rerun to the next."""
    title: str
    """Its conclusion."""
    traces: Sequence[Spec]
    layout: Spec
    data: Callable[[], pd.DataFrame]
    footnote: Sequence[str] = ()
    """The scenario; then, for an export, what it rests on."""
    height: int = 430
    click: tuple[str, ...] = ()
    """The settings that differ from point to point, in the order of a point's customdata."""
    on_click: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else all the points assumed."""
    frames: Sequence[Spec] = ()
    """Plotly frames, for a player in the browser. The layout's `meta.frame` is the one drawn."""
    subtitle: str = ""
    """What is drawn, or how to read its marks, where the axes and the legend do not say."""

    @property
    def subject(self) -> str:
        """What it is about, in words."""
        return next((line for line in self.footnote if not line.startswith(NOT_RUNNABLE)), "")

    def changes(self, point: Sequence[Any]) -> dict[str, Any]:
        """All that a click on the point with this customdata must apply."""
        return {**self.on_click, **dict(zip(self.click, point, strict=False))}

    def route(self, point: Sequence[Any]) -> str | None:
        """The screen that a click on it leads to; None stays on this one."""
        return None

    def spec(self, columns: int = _FOOTNOTE_COLUMNS) -> Spec:
        """For a page with room for so many letters of footnote. `meta.slide` makes it a slide."""
        notes = [line for line in self.footnote if not line.startswith(NOT_RUNNABLE)]
        # The page itself says what the times rest on, once for all of its charts.
        lines = _wrapped(notes[0], columns) if notes else []
        page = self._surround(self.height, 16, round(0.7 * columns), lines, 11)
        slide = self._surround(
            SLIDE["height"], _SLIDE_TITLE_PX, _SLIDE_TITLE_COLUMNS, *_two_lines(notes)
        )
        layout = self.layout | page
        layout |= {
            "template": TEMPLATE,
            "showlegend": any("name" in t and t.get("showlegend", True) for t in self.traces),
            "annotations": [*self.layout.get("annotations", ()), *page["annotations"]],
            "meta": self.layout.get("meta", {}) | {"slide": slide | _SLIDE_LAYOUT, "image": SLIDE},
        }
        traces = [trace if "name" in trace else trace | _UNNAMED for trace in self.traces]
        figure: Spec = {"data": traces, "layout": layout}
        return figure | {"frames": self.frames} if self.frames else figure

    def to_json(self, columns: int = _FOOTNOTE_COLUMNS, *, still: bool = False) -> str:
        """A `still` is only looked at, so it has nothing for a hover or a click."""
        spec = self.spec(columns)
        if not still:
            spec["layout"]["meta"]["phone"] = self._on_a_phone()
        else:
            spec["data"] = [{key: t[key] for key in t if key not in _POINTER} for t in spec["data"]]
        return to_json(spec, fallback=lambda array: array.tolist(), inf_nan_mode="null").decode()

    def _on_a_phone(self) -> Spec:
        """What replaces parts of the layout in a window about 390 pixels wide."""
        margin, legend = self.layout.get("margin", {}), self.layout.get("legend", {})
        margin = {"l": 72, "r": 20} | margin
        margin |= {side: round(0.8 * margin[side]) for side in margin.keys() & {"l", "r"}}
        if legend.get("orientation") == "v":
            margin, legend = margin | {"r": 12}, {}
        parts = {"margin": margin, "legend": legend | {"font": {"size": _PHONE_PX}}}
        notes = _wrapped(self.footnote[0], 76) if self.footnote else []
        layout = replace(self, layout=self.layout | parts)._surround(self.height, 13, 56, notes, 9)
        layout["margin"]["b"] += _TOOLBAR_PX
        return layout | {"font": {"size": _PHONE_PX}}

    def slide(self) -> Spec:
        """The figure of every export, as plain JSON. The browser's `export.js` builds the same."""
        figure = json.loads(self.to_json())
        layout = figure["layout"]
        slide = layout["meta"]["slide"]
        slide["annotations"][:0] = layout["annotations"][:-1]
        return {"data": figure["data"], "layout": layout | slide}

    def _surround(
        self, height: float, title_px: int, title_columns: int, notes: Sequence[str], note_px: int
    ) -> Spec:
        """The title, legend and footnote, and margins that hold them."""
        heading = [f"<b>{plain(line)}</b>" for line in _wrapped(self.title, title_columns)]
        warnings = [f"This scenario is {x}" for x in self.footnote if x.startswith(NOT_RUNNABLE)]
        for text, color in (*((line, OVERFLOW) for line in warnings), (self.subtitle, "")):
            size_px = min(13, title_px - 2)
            style = f"font-size:{size_px}px" + (f";color:{color}" if color else "")
            lines = _wrapped(text, title_columns * title_px // (size_px - 1)) if text else []
            heading += [f'<span style="{style}">{plain(line)}</span>' for line in lines]
        heading_px = 12 + round(1.3 * title_px * len(heading))
        margin = {"l": 78, "r": 28, "t": 8, "b": _AXIS_PX} | self.layout.get("margin", {})
        footnote = {
            "text": "<br>".join(map(plain, notes)),
            "xref": "paper",
            "x": 0,
            "xanchor": "left",
            "xshift": 6 - margin["l"],
            "yref": "paper",
            "y": 0,
            "yanchor": "top",
            "yshift": -margin["b"],
            "align": "left",
            "showarrow": False,
            "font": {"size": note_px},
            "opacity": 0.8,
        }
        margin["t"] += heading_px
        margin["b"] += (note_px + 3) * len(notes) + 8
        # Tied to the figure's edge, a legend pushes the plot down by as many rows as it wraps to.
        legend = self.layout.get("legend", {})
        if legend.get("orientation") != "v":
            top = round(1 - heading_px / height, 3)
            legend = legend | {"xref": "container", "yref": "container", "y": top}
        # Plotly anchors a title of several lines by its first baseline, so all are anchored so.
        title: Spec = {"text": "<br>".join(heading), "font": {"size": title_px}, "pad": {"l": 8}}
        title |= {"x": 0, "y": round(1 - (title_px + 6) / height, 3), "yanchor": "bottom"}
        parts = {"title": title, "legend": legend, "annotations": [footnote]}
        return {"height": height, "margin": margin, **parts}
