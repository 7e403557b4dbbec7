"""An array against its link: how busy it is, what it finishes, and what limits it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from majestic._checks import Values
from majestic._units import bandwidth, percent, sig
from majestic.array import Link
from majestic.array._mind import MindLink
from majestic.charts import marks
from majestic.charts.chart import COMPUTE, IDLE, MAJESTIC, SCALE, TRANSFER, Chart, Spec

KINDS = {False: "Separate links", True: "Shared link"}
SCOPES = {False: "each way", True: "in total"}

_LINEAR_SPREAD = 24
_DASHES = ("dot", "dash", "dashdot", "longdash")
_SHARE_TIP = {"hovertemplate": "%{x:.4~g}: %{y:.1%}<extra></extra>"}
_VALUE_TIP = {"hovertemplate": "%{x:.4~g}: %{y:.4~g}<extra></extra>"}


def exact(value: float) -> str:
    """A threshold such as 10.24, which three figures would put on its wrong side."""
    return f"{value:,.10g}" if 1e-4 <= value < 1e10 else sig(value)


def brief(value: float) -> str:
    """Exact where that is short."""
    return exact(value) if len(exact(value)) <= 7 else sig(value)


def _bandwidth_axis(title: str, points: Values, *limits: Values) -> Spec:
    """Linear, unless that would crowd some of the `limits` against zero."""
    low, high = marks.extent(*limits)
    top = float(np.max(points))
    if high > _LINEAR_SPREAD * low:
        return marks.log_axis(title, low / 4, top, pad=1)
    return marks.linear_axis(title, range=[0, top], exponentformat="power")


def _plateaus(curves: pd.DataFrame, y: str, color: str = IDLE) -> Spec:
    """The start of each plateau, labelled with its bandwidth."""
    knees = curves[curves.plateau]
    x = knees.bandwidth.tolist()
    labels = {"mode": "markers+text", "text": [brief(at) for at in x], "cliponaxis": False}
    labels |= {"textposition": "top center", **marks.hover([exact(at) for at in x])}
    return marks.dots(
        "Never waits from here", x, knees[y].tolist(), {"size": 9, "color": color}, **labels
    )


def utilization_chart(now: Link, footnote: Sequence[str]) -> Chart:
    curves = now.by_bandwidth(shared=list(KINDS))
    traces = []
    for shared, kind in KINDS.items():
        curve = curves[curves.shared == shared]
        style = (COMPUTE, "solid") if shared == now.shared else (IDLE, "dot")
        points = curve.bandwidth.to_numpy(), curve.utilization.to_numpy()
        traces.append(marks.line(f"{kind} ({SCOPES[shared]})", *points, *style, **_SHARE_TIP))
    name = f"{brief(now.bandwidth)} B/cycle: {percent(now.utilization)}"
    knees = _plateaus(curves, "utilization", TRANSFER)
    # Side by side at one height, the two labels lean apart.
    knees["textposition"] = ["top left", "top right"]
    traces += [knees, marks.current(now.bandwidth, now.utilization, name, **_SHARE_TIP)]
    limits = curves.required_bandwidth, now.bandwidth
    layout = {
        "xaxis": _bandwidth_axis("Link bandwidth (B/cycle)", curves.bandwidth, *limits),
        "yaxis": marks.share_axis("Time spent computing") | {"range": [0, 1.12]},
        "margin": {"r": 56},
    }
    title = f"Utilisation of a {now.n}×{now.n} array against bandwidth"
    return Chart("link-utilisation", title, traces, layout, lambda: curves, footnote)


def throughput_chart(now: Link, curves: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    """`curves` has one for each MVM time."""
    traces = []
    for position, time in enumerate(curves.mvm_cycles.unique()):
        curve = curves[curves.mvm_cycles == time]
        dash = "solid" if time == now.mvm_cycles else _DASHES[position]
        points = curve.bandwidth.to_numpy(), curve.throughput.to_numpy()
        name = f"{brief(time)} cycles"
        traces.append(marks.line(name, *points, MAJESTIC[position], dash, **_VALUE_TIP))
    traces += [
        _plateaus(curves, "throughput", TRANSFER) | {"textposition": "top left"},
        marks.current(now.bandwidth, now.throughput, **_VALUE_TIP),
    ]
    across = f"Link bandwidth (B/cycle, {SCOPES[now.shared]})"
    up = {"range": [0, 1.15 * curves.throughput.max()], "exponentformat": "power"}
    layout = {
        "xaxis": _bandwidth_axis(
            across, curves.bandwidth, curves.required_bandwidth, now.bandwidth
        ),
        "yaxis": marks.linear_axis("Completed MVMs per cycle", **up),
        "margin": {"l": 84},
    }
    title = "Completed MVMs against bandwidth, by MVM time"
    return Chart("link-throughput", title, traces, layout, lambda: curves, footnote)


def _region(name: str, sizes: Values, xaxis: Spec, tint: str) -> Spec:
    low, high = marks.extent(sizes)
    area = {"type": "rect", "x0": low, "x1": high, "yref": "paper", "y0": 0, "y1": 1}
    area |= {"fillcolor": tint, "line": {"width": 0}, "layer": "below"}
    # The legend names a region that is too narrow for a label.
    if np.log10(high / low) < 0.25 * (xaxis["range"][1] - xaxis["range"][0]):
        return area
    return area | {"label": {"text": name, "textposition": "bottom center", "font": {"size": 13}}}


def size_chart(now: Link, curve: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    balance = now.balance_n
    xaxis = marks.binary_axis("Array size N (rows and columns)", curve.n, pad=1.02)
    regions = (
        ("Array-size-bound", curve[curve.n <= balance], COMPUTE, "rgba(43,135,200,0.1)"),
        ("Link-bandwidth-bound", curve[curve.n >= balance], TRANSFER, "rgba(230,159,0,0.1)"),
    )
    traces, shapes = [], []
    for name, part, color, tint in regions:
        if len(part) > 1:
            points = part.n.to_numpy(), part.output_per_cycle.to_numpy()
            traces.append(marks.line(name, *points, color, **_VALUE_TIP))
            shapes.append(_region(name, part.n, xaxis, tint))
    traces.append(marks.current(now.n, now.output_per_cycle, **_VALUE_TIP))
    label = f"balance at N = {brief(balance)}"
    if curve.balance.any():
        shapes.append(marks.vertical(balance, label, left=marks.past_middle(balance, xaxis)))
    else:
        side = "right" if balance > now.n else "left"
        footnote = [f"The other region lies off the chart to the {side}", *footnote]
    yaxis = marks.log_axis("Output (values per cycle)", curve.output_per_cycle, pad=1.6)
    layout = {"xaxis": xaxis, "yaxis": yaxis, "shapes": shapes, "margin": {"l": 84, "t": 40}}
    title = f"Output against array size: {label}"
    return Chart("link-size", title, traces, layout, lambda: curve, footnote)


def map_chart(
    mapped: Link, marked: bool, on_click: Mapping[str, Any], footnote: Sequence[str]
) -> Chart:
    """`marked` outlines the cell of `mapped`'s own size and bandwidth, where it has one."""
    shares = mapped.utilization_map()
    sizes, rates, z = shares.columns.tolist(), shares.index.tolist(), shares.to_numpy()
    text = [[percent(share) for share in row] for row in z]
    tips = [
        [
            f"N = {n:,}, {rate:g} B/cycle: {t}<br>Click to load"
            for n, t in zip(sizes, row, strict=True)
        ]
        for rate, row in zip(rates, text, strict=True)
    ]
    click = [[[n, rate] for n in sizes] for rate in rates]
    bar = {"tickformat": ".0%", "dtick": 0.25, "thickness": 10, "outlinewidth": 0}
    heatmap = marks.cells(z, text, tips, click, colorscale=SCALE, zmin=0, zmax=1, colorbar=bar)
    up = f"Bandwidth (B/cycle, {SCOPES[mapped.shared]})"
    layout: Spec = {
        "xaxis": marks.category_axis("Array size N", [f"{n:,}" for n in sizes], ticks=""),
        "yaxis": marks.category_axis(up, [f"{rate:g}" for rate in rates], ticks=""),
        "margin": {"l": 60},
    }
    if marked and mapped.n in sizes and mapped.bandwidth in rates:
        layout["shapes"] = [
            marks.cell_outline(sizes.index(mapped.n), rates.index(mapped.bandwidth))
        ]
        footnote = ["The outlined cell is this scenario's", *footnote]
    return Chart(
        f"link-map-{'shared' if mapped.shared else 'separate'}",
        f"{KINDS[mapped.shared]}: utilisation at {brief(mapped.mvm_cycles)} cycles an MVM",
        [heatmap],
        layout,
        lambda: shares.reset_index().melt("bandwidth", value_name="utilization"),
        footnote,
        height=410,
        click=("link_n", "link_bandwidth"),
        on_click=on_click,
    )


def mind_chart(mind: MindLink, curve: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    rates, needed = curve.bandwidth_gbps.to_numpy(), mind.required_gbps
    xaxis = _bandwidth_axis("Bandwidth of one link (GB/s)", rates, needed, mind.bandwidth_gbps)
    name = f"{bandwidth(mind.bandwidth_gbps)}: {percent(mind.utilization)}"
    traces = [
        marks.line(
            "A MIND on this tile", rates, curve.utilization.to_numpy(), COMPUTE, **_SHARE_TIP
        ),
        marks.current(mind.bandwidth_gbps, mind.utilization, name, **_SHARE_TIP),
    ]
    label, left = f"stops waiting at {bandwidth(needed)}", marks.past_middle(needed, xaxis)
    layout = {
        "xaxis": xaxis,
        "yaxis": marks.share_axis("Time spent computing"),
        "shapes": [marks.vertical(needed, label, left=left, low=True)],
    }
    title = "A Majestic MIND against its link, with full overlap"
    return Chart("mind-link", title, traces, layout, lambda: curve, footnote, height=410)
