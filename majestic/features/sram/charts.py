"""A HEX's SRAM: what fills it, which tiles fit, and how deep K may go."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.units import at_least, counted, sig, size, size_unit
from majestic.kit.charts import marks
from majestic.kit.charts.chart import FITS_TINT, MAJESTIC, OVERFLOW, OVERFLOW_TINT, Chart, Spec
from majestic.kit.content.buffers import buffers
from majestic.server import Estimate, Tiling

_BUFFERS = {"A": "rows", "B": "columns", "C": "sums"}
_BEHIND: Spec = {"line": {"width": 0}, "layer": "below"}


def hex_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    """A row for each MIND, with its tiles laid end to end in the SRAM that all of them share."""
    h, levels = result.hardware, buffers(result)
    limit = h.sram_bytes
    unit_bytes, unit = size_unit(max(limit, result.hex_bytes))
    position = np.arange(h.tiles_per_hex)
    mind, tile = np.divmod(position, h.tiles_per_mind)
    thickness = 0.84 / h.tiles_per_mind
    middle = mind + (tile - (h.tiles_per_mind - 1) / 2) * thickness
    start_bytes = position * float(levels[0]["total_bytes"])
    traces = []
    for (name, holds), color in zip(_BUFFERS.items(), MAJESTIC, strict=False):
        n_bytes = float(levels[0][f"{name}_bytes"])
        label = f"{name}, {holds}: {size(n_bytes)}"
        bars = marks.bars(
            label,
            x=[n_bytes / unit_bytes] * len(position),
            y=middle,
            color=color,
            base=start_bytes / unit_bytes,
            width=0.9 * thickness,
        )
        traces.append(bars | marks.inside([name] * len(position)) | marks.hover(label))
        start_bytes = start_bytes + n_bytes
    end = 1.04 * max(limit, result.hex_bytes) / unit_bytes
    xaxis = marks.linear_axis(f"The HEX's SRAM ({unit})", range=[0, end], showgrid=False)
    at = limit / unit_bytes
    # The tiles run down a diagonal, which leaves the top right and the bottom left empty.
    is_late = marks.past_middle(at, xaxis)
    shapes = [marks.vertical(at, f"{size(limit)} limit", OVERFLOW, left=is_late, low=not is_late)]
    shapes += [_band(row, end) for row in range(h.minds_per_hex)]
    if not result.fits:
        over = {"type": "rect", "x0": at, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
        shapes.append(over | {"fillcolor": "rgba(213,94,0,0.18)"} | _BEHIND)
    layout = {
        "barmode": "overlay",
        "uniformtext": {"mode": "hide", "minsize": 10},
        "xaxis": xaxis,
        "legend": {"traceorder": "normal"},
        "shapes": shapes,
        **marks.rows([f"MIND {number}" for number in range(h.minds_per_hex)]),
    }
    title = f"It fits: a HEX needs {size(result.hex_bytes)} of its {size(limit)}"
    if not result.fits:
        title = f"It overflows a HEX's {size(limit)} by {size(result.hex_bytes - limit)}"
    return Chart(
        name="sram-budget",
        title=title,
        traces=traces,
        layout=layout,
        data=lambda: pd.DataFrame(levels),
        footnote=footnote,
        subtitle=f"A HEX is {counted(h.minds_per_hex, 'MIND')} with one SRAM. "
        f"Each MIND holds {counted(h.tiles_per_mind, 'tile')}",
    )


def _band(row: int, end: float) -> Spec:
    corners = {"x0": 0, "x1": end, "y0": row - 0.46, "y1": row + 0.46}
    return {"type": "rect", "fillcolor": "rgba(143,152,163,0.1)"} | corners | _BEHIND


def fit_map_chart(grid: Estimate, now: Estimate, footnote: Sequence[str]) -> Chart:
    """`grid` has tile_m down its rows and tile_n along its columns."""
    heights, widths = grid.tile_m[:, 0].tolist(), grid.tile_n[0].tolist()
    # One unit, named once, leaves a cell few enough letters to be read on a phone.
    unit_bytes, unit = size_unit(max(now.hardware.sram_bytes, grid.hex_bytes.min()))
    text, tips = np.empty((2, *grid.shape), dtype=object)
    for at, needed in np.ndenumerate(grid.hex_bytes / unit_bytes):
        # An overflow is rounded up, so that it never reads as the limit itself.
        text[at] = f"✓ {sig(needed)}" if grid.fits[at] else f"✗ {sig(at_least(needed))}"
        tips[at] = f"{grid.tile_m[at]}×{grid.tile_n[at]}: {text[at]} {unit}"
    click = np.stack([grid.tile_m, grid.tile_n], axis=-1)
    colors = {"colorscale": [[0, OVERFLOW_TINT], [1, FITS_TINT]], "zmin": 0, "zmax": 1}
    layout = {
        "xaxis": marks.category_axis("Tile N (columns)", [f"{side:,}" for side in widths]),
        "yaxis": marks.category_axis("Tile M (rows)", [f"{side:,}" for side in heights]),
        "shapes": [marks.cell_outline(widths.index(now.tile_n), heights.index(now.tile_m))],
    }
    return Chart(
        "fit-map",
        f"Tiles that fit, with K held {now.tile_k:,} deep: {grid.fits.sum()} of {grid.fits.size}",
        traces=[marks.cells(grid.fits.astype(int), text, tips, click, showscale=False, **colors)],
        layout=layout,
        data=lambda: grid.to_frame(["tile_m", "tile_n", "tile_k", "hex_bytes", "fits"]),
        footnote=footnote,
        click=("tile_m", "tile_n"),
        on_click=Tiling.of(now).changes,
        subtitle=f"{unit} of SRAM needed per HEX; the outlined tile is this scenario's",
    )


def depth_chart(by_type: Estimate, now: Estimate, footnote: Sequence[str]) -> Chart:
    """`by_type` has a pair of types per row, this scenario's first, and K along its columns."""
    limit = now.hardware.sram_bytes
    traces = [
        marks.line(
            f"{by_type.type_a[row, 0]}×{by_type.type_b[row, 0]}: K ≤ {by_type.largest_k[row, 0]:,}",
            by_type.k[row],
            by_type.hex_bytes[row].astype(float),
            MAJESTIC[row],
            "dot" if row else "solid",
        )
        for row in range(by_type.shape[0])
    ]
    traces.append(marks.current(now.tile_k, float(now.hex_bytes)))
    xaxis = marks.binary_axis("K held at once", by_type.k)
    shapes = [marks.horizontal(limit, f"{size(limit)} limit", OVERFLOW)]
    if now.largest_k:
        text, left = f"room for {now.largest_k:,}", marks.past_middle(now.largest_k, xaxis)
        shapes.append(marks.vertical(now.largest_k, text, left=left))
    yaxis = marks.binary_axis("SRAM per HEX", by_type.hex_bytes, limit, label=size, pad=1.4)
    layout = {"xaxis": xaxis, "yaxis": yaxis, "shapes": shapes, "margin": {"l": 84}}
    columns = ["type_a", "type_b", "k", "hex_bytes", "fits"]
    deepest = f"up to {now.largest_k:,} of K at once" if now.largest_k else "no K at all"
    title = f"A {now.tile_m}×{now.tile_n} tile in {now.type_a}×{now.type_b} holds {deepest}"
    return Chart(
        "sram-by-k",
        title,
        traces,
        layout,
        data=lambda: by_type.to_frame(columns),
        footnote=footnote,
    )
