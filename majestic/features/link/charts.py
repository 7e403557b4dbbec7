"""An array against its link: how busy it is, what it finishes, and what limits it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from majestic.array import Link
from majestic.core.checks import Values
from majestic.core.units import at_least, bandwidth, percent, sig, typed
from majestic.features.link.answer import MindLink
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, IDLE, MAJESTIC, SCALE, TRANSFER, Chart, Spec
from majestic.server import Estimate

KINDS = {False: "Separate links", True: "Shared link"}
SCOPES = {False: "each way", True: "in total"}

_LINEAR_SPREAD = 24
_DASHES = ("dot", "dash", "dashdot", "longdash")
_SHARE_TIP = "%{x:.4~g}: %{y:.1%}<extra></extra>"
_VALUE_TIP = "%{x:.4~g}: %{y:.4~g}<extra></extra>"


def exact(value: float) -> str:
    """In full: a threshold such as 10.24, rounded to 10.2, would no longer be enough."""
    return f"{value:,.10g}" if 1e-4 <= value < 1e10 else sig(value)


def brief(value: float) -> str:
    """Exact where that is short."""
    return exact(value) if len(exact(value)) <= 7 else sig(value)


def enough(value: float) -> str:
    """A required figure, rounded up so that it suffices when typed as printed."""
    return typed(value if float(f"{value:.5g}") == value else at_least(value))


def largest_busy(now: Link) -> tuple[int, int]:
    """The rows and columns of the largest array of these proportions that never waits."""
    scale = now.balance_n / now.n * (1 + 1e-13)  # The nudge keeps float error from losing one.
    return int(now.n * scale), int(now.cols * scale)


def size_of(now: Link) -> str:
    return f"N = {now.n:,}" if now.n == now.cols else f"{now.n:,}×{now.cols:,}"


def _bandwidth_axis(title: str, points: Values, *limits: Values) -> Spec:
    """Linear, unless that would crowd some of the `limits` against zero."""
    low, high = marks.extent(*limits)
    top = float(np.max(points))
    if high > _LINEAR_SPREAD * low:
        return marks.log_axis(title, low / 4, top, pad=1)
    return marks.linear_axis(title, range=[0, top], exponentformat="power")


def _columns(curves: pd.DataFrame, *names: str) -> list[Values]:
    """The bandwidths and these columns, as arrays: a frame is slow to pick rows from."""
    return [curves[name].to_numpy() for name in ("bandwidth", *names)]


def _plateaus(x: Values, y: Values) -> Spec:
    """The start of each plateau, labelled with its bandwidth."""
    return marks.dots(
        "Never waits from here",
        x,
        y,
        {"size": 9, "color": TRANSFER},
        mode="markers+text",
        text=[enough(at) for at in x],
        textposition="top left",
        cliponaxis=False,
        hoverinfo="text",
    )


def _share_line(name: str, x: Values, y: Values, *, in_force: bool) -> Spec:
    if in_force:
        return marks.line(name, x, y, COMPUTE, hovertemplate=_SHARE_TIP)
    return marks.line(name, x, y, IDLE, dash="dot", hovertemplate=_SHARE_TIP)


def utilization_chart(now: Link, footnote: Sequence[str]) -> Chart:
    curves = now.by_bandwidth(shared=list(KINDS))
    x, y, links, is_knee = _columns(curves, "utilization", "shared", "plateau")
    traces = []
    for shared, kind in KINDS.items():
        own, name = links == shared, f"{kind} ({SCOPES[shared]})"
        traces.append(_share_line(name, x[own], y[own], in_force=shared == now.shared))
    name = f"{brief(now.bandwidth)} B/cycle: {percent(now.utilization)}"
    knees = _plateaus(x[is_knee], y[is_knee])
    # Side by side at one height, the two labels lean apart.
    knees["textposition"] = ["top left", "top right"]
    traces += [knees, marks.current(now.bandwidth, now.utilization, name, hovertemplate=_SHARE_TIP)]
    layout = {
        "xaxis": _bandwidth_axis("Link bandwidth (B/cycle)", x, x[is_knee], now.bandwidth),
        "yaxis": marks.share_axis("Time spent computing") | {"range": [0, 1.12]},
        "margin": {"r": 56},
    }
    needed = f"{enough(now.required_bandwidth)} B/cycle {SCOPES[now.shared]}"
    title = f"From {needed}, the array never waits"
    return Chart("link-utilisation", title, traces, layout, data=lambda: curves, footnote=footnote)


def throughput_chart(now: Link, curves: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    """`curves` has one for each MVM time."""
    x, y, times, is_knee = _columns(curves, "throughput", "mvm_cycles", "plateau")
    traces = []
    for position, time in enumerate(times[is_knee]):
        dash = "solid" if time == now.mvm_cycles else _DASHES[position]
        own, name = times == time, f"{brief(time)} cycles"
        traces.append(
            marks.line(name, x[own], y[own], MAJESTIC[position], dash, hovertemplate=_VALUE_TIP)
        )
    traces += [
        _plateaus(x[is_knee], y[is_knee]),
        marks.current(now.bandwidth, now.throughput, hovertemplate=_VALUE_TIP),
    ]
    across = f"Link bandwidth (B/cycle, {SCOPES[now.shared]})"
    layout = {
        "xaxis": _bandwidth_axis(across, x, x[is_knee], now.bandwidth),
        "yaxis": marks.linear_axis(
            "Completed MVMs per cycle", range=[0, 1.15 * y.max()], exponentformat="power"
        ),
        "margin": {"l": 84},
    }
    gains = "a faster array finishes no more: the link limits it"
    if now.bandwidth > now.required_bandwidth:
        gains = "a faster array would finish more"
    title = f"At {brief(now.bandwidth)} B/cycle {gains}"
    key = "A line for each MVM time"
    return Chart(
        "link-throughput",
        title,
        traces,
        layout,
        data=lambda: curves,
        footnote=footnote,
        subtitle=key,
    )


def _region(name: str, sizes: Values, xaxis: Spec, tint: str) -> Spec:
    low, high = marks.extent(sizes)
    area = {"type": "rect", "x0": low, "x1": high, "yref": "paper", "y0": 0, "y1": 1}
    area |= {"fillcolor": tint, "line": {"width": 0}, "layer": "below"}
    # The legend names a region that is too narrow for a label.
    if np.log10(high / low) < 0.25 * (xaxis["range"][1] - xaxis["range"][0]):
        return area
    return area | {"label": {"text": name, "textposition": "bottom center", "font": {"size": 13}}}


def size_chart(now: Link, curve: pd.DataFrame, footnote: Sequence[str]) -> Chart:
    balance = now.balance_side
    n, output = curve["side"].to_numpy(), curve["output_per_cycle"].to_numpy()
    across = "Array size N (rows and columns)"
    if now.n != now.cols:
        across = f"Longer side N, in the proportions of {size_of(now)}"
    xaxis = marks.binary_axis(across, n, pad=1.02)
    regions = (
        ("Array-size-bound", n <= balance, COMPUTE, "rgba(43,135,200,0.1)"),
        ("Link-bandwidth-bound", n >= balance, TRANSFER, "rgba(230,159,0,0.1)"),
    )
    traces, shapes = [], []
    for name, within, color, tint in regions:
        if within.sum() > 1:
            traces.append(
                marks.line(name, n[within], output[within], color, hovertemplate=_VALUE_TIP)
            )
            shapes.append(_region(name, n[within], xaxis, tint))
    traces.append(marks.current(now.longer_side, now.output_per_cycle, hovertemplate=_VALUE_TIP))
    if balance in n:
        label = f"balance at N = {exact(round(balance, 2))}"
        shapes.append(marks.vertical(balance, label, left=marks.past_middle(balance, xaxis)))
    yaxis = marks.log_axis("Output (values per cycle)", output, pad=1.6)
    layout = {"xaxis": xaxis, "yaxis": yaxis, "shapes": shapes, "margin": {"l": 84}}
    title = f"Past N = {max(largest_busy(now)):,}, only a faster link gives more output"
    if balance < 1:
        title = "The link limits an array of any size"
    return Chart("link-size", title, traces, layout, data=lambda: curve, footnote=footnote)


def map_chart(
    mapped: Link, marked: bool, assumed: Mapping[str, Any], footnote: Sequence[str]
) -> Chart:
    """`marked` outlines the cell of `mapped`'s own size and bandwidth, where it has one."""
    shares = mapped.utilization_map()
    sizes, rates, z = shares.columns.tolist(), shares.index.tolist(), shares.to_numpy()
    text = [[percent(share) for share in row] for row in z]
    tips = [
        [f"N = {n:,}, {rate:g} B/cycle: {t}" for n, t in zip(sizes, row, strict=True)]
        for rate, row in zip(rates, text, strict=True)
    ]
    click = [[[n, rate] for n in sizes] for rate in rates]
    heatmap = marks.cells(z, text, tips, click, colorscale=SCALE, zmin=0, zmax=1, showscale=False)
    up = f"Bandwidth (B/cycle, {SCOPES[mapped.shared]})"
    layout: Spec = {
        "xaxis": marks.category_axis("Array size N", [f"{n:,}" for n in sizes]),
        "yaxis": marks.category_axis(up, [f"{rate:g}" for rate in rates]),
        "margin": {"l": 60},
    }
    subtitle = "Time spent computing"
    if mapped.n != mapped.cols:
        subtitle += ", by square arrays"
    if marked and mapped.n == mapped.cols and mapped.n in sizes and mapped.bandwidth in rates:
        layout["shapes"] = [
            marks.cell_outline(sizes.index(mapped.n), rates.index(mapped.bandwidth))
        ]
        subtitle += "; the outlined cell is this scenario"
    needed = f"{enough(mapped.required_bandwidth)} B/cycle {SCOPES[mapped.shared]}"
    return Chart(
        f"link-map-{'shared' if mapped.shared else 'separate'}",
        f"{KINDS[mapped.shared]}: {size_of(mapped)} needs {needed}",
        traces=[heatmap],
        layout=layout,
        data=lambda: shares.reset_index().melt("bandwidth", value_name="utilization"),
        footnote=footnote,
        height=410,
        click=("link_n", "link_bandwidth"),
        on_click={"link_shared": mapped.shared, "mvm_cycles": mapped.mvm_cycles, **assumed},
        subtitle=subtitle,
    )


def mind_chart(
    mind: MindLink, result: Estimate, curves: pd.DataFrame, footnote: Sequence[str]
) -> Chart:
    needed, now = mind.required_gbps, mind.bandwidth_gbps
    xaxis = _bandwidth_axis("Bandwidth of one link (GB/s)", curves.bandwidth_gbps, needed, now)
    traces = []
    for overlapped, name in ((True, "Full overlap"), (False, "No overlap")):
        curve = curves[curves.overlap == overlapped]
        x, y = curve.bandwidth_gbps.to_numpy(), curve.busy_share.to_numpy()
        traces.append(_share_line(name, x, y, in_force=overlapped == result.overlap))
    traces.append(marks.current(now, mind.busy_share, hovertemplate=_SHARE_TIP))
    label = f"keeps up with compute from {enough(needed)} GB/s"
    layout = {
        "xaxis": xaxis,
        "yaxis": marks.share_axis("Time spent computing"),
        "shapes": [marks.vertical(needed, label, left=marks.past_middle(needed, xaxis))],
    }
    title = f"On a link of {bandwidth(now)}, a MIND computes {percent(mind.busy_share)} of the time"
    why = "Memory holds it back, not the link" if result.bottleneck == "memory" else ""
    return Chart(
        "mind-link",
        title,
        traces,
        layout,
        data=lambda: curves,
        footnote=footnote,
        height=410,
        subtitle=why,
    )
