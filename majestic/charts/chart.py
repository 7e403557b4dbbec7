"""A chart that stands alone on a slide, and the one theme that all of them share.

Figures are plain dicts: validating them costs more than a slider's whole rerun, so the tests do it.
"""

import html
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd
from pydantic_core import to_json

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
    *("#a0674b", "#b5952f", "#009e73", "#5f7f8f", "#9b6fc9"),
    *("#c98a8a", "#8f98a3", "#6aa84f", "#c7793f", "#4aa3a8"),
)
BOTTLENECK = {"compute": COMPUTE, "transfer": TRANSFER, "memory": "#a0674b"}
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
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "font": {"size": 12},
            "bgcolor": "rgba(0,0,0,0)",
        },
    }
}
_FOOTNOTE_COLUMNS, _FOOTNOTE_LINE_PX, _AXIS_PX = 92, 14, 48


def plain(text: str) -> str:
    """Text that plotly prints as it is: not as markup, a template or mathematics."""
    return html.escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def _wrapped(line: str, columns: int) -> list[str]:
    """Between clauses where it can, so that a number keeps its unit."""
    lines: list[str] = []
    for clause in re.split(r"(?<=[;.]) ", line):
        if lines and len(lines[-1]) + len(clause) < columns:
            lines[-1] += f" {clause}"
        else:
            lines += textwrap.wrap(clause, columns)
    return lines


@dataclass(frozen=True)
class Chart:
    name: str
    """Names its downloads, and keeps it mounted from one rerun to the next."""
    title: str
    traces: Sequence[Spec]
    layout: Spec
    data: Callable[[], pd.DataFrame]
    footnote: Sequence[str] = ()
    height: int = 430
    click: tuple[str, ...] = ()
    """The settings that a click on a point sets, from the start of its customdata."""
    on_click: Mapping[str, Any] = field(default_factory=dict)
    """Further changes that come with any click."""
    frames: Sequence[Spec] = ()
    """Plotly frames, for a player in the browser. The layout's `meta.frame` is the one drawn."""

    def spec(self, columns: int = _FOOTNOTE_COLUMNS) -> Spec:
        lines = [plain(part) for line in self.footnote for part in _wrapped(line, columns)]
        margin = {"l": 72, "r": 24, "t": 40, "b": _AXIS_PX} | self.layout.get("margin", {})
        footnote = {
            "text": "<br>".join(lines),
            **{"xref": "paper", "x": 0, "xanchor": "left", "xshift": 6 - margin["l"]},
            **{"yref": "paper", "y": 0, "yanchor": "top", "yshift": -margin["b"]},
            **{"align": "left", "showarrow": False, "font": {"size": 11}, "opacity": 0.8},
        }
        margin["b"] += _FOOTNOTE_LINE_PX * len(lines) + 8
        entries = sum("name" in t and t.get("showlegend", True) for t in self.traces)
        # Tied to the figure's edge, a legend pushes the plot down by as many rows as it wraps to.
        legend = self.layout.get("legend", {})
        if legend.get("orientation") != "v":
            legend = legend | {"xref": "container", "yref": "container", "y": 1 - 32 / self.height}
        title = {
            "text": f"<b>{plain(self.title)}</b>",
            **{"font": {"size": 16}, "x": 0, "y": 1, "yanchor": "top", "pad": {"t": 10, "l": 8}},
        }
        layout = self.layout | {
            "template": TEMPLATE,
            "title": title,
            "height": self.height,
            "margin": margin,
            "legend": legend,
            "showlegend": entries > 0,
            "annotations": [*self.layout.get("annotations", ()), footnote],
        }
        traces = [trace if "name" in trace else trace | _UNNAMED for trace in self.traces]
        figure: Spec = {"data": traces, "layout": layout}
        return figure | {"frames": self.frames} if self.frames else figure

    def to_json(self, columns: int = _FOOTNOTE_COLUMNS) -> str:
        spec = self.spec(columns)
        return to_json(spec, fallback=lambda array: array.tolist(), inf_nan_mode="null").decode()


_UNNAMED = {"name": "", "showlegend": False}
