"""The best grid and dataflow for a budget of cells, on the scenario's GEMM or its workload."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from majestic.array import best_shape
from majestic.array.search import MAX_CELLS, total_cycles
from majestic.core.units import counted, percent
from majestic.features.array import wording as words
from majestic.features.array.charts import number
from majestic.features.array.grid_charts import shape_chart
from majestic.kit.analysis.workload import WorkloadSetup
from majestic.kit.charts import marks
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Action, Block, Table
from majestic.kit.workload_settings import WorkloadSettings
from majestic.workload import Model

Work = tuple[int, int, int] | WorkloadSettings
Options = tuple[tuple[str, Any], ...]


@lru_cache(maxsize=4)
def _gemms(work: Work) -> dict[str, Any]:
    if isinstance(work, tuple):
        return dict(zip("mkn", work, strict=True))
    source = work.workload
    gemms = source.gemms(**work.step) if isinstance(source, Model) else source.gemms
    columns = np.array([(g.m, g.k, g.n, g.count * g.repeat) for g in gemms]).T
    return dict(zip(("m", "k", "n", "weights"), columns, strict=True))


@lru_cache(maxsize=16)
def _ranking(work: Work, cells: int, options: Options) -> pd.DataFrame:
    return best_shape(**_gemms(work), cells=cells, **dict(options))


def _work(s: Scenario) -> Work:
    return WorkloadSetup.of(s).settings if s.array_for == "workload" else (s.m, s.k, s.n)


def _budget(s: Scenario) -> int:
    return s.array_cells or min(s.array_rows * s.array_cols, MAX_CELLS)


def ranking_of(s: Scenario) -> pd.DataFrame:
    return _ranking(_work(s), _budget(s), tuple(s.array_options.items()))


def _subject(s: Scenario) -> str:
    if s.array_for == "gemm":
        return words.gemm(s)
    source = s.workload
    if isinstance(source, Model):
        name = marks.shortened(source.name, 40)
        length = f"context {s.tokens:,}" if s.phase == "decode" else counted(s.tokens, "token")
        return f"{name} {s.phase}, batch {s.batch:,}, {length}"
    return (
        "the convolution"
        if s.source == "conv"
        else f"a table of {counted(len(source.gemms), 'GEMM')}"
    )


def shape_blocks(s: Scenario) -> list[Block]:
    ranking = ranking_of(s)
    cycles = total_cycles(**_gemms(_work(s)), **s.array_grid, **s.array_options)
    top = ranking.drop_duplicates("dataflow").to_dict("records")
    grids = [words.grid(g["rows"], g["cols"], g["dataflow"]) for g in top]
    gains = [wording.ratio(cycles / g["cycles"]) for g in top]
    name = "workload-array-grids" if s.array_for == "workload" else "array-grids"
    subject = (
        f"For {_subject(s)}. This scenario: {words.grid(**s.array_grid)}, {number(cycles)} cycles; "
        f"the fastest is {gains[0]}"
    )
    budget = counted(_budget(s), "cell")
    title = f"The best use of {budget} is {grids[0]}"
    searched = f"of all with at most {budget}"
    if not ranking.attrs["exhaustive"]:
        title = f"The best use found for {budget} is {grids[0]}"
        searched = f"of those tried (with so many GEMMs, mainly the grids that fill {budget})"
    now = s.array_rows / s.array_cols, cycles
    rows = [
        [grid, number(g["cycles"]), percent(g["utilization"]), gain]
        for g, grid, gain in zip(top, grids, gains, strict=True)
    ]
    actions = [
        Action(
            "Apply", {"array_rows": g["rows"], "array_cols": g["cols"], "dataflow": g["dataflow"]}
        )
        for g in top
    ]
    headers = ["Grid", "Cycles", "Utilisation", "Against this grid"]
    caption = f"Each dataflow's fastest grid {searched}, for {_subject(s)}"
    return [
        shape_chart(name, title, ranking, now, words.footnote(s, subject)),
        Table(f"{name}-ranking", caption, headers, rows, lambda: ranking, actions),
    ]
