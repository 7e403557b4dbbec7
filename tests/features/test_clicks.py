"""After a click on any point of any chart, the scenario gives the figure in that point's tip."""

import json
import random
from functools import cache

import pytest

from majestic.array import link, systolic
from majestic.core.units import duration, percent, sig
from majestic.features.array.wording import number
from majestic.features.serving.answer import compare
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, flattened

LAYER = Scenario(m=2048, k=1024, n=4096, aius=8, mvm_cycles=37)
SCENARIOS = {
    "held": LAYER,
    "overflowing": LAYER.changed(k=4096, type_b="FP8", overlap=True, bandwidth_scope="hex"),
    "automatic": LAYER.changed(k=4096, auto_tiling=True, sweep_x="tile_m", sweep_y="k"),
    "split": LAYER.changed(m=1, k=8192, auto_tiling=True, allow_split=True, sweep_x="aius"),
    "split by hand": LAYER.changed(split_k=3, tile_k=128, count=5, launch_ns=900, sweep_y="tile_k"),
    "a model": LAYER.changed(subject="workload", preset="gpt2", sweep_x="aius"),
    "a model, held": LAYER.changed(subject="workload", keep_tiling=True, sweep_x="tile_n"),
}


def time(s):
    return [duration(Subject.of(s).now.total_ns)]


def one_aiu(s):
    return [duration(Subject.of(s).one_aiu.now.total_ns)]


def sram(s):
    return [f"{s.tile_m}×{s.tile_n}: {'✓' if s.result.fits else '✗'}"]


def cycles(s):
    return [f": {number(systolic(s.m, s.k, s.n, **s.array_grid).cycles)} cycles"]


def busy(s):
    return [f": {percent(link(**s.link_inputs).utilization)}"]


def served(s):
    return [f"{each.name}: {sig(each.now.tokens_per_s)} " for each in compare(s).pair]


FIGURES = {"winners": one_aiu, "fit-map": sram, "array-grids": cycles, "link-map-separate": busy}
FIGURES |= {"link-map-shared": busy, "serving-map": served}


def points(chart):
    """Some from each trace, as the browser has them: (tip, customdata)."""
    for trace in json.loads(chart.to_json())["data"]:
        if "customdata" in trace:
            tips, values = trace["hovertext"], trace["customdata"]
            if trace["type"] == "heatmap":
                tips, values = ([cell for row in rows for cell in row] for rows in (tips, values))
            every = list(zip(tips, values, strict=True))
            yield from random.Random(0).sample(every, min(len(every), 12))


@cache
def clickable(screen, s):
    view = view_or_notice(SCREENS[screen], s)
    panels = [] if isinstance(view, Notice) else view.panels
    parts = flattened(block for p in panels for block in blocks_of(SCREENS[screen], s, p))
    return [part for part in parts if isinstance(part, Chart) and part.click]


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("case", SCENARIOS)
def test_a_click_gives_the_figure_in_the_tip(screen, case):
    s = SCENARIOS[case].changed(subject=SCREENS[screen].subject or SCENARIOS[case].subject)
    for chart in clickable(screen, s):
        tried = list(points(chart))
        assert tried, chart.name
        for tip, point in tried:
            after = s.changed(**chart.changes(point))
            for figure in FIGURES.get(chart.name, time)(after):
                assert figure in tip, (chart.name, point)


def test_those_are_all_the_charts_that_take_a_click():
    names = {chart.name for screen in SCREENS for chart in clickable(screen, LAYER)}
    assert names >= {*FIGURES, "time", "tiling-space", "split", "scaling", "winners", "sweep"}


def test_a_cell_of_who_wins_where_loads_a_tiling_that_runs():
    (chart, *_) = clickable("compare", LAYER)
    assert LAYER.changed(**chart.changes([4096, 16384, 16384])).result.fits


def test_the_outlined_cell_of_a_sweep_is_the_tiling_in_use():
    s = SCENARIOS["automatic"]
    (chart,) = clickable("hardware", s)
    (box,) = chart.layout["shapes"]
    cell = chart.traces[0]["customdata"][round(box["y0"] + 0.5)][round(box["x0"] + 0.5)]
    assert list(cell) == [s.result.tile_m, s.k] != [s.tile_m, s.k]
