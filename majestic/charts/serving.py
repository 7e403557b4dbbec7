"""Serving: throughput against each user's speed, the line of a tie, and the parts of a step."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from majestic._checks import Floats
from majestic._units import amount, counted, duration, sig, time_unit, typed
from majestic.charts import marks
from majestic.charts.chart import COMPUTE, CURRENT, FITS, IDLE, RIVALS, TRANSFER, Chart, Spec, plain
from majestic.charts.curves import translucent
from majestic.serving import Estimate
from majestic.serving.load import PARTS

_PART_COLORS = (COMPUTE, "#6cc0ee", FITS, RIVALS[4], TRANSFER, IDLE, RIVALS[0])


class Line(NamedTuple):
    name: str
    color: str
    dash: str
    banded: bool = False


def _shade(x: Floats, y: Floats, color: str) -> Spec:
    return marks.shade("", x, y, translucent(color, 0.15))


def _frame(estimates: Mapping[str, Estimate]) -> pd.DataFrame:
    frames = {name: r.to_frame() for name, r in estimates.items()}
    return pd.concat(frames, names=["machine"]).reset_index(level=0)


def throughput_chart(
    title: str, curves: Mapping[Line, Estimate], users: int, target_ns: float, notes: Sequence[str]
) -> Chart:
    traces, now, ends, xs, ys = [], [], [], [[1e9 / target_ns]], []
    for line, r in curves.items():
        x, y = 1e9 / r.tpot_ns, r.tokens_per_s
        tips = [
            f"{plain(line.name)}, {counted(n, 'user')}<br>{duration(ns)} a token<br>"
            f"{sig(rate)} tokens/s in all"
            for n, ns, rate in zip(r.concurrency.tolist(), r.tpot_ns, y, strict=True)
        ]
        traces.append(marks.line(line.name, x, y, line.color, line.dash, **marks.hover(tips)))
        xs.append(x)
        ys.append(y)
        now += [(x[i], y[i]) for i in np.flatnonzero(r.concurrency == users)]
        ends += [(x[i], y[i]) for i in np.flatnonzero(r.concurrency == r.max_concurrency)]
        if line.banded:
            edge = 1e9 / np.r_[r.low_ns, r.high_ns[::-1]]
            totals = edge * np.r_[r.concurrency, r.concurrency[::-1]]
            traces.insert(0, _shade(edge, totals, line.color))
            xs.append(edge)
            ys.append(totals)
    markers = [
        (counted(users, "user"), now, {"symbol": "diamond", "size": 10, "color": CURRENT}),
        ("Memory is full", ends, {"symbol": "x", "size": 10, "color": IDLE}),
    ]
    traces += [
        marks.dots(name, [x for x, _ in points], [y for _, y in points], marker, hoverinfo="skip")
        for name, points, marker in markers
        if points
    ]
    xaxis = marks.log_axis("Tokens/s for each user", *xs, pad=1.2)
    left = marks.past_middle(1e9 / target_ns, xaxis)
    layout = {
        "xaxis": xaxis,
        "yaxis": marks.log_axis("Tokens/s in all", *ys, label=amount, pad=1.4),
        "shapes": [
            marks.vertical(1e9 / target_ns, f"target {duration(target_ns)}", left=left, low=True)
        ],
        "legend": {"traceorder": "normal"},
    }
    named = {line.name: r for line, r in curves.items()}
    key = "Users grow up each line. The shade is the rival's band: nine in ten measured runs"
    data = partial(_frame, named)
    return Chart("serving-users", title, traces, layout, data, notes, 460, subtitle=key)


class Tie(NamedTuple):
    """The points at which one schedule ties, by rising rate."""

    line: Line
    scales: Floats
    gbps: Floats


def tie_chart(
    title: str,
    ties: Sequence[Tie],
    answers: Sequence[tuple[float, float]],
    now: tuple[float, float | None],
    node_gbps: float,
    notes: Sequence[str],
) -> Chart:
    """`answers` and `now` are (rate scale, bandwidth); `node_gbps` is the rival's, per AIU."""
    scale, gbps = now
    top = max(10, scale, *(4 * answer[0] for answer in answers))
    ties = [Tie(t.line, t.scales[t.scales <= top], t.gbps[t.scales <= top]) for t in ties]
    ties = [tie for tie in ties if tie.scales.size]
    xaxis = marks.log_axis(
        "Memory bandwidth per AIU (GB/s)",
        *(node_gbps, gbps or node_gbps, *(tie.gbps for tie in ties)),
        pad=1.6,
    )
    yaxis = marks.log_axis("MACs/cycle scale", 0.07, scale, top, label=lambda y: f"{sig(y)}×")
    right, ceiling = 10 ** xaxis["range"][1], 10 ** yaxis["range"][1]
    traces: list[Spec] = []
    for (name, color, dash, _), scales, needed in ties:
        # Memory that outruns the links gains nothing, so each line runs level to the edge.
        x, y = np.r_[right, needed, needed[-1]], np.r_[scales[0], scales, ceiling]
        tips = [
            f"{name} ties at {typed(b)} GB/s and {sig(r)}×"
            for r, b in zip(scales, needed, strict=True)
        ]
        click = marks.clickable(tips, np.c_[scales, needed])
        traces += [
            _shade(np.r_[x, right], np.r_[y, ceiling], color),
            marks.line(name, x, y, color, dash, hoverinfo="skip"),
            marks.dots("", needed, scales, {"color": color, "size": 5}, **click),
        ]
    if answers:
        at_scales, at_gbps = np.transpose(answers).tolist()
        traces.append(marks.dots("What it needs", at_gbps, at_scales, marks.STAR, hoverinfo="skip"))
    if gbps:
        traces.append(marks.current(gbps, scale))
    left = marks.past_middle(node_gbps, xaxis)
    layout = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "shapes": [
            marks.horizontal(scale, "the rate in use", beside=True),
            marks.vertical(node_gbps, "as much in all as the node has", left=left, low=True),
        ],
        "margin": {"r": marks.BESIDE_PX},
        "legend": {"traceorder": "normal"},
    }

    def data() -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame({"schedule": t.line.name, "rate_scale": t.scales, "memory_gbps": t.gbps})
            for t in ties
        )

    key = "It ties on each line, and wins in the shade above and to the right"
    settings = ("rate_scale", "memory_gbps")
    return Chart("serving-tie", title, traces, layout, data, notes, 480, settings, subtitle=key)


def step_chart(title: str, steps: Mapping[str, Estimate], notes: Sequence[str]) -> Chart:
    totals_ns, rows = np.array([r.tpot_ns for r in steps.values()]), list(range(len(steps)))
    unit_ns, unit = time_unit(totals_ns.max())
    traces: list[Spec] = [
        {"type": "bar", "orientation": "h", "name": label, "width": 0.65, "y": rows}
        | {"x": np.divide(times_ns, unit_ns), "marker": {"color": color}}
        | marks.hover([f"{label}: {duration(ns)}" for ns in times_ns])
        for (part, label), color in zip(PARTS.items(), _PART_COLORS, strict=True)
        if any(times_ns := [r.terms[part] for r in steps.values()])
    ]
    words = {"text": [f" {duration(ns)}" for ns in totals_ns], "textposition": "middle right"}
    traces.append(
        marks.dots("", totals_ns / unit_ns, rows, {}, mode="text", hoverinfo="skip", **words)
    )
    labels = [marks.shortened(name, 36) for name in steps]
    layout = {
        "barmode": "stack",
        "xaxis": marks.linear_axis(
            f"Time per token ({unit})", range=[0, 1.14 * totals_ns.max() / unit_ns]
        ),
        "yaxis": marks.rows_axis(labels),
        "legend": {"traceorder": "normal"},
        "margin": {"l": marks.label_margin(labels)},
    }
    height = 230 + 34 * len(steps)
    return Chart("serving-step", title, traces, layout, lambda: _frame(steps), notes, height)
