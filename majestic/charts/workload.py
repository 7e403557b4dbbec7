"""Where a workload's time goes, and whether it fits in memory."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from majestic._units import duration, percent, size, time_unit
from majestic.charts import marks
from majestic.charts.chart import BOTTLENECK, IDLE, MAJESTIC, Chart, Spec, plain

_MOST_BARS = 12


def time_chart(bill: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    ranked = bill.sort_values("total_ns", ascending=False, kind="stable")
    top, rest = ranked.iloc[:_MOST_BARS], ranked.iloc[_MOST_BARS:]
    names, kinds = top["name"].tolist(), top.bound.tolist()
    times_ns, shares = top.total_ns.tolist(), top.share.tolist()
    overflows = ["" if fits else ", ✗ overflows" for fits in top.fits]
    if len(rest):
        names, kinds, overflows = [*names, f"{len(rest):,} more"], [*kinds, ""], [*overflows, ""]
        times_ns, shares = [*times_ns, rest.total_ns.sum()], [*shares, rest.share.sum()]
    unit_ns, unit = time_unit(max(times_ns))
    traces = []
    for kind, color in (BOTTLENECK | {"": IDLE}).items():
        if rows := [row for row, bound in enumerate(kinds) if bound == kind]:
            texts = [f"{duration(times_ns[i])}, {percent(shares[i])}{overflows[i]}" for i in rows]
            bar: Spec = {"type": "bar", "orientation": "h", "marker": {"color": color}, "y": rows}
            bar |= {"x": [times_ns[i] / unit_ns for i in rows], "text": texts, "width": 0.7}
            bar |= {"textposition": "outside", "cliponaxis": False, "constraintext": "none"}
            bar |= marks.hover([plain(names[i]) for i in rows])
            traces.append(bar | {"name": f"Bound by {kind}"} if kind else bar)
    labels = [marks.shortened(name) for name in names]
    layout = {
        "barmode": "overlay",
        "xaxis": marks.linear_axis(f"Time, all repeats ({unit})"),
        "yaxis": marks.rows_axis(labels),
        "margin": {"l": marks.label_margin(labels), "r": 170 if any(overflows) else 100},
    }
    height = max(280, 190 + 22 * len(labels))
    return Chart(
        "workload-time", "Where the time goes", traces, layout, lambda: bill, footnote, height
    )


def memory_chart(
    needs: Mapping[str, float], capacities: Mapping[str, float], footnote: Sequence[str]
) -> Chart:
    """Both in bytes, by label. The first of `needs` is what must be resident."""
    labels = [marks.shortened(label, 30) for label in (*needs, *capacities)]
    resident = next(iter(needs.values()))

    def dots(name: str, texts: list[str], first: int, color: str, side: str) -> Spec:
        rows = first + np.arange(len(texts))
        marker = {"color": color, "size": 12}
        words = {"mode": "markers+text", "text": texts, "textposition": side, "cliponaxis": False}
        return marks.dots(name, np.take(every, rows), rows, marker, **words)

    every = [*needs.values(), *capacities.values()]
    verdicts = [
        f" {size(b)}: {'✓ holds it' if b >= resident else '✗ too small'}"
        for b in capacities.values()
    ]
    traces = [
        dots("Needed", [f"{size(b)} " for b in needs.values()], 0, MAJESTIC[0], "middle left"),
        dots("Available", verdicts, len(needs), IDLE, "middle right"),
    ]
    low, high = marks.extent(every)
    pad = max(2, (high / low) ** 0.25)
    layout = {
        "xaxis": marks.binary_axis("Bytes", every, label=size, pad=pad),
        "yaxis": marks.rows_axis(labels) | {"showgrid": True},
        "margin": {"l": marks.label_margin(labels), "r": 120},
    }
    frame = pd.DataFrame({"what": [*needs, *capacities], "bytes": every})
    title = "Weights and KV cache against memory"
    height = 190 + 26 * len(labels)
    return Chart("workload-memory", title, traces, layout, lambda: frame, footnote, height)
