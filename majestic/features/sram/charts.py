"""A HEX's SRAM: what fills it, which tiles fit, and how deep K may go."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from majestic.core.units import at_least, sig, size, size_unit
from majestic.kit.charts import marks
from majestic.kit.charts.chart import FITS_TINT, MAJESTIC, OVERFLOW, OVERFLOW_TINT, Chart
from majestic.kit.content.buffers import buffers
from majestic.server import Estimate, Tiling


def budget_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    levels, limit = buffers(result), result.hardware.sram_bytes
    unit_bytes, unit = size_unit(max(limit, result.hex_bytes))
    traces = []
    for name, color in zip("ABC", MAJESTIC, strict=False):
        n_bytes = float(levels[-1][f"{name}_bytes"])
        text = f"{name}: {size(n_bytes)}"
        words = marks.inside([text]) | marks.hover(text)
        traces.append(marks.bars(name, [n_bytes / unit_bytes], [0], color, width=0.5, **words))
    end = 1.04 * max(limit, result.hex_bytes) / unit_bytes
    xaxis = marks.linear_axis(f"SRAM per HEX ({unit})", range=[0, end])
    at = limit / unit_bytes
    shapes = [
        marks.vertical(at, f"{size(limit)} limit", OVERFLOW, left=marks.past_middle(at, xaxis))
    ]
    if not result.fits:
        label = {"text": f"{size(result.hex_bytes - limit)} over ", "textposition": "bottom right"}
        area = {"x0": at, "x1": result.hex_bytes / unit_bytes, "y0": -0.6, "y1": 0.6}
        tint = {"fillcolor": "rgba(213,94,0,0.22)", "line": {"width": 0}, "layer": "below"}
        shapes.append({"type": "rect", "label": label} | area | tint)
    layout = {
        "barmode": "stack",
        "uniformtext": {"mode": "hide", "minsize": 11},
        "xaxis": xaxis,
        "yaxis": {"visible": False, "range": [-0.6, 0.6]},
        "legend": {"traceorder": "normal"},
        "shapes": shapes,
        "margin": {"l": 14},
    }
    title = f"It fits: a HEX needs {size(result.hex_bytes)} of its {size(limit)}"
    if not result.fits:
        title = f"It overflows a HEX's {size(limit)} by {size(result.hex_bytes - limit)}"
    data = partial(pd.DataFrame, levels)
    return Chart("sram-budget", title, traces, layout, data, footnote, height=280)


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
        [marks.cells(grid.fits.astype(int), text, tips, click, showscale=False, **colors)],
        layout,
        lambda: grid.to_frame(["tile_m", "tile_n", "tile_k", "hex_bytes", "fits"]),
        footnote,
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
    xaxis = marks.binary_axis("K held in SRAM", by_type.k)
    shapes = [marks.horizontal(limit, f"{size(limit)} limit", OVERFLOW)]
    if now.largest_k:
        text, left = f"largest K {now.largest_k:,}", marks.past_middle(now.largest_k, xaxis)
        shapes.append(marks.vertical(now.largest_k, text, left=left))
    yaxis = marks.binary_axis("SRAM per HEX", by_type.hex_bytes, limit, label=size, pad=1.4)
    layout = {"xaxis": xaxis, "yaxis": yaxis, "shapes": shapes, "margin": {"l": 84}}
    columns = ["type_a", "type_b", "k", "hex_bytes", "fits"]
    deepest = f"K up to {now.largest_k:,}" if now.largest_k else "No K at all"
    title = f"{deepest} fits a {now.tile_m}×{now.tile_n} tile in {now.type_a}×{now.type_b}"
    return Chart("sram-by-k", title, traces, layout, lambda: by_type.to_frame(columns), footnote)
