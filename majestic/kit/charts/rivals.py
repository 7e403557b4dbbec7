"""One AIU's time, and the whole server's, beside each chip's."""

from collections.abc import Sequence

import numpy as np

from majestic.core.checks import Floats
from majestic.core.units import duration
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.charts import marks
from majestic.kit.charts.chart import CURRENT, FITS, IDLE, MAJESTIC, Chart, Spec
from majestic.kit.content import rivals, wording


def times_chart(comparison: Comparison, name: str, footnote: Sequence[str]) -> Chart:
    """`name` is that of the work."""
    servers, aiu = rivals.servers(comparison), comparison.subject.one_aiu
    aiu_ns, mark = float(aiu.now.total_ns), "" if aiu.now.runs else " (overflows)"
    assumed_ns = list(aiu.assumed_ns.values()) if aiu.now.runs else [aiu_ns]

    # A row for each machine: its label, kind of mark, time and range.
    rows = [(f"{next(iter(servers))}{mark}", "aiu", aiu_ns, min(assumed_ns), max(assumed_ns))]
    for label, server in list(servers.items())[1:]:
        whole_ns = float(server.now.total_ns)
        rows.append((f"{label}{mark}", "server", whole_ns, whole_ns, whole_ns))
    for rival in comparison.rivals:
        label, ns = f"{marks.shortened(rival.chip.name, 20)}, {rival.basis}", rival.total_ns
        if rival.times.runs:
            rows.append((label, rival.basis, ns, rival.low_ns, rival.high_ns))
        else:
            rows.append((label, "too small", ns, ns, ns))
    labels, kinds, times_ns, low_ns, high_ns = map(np.array, zip(*rows, strict=True))
    y = np.arange(len(rows))

    def dots(legend: str, kind: str, color: str, symbol: str = "circle") -> Spec:
        own = kinds == kind
        bars = {"array": (high_ns - times_ns)[own], "arrayminus": (times_ns - low_ns)[own]}
        marker = {"color": color, "size": 11, "symbol": symbol}
        if (low_ns < high_ns)[own].any():
            return marks.dots(legend, times_ns[own], y[own], marker, error_x=bars)
        return marks.dots(legend, times_ns[own], y[own], marker)

    traces = [
        dots("One AIU, and its range over the assumptions", "aiu", MAJESTIC[0], "diamond"),
        dots("All AIUs in use", "server", MAJESTIC[0], "diamond-open"),
        dots("Ideal roofline", "ideal", FITS, "circle-open"),
        dots("Calibrated, with its band", "calibrated", FITS),
        dots("One chip cannot hold it", "too small", IDLE, "x"),
        _written_times(times_ns, low_ns, high_ns, aiu_ns),
    ]
    low, high = marks.extent(low_ns, high_ns)
    layout = {
        "xaxis": marks.time_axis("Time", low, high, pad=max(1.5, (high / low) ** 0.28)),
        "shapes": [marks.vertical(aiu_ns, "", CURRENT)],
        **marks.rows(labels.tolist(), {"showgrid": True}),
    }
    return Chart(
        name="workload-gpus" if comparison.subject.kind == "workload" else "compare",
        title=_title(comparison),
        traces=[trace for trace in traces if np.size(trace["x"])],
        layout=layout,
        data=lambda: rivals.frame(comparison, comparison.rivals),
        footnote=[*footnote, rivals.footnote(*comparison.dtypes)],
        height=230 + 22 * len(rows),
        subtitle=_subtitle(comparison, name),
    )


def _written_times(times_ns: Floats, low_ns: Floats, high_ns: Floats, line_ns: float) -> Spec:
    """Each time is written on the side away from one AIU's line."""
    left = high_ns < line_ns
    texts = [f"\u2003{duration(ns)}\u2003" for ns in times_ns]
    sides = np.where(left, "middle left", "middle right")
    return marks.words(np.where(left, low_ns, high_ns), np.arange(len(texts)), texts, sides)


def _title(comparison: Comparison) -> str:
    aiu, best = comparison.subject.one_aiu, comparison.fastest
    title = f"One AIU takes {wording.time_of(aiu, aiu.now.total_ns)}"
    if aiu.now.is_lower_bound:
        return f"{title}; every time here is a lower bound"
    if not aiu.now.runs:
        return f"One AIU would take {duration(aiu.now.total_ns)}, if it could run this"
    if best is None:
        return f"{title}; none of these GPUs can hold it alone" if comparison.rivals else title
    gpu = "GPU" if all(rival.times.runs for rival in comparison.rivals) else "GPU that holds it"
    return f"{title}; the fastest {best.basis} {gpu}, {duration(best.total_ns)}"


def _subtitle(comparison: Comparison, name: str) -> str:
    best = comparison.fastest
    if best is None or best.verdict is None:
        return name
    return f"{name}: {wording.ratio(best.lead)}, chip for chip. {best.verdict.sentence()}"
