"""The space of tilings, and scaling over AIUs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic._checks import Values
from majestic._units import counted, duration, size
from majestic.analysis.tiling import Space
from majestic.charts import marks
from majestic.charts.chart import COMPUTE, FITS, IDLE, OVERFLOW, Chart, Spec
from majestic.server import Estimate

COLUMNS = ["tile_m", "tile_n", "tile_k", "split_k", "total_ns", "hex_bytes", "passes", "bottleneck"]

_MOST_DOTS = 800


def space_chart(space: Space, now: Estimate, footnote: Sequence[str]) -> Chart:
    every, limit = space.candidates, now.hardware.sram_bytes

    def clickable(name: str, positions: Values, marker: Spec) -> Spec:
        drawn = positions[:: -(-len(positions) // _MOST_DOTS)]
        tilings = np.column_stack([every.tile_m[drawn], every.tile_n[drawn], every.tile_k[drawn]])
        x, y = every.hex_bytes[drawn], every.total_ns[drawn]
        tips = [
            f"{m}×{n}, K chunk {k:,}<br>{duration(ns)} in {size(n_bytes)}<br>Click to apply"
            for (m, n, k), ns, n_bytes in zip(tilings.tolist(), y.tolist(), x.tolist(), strict=True)
        ]
        return marks.dots(name, x, y, marker, customdata=tilings, **marks.hover(tips))

    sampled = " (a sample)" * (space.size > _MOST_DOTS)
    front = clickable("Pareto front", space.front, {"color": COMPUTE, "size": 8})
    traces = [
        clickable(
            f"Fits{sampled}",
            space.ranked,
            {"color": IDLE, "size": 5, "opacity": 0.6},
        ),
        front | {"mode": "lines+markers", "line": {"color": COMPUTE, "shape": "vh", "width": 1.5}},
        clickable("Best", space.ranked[:1], {"color": FITS, "size": 17, "symbol": "star"}),
        marks.current(float(now.hex_bytes), now.total_ns, hoverinfo="skip"),
    ]
    xaxis = marks.binary_axis("SRAM per HEX", every.hex_bytes, now.hex_bytes, limit, label=size)
    fastest, slowest = marks.extent(every.total_ns, now.total_ns)
    # The limit's label goes under the fastest tilings.
    yaxis = marks.time_axis("Total time", fastest / (slowest / fastest) ** 0.06, slowest)
    layout = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "shapes": [
            marks.vertical(
                limit,
                f"{size(limit)} limit",
                OVERFLOW,
                left=marks.past_middle(limit, xaxis),
                low=True,
            )
        ],
    }

    def data() -> pd.DataFrame:
        frame = every.to_frame(COLUMNS)
        return frame.assign(pareto=frame.index.isin(space.front)).take(space.ranked)

    return Chart(
        "tiling-space",
        f"Time against SRAM for the {counted(space.size, 'tiling that fits', 'tilings that fit')}",
        traces,
        layout,
        data,
        footnote,
        click=("tile_m", "tile_n", "tile_k"),
        on_click={"auto_tiling": False},
    )


def scaling_chart(
    best: Estimate, held: Estimate, now: Estimate, target_ns: float, footnote: Sequence[str]
) -> Chart:
    def line(name: str, result: Estimate, color: str, dash: str) -> Spec:
        columns = (result.aius, result.total_ns, result.tile_m, result.tile_n)
        tips = [f"{a} AIUs: {duration(ns)}, {m}×{n}" for a, ns, m, n in zip(*columns, strict=True)]
        more = {"mode": "lines+markers", "customdata": result.aius[:, None], **marks.hover(tips)}
        return marks.line(name, result.aius, result.total_ns, color, dash, **more)

    linear_ns = best.total_ns[0] / best.aius
    traces = [
        line("Best tiling at each", best, COMPUTE, "solid"),
        line("This tiling" if now.fits else "This tiling (overflows)", held, IDLE, "dash"),
        marks.line("Perfect scaling", best.aius, linear_ns, FITS, "dot"),
        marks.current(now.aius, now.total_ns, hoverinfo="skip"),
    ]
    aius = len(best.aius)
    layout = {
        "xaxis": marks.linear_axis("AIUs", range=[0.6, aius + 0.4], dtick=-(-aius // 16)),
        "yaxis": marks.time_axis("Total time", best.total_ns, held.total_ns, linear_ns, target_ns),
        "shapes": [marks.horizontal(target_ns, f"target {duration(target_ns)}")],
    }

    def data() -> pd.DataFrame:
        return best.to_frame(["aius", *COLUMNS]).assign(this_tiling_ns=held.total_ns)

    title = f"Scaling from 1 to {aius} AIUs"
    return Chart("scaling", title, traces, layout, data, footnote, click=("aius",))
