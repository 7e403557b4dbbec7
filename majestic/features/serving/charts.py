"""Serving: the map of who wins, throughput against each user's speed, and the parts of a step."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from majestic.core.units import amount, counted, duration, sig, time_unit, typed
from majestic.features.serving.answer import Comparison, Deployment, frame_of, is_close, lead
from majestic.features.serving.settings import MEASURES
from majestic.kit.charts import marks
from majestic.kit.charts.chart import (
    COMPUTE,
    CURRENT,
    FITS,
    IDLE,
    MAJESTIC,
    RIVALS,
    TRANSFER,
    Chart,
    Spec,
    plain,
)
from majestic.kit.charts.curves import translucent
from majestic.kit.content import rivals
from majestic.serving import Capacity, Estimate, Node
from majestic.serving.token_time import PARTS

_PART_COLORS = (
    COMPUTE,
    "#6cc0ee",
    FITS,
    RIVALS[4],
    TRANSFER,
    RIVALS[5],
    IDLE,
    RIVALS[1],
    RIVALS[0],
)
# From the rival's clear win to the server's. All stay light enough for dark text.
_WINNER_SCALE = [
    [0, "#eba55b"],
    [0.49, "#fbe6cf"],
    [0.5, "#e4e6e9"],
    [0.51, "#d3e7f6"],
    [1, "#4699d4"],
]
_CLEAR_OCTAVES = 3
_FAR_TOO_SLOW = 8


def pause(seconds: float) -> str:
    return f"{sig(seconds / 60)} min" if seconds >= 120 else f"{typed(seconds)} s"


def winner_chart(c: Comparison, notes: Sequence[str]) -> Chart:
    s, found = c.s, c.winner_map
    server, rival = (getattr(r, s.measure) for r in found.values())
    prompts, pauses = found[c.server.name].prompt_tokens, found[c.server.name].pause_s
    unit = MEASURES[s.measure]
    ratio = lead(server, rival)
    side = np.where(is_close(ratio), 0, np.sign(server - rival))
    strength = np.nan_to_num(np.abs(np.log2(ratio)), nan=_CLEAR_OCTAVES)

    def text(side: float, ratio: float) -> str:
        if np.isnan(ratio):
            return ("neither", "▲ only", "▼ only")[int(side)]
        return f"{'▲' if side > 0 else '▼'} {float(f'{ratio**side:.2g}'):g}×" if side else "≈"

    def tip(prompt: int, pause_s: float, *scores: float) -> str:
        lines = (f"{plain(name)}: {sig(x)} {unit}" for name, x in zip(found, scores, strict=True))
        return "<br>".join([f"{prompt:,} tokens, pauses of {pause(pause_s)}", *lines])

    cells = marks.cells(
        side * strength,
        np.vectorize(text)(side, ratio).tolist(),
        np.vectorize(tip)(prompts, pauses, server, rival).tolist(),
        np.stack([prompts, pauses], axis=-1),
        **{"colorscale": _WINNER_SCALE, "showscale": False},
        **{"zmin": -_CLEAR_OCTAVES, "zmax": _CLEAR_OCTAVES},
    )
    row, column = np.argwhere((prompts == s.prompt_tokens) & (pauses == s.pause_s))[0].tolist()
    layout = {
        "xaxis": marks.category_axis("Prompt (tokens)", [_short(n) for n in prompts[0]]),
        "yaxis": marks.category_axis("Pause", [pause(x) for x in pauses[:, 0]]),
        "shapes": [marks.cell_outline(column, row)],
    }
    wins, losses = (int((side == sign).sum()) or "none" for sign in (1, -1))
    title = f"In {unit}, Majestic wins {wins} of these {side.size} loads and loses {losses}"
    alone = "; only: the other cannot serve" if np.isnan(ratio[side != 0]).any() else ""
    key = f"▲ Majestic ahead; ▼ {c.rival.name} ahead; ≈ too close to call{alone}. Yours is outlined"
    data, click = partial(frame_of, found), ("prompt_tokens", "pause_s")
    return Chart(
        "serving-map", title, [cells], layout, data, notes, 400, click, c.pinned_rival, subtitle=key
    )


def _short(tokens: int) -> str:
    return f"{tokens // 1024:,}k" if tokens % 1024 == 0 else f"{tokens:,}"


def throughput_chart(c: Comparison, title: str, notes: Sequence[str]) -> Chart:
    users, target_ns = c.s.concurrency, c.s.tpot_target_ms * 1e6
    curves = {each: _usable(each) for each in c.everyone if each.most_searched}
    traces, now, ends, xs, ys = [], [], [], [[1e9 / target_ns]], []
    for each, r in curves.items():
        color = rivals.color(each.machine.spec) if isinstance(each.machine, Node) else MAJESTIC[0]
        x, y = 1e9 / r.tpot_ns, r.tokens_per_s
        tips = [
            f"{plain(each.name)}, {counted(n, 'user')}<br>{duration(ns)} a token<br>"
            f"{sig(rate)} tokens/s in all"
            for n, ns, rate in zip(r.concurrency.tolist(), r.tpot_ns, y, strict=True)
        ]
        traces.append(marks.line(each.name, x, y, color, **marks.hover(tips)))
        xs.append(x)
        ys.append(y)
        now += [(x[i], y[i]) for i in np.flatnonzero(r.concurrency == users)]
        ends += [(x[i], y[i]) for i in np.flatnonzero(r.concurrency == r.max_concurrency)]
        if each is c.rival:
            edge = 1e9 / np.r_[r.low_ns, r.high_ns[::-1]]
            totals = edge * np.r_[y / x, (y / x)[::-1]]
            traces.insert(0, marks.shade("", edge, totals, translucent(color, 0.15)))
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
    key = "Users grow up each line. The shade is the rival's band: nine in ten measured runs"
    data = partial(frame_of, {each.name: r for each, r in curves.items()})
    return Chart("serving-users", title, traces, layout, data, notes, 460, subtitle=key)


def _usable(each: Deployment) -> Estimate:
    """Its curve, less the users beyond the scenario's at which it is far too slow."""
    r, s = each.curve, each.s
    is_kept = (r.tpot_ns <= _FAR_TOO_SLOW * s.tpot_target_ms * 1e6) | (
        r.concurrency <= s.concurrency
    )
    return r if is_kept.all() else each.at(r.concurrency[is_kept])


def step_chart(title: str, steps: Mapping[str, Capacity], notes: Sequence[str]) -> Chart:
    totals_ns, rows = np.array([r.tpot_ns for r in steps.values()]), list(range(len(steps)))
    unit_ns, unit = time_unit(totals_ns.max())
    traces: list[Spec] = [
        marks.bars(label, np.divide(times_ns, unit_ns), rows, color, width=0.65)
        | marks.hover([f"{label}: {duration(ns)}" for ns in times_ns])
        for (part, label), color in zip(PARTS.items(), _PART_COLORS, strict=True)
        if any(times_ns := [r.terms[part] for r in steps.values()])
    ]
    ends = totals_ns / unit_ns
    traces.append(marks.words(ends, rows, [f" {duration(ns)}" for ns in totals_ns]))
    layout = {
        "barmode": "stack",
        "xaxis": marks.linear_axis(f"Time per token ({unit})", range=[0, 1.14 * ends.max()]),
        "legend": {"traceorder": "normal"},
        **marks.rows([marks.shortened(name, 36) for name in steps]),
    }
    height, data = 250 + 34 * len(steps), partial(frame_of, steps)
    key = "In this time each machine makes one token for every conversation that it is decoding"
    return Chart("serving-step", title, traces, layout, data, notes, height, subtitle=key)
