"""One GEMM at a glance: its schedules against its floor, and the machine that it runs on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import counted, duration, sig, size, time_unit
from majestic.features.single.answer import BEST, Bar, ScheduleSettings
from majestic.kit.analysis.diagnosis import Diagnosis
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, COMPUTE, CURRENT, FAINT, Chart, Spec
from majestic.server import Estimate
from majestic.server.parts import PARTS

_HEIGHT_PX = 440
_BAR_WIDTH = 0.44
_NAME_OFFSET = 0.4
"""A bar's name stands this far above its middle, in rows, which leaves the bars the whole width."""
_MOST_LABELLED_MINDS = 4


def time_chart(found: Diagnosis, bars: Sequence[Bar], footnote: Sequence[str]) -> Chart:
    totals_ns = [found.floor_ns, *(bar.total_ns for bar in bars)]
    unit_ns, unit = time_unit(max(totals_ns))
    rows, exposed = np.arange(len(totals_ns)), [bar.exposed_ns for bar in bars]
    floor = found.floor_ns / unit_ns
    traces = [
        marks.bars("", [floor], [0], BOTTLENECK[found.floor], width=_BAR_WIDTH)
        | marks.hover([f"No schedule beats {duration(found.floor_ns)}"])
    ]
    for name in _stacking_order(found.floor):
        parts_ns, label = [each[name] for each in exposed], PARTS[name].label
        if not any(parts_ns):
            continue
        tips = [
            f"{label}: {duration(ns)} of {duration(bar.total_ns)}<br>{bar.tiling}"
            for ns, bar in zip(parts_ns, bars, strict=True)
        ]
        # A part that is the whole bar has its figure at the bar's end already.
        texts = [
            duration(ns) if 0 < ns < 0.999 * bar.total_ns else ""
            for ns, bar in zip(parts_ns, bars, strict=True)
        ]
        lengths = np.divide(parts_ns, unit_ns)
        traces.append(
            marks.bars(label, lengths, rows[1:], BOTTLENECK[name], width=_BAR_WIDTH)
            | marks.inside(texts)
            | marks.clickable(tips, [list(bar.choices) for bar in bars])
        )
    names = [f"Floor, set by {found.floor}", *map(_name, bars)]
    traces.append(marks.words(np.zeros(len(rows)), rows - _NAME_OFFSET, names))
    ends = [f" {duration(ns)}" for ns in totals_ns]
    traces.append(marks.words(np.divide(totals_ns, unit_ns), rows, ends))
    under_floor = {"type": "rect", "x0": 0, "x1": floor, "yref": "paper", "y0": 0, "y1": 1}
    under_floor |= {"fillcolor": "rgba(143,152,163,0.16)", "line": {"width": 0}, "layer": "below"}
    end = 1.01 * max(totals_ns) / unit_ns
    layout = {
        "barmode": "stack",
        "uniformtext": {"mode": "hide", "minsize": 11},
        "xaxis": marks.linear_axis(f"Time ({unit})", range=[0, end], showgrid=False),
        "yaxis": {"visible": False, "range": [len(rows) - 0.6, -0.7]},
        "legend": {"traceorder": "normal"},
        "shapes": [under_floor],
        "margin": {"l": 14, "r": 70},
    }

    def data() -> pd.DataFrame:
        records = [{"schedule": "floor", "total_ns": found.floor_ns}]
        for bar, parts_ns in zip(bars, exposed, strict=True):
            record = {"schedule": " = ".join(bar.names), "total_ns": bar.total_ns}
            record |= {"tiling": str(bar.tiling), "fault": bar.fault}
            records.append(record | {PARTS[name].attribute: ns for name, ns in parts_ns.items()})
        return pd.DataFrame(records)

    return Chart(
        name="time",
        title=_time_title(found, bars),
        traces=traces,
        layout=layout,
        data=data,
        footnote=footnote,
        height=_HEIGHT_PX,
        click=ScheduleSettings._fields,
        subtitle="The vendor's schedule does not split K among MINDs",
    )


def _stacking_order(floor: str) -> list[str]:
    """The parts that make up the floor come first, so that the gap is what lies past them."""
    first = ["memory", "transfer"] if floor == "memory" else ["compute"]
    return [*first, *(name for name in PARTS if name not in first)]


def _name(bar: Bar) -> str:
    name = " = ".join(bar.names).capitalize()
    if bar.fault:
        name += f" ✗ overflows {bar.fault}"
    return f"<b>{name} (this scenario)</b>" if bar.is_current else name


def _time_title(found: Diagnosis, bars: Sequence[Bar]) -> str:
    floor = f"the {found.floor} floor"
    best = next((bar for bar in bars if BEST in bar.names and not bar.fault), None)
    if best is None:
        return f"It cannot run, and {floor} is {duration(found.floor_ns)}"
    title = f"The best tiling takes {sig(best.total_ns / found.floor_ns)}× {floor}"
    if found.gap and found.total_ns > 1.005 * best.total_ns:
        return f"{title}; this one, {sig(found.gap)}×"
    return title


def machine_chart(result: Estimate, footnote: Sequence[str]) -> Chart:
    """The server, one AIU and one HEX, each an enlargement of the first box of the one above."""
    h, busy = result.hardware, result.busy_minds
    aius = _boxes(busy, h.minds_per_aiu, columns=h.aius_per_server, rows=1, top=1, height=0.9)
    hexes = _boxes(
        busy, h.minds_per_hex, columns=h.hexes_per_tile, rows=h.tiles_per_aiu, top=3.6, height=2.4
    )
    minds = _boxes(busy, 1, columns=h.minds_per_hex, rows=1, top=7.7, height=1.6)
    if h.minds_per_hex <= _MOST_LABELLED_MINDS:
        minds[1] |= marks.inside([_task(result) if x else "" for x in minds[1]["x"]])
    aius[0] |= {"name": "Idle"}
    aius[1] |= {"name": "At work in the first pass"}
    captions = {
        0.45: f"The server has {counted(h.aius_per_server, 'AIU')}, its chips",
        3.05: f"An AIU has {counted(h.hexes_per_aiu, 'HEX', 'HEXes')}",
        7.15: f"A HEX has {counted(h.minds_per_hex, 'MIND')} and {size(h.sram_bytes)} of SRAM",
        9.85: "A MIND computes one tile of the result at a time",
    }
    words = marks.words([0] * len(captions), list(captions), list(captions.values()))
    layout = {
        "barmode": "overlay",
        "uniformtext": {"mode": "hide", "minsize": 9},
        "xaxis": {"visible": False, "range": [-0.01, 1.01]},
        "yaxis": {"visible": False, "range": [10.4, 0]},
        "legend": {"traceorder": "normal"},
        "shapes": [_outline(aius[0]), _outline(hexes[0])],
        "margin": {"l": 14, "r": 14, "b": 10},
    }
    title = f"Its {counted(result.tiles, 'tile')} keep {busy:,} of {result.slots:,} MINDs busy"
    if result.tiles == 1:
        title = title.replace("keep", "keeps")
    if result.passes > 1:
        title += f", in {counted(result.passes, 'pass', 'passes')}"
    return Chart(
        name="machine",
        title=title,
        traces=[*aius, *hexes, *minds, words],
        layout=layout,
        data=lambda: result.to_frame(["tiles", "slices", "busy_minds", "slots", "passes"]),
        footnote=footnote,
        height=_HEIGHT_PX,
        subtitle="Each outlined box is enlarged below it",
    )


def _task(result: Estimate) -> str:
    tile = f"{result.tile_m}×{result.tile_n} tile"
    return tile if result.slices == 1 else f"{tile},<br>1/{result.slices:,} of K"


def _boxes(
    busy_minds: int, minds_per_box: int, *, columns: int, rows: int, top: float, height: float
) -> list[Spec]:
    """A grid of boxes across the chart, and over each the share of its MINDs that are at work."""
    position = np.arange(columns * rows)
    row, column = np.divmod(position, columns)
    length = (1 - min(0.012 * columns, 0.14)) / columns
    left = (column * (1 - length) / max(columns - 1, 1)).round(4)
    middle = (top + (row + 0.5) * height / rows).round(4)
    busy_share = np.clip(busy_minds / minds_per_box - position, 0, 1)

    def layer(share: Values, color: str) -> Spec:
        width = height / rows * (0.8 if rows > 1 else 1)
        lengths = (share * length).round(4)
        return marks.bars("", lengths, middle, color, base=left, width=width, hoverinfo="skip")

    return [layer(np.ones(len(position)), FAINT), layer(busy_share, COMPUTE)]


def _outline(boxes: Spec) -> Spec:
    """Around the first box."""
    half = boxes["width"] / 2
    return {
        "type": "rect",
        "x0": 0,
        "x1": boxes["x"][0],
        "y0": boxes["y"][0] - half,
        "y1": boxes["y"][0] + half,
        "line": {"color": CURRENT, "width": 2.5},
    }
