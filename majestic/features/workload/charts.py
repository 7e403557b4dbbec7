"""Where a workload's time goes, and whether it fits in memory."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.units import duration, percent, size, time_unit
from majestic.kit.charts import marks
from majestic.kit.charts.chart import BOTTLENECK, IDLE, MAJESTIC, RIVALS, Chart, Spec, plain
from majestic.server.equations import TERMS
from majestic.server.parts import PARTS

_MOST_BARS = 12


def _exposed(bill: pd.DataFrame) -> Values:
    """A row for each part, less what overlap hides, so that a column adds up to its GEMM's time."""
    terms = np.array([bill[term.attribute].to_numpy(float) for term in TERMS.values()])
    overlaps = np.array([term.overlaps for term in TERMS.values()])[:, None]
    is_longest = np.arange(len(terms))[:, None] == np.where(overlaps, terms, -1).argmax(axis=0)
    all_add = np.isclose(terms.sum(axis=0), bill.total_ns.to_numpy())
    is_hidden = dict(zip(TERMS, overlaps & ~is_longest & ~all_add, strict=True))
    return np.array([np.where(is_hidden[p.term], 0, bill[p.attribute]) for p in PARTS.values()])


def _tips(names: Iterable[str], times_ns: Iterable[float]) -> Spec:
    pairs = zip(names, times_ns, strict=True)
    return marks.hover([f"{plain(name)}: {duration(ns)}" for name, ns in pairs])


def time_chart(bill: pd.DataFrame, footnote: Sequence[str], *, is_whole: bool) -> Chart:
    total_ns = bill.total_ns.sum()
    longest_first = np.argsort(-bill.total_ns.to_numpy(), kind="stable")
    names = bill["name"].to_numpy()[longest_first[:_MOST_BARS]].tolist()
    if len(bill) > _MOST_BARS:
        names.append(f"{len(bill) - _MOST_BARS:,} more")
    rows = list(range(len(names)))
    # `reduceat` gives each of the longest its own bar, and gathers all the rest in the last.
    part_ns = np.add.reduceat(_exposed(bill)[:, longest_first], rows, axis=1)
    fits = np.logical_and.reduceat(bill.fits.to_numpy()[longest_first], rows)
    terms = dict(zip(PARTS, part_ns, strict=True))
    times_ns = part_ns.sum(axis=0)
    unit_ns, unit = time_unit(times_ns.max())
    traces: list[Spec] = [
        marks.bars(part.label, terms[key] / unit_ns, rows, BOTTLENECK[key], width=0.7)
        | _tips(names, terms[key])
        for key, part in PARTS.items()
        if terms[key].any()
    ]
    texts = [
        f" {duration(ns)}, {percent(ns / total_ns)}{'' if ok else ', ✗ overflows'}"
        for ns, ok in zip(times_ns, fits, strict=True)
    ]
    traces.append(marks.words(times_ns / unit_ns, rows, texts))
    labels = [marks.shortened(name) for name in names]
    end = 1.01 * times_ns.max() / unit_ns
    layout = {
        "barmode": "stack",
        "xaxis": marks.linear_axis(f"Time, all repeats ({unit})", range=[0, end]),
        "legend": {"traceorder": "normal"},
        **marks.rows(labels, r=marks.label_margin(texts)),
    }
    title = f"“{labels[0]}” takes {percent(times_ns[0] / total_ns)} of the {duration(total_ns)}"
    title += " of GEMM time" if is_whole else " that could be counted"
    height = max(280, 190 + 22 * len(labels))
    return Chart(
        "workload-time", title, traces, layout, data=lambda: bill, footnote=footnote, height=height
    )


def measured_chart(title: str, bill: pd.DataFrame, rival: str, footnote: Sequence[str]) -> Chart:
    """The longest of rows that all have a `measured_ns`."""
    top = bill.nlargest(_MOST_BARS, "measured_ns")
    labels, rows = [marks.shortened(name, 36) for name in top["name"]], np.arange(len(top))
    unit_ns, unit = time_unit(max(top.measured_ns.max(), top.total_ns.max()))
    series = {
        "One AIU, modelled": (top.total_ns, MAJESTIC[0]),
        rival: (top.measured_ns, RIVALS[0]),
    }
    traces: list[Spec] = [
        marks.bars(name, times_ns.to_numpy() / unit_ns, rows, color)
        | marks.outside([*map(duration, times_ns)])
        | _tips(top["name"], times_ns)
        for name, (times_ns, color) in series.items()
    ]
    which = "" if len(top) == len(bill) else f" of the {len(top)} longest"
    xaxis = marks.linear_axis(f"Time{which}, all repeats ({unit})")
    layout = {"barmode": "group", "xaxis": xaxis, **marks.rows(labels, r=70)}
    height = 220 + 36 * len(top)
    return Chart(
        "workload-measured",
        title,
        traces,
        layout,
        data=lambda: bill,
        footnote=footnote,
        height=height,
    )


def memory_chart(
    needs: Mapping[str, float], capacities: Mapping[str, float], footnote: Sequence[str]
) -> Chart:
    """Both in bytes, by label. The first of `needs` must be resident; of `capacities`, on chip."""
    room = next(iter(capacities.values()))
    # A logarithmic axis has no place for nothing.
    needs = {label: float(held) for label, held in needs.items() if held}
    capacities = {label: float(held) for label, held in capacities.items() if held}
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
    xaxis = marks.binary_axis("Bytes", every, label=size, pad=pad)
    layout = {"xaxis": xaxis, **marks.rows(labels, {"showgrid": True}, r=120)}
    frame = pd.DataFrame({"what": [*needs, *capacities], "bytes": every})
    side = "within" if room >= resident else "past"
    title = f"It holds {size(resident)}, {side} the {size(room)} on chip"
    height = 190 + 26 * len(labels)
    return Chart(
        "workload-memory",
        title,
        traces,
        layout,
        data=lambda: frame,
        footnote=footnote,
        height=height,
    )
