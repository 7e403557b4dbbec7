"""The server as a picture, and its time over a sweep."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import MIB, counted, duration, sig, size
from majestic.kit.charts import marks
from majestic.kit.charts.chart import (
    COMPUTE,
    FAINT,
    IDLE,
    OVERFLOW_TINT,
    SCALE,
    Chart,
    Spec,
)
from majestic.server import Hardware
from majestic.workload.server_times import ServerTimes

_MOST_CELLS_WITH_TEXT = 13


def hierarchy_chart(h: Hardware, footnote: Sequence[str]) -> Chart:
    """A row for each level, showing what is inside the first box of the row above."""
    hex_mib = h.sram_mib_per_aiu
    levels = [
        ("Server", "AIU", h.aius_per_server, h.minds_per_server, h.aius_per_server * hex_mib),
        ("AIU", "majestic_tile", h.tiles_per_aiu, h.minds_per_aiu, hex_mib),
        ("majestic_tile", "HEX", h.hexes_per_tile, h.minds_per_tile, h.hexes_per_tile * h.sram_mib),
        ("HEX", "MIND", h.minds_per_hex, h.minds_per_hex, h.sram_mib),
        ("MIND", "CORE", h.cores_per_mind, 1, 0),
    ]
    traces: list[Spec] = []
    labels = []
    for row, (parent, child, count, minds, sram_mib) in enumerate(levels):
        opened = row < len(levels) - 1
        colors = [COMPUTE if opened else IDLE] + [IDLE] * (count - 1)
        bar = marks.bars("", [0.96 / count] * count, [row] * count, colors, width=0.5)
        bar |= {"base": np.arange(count) / count, "textfont": {"color": "white", "size": 12}}
        traces.append(bar | marks.inside([child] * count) | {"hoverinfo": "skip"})
        if opened:
            x, y = [0, 0.96 / count, 1, 0], [row + 0.25, row + 0.25, row + 0.75, row + 0.75]
            traces.append(marks.shade("", x, y, FAINT))
        facts = [counted(count, child, "HEXes" if child == "HEX" else "")]
        if child not in ("MIND", "CORE"):
            facts.append(counted(minds, "MIND"))
        facts += [
            size(sram_mib * MIB) if sram_mib else f"holds {counted(h.tiles_per_mind, 'tile')}"
        ]
        labels.append(f"<b>{parent}</b><br>{', '.join(facts)}")
    layout = {
        "barmode": "overlay",
        "uniformtext": {"mode": "hide", "minsize": 9},
        "xaxis": {"visible": False, "range": [-0.01, 1]},
        "yaxis": marks.rows_axis(labels) | {"ticktext": labels},
        "margin": {"l": 250, "b": 4},
    }
    columns = ["level", "made_of", "how_many", "minds", "hex_sram_mib"]
    sram = size(h.aius_per_server * hex_mib * MIB)
    title = f"A server has {counted(h.minds_per_server, 'MIND')} and {sram} of HEX SRAM"
    frame = pd.DataFrame(levels, columns=columns)
    return Chart(
        "hierarchy", title, traces, layout, data=lambda: frame, footnote=footnote, height=380
    )


class SweptAxis(NamedTuple):
    name: str
    title: str
    values: Values
    labels: Sequence[str]
    current: int | None


def sweep_chart(
    grid: ServerTimes,
    x: SweptAxis,
    y: SweptAxis,
    data: Callable[[], pd.DataFrame],
    footnote: Sequence[str],
    assumed: Mapping[str, Any] | None = None,
) -> Chart:
    """`assumed` is what the cells share that the scenario lacks, such as a tiling that is held."""
    text = [[duration(ns) for ns in row] for row in grid.total_ns.tolist()]
    for row, column in np.argwhere(~grid.runs):
        text[row][column] = f"✗ {text[row][column]}"
    tips = [
        [
            f"{x.title}: {x_label}<br>{y.title}: {y_label}<br>{cell}, {bound}-bound"
            for x_label, cell, bound in zip(x.labels, row, bounds, strict=True)
        ]
        for y_label, row, bounds in zip(y.labels, text, grid.bottleneck.tolist(), strict=True)
    ]
    click = [[[a, b] for a in x.values.tolist()] for b in y.values.tolist()]
    scale = marks.time_axis("", grid.total_ns, pad=1.02)
    bar = {"tickvals": np.log10(scale["tickvals"]), "ticktext": scale["ticktext"], "thickness": 12}
    colors = {"colorscale": SCALE, "colorbar": bar, "zmin": scale["range"][0]}
    colors["zmax"] = scale["range"][1]
    legible = max(len(x.labels), len(y.labels)) <= _MOST_CELLS_WITH_TEXT
    colors["showscale"] = not legible
    z = np.where(grid.runs, np.log10(grid.total_ns), np.nan)
    traces = [
        marks.cells(
            z,
            np.where(grid.runs, text, "") if legible else None,
            tips,
            click,
            hoverongaps=False,
            **colors,
        )
    ]
    if not grid.runs.all():
        crosses = np.where(grid.runs, "", "✗")
        tint = {"colorscale": [[0, OVERFLOW_TINT], [1, OVERFLOW_TINT]], "showscale": False}
        overflows = np.where(grid.runs, np.nan, 1)
        traces.append(marks.cells(overflows, crosses, tips, click, hoverongaps=False, **tint))
    layout = {
        "xaxis": marks.category_axis(x.title, x.labels, _MOST_CELLS_WITH_TEXT),
        "yaxis": marks.category_axis(y.title, y.labels, _MOST_CELLS_WITH_TEXT),
        "margin": {"l": 30 + marks.label_margin(y.labels), "r": 8 if legible else 90},
    }
    if x.current is not None and y.current is not None:
        layout["shapes"] = [marks.cell_outline(x.current, y.current)]  # type: ignore[assignment]
    key = "Total time; the outlined cell is this scenario" if "shapes" in layout else "Total time"
    return Chart(
        "sweep",
        _sweep_title(z, x, y),
        traces,
        layout,
        data,
        footnote,
        height=460,
        click=(x.name, y.name),
        on_click=assumed or {},
        subtitle=key if grid.runs.all() else f"{key}; ✗ overflows SRAM or memory, and cannot run",
    )


def _sweep_title(log_ns: Values, x: SweptAxis, y: SweptAxis) -> str:
    """How far each axis alone can move the time, among the cells that fit."""
    if np.isnan(log_ns).all():
        return "None of these can run"
    swings = [
        10 ** np.nanmax(np.fmax.reduce(log_ns, along) - np.fmin.reduce(log_ns, along))
        for along in (1, 0)
    ]
    names = (axis.title.partition(" (")[0] for axis in (x, y))
    (most, first), (least, second) = sorted(zip(swings, names, strict=True), reverse=True)
    if most < 1.005:
        return f"Neither {first} nor {second} moves the time"
    other = f"{second}, {sig(least)}×" if least >= 1.005 else f"{second} does not"
    return f"{first} moves the time up to {sig(most)}×; {other}"
