"""The space of tilings, and scaling over AIUs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from majestic.core.checks import Values
from majestic.core.lazy import Later
from majestic.core.units import counted, duration, size
from majestic.features.tiling.answer import Space, fewest_aius
from majestic.kit.analysis.tilings import ranking
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FITS, IDLE, OVERFLOW, Chart, Spec
from majestic.server import Estimate, Tiling
from majestic.server.search import TIE
from majestic.server.tiling import TILING

COLUMNS = [*TILING, "total_ns", "hex_bytes", "passes", "bottleneck"]

_MOST_DOTS = 400


def _tilings(result: Estimate, positions: Values) -> list[Tiling]:
    columns = (getattr(result, name)[positions].tolist() for name in ("k", *TILING))
    return [Tiling.for_k(*row) for row in zip(*columns, strict=True)]


def space_chart(space: Space, now: Estimate, footnote: Sequence[str]) -> Chart:
    every, limit = space.candidates, now.hardware.sram_bytes

    def dots(name: str, positions: Values, marker: Spec) -> Spec:
        drawn = positions[:: -(-len(positions) // _MOST_DOTS)]
        x, y = every.hex_bytes[drawn], every.total_ns[drawn]
        tilings = Later(lambda: _tilings(every, drawn))
        tips = Later(
            lambda: (
                f"{tiling}<br>{duration(ns)} in {size(n_bytes)}"
                for tiling, ns, n_bytes in zip(tilings, y.tolist(), x.tolist(), strict=True)
            )
        )
        return marks.dots(name, x, y, marker, **marks.clickable(tips, tilings))

    fitting = f"{space.size:,} that fit" + (" (a sample)" if space.size > _MOST_DOTS else "")
    front = dots("Least time for its SRAM", space.front, {"color": COMPUTE, "size": 7})
    best = dots("Best", space.ranked[:1], marks.STAR)
    traces = [
        dots(fitting, space.ranked, {"color": IDLE, "size": 5, "opacity": 0.6}),
        front | {"mode": "lines+markers", "line": {"color": COMPUTE, "shape": "vh", "width": 1.5}},
        best,
        marks.current(float(now.hex_bytes), now.total_ns, hoverinfo="skip"),
    ]
    xaxis = marks.binary_axis("SRAM per HEX", every.hex_bytes, now.hex_bytes, limit, label=size)
    fastest, slowest = marks.extent(every.total_ns, now.total_ns)
    # The limit's label goes under the fastest tilings.
    yaxis = marks.time_axis("Total time", fastest / (slowest / fastest) ** 0.08, slowest)
    layout = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "shapes": [
            marks.vertical(
                limit,
                f"{size(limit)} limit",
                OVERFLOW,
                left=marks.past_middle(limit, xaxis),
                low=True,
            )
        ],
    }

    def data() -> pd.DataFrame:
        frame = every.to_frame(COLUMNS)
        return frame.assign(pareto=frame.index.isin(space.front)).take(space.ranked)

    return Chart(
        "tiling-space",
        f"The best tiling is {best['customdata'][0]}: {duration(best['y'][0])}",
        traces,
        layout,
        data,
        footnote,
        click=TILING,
        on_click={"auto_tiling": False},
    )


def split_chart(by_split: Estimate, now: Estimate, footnote: Sequence[str]) -> Chart:
    splits, times_ns = by_split.split_k, by_split.total_ns
    tilings = _tilings(by_split, slice(None))
    tips = Later(
        lambda: (
            f"{tiling}<br>{duration(ns)} on {minds:,} MINDs"
            for tiling, ns, minds in zip(tilings, times_ns, by_split.busy_minds, strict=True)
        )
    )
    best = ranking(by_split)[0]
    line = marks.line("Best tile at each", splits, times_ns, COMPUTE, mode="lines+markers")
    traces = [
        line | marks.clickable(tips, tilings),
        marks.answer(splits[best], times_ns[best], "Best", hoverinfo="skip"),
        marks.current(now.split_k, now.total_ns, hoverinfo="skip"),
    ]
    layout = {
        "xaxis": marks.binary_axis("MINDs that share a tile's K", splits, now.split_k),
        "yaxis": marks.time_axis("Total time", times_ns, now.total_ns, now.floor_ns),
        "shapes": [marks.horizontal(now.floor_ns, f"floor {duration(now.floor_ns)}", beside=True)],
        "margin": {"r": marks.BESIDE_PX},
    }
    title = "Splitting K gains nothing"
    if times_ns[0] > TIE * times_ns[best]:
        title = (
            f"Splitting K {splits[best]:,} ways cuts {duration(times_ns[0])} "
            f"to {duration(times_ns[best])}"
        )
    return Chart(
        name="split",
        title=title,
        traces=traces,
        layout=layout,
        data=lambda: by_split.to_frame([*COLUMNS, "busy_minds"]),
        footnote=footnote,
        click=TILING,
        on_click={"auto_tiling": False},
        subtitle="A split of 1 is the vendor's schedule",
    )


def scaling_chart(
    best: Estimate, held: Estimate, now: Estimate, target_ns: float, footnote: Sequence[str]
) -> Chart:
    def line(name: str, result: Estimate, color: str, dash: str) -> Spec:
        tilings, counts = _tilings(result, slice(None)), result.aius.tolist()
        points = list(zip(counts, result.total_ns, tilings, strict=True))
        tips = [f"{counted(a, 'AIU')}: {duration(ns)}<br>{tiling}" for a, ns, tiling in points]
        click = marks.clickable(tips, [(a, *tiling) for a, _, tiling in points])
        return marks.line(name, counts, result.total_ns, color, dash, mode="lines+markers", **click)

    linear_ns = best.total_ns[0] / best.aius
    traces = [
        line("Best tiling at each", best, COMPUTE, "solid"),
        line("This tiling" if now.fits else "This tiling (overflows)", held, IDLE, "dash"),
        marks.line("Perfect scaling", best.aius, linear_ns, FITS, "dot", hoverinfo="skip"),
        marks.current(now.aius, now.total_ns, hoverinfo="skip"),
    ]
    aius, target = len(best.aius), duration(target_ns)
    if fewest := fewest_aius(best, target_ns):
        title = f"The target of {target} is met from {counted(fewest, 'AIU')}"
        met_ns = best.total_ns[fewest - 1]
        traces.insert(-1, marks.answer(fewest, met_ns, "Fewest that meet it", hoverinfo="skip"))
    else:
        miss = duration(best.total_ns.min() - target_ns)
        title = f"No number of AIUs meets {target}: the best misses it by {miss}"
    enough = 1 + int(np.argmax(best.total_ns <= 1.01 * best.total_ns.min()))
    yaxis = marks.time_axis("Total time", best.total_ns, held.total_ns, linear_ns, target_ns)
    layout = {
        "xaxis": marks.linear_axis("AIUs", range=[0.6, aius + 0.4], dtick=-(-aius // 16)),
        "yaxis": yaxis,
        "shapes": [marks.horizontal(target_ns, f"target {target}", beside=True)],
        "margin": {"r": marks.BESIDE_PX},
    }

    def data() -> pd.DataFrame:
        return best.to_frame(["aius", *COLUMNS]).assign(this_tiling_ns=held.total_ns)

    return Chart(
        "scaling",
        title,
        traces,
        layout,
        data,
        footnote,
        click=("aius", *TILING),
        on_click={"auto_tiling": False},
        subtitle=f"More than {counted(enough, 'AIU')} gain under 1%" if enough < aius else "",
    )
