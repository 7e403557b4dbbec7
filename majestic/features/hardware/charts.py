"""The server as a picture, and how the time moves with its figures."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import MIB, counted, duration, sig, size
from majestic.features.hardware.answer import Trial
from majestic.kit.analysis.subject import Outcome
from majestic.kit.charts import marks
from majestic.kit.charts.chart import (
    COMPUTE,
    CURRENT,
    FAINT,
    IDLE,
    MAJESTIC,
    OVERFLOW_TINT,
    SCALE,
    Chart,
    Spec,
)
from majestic.server import Estimate, Hardware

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
        facts += [counted(minds, "MIND")] * (child not in ("MIND", "CORE"))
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
    return Chart("hierarchy", title, traces, layout, lambda: frame, footnote, height=380)


def tornado_chart(
    rows: Sequence[tuple[str, Sequence[Trial]]],
    others: Sequence[tuple[str, Trial]],
    now: Outcome,
    footnote: Sequence[str],
) -> Chart:
    """Each of `rows` is a figure halved and doubled; each of `others` is one other assumption."""

    def text(trial: Trial) -> str:
        words = (
            []
            if math.isclose(trial.total_ns, now.total_ns, rel_tol=1e-5)
            else [duration(trial.total_ns)]
        )
        if trial.fits != now.fits:
            words.append("fits" if trial.fits else "✗ overflows")
        return f" {', '.join(words)} " if words else ""

    data = partial(pd.DataFrame, [*(t for _, pair in rows for t in pair), *(t for _, t in others)])
    idle = [label for label, pair in rows if not any(map(text, pair))]
    rows = [row for row in rows if row[0] not in idle]
    labels = [label for label, _ in (*rows, *others)]
    groups = {
        "Halved": [(y, pair[0]) for y, (_, pair) in enumerate(rows)],
        "Doubled": [(y, pair[1]) for y, (_, pair) in enumerate(rows)],
        "Other assumption": [(y, t) for y, (_, t) in enumerate(others, start=len(rows))],
    }

    traces = []
    for (name, group), color in zip(groups.items(), MAJESTIC, strict=False):
        if not group:
            continue
        # Halving and doubling may move the time the same way, so each takes half of the row.
        shift = {"Halved": -0.17, "Doubled": 0.17}.get(name, 0)
        for_bars = [(y + shift, ns) for y, t in group for ns in (now.total_ns, t.total_ns, None)]
        y, x = zip(*for_bars, strict=True)
        thick = {"line": {"color": color, "width": 8 if shift else 13}, "hoverinfo": "skip"}
        traces.append(marks.line(name, x, y, color) | thick)
        # A trial that does not move the time puts its words on the side that the other leaves free.
        twins = [rows[y][1][name == "Halved"] if y < len(rows) else t for y, t in group]
        sides = [
            "middle left" if t.total_ns < max(twin.total_ns, now.total_ns) or
            (t.total_ns == twin.total_ns and name == "Doubled") else "middle right"
            for (_, t), twin in zip(group, twins, strict=True)
        ]  # fmt: skip
        x, y = tuple(t.total_ns for _, t in group), tuple(y for y, _ in group)
        words = marks.words(x, y, [text(t) for _, t in group], sides) | {"textfont": {"size": 12}}
        traces.append(words | marks.hover([f"Longest part: {t.bottleneck}" for _, t in group]))
    trials = [t for group in groups.values() for _, t in group]
    low, high = marks.extent([t.total_ns for t in trials], now.total_ns)
    # Each end keeps room for the longest words, in the narrowest plot: about 44 letters wide.
    room = min(max(len(text(t)) for t in trials) / 44, 0.38)
    pad = max(1.3, (high / low) ** (room / (1 - 2 * room)))
    xaxis = marks.time_axis("Total time", low, high, pad=pad)
    layout = {
        "xaxis": xaxis,
        "shapes": [marks.vertical(now.total_ns, f"now {duration(now.total_ns)}", CURRENT)],
        **marks.rows(labels, {"range": [len(labels) - 0.4, -1.6]}),
    }
    named = [(labels[y], name, t) for name, group in groups.items() for y, t in group]
    label, how, most = max(
        named, key=lambda x: (x[2].fits, abs(np.log(x[2].total_ns / now.total_ns)))
    )
    change = label if how == "Other assumption" else f"{label}, {how.lower()},"
    title = f"{change} matters most: {duration(now.total_ns)} becomes {duration(most.total_ns)}"
    key = f"No effect: {', '.join(idle)}" if idle else ""
    return Chart("tornado", title, traces, layout, data, footnote, 480, subtitle=key)


class SweptAxis(NamedTuple):
    name: str
    title: str
    values: Values
    labels: Sequence[str]
    current: int | None


def sweep_chart(
    grid: Estimate | Outcome,
    x: SweptAxis,
    y: SweptAxis,
    data: Callable[[], pd.DataFrame],
    footnote: Sequence[str],
    assumed: Mapping[str, Any] | None = None,
) -> Chart:
    """`assumed` is what the cells share that the scenario lacks, such as a tiling that is held."""
    text = [
        [("" if fits else "✗ ") + duration(ns) for fits, ns in zip(*row, strict=True)]
        for row in zip(grid.fits.tolist(), grid.total_ns.tolist(), strict=True)
    ]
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
    z = np.where(grid.fits, np.log10(grid.total_ns), np.nan)
    traces = [
        marks.cells(
            z,
            np.where(grid.fits, text, "") if legible else None,
            tips,
            click,
            hoverongaps=False,
            **colors,
        )
    ]
    if not grid.fits.all():
        crosses = np.where(grid.fits, "", "✗")
        tint = {"colorscale": [[0, OVERFLOW_TINT], [1, OVERFLOW_TINT]], "showscale": False}
        overflows = np.where(grid.fits, np.nan, 1)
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
        460,
        click=(x.name, y.name),
        on_click=assumed or {},
        subtitle=key if grid.fits.all() else f"{key}; ✗ overflows SRAM and cannot run",
    )


def _sweep_title(log_ns: Values, x: SweptAxis, y: SweptAxis) -> str:
    """How far each axis alone can move the time, among the cells that fit."""
    if np.isnan(log_ns).all():
        return "None of these fits in SRAM"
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
