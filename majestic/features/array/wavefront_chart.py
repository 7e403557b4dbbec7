"""A simulated GEMM, a frame for each cycle: the operands, the grid, and the product so far."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from majestic.array.grid import COMPUTING, PHASES
from majestic.array.simulation import Frame
from majestic.array.wavefront import Wavefront
from majestic.core.units import counted, percent
from majestic.features.array import wording
from majestic.kit.charts import marks
from majestic.kit.charts.chart import Chart, Spec
from majestic.kit.content.wording import GENERIC_ARRAY

# Tints of the palette, opaque and light, so that one ink reads on all of them in both themes.
_EMPTY, _LOADING, _BUSY, _PADDING, _DONE = "#e3e6ea", "#f5cf7a", "#7db7de", "#aab1ba", "#7fd3b9"
_INK = "#1c2430"
_PHASE_COLORS = (_EMPTY, _LOADING, _BUSY, _PADDING)
_MOVES = {
    "os": "A moves right and B down, and each cell keeps its sum Σ",
    "ws": "B is loaded and stays, A moves right, and sums Σ move down",
    "is": "Aᵀ is loaded and stays, B moves right, and sums Σ move down",
}
_KEY = "A small example of its own, with no what-ifs. Blue: in use in A and B, unfinished in C"


class _Plot(NamedTuple):
    suffix: str
    """That of its axes' names."""
    palette: Sequence[str]
    across: Sequence[float]
    up: Sequence[float]


_PLOTS = (
    _Plot("", _PHASE_COLORS, across=[0.25, 0.71], up=[0, 1]),  # The grid.
    _Plot("2", (_EMPTY, _BUSY, _DONE), across=[0.75, 1], up=[0, 1]),  # C.
    _Plot("3", (_EMPTY, _BUSY), across=[0, 0.21], up=[0.56, 1]),  # A.
    _Plot("4", (_EMPTY, _BUSY), across=[0, 0.21], up=[0, 0.44]),  # B.
)


def _cell_text(a: float, b: float, total: float, phase: int) -> str:
    held = [f"{name}{value:.0f}" for name, value in (("a=", a), ("b=", b)) if not math.isnan(value)]
    top = f"<b>{a:.0f}×{b:.0f}</b>" if phase == COMPUTING else " ".join(held)
    return f"{top or ' '}<br>{' ' if math.isnan(total) else f'Σ {total:.0f}'}"


def _digits(matrix: NDArray[Any]) -> list[list[str]]:
    return [["" if math.isnan(v) else f"{v:.0f}" for v in row] for row in matrix.tolist()]


def _frame(wave: Wavefront, index: int) -> Spec:
    frame, run = wave.run.frames[index], wave.run
    registers = (part.tolist() for part in (frame.a, frame.b, frame.partial_sum, frame.phase))
    text = [list(map(_cell_text, *row)) for row in zip(*registers, strict=True)]
    written = np.isfinite(frame.output).astype(int) + wave.complete(index)
    data = [
        {"z": frame.phase.tolist(), "text": text},
        {"z": written.tolist(), "text": _digits(frame.output)},
        *({"z": used.astype(int).tolist()} for used in wave.in_use(index)),
    ]
    caption = (
        f"Cycle {frame.cycle} of {run.cycles} · fold {frame.fold} of {run.folds} · "
        f"{counted(frame.macs, 'MAC')}"
    )
    return {
        "name": f"Cycle {frame.cycle}",
        "data": [{"type": "heatmap"} | trace for trace in data],
        "layout": {"xaxis": {"title": {"text": caption}}},
    }


def _heatmap(suffix: str, palette: Sequence[str], values: Spec, font_px: int) -> Spec:
    top = len(palette) - 1
    return values | {
        "xaxis": f"x{suffix}",
        "yaxis": f"y{suffix}",
        "xgap": 2,
        "ygap": 2,
        "hoverinfo": "skip",
        "colorscale": [[i / top, color] for i, color in enumerate(palette)],
        "showscale": False,
        "zmin": 0,
        "zmax": top,
        "texttemplate": "%{text}",
        "textfont": {"size": font_px, "color": _INK},
    }


def _axes(plot: _Plot, title: str, shape: tuple[int, ...]) -> Spec:
    """Square cells, hung from the top of their place."""
    suffix, (rows, cols) = plot.suffix, shape
    bare = {
        "showticklabels": False,
        "showgrid": False,
        "showline": False,
        "fixedrange": True,
        "constrain": "domain",
        "ticks": "",
    }
    x = {
        "domain": plot.across,
        "anchor": f"y{suffix}",
        "range": [-0.5, cols - 0.5],
        "side": "top",
        "title": {"text": title, "standoff": 4},
    }
    y = {
        "domain": plot.up,
        "anchor": f"x{suffix}",
        "range": [rows - 0.5, -0.5],
        "scaleanchor": f"x{suffix}",
        "constraintoward": "top",
    }
    return {f"xaxis{suffix}": x | bare, f"yaxis{suffix}": y | bare}


def _legend() -> list[Spec]:
    names = [*(phase.capitalize() for phase in PHASES), "Finished output"]
    return [
        marks.dots(name, [None], [None], {"symbol": "square", "size": 13, "color": color})
        for name, color in zip(names, (*_PHASE_COLORS, _DONE), strict=True)
    ]


def _cells(frames: Sequence[Frame]) -> pd.DataFrame:
    rows = [
        (f.cycle, f.fold, *at, PHASES[f.phase[at]], f.a[at], f.b[at], f.partial_sum[at])
        for f in frames
        for at in np.ndindex(f.phase.shape)
    ]
    columns = ["cycle", "fold", "row", "col", "phase", "a", "b", "partial_sum"]
    return pd.DataFrame(rows, columns=columns)


@lru_cache(maxsize=16)
def wavefront_chart(m: int, k: int, n: int, rows: int, cols: int, dataflow: str) -> Chart:
    """At rest it shows the first of the busiest cycles."""
    wave = Wavefront(m, k, n, rows, cols, dataflow)
    run = wave.run
    frames = [_frame(wave, index) for index in range(run.cycles)]
    shown = int(np.argmax([np.count_nonzero(f.phase == COMPUTING) for f in run.frames]))
    grid, product, a, b = frames[shown]["data"]
    values = (grid, product, a | {"text": _digits(wave.a)}, b | {"text": _digits(wave.b)})
    caption = frames[shown]["layout"]["xaxis"]["title"]["text"]
    titles = (caption, "C = A × B, so far", "A", "B")
    layout: Spec = {
        "meta": {"frame": shown},
        "margin": {"l": 8, "r": 8, "t": 60, "b": 8},
        "legend": {"itemclick": False, "itemdoubleclick": False},
    }
    traces = []
    for plot, cells, title in zip(_PLOTS, values, titles, strict=True):
        shape = np.shape(cells["z"])
        traces.append(_heatmap(plot.suffix, plot.palette, cells, min(13, 18 - max(shape))))
        layout |= _axes(plot, title, shape)
    busy = percent(run.utilization)
    return Chart(
        "wavefront",
        f"A {wording.grid(rows, cols, dataflow)} array is {busy} busy on {m}×{k}×{n}",
        traces=[*traces, *_legend()],
        layout=layout,
        data=lambda: _cells(run.frames),
        footnote=[_KEY, GENERIC_ARRAY],
        height=520,
        frames=frames,
        subtitle=_MOVES[dataflow],
    )
