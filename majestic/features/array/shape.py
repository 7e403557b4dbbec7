"""The best grid and dataflow for a budget of cells, on the scenario's GEMM or its workload."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from majestic.array import best_shape, systolic
from majestic.array.search import MAX_CELLS
from majestic.core.units import counted, percent
from majestic.features.array import wording
from majestic.features.array.settings import DATAFLOW_NAMES
from majestic.features.array.wording import number
from majestic.kit.analysis.subject import workload_of
from majestic.kit.charts import marks
from majestic.kit.charts.chart import COMPUTE, FITS, MAJESTIC, RIVALS, Chart, Spec
from majestic.kit.content.wording import ratio
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Table
from majestic.workload import Model
from majestic.workload.work import Work

Options = tuple[tuple[str, Any], ...]

_STYLES = {"os": (COMPUTE, "solid"), "ws": (RIVALS[1], "dash"), "is": (MAJESTIC[2], "dot")}
_CLICK = ("array_rows", "array_cols", "dataflow")


@lru_cache(maxsize=4)
def _gemms(work: tuple[int, int, int] | Work) -> dict[str, Any]:
    if isinstance(work, tuple):
        return dict(zip("mkn", work, strict=True))
    gemms = work.operations.gemms()
    columns = np.array([(g.m, g.k, g.n, g.count * g.repeat) for g in gemms]).T
    return dict(zip(("m", "k", "n", "weights"), columns, strict=True))


@lru_cache(maxsize=16)
def _ranking(work: tuple[int, int, int] | Work, cells: int, options: Options) -> pd.DataFrame:
    return best_shape(**_gemms(work), cells=cells, **dict(options))


def _work(s: Scenario) -> tuple[int, int, int] | Work:
    return workload_of(s) if s.array_for == "workload" else (s.m, s.k, s.n)


def _budget(s: Scenario) -> int:
    return s.array_cells or min(math.prod(s.grid), MAX_CELLS)


def ranking_of(s: Scenario) -> pd.DataFrame:
    return _ranking(_work(s), _budget(s), tuple(s.array_options.items()))


def _subject(s: Scenario) -> str:
    if s.array_for == "gemm":
        return wording.gemm(s)
    source = s.workload
    if isinstance(source, Model):
        name = marks.shortened(source.name, 40)
        length = f"context {s.tokens:,}" if s.phase == "decode" else counted(s.tokens, "token")
        return f"{name} {s.phase}, batch {s.batch:,}, {length}"
    if s.source == "conv":
        return "the convolution"
    return f"a table of {counted(len(source.gemms), 'GEMM')}"


def shape_blocks(s: Scenario) -> list[Block]:
    ranking, gemms = ranking_of(s), dict(_gemms(_work(s)))
    runs = gemms.pop("weights", 1)
    cycles = float(np.sum(systolic(**(s.array_inputs | gemms)).schedule.rounded_cycles * runs))
    top = ranking.drop_duplicates("dataflow").to_dict("records")
    grids = [wording.grid(g["rows"], g["cols"], g["dataflow"]) for g in top]
    gains = [ratio(cycles / g["cycles"]) for g in top]
    name = "workload-array-grids" if s.array_for == "workload" else "array-grids"
    subject = (
        f"For {_subject(s)}. This scenario: {wording.grid(**s.array_grid)}, "
        f"{number(cycles)} cycles; the fastest is {gains[0]}"
    )
    budget = counted(_budget(s), "cell")
    title = f"The best use of {budget} is {grids[0]}"
    searched = f"of all with at most {budget}"
    if not ranking.attrs["exhaustive"]:
        title = f"The best use found for {budget} is {grids[0]}"
        searched = f"of those tried (with so many GEMMs, mainly the grids that fill {budget})"
    now = s.grid[0] / s.grid[1], cycles
    chart = _chart(name, title, ranking, now, wording.footnote(s, subject))
    rows = [
        [grid, number(g["cycles"]), percent(g["utilization"]), gain]
        for g, grid, gain in zip(top, grids, gains, strict=True)
    ]
    actions = [Action("Apply", chart.changes([g["rows"], g["cols"], g["dataflow"]])) for g in top]
    headers = ["Grid", "Cycles", "Utilisation", "Against this grid"]
    caption = f"Each dataflow's fastest grid {searched}, for {_subject(s)}"
    return [
        chart,
        Table(f"{name}-ranking", caption, headers, rows, data=lambda: ranking, actions=actions),
    ]


def _aspect_axis(*aspects: float) -> Spec:
    """Symmetric about the square grid, with ticks such as 1:16."""
    reach = max(1, *(abs(math.log2(aspect)) for aspect in aspects))
    base = 2 if reach <= 15 else 10
    stride = math.ceil(reach / math.log2(base) / 3)
    powers = [stride * step for step in range(-3, 4)]
    texts = [f"{number(base**p)}:1" if p > 0 else f"1:{number(base**-p)}" for p in powers]
    end = math.log10(2) * reach * 1.16
    ticks = {"tickvals": [base**p for p in powers], "ticktext": texts, "tickangle": 0}
    return {"title": {"text": "Rows : columns"}, "type": "log", "range": [-end, end], **ticks}


def _points(name: str, grids: pd.DataFrame, marker: Spec) -> Spec:
    click = list(zip(grids.rows.tolist(), grids.cols.tolist(), grids.dataflow, strict=True))
    tips = [
        f"{r:,}×{c:,} {DATAFLOW_NAMES[flow]}: {number(cycles)} cycles, {percent(busy)} busy"
        for (r, c, flow), cycles, busy in zip(click, grids.cycles, grids.utilization, strict=True)
    ]
    x, y = grids.aspect_ratio.tolist(), grids.cycles.tolist()
    return marks.dots(name, x, y, marker, **marks.clickable(tips, click))


def _chart(
    name: str, title: str, ranking: pd.DataFrame, now: tuple[float, float], footnote: list[str]
) -> Chart:
    """`now` is this scenario's aspect ratio and cycles."""
    full = ranking[ranking.full].sort_values("aspect_ratio")
    marker = {"size": 6 if len(full) < 180 else 3}
    traces = [
        _points(DATAFLOW_NAMES[flow].capitalize(), full[full.dataflow == flow], marker)
        | {"mode": "lines+markers", "line": {"color": color, "dash": dash}}
        for flow, (color, dash) in _STYLES.items()
    ]
    ring = {"symbol": "circle-open", "size": 20, "color": FITS, "line": {"width": 3}}
    traces += [
        _points("Fastest", ranking.head(1), ring) | {"cliponaxis": False},
        marks.current(x=now[0], y=now[1], hoverinfo="skip"),
    ]
    layout = {
        "xaxis": _aspect_axis(full.aspect_ratio.max(), now[0]),
        "yaxis": marks.log_axis("Cycles", ranking.cycles, now[1], label=number, pad=1.5),
        "margin": {"l": 84},
    }
    key = "The lines join grids that fill the budget"
    return Chart(
        name,
        title,
        traces,
        layout,
        data=lambda: ranking,
        footnote=footnote,
        click=_CLICK,
        subtitle=key,
    )
