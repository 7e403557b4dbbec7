"""What the Hardware screen says of the figures and assumptions that matter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from majestic.core.units import capitalised, duration, typed
from majestic.features.hardware.flips import Flip, flips
from majestic.features.hardware.sensitivity import Sensitivity, Variation, sensitivity
from majestic.kit.analysis.subject import Subject
from majestic.kit.charts import marks
from majestic.kit.charts.chart import CURRENT, MAJESTIC, Chart, Spec
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS
from majestic.server.equations import BOTTLENECKS

_MOST_ROWS = 16
_HALVED, _DOUBLED, _OTHER = "Halved", "Doubled", "Other assumption"
_SHIFTS = {_HALVED: -0.17, _DOUBLED: 0.17, _OTHER: 0.0}
"""Halving and doubling may move the time the same way, so each takes half of its row."""


class _Bar(NamedTuple):
    row: int
    how: str
    variation: Variation
    words_left: bool

    def words_at_ns(self, now_ns: float) -> float:
        """The end of the bar beside which its words stand."""
        ends_ns = self.variation.total_ns, now_ns
        return min(ends_ns) if self.words_left else max(ends_ns)


def headline(name: str, subject: Subject) -> str:
    now, found = subject.now, sensitivity(subject)
    time = wording.time_of(subject, now.total_ns)
    if fault := wording.fault(now):
        return f"{name} {fault}, so it cannot run. It would take {time}."
    takes = f"{name} takes {time}"
    if found.assumptions:
        unknown = max(found.assumptions, key=found.swing)
        takes += f", but {wording.time_of(subject, unknown.total_ns)} with {unknown.label}"
    able = [doubled for _, doubled in found.figures if doubled.runs]
    # The clock and the COREs do just what the rate does, which is the one that is our guess.
    doubled = min(
        able, key=lambda variation: (variation.total_ns, "rate_scale" not in variation.changes)
    )
    gain = now.total_ns / doubled.total_ns
    if gain <= 1.005:
        return f"{takes}; no one figure, doubled, makes it faster."
    figure = "the MACs/cycle" if "rate_scale" in doubled.changes else f"“{doubled.label}”"
    how_much = " on the counted work" if now.is_lower_bound else f", {wording.ratio(gain)}"
    return f"{takes}; doubling {figure} pays most{how_much}."


def tornado_chart(found: Sensitivity, footnote: Sequence[str]) -> Chart:
    now_ns = float(found.now.total_ns)
    # A figure's row has two variations, halved and doubled. Any other has one.
    rows: list[Sequence[Variation]] = list(found.figures)
    rows += [[variation] for variation in (*found.assumptions, *found.extremes)]
    drawn = _widest(found, rows)
    # A figure's label is written as it should stand, and may begin with majestic_tile.
    labels = [row[0].label if row in found.figures else capitalised(row[0].label) for row in drawn]
    bars = [bar for number, row in enumerate(drawn) for bar in _bars(number, row, now_ns)]

    traces: list[Spec] = []
    for how, color in zip(_SHIFTS, MAJESTIC, strict=False):
        if own := [bar for bar in bars if bar.how == how]:
            traces += _traces(found, own, color)
    low, high = marks.extent([bar.variation.total_ns for bar in bars], now_ns)
    # Each end keeps room for the longest words, in the narrowest plot: about 44 letters wide.
    room = min(max(len(_words(found, bar.variation)) for bar in bars) / 44, 0.38)
    pad = max(1.3, (high / low) ** (room / (1 - 2 * room)))
    layout = {
        "xaxis": marks.time_axis("Total time", low, high, pad=pad),
        "shapes": [marks.vertical(now_ns, f"now {duration(now_ns)}", CURRENT)],
        **marks.rows(labels, {"range": [len(labels) - 0.4, -1.6]}),
    }
    most = max(bars, key=lambda bar: (bar.variation.runs, found.swing(bar.variation)))
    change = labels[most.row]
    if most.how != _OTHER:
        change += f", {most.how.lower()},"
    title = f"{change} matters most: {duration(now_ns)} becomes {duration(most.variation.total_ns)}"
    left_out = [pair[0].label for pair in found.figures if pair not in drawn]
    key = f"Less or no effect: {', '.join(left_out)}" if left_out else ""

    def data() -> pd.DataFrame:
        return pd.DataFrame(
            {
                "name": name,
                "value": value,
                "total_ns": x.total_ns,
                "bottleneck": x.bottleneck,
                "fits": x.runs,
            }
            for row in rows
            for x in row
            for name, value in x.changes.items()
        )

    return Chart("tornado", title, traces, layout, data, footnote, height=520, subtitle=key)


def _widest(found: Sensitivity, rows: list[Sequence[Variation]]) -> list[Sequence[Variation]]:
    """Those that move the time most, in their own order."""
    moving = [row for row in rows if any(_words(found, variation) for variation in row)]
    widest = sorted(moving, key=lambda row: -max(map(found.swing, row)))[:_MOST_ROWS]
    return [row for row in moving if row in widest]


def _bars(row: int, variations: Sequence[Variation], now_ns: float) -> list[_Bar]:
    if len(variations) == 1:
        return [_Bar(row, _OTHER, variations[0], words_left=variations[0].total_ns < now_ns)]
    # The faster of the two is written on the left, so that their words never meet.
    halved, doubled = variations
    is_doubled_faster = doubled.total_ns <= halved.total_ns
    return [
        _Bar(row, _HALVED, halved, words_left=not is_doubled_faster),
        _Bar(row, _DOUBLED, doubled, words_left=is_doubled_faster),
    ]


def _traces(found: Sensitivity, bars: Sequence[_Bar], color: str) -> list[Spec]:
    """The bars of one kind, and their words."""
    how, now_ns = bars[0].how, float(found.now.total_ns)
    x = [ns for bar in bars for ns in (now_ns, bar.variation.total_ns, None)]
    y = [bar.row + _SHIFTS[how] for bar in bars for _ in range(3)]
    thick = {"line": {"color": color, "width": 13 if how == _OTHER else 8}, "hoverinfo": "skip"}
    words = marks.words(
        [bar.words_at_ns(now_ns) for bar in bars],
        [bar.row for bar in bars],
        [_words(found, bar.variation) for bar in bars],
        ["middle left" if bar.words_left else "middle right" for bar in bars],
    )
    tips = marks.hover([f"Longest part: {bar.variation.bottleneck}" for bar in bars])
    return [marks.line(how, x, y, color) | thick, words | tips | {"textfont": {"size": 12}}]


def _words(found: Sensitivity, variation: Variation) -> str:
    """Empty if the variation changes nothing."""
    words = []
    if not math.isclose(variation.total_ns, found.now.total_ns, rel_tol=1e-5):
        words.append(duration(variation.total_ns))
    if variation.runs != found.now.runs:
        words.append("fits" if variation.runs else "✗ overflows")
    return f" {', '.join(words)} " if words else ""


def flip_sentence(subject: Subject) -> str:
    today, found = subject.now.bottleneck, flips(subject)
    longest = f"The longest part of the time is {BOTTLENECKS[today]}."
    if found is None:
        return f"{longest} Finding where that flips would weigh too many tilings."
    ways = [f"to {BOTTLENECKS[flip.bottleneck]} at {_figure(flip)}" for flip in found]
    for assumption in sensitivity(subject).assumptions:
        if assumption.bottleneck != today:
            ways.append(f"to {BOTTLENECKS[assumption.bottleneck]} with {assumption.label}")
            break
    if not ways:
        return f"{longest} No one figure changes that, anywhere within its limits."
    return f"{longest} Changing one thing at a time, it flips {'; '.join(ways)}."


def _figure(flip: Flip) -> str:
    setting = SETTINGS[flip.name]
    unit = "×" if flip.name == "rate_scale" else f" {setting.unit}"
    return f"{setting.label} = {typed(flip.value)}{unit}".strip()
