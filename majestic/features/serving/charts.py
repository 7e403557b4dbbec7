"""Serving's charts: against speed, over loads, against memory, and the parts of a token's time."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from majestic.core.checks import Floats
from majestic.core.units import GIB, capitalised, duration, percent, sig, size, time_unit, typed
from majestic.features.serving.answer import ENOUGH_SHARE, Contest, frame_of
from majestic.features.serving.machines import targets_ms
from majestic.kit.charts import marks
from majestic.kit.charts.chart import (
    COMPUTE,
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
from majestic.server.assumptions import listed
from majestic.serving import Capacity
from majestic.serving.token_time import PARTS

_PART_COLORS = {
    "weights": COMPUTE,
    "experts": "#6cc0ee",
    "attention": FITS,
    "routing": RIVALS[4],
    "all_reduce": TRANSFER,
    "exchange": RIVALS[5],
    "overhead": IDLE,
    "drafting": MAJESTIC[3],
    "prefills": RIVALS[0],
}
_OTHER_PART_COLOR = RIVALS[11]
# From the rival's clear win to the server's. All stay light enough for dark text.
_WINNER_SCALE = [
    [0, "#eba55b"],
    [0.49, "#fbe6cf"],
    [0.5, "#e4e6e9"],
    [0.51, "#d3e7f6"],
    [1, "#4699d4"],
]
_CLEAR_OCTAVES = 3
_SPEED = "Tokens/s a user"


def speed_chart(contest: Contest, footnote: Sequence[str]) -> Chart:
    """Without both powers, the rival's line is that of its whole node or rack, in tokens/s."""
    s, server, rival = contest.s, contest.server, contest.rival
    speeds = 1000 / targets_ms(s)
    drawn = [server, rival, contest.mixed] if contest.knows_power else [server, rival]
    unit = "tokens/s per kW" if contest.knows_power else "tokens/s"

    def heights(curve: Capacity) -> Floats:
        return np.asarray(curve.tokens_per_s_per_kw if contest.knows_power else curve.tokens_per_s)

    # Each line ends at the last speed that its machine reaches.
    lines = {each.name: heights(each.curve) for each in drawn}
    color = rivals.color(contest.node.spec)
    styles = ((MAJESTIC[0], "solid"), (color, "solid"), (MAJESTIC[3], "dash"))
    traces = []
    for (name, ys), (line_color, dash) in zip(lines.items(), styles, strict=False):
        served = ys > 0
        tips = [
            f"{plain(name)}<br>{sig(y)} {unit} at {sig(speed)} tokens/s a user"
            for speed, y in zip(speeds[served], ys[served], strict=True)
        ]
        line = marks.line(name, speeds[served], ys[served], line_color, dash)
        traces.append(line | marks.hover(tips))

    fast, slow = (heights(end.curve) for end in contest.band_ends.values())
    in_band = fast > 0
    outline_x = np.r_[speeds[in_band], speeds[in_band][::-1]]
    outline_y = np.r_[fast[in_band], slow[in_band][::-1]]
    traces.insert(0, marks.shade("The GPUs' band", outline_x, outline_y, translucent(color, 0.18)))

    servers, rivals_own = lines[server.name], lines[rival.name]
    if contest.knows_power and (crossings := _crossings(speeds, servers, rivals_own)):
        xs, ys_crossed = zip(*crossings, strict=True)
        tips = [f"They cross at about {x:.0f} tokens/s a user" for x in xs]
        traces.append(marks.dots("Crossing", xs, ys_crossed, marks.STAR) | marks.hover(tips))

    target = 1000 / s.tpot_target_ms
    reached = np.any([fast, *lines.values()], axis=0)
    xaxis = marks.log_axis(_SPEED, speeds[0], speeds[reached], target, pad=1.06)
    is_left = marks.past_middle(target, xaxis)
    layout = {
        "xaxis": xaxis,
        "yaxis": _rate_axis(capitalised(unit), fast, *lines.values()),
        "shapes": [marks.vertical(target, f"target {sig(target)}", left=is_left, low=True)],
        "legend": {"traceorder": "normal"},
    }
    return Chart(
        "serving-speed",
        _speed_title(contest, speeds),
        traces,
        layout,
        data=lambda: frame_of(contest.curves),
        footnote=footnote,
        height=420,
        subtitle=_at_its_best(contest),
    )


def _rate_axis(title: str, *rates: Floats) -> Spec:
    """A slider's frames can be drawn only on an axis that states its range."""
    _, highest = marks.extent(*rates)
    return marks.linear_axis(title, range=[0, 1.08 * highest], tickformat=",~r")


def _at_its_best(contest: Contest) -> str:
    granted = []
    if any(each.curve.draft_tokens.any() for each in contest.pair):
        granted.append("speculation, which takes a draft head")
    if np.any(contest.rival.curve.host_share + contest.rival.curve.storage_share > 0):
        granted.append("the GPUs' offloading turned on")
    return f"Each at its best, with {', and '.join(granted)}" if granted else "Each at its best"


def _crossings(speeds: Floats, servers: Floats, rivals_own: Floats) -> list[tuple[float, float]]:
    """Where the two lines cross as drawn, on a log axis of speed."""
    gaps, both_serve = servers - rivals_own, (servers > 0) & (rivals_own > 0)
    changes_sign = (gaps[:-1] >= 0) != (gaps[1:] >= 0)
    found = []
    for at in np.flatnonzero(changes_sign & both_serve[:-1] & both_serve[1:]):
        share = gaps[at] / (gaps[at] - gaps[at + 1])
        speed = speeds[at] * (speeds[at + 1] / speeds[at]) ** share
        found.append((speed, servers[at] + share * (servers[at + 1] - servers[at])))
    return found


def _speed_title(contest: Contest, speeds: Floats) -> str:
    replaced = contest.gpus_for(contest.server.curve, contest.rival.curve)
    if not np.any(contest.server.curve.tokens_per_s):
        return "Majestic reaches none of these speeds"
    if not np.any(contest.rival.curve.tokens_per_s):
        return "The GPUs reach none of these speeds"
    if not contest.knows_power:
        least, most = marks.extent(replaced[np.isfinite(replaced) & (replaced > 0)])
        return f"By the speed asked, one server does the work of {sig(least)} to {sig(most)} GPUs"
    leads = contest.lead_at(replaced)
    is_ahead = leads >= 1
    if not is_ahead.any():
        return "Per kW, the GPUs are ahead at all of these speeds"
    if not np.any(leads < 1):
        return "Per kW, Majestic is ahead at all of these speeds"
    spans = []
    for ahead, run in groupby(zip(is_ahead, speeds, strict=True), key=lambda pair: pair[0]):
        first, *rest = (sig(speed) for _, speed in run)
        if ahead:
            spans.append(f"{first} to {rest[-1]}" if rest else first)
    return f"Per kW, Majestic is ahead only at {listed(spans, 'and')} tokens/s a user"


def winner_chart(contest: Contest, footnote: Sequence[str]) -> Chart:
    found = contest.winner_map
    server, rival = found.values()
    prompts, map_targets_ms = server.prompt_tokens, server.tpot_target_ms
    replaced = contest.gpus_for(server, rival)
    leads = contest.lead_at(replaced)
    with np.errstate(divide="ignore"):
        octaves = np.clip(np.nan_to_num(np.log2(leads)), -_CLEAR_OCTAVES, _CLEAR_OCTAVES)

    def text(gpus: float, lead: float) -> str:
        if np.isnan(gpus):
            return "neither"
        if gpus == 0 or np.isinf(gpus):
            return "▲ only" if gpus else "▼ only"
        if np.isnan(lead):
            return sig(gpus)
        return f"▲ {_two_figures(lead)}×" if lead >= 1 else f"▼ {_two_figures(1 / lead)}×"

    def tip(prompt: int, target_ms: float, *tokens_per_s: float) -> str:
        rates = zip(found, tokens_per_s, strict=True)
        lines = (f"{plain(name)}: {sig(rate)} tokens/s" for name, rate in rates)
        return "<br>".join([f"{prompt:,} tokens, {sig(1000 / target_ms)} tokens/s a user", *lines])

    cells = marks.cells(
        octaves,
        np.vectorize(text)(replaced, leads).tolist(),
        np.vectorize(tip)(
            prompts, map_targets_ms, server.tokens_per_s, rival.tokens_per_s
        ).tolist(),
        np.stack([prompts, map_targets_ms], axis=-1),
        colorscale=_WINNER_SCALE,
        showscale=False,
        zmin=-_CLEAR_OCTAVES,
        zmax=_CLEAR_OCTAVES,
    )
    is_own = (prompts == contest.load.prompt_tokens) & (map_targets_ms == contest.s.tpot_target_ms)
    row, column = np.argwhere(is_own)[0].tolist()
    layout = {
        "xaxis": marks.category_axis("Prompt (tokens)", [_short(n) for n in prompts[0]]),
        "yaxis": marks.category_axis(_SPEED, [sig(1000 / ms) for ms in map_targets_ms[:, 0]]),
        "shapes": [marks.cell_outline(column, row)],
    }
    has_lone_cells = np.any((replaced == 0) | np.isinf(replaced))
    title = "The GPUs that one server replaces, by load"
    key = "▲ only Majestic can serve; ▼ only the GPUs can" if has_lone_cells else ""
    if contest.knows_power:
        wins = int(np.sum(leads >= 1)) or "none"
        title = f"Per kW, Majestic wins {wins} of these {leads.size} loads"
        key = "▲ Majestic ahead; ▼ the GPUs ahead"
        if has_lone_cells:
            key += "; only: the other cannot serve"
    return Chart(
        "serving-map",
        title,
        [cells],
        layout,
        data=partial(frame_of, found),
        footnote=footnote,
        height=420,
        click=("prompt_tokens", "tpot_target_ms"),
        on_click={"output_tokens": contest.load.output_tokens, **contest.same_rival},
        subtitle=key,
    )


def _two_figures(value: float) -> str:
    return typed(float(f"{value:.2g}"))


def _short(tokens: int) -> str:
    if tokens < 10_000 and tokens % 1024:
        return f"{tokens:,}"
    return f"{round(tokens / 1024):,}k"


def memory_chart(contest: Contest, footnote: Sequence[str]) -> Chart:
    curve, now = contest.memory_curve, contest.server.now
    sizes_bytes = curve.sizes_gib * GIB
    tips = [
        f"{size(size_bytes)}: {sig(rate)} tokens/s"
        for size_bytes, rate in zip(sizes_bytes, curve.tokens_per_s, strict=True)
    ]
    enough_rate = curve.tokens_per_s[curve.sizes_gib == curve.enough_gib].item()
    traces = [
        marks.line("Majestic", sizes_bytes, curve.tokens_per_s, MAJESTIC[0]) | marks.hover(tips),
        marks.answer(curve.enough_gib * GIB, enough_rate, "Enough", hoverinfo="name"),
    ]
    shown_bytes = list(sizes_bytes)
    if np.isfinite(own_bytes := contest.majestic.memory_gib * GIB):
        traces.append(marks.current(own_bytes, now.tokens_per_s, hoverinfo="name"))
        shown_bytes.append(own_bytes)
    xaxis = marks.binary_axis("Majestic's memory", shown_bytes, label=size, pad=1.3)
    # Sizes have long labels, and the chart has half of the page.
    xaxis |= {name: xaxis[name][::2] for name in ("tickvals", "ticktext")}
    enough = f"{typed(curve.enough_gib)} GiB"
    if curve.enough_gib >= 1024:
        enough += f" ({size(curve.enough_gib * GIB)})"
    return Chart(
        "serving-memory",
        f"{enough} of memory gives {percent(ENOUGH_SHARE)} of its best",
        traces,
        layout={
            "xaxis": xaxis,
            "yaxis": _rate_axis("Tokens/s", curve.tokens_per_s, now.tokens_per_s),
        },
        data=lambda: pd.DataFrame(
            {"memory_gib": curve.sizes_gib, "tokens_per_s": curve.tokens_per_s}
        ),
        footnote=footnote,
        height=420,
        subtitle="With less, caches are evicted sooner, or fewer users decode at a time",
    )


def token_chart(results: Mapping[str, Capacity], footnote: Sequence[str]) -> Chart:
    totals_ns = np.array([result.tpot_ns for result in results.values()])
    rows = list(range(len(results)))
    unit_ns, unit = time_unit(totals_ns.max())
    traces: list[Spec] = []
    for part, label in PARTS.items():
        color = _PART_COLORS.get(part, _OTHER_PART_COLOR)
        times_ns = [result.terms[part] for result in results.values()]
        if any(times_ns):
            bars = marks.bars(label, np.divide(times_ns, unit_ns), rows, color, width=0.65)
            traces.append(bars | marks.hover([f"{label}: {duration(ns)}" for ns in times_ns]))
    ends = totals_ns / unit_ns
    traces.append(marks.words(ends, rows, [f" {duration(ns)}" for ns in totals_ns]))
    layout = {
        "barmode": "stack",
        "xaxis": marks.linear_axis(f"Time per token ({unit})", range=[0, 1.14 * ends.max()]),
        "legend": {"traceorder": "normal"},
        **marks.rows([marks.shortened(name, 36) for name in results]),
    }
    return Chart(
        "serving-token",
        _token_title(results),
        traces,
        layout,
        data=partial(frame_of, results),
        footnote=footnote,
        height=220 + 34 * len(results),
        subtitle="In this time a machine makes one token for each conversation that it is decoding",
    )


def _token_title(results: Mapping[str, Capacity]) -> str:
    shares_by_part: dict[str, list[str]] = {}
    for name, result in results.items():
        part = max(result.terms, key=result.terms.__getitem__)
        share = percent(result.terms[part] / result.tpot_ns)
        shares_by_part.setdefault(PARTS[part].lower(), []).append(f"{share} on {name}")
    parts = [f"{part} ({', '.join(shares)})" for part, shares in shares_by_part.items()]
    return f"The largest part is {' and '.join(parts)}"
