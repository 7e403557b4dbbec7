"""A MIND's rate against K, and the colour of each type."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from majestic.core.dtypes import TYPES
from majestic.core.units import percent, sig
from majestic.kit.charts import marks
from majestic.kit.charts.chart import MAJESTIC, RIVALS, Chart
from majestic.server import Estimate, RateTable
from majestic.server.hardware import rate_factor
from majestic.server.rates import STAND_IN, curve

TYPE_COLORS = dict(zip(dict.fromkeys([*STAND_IN.types, *TYPES]), cycle([*MAJESTIC, *RIVALS[1:]])))


def rate_chart(table: RateTable, result: Estimate | None, footnote: Sequence[str]) -> Chart:
    """The table in use, scaled as `result` scales it, against the stand-in."""
    factor = rate_factor(result.hardware) if result else 1
    scaled = f" × {sig(factor)}" if factor != 1 else ""
    lines = [(table, factor, "solid", f"{marks.shortened(table.name, 30)}{scaled}")]
    if table != STAND_IN:
        lines.append((STAND_IN, 1, "dot", "stand-in"))
    traces, ks = [], [result.tile_k] if result else []
    for source, scale, dash, name in lines:
        for dtype in source.types:
            k, rates = curve(source, dtype)
            # Straight in K is curved on a log axis, so sample between the rows too.
            between = np.union1d(k, np.geomspace(k[0], k[-1], 60))
            color = TYPE_COLORS[dtype]
            drawn = np.interp(between, k, rates) * scale
            traces.append(marks.line(f"{dtype}, {name}", between, drawn, color, dash))
            traces.append(marks.dots("", k, rates * scale, {"color": color, "size": 6}))
            ks += [k[0], k[-1]]
    if result:
        traces.append(marks.current(result.tile_k, result.macs_per_cycle))
    layout = {
        "xaxis": marks.binary_axis("K held in SRAM", ks),
        "yaxis": marks.linear_axis("MACs/cycle per MIND", tickformat=",~r"),
    }
    k, rates = curve(table, dtype := table.types[0])
    title = f"{dtype} peaks at {sig(rates.max())} MACs a cycle, at K = {k[rates.argmax()]:,.0f}"
    if result:
        title = (
            f"A MIND does {sig(result.macs_per_cycle)} MACs a cycle at this K, "
            f"{percent(result.rate_efficiency)} of its best"
        )
    return Chart("rate", title, traces, layout, data=table.to_frame, footnote=footnote)
