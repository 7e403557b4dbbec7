import json
import re

import plotly.graph_objects as go
import pytest
from hypothesis import given, settings

from majestic import RateTable, gpu
from majestic.core.files import to_csv
from majestic.features.compare.settings import Baseline
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.content import wording
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, Table, flattened
from majestic.kit.workload_settings import workload_changes
from majestic.workload import Gemm, Layers
from tests.kit.strategies import scenarios

VENDORS = Scenario(m=4096, k=4096, n=4096, type_b="FP8", aius=8, baseline=Baseline())
HUGE = Scenario(m=10**9, k=10**9, n=10**9, batch=1000, tokens=10**6)
TINY = Scenario(m=1, k=1, n=1, edge="clip", tokens=1, auto_tiling=True)
OWN = VENDORS.changed(
    baseline=None, rates=RateTable("lab <b>run</b>", bf16=((64, 900),), fp8=((64, 1900),))
)
TIMED = [name for name, screen in SCREENS.items() if screen.times_majestic]


def parts(name, scenario):
    screen = SCREENS[name].at_once
    view = view_or_notice(screen, scenario)
    if isinstance(view, Notice):
        return [view]
    blocks = (block for panel in view.panels for block in blocks_of(screen, scenario, panel))
    return [view.headline, *(" ".join(m) for m in view.metrics), *view.notices, *flattened(blocks)]


def charts(name, scenario):
    found = [part for part in parts(name, scenario) if isinstance(part, Chart)]
    assert found
    return found


@pytest.mark.parametrize("name", SCREENS)
@pytest.mark.parametrize("scenario", [VENDORS, HUGE, TINY], ids=["vendor", "huge", "tiny"])
def test_every_chart_is_a_valid_figure_that_stands_alone(name, scenario):
    for chart in charts(name, scenario):
        figure = go.Figure(json.loads(chart.to_json()))
        assert figure.layout.title.text and chart.footnote
        assert len(to_csv(chart.data()).splitlines()) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", SCREENS)
@settings(max_examples=25)
@given(scenario=scenarios())
def test_any_scenario_gives_an_answer_or_a_way_on(name, scenario):
    for part in parts(name, scenario):
        if isinstance(part, Chart):
            assert json.loads(part.to_json())["data"]
        elif isinstance(part, Notice):
            assert part.actions or part.level != "error"
            for action in part.actions:
                scenario.changed(**action.changes)
        else:
            text = str(part.rows if isinstance(part, Table) else part)
            assert not re.search(r"\b(nan|inf)\b", text)


@pytest.mark.parametrize("name", [name for name in TIMED if name != "sram"])
def test_charts_of_time_name_the_stand_in_or_the_users_table(name):
    untimed = ("hierarchy", "workload-memory")
    for chart in charts(name, VENDORS):
        assert chart.name in untimed or "stand-in" in " ".join(chart.footnote)
    for chart in charts(name, OWN):
        assert "stand-in" not in " ".join(chart.footnote)
        assert chart.name in untimed or "lab &lt;b&gt;run" in chart.to_json(500)


@pytest.mark.parametrize("name", sorted({*TIMED} - {"workload", "serving", "study"}))
def test_an_overflow_is_marked_and_its_first_fix_fits(name):
    notice = SCREENS[name].view(VENDORS).notices[0]
    assert notice.level == "error"
    fixed = VENDORS.changed(**notice.actions[0].changes).result
    # The ways out on /sram keep the user's split, and the best tiling has its own.
    assert (fixed.fits, round(fixed.total_ns)) == (True, 14_839 if name == "sram" else 9_665)
    assert "NOT RUNNABLE" in " ".join(charts(name, VENDORS)[0].footnote)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("single", "does not fit in SRAM. If it did, it would take 46.6 µs on 8 AIUs; computing"),
        ("roofline", "is compute-bound. It does not fit in SRAM"),
        ("batch", "free up to M = 24,576"),  # 1,536 slots / 16 tiles across × 256 rows.
        ("sram", "26 MiB of a HEX's 12 MiB"),
        ("tiling", "128×256, K split 3 ways: 9.67 µs."),
        ("hardware", "overflows SRAM, so it cannot run"),
    ],
)
def test_the_answer_comes_first(name, words):
    assert words in SCREENS[name].view(VENDORS).headline


@pytest.mark.parametrize("name", ["single", "batch", "tiling", "compare", "hardware"])
def test_screens_honour_automatic_tiling(name):
    view = SCREENS[name].view(VENDORS.changed(auto_tiling=True))
    said = " ".join([view.headline, *(metric.value for metric in view.metrics)])
    assert "9.67 µs" in said and "46.6 µs" not in said


def test_a_table_without_the_type_says_so_and_offers_both_fixes():
    lacking = VENDORS.changed(rates=RateTable("half", bf16=((64, 900),)))
    (notice,) = parts("single", lacking)
    assert "no fp8 rates" in notice.text
    assert [action.label for action in notice.actions] == [
        "Compute in BF16",
        "Use the stand-in table",
    ]


def test_where_nothing_fits_the_fix_is_enough_sram():
    cramped = Scenario(sram_mib=0.5, auto_tiling=True)
    (notice,) = SCREENS["single"].view(cramped).notices
    assert cramped.changed(**notice.actions[0].changes).result.fits


def test_names_stay_text_in_charts_and_csv():
    layers = Layers([Gemm("=1+1", 1, 2, 3), Gemm("<b>x</b>", 4, 5, 6)])
    chip = gpu.Chip(name="<i>y</i>", bf16_tflops=1, memory_gbps=1, memory_gb=1)
    scenario = Scenario(
        custom_chip=chip, chips=("custom",), roofline_chips=("custom",), batch_chip="custom"
    )
    scenario = scenario.changed(**workload_changes(layers))
    for name in ("workload", "compare", "roofline", "batch"):
        for chart in charts(name, scenario):
            assert "<b>x" not in chart.to_json() and "<i>" not in chart.to_json()
    assert "\n'=1+1," in to_csv(charts("workload", scenario)[0].data())


def test_a_workloads_row_opens_as_the_same_gemm():
    scenario = Scenario(phase="decode", batch=8, weights="FP8")
    table = next(part for part in parts("workload", scenario) if isinstance(part, Table))
    longest = table.data().nlargest(1, "total_ns").iloc[0]
    assert scenario.changed(**table.actions[0].changes).result.total_ns == pytest.approx(
        longest.each_ns
    )


ARRIVALS = [
    Scenario(m=2048, k=4096, n=14336, auto_tiling=True),
    Scenario(m=300, k=8192, n=1024, tile_k=512, budget_us=2),
    Scenario(m=1, k=8192, n=28672, auto_tiling=True, allow_split=True, preset="gpt-oss-20b"),
    Scenario(subject="workload", preset="llama-3.1-70b", phase="decode", batch=32, tokens=4096),
    VENDORS,
]
WORDS_OF_THE_FRAME = 16
"""The navigation, the link to the assumptions, and the fold of the method."""


@pytest.mark.parametrize("name", SCREENS)
@pytest.mark.parametrize("scenario", ARRIVALS)
def test_a_screen_is_calm_on_arrival(name, scenario):
    view = SCREENS[name].view(scenario)
    first = list(flattened(view.panels[0].build()))
    notices = [*view.notices, *(part for part in first if isinstance(part, Notice))]
    said = [view.headline, *(" ".join(metric) for metric in view.metrics)]
    said += [f"{x.text} {' '.join(action.label for action in x.actions)}" for x in notices]
    said += [wording.rests_on(scenario)] * SCREENS[name].times_majestic
    said += [panel.label for panel in view.panels] + [x for x in first if isinstance(x, str)]
    words = [word for word in " ".join(said).split() if re.search("[A-Za-z]", word)]
    assert len(words) + WORDS_OF_THE_FRAME <= 120, " ".join(words)
    assert 4 <= len(view.metrics) <= 5 and not any(isinstance(part, Table) for part in first)
    assert sum(bool(notice.actions) for notice in notices) <= 1


def test_there_are_at_most_32_tabs():
    assert sum(len(screen.view(Scenario()).panels) for screen in SCREENS.values()) <= 32


def test_a_page_states_its_basis_once_and_an_export_keeps_its_own():
    layout = charts("single", Scenario())[0].spec()["layout"]
    assert "stand-in" not in layout["annotations"][-1]["text"]
    assert "stand-in" in layout["meta"]["slide"]["annotations"][-1]["text"]


def test_memory_wait_is_its_own_part_of_each_chart_of_the_time():
    s = Scenario(m=1, k=8192, n=28672, overlap=True, phase="decode", allow_split=True)
    s = s.changed(auto_tiling=True, baseline=Baseline())
    drawn = {c.name: c for name in ("single", "workload", "compare") for c in charts(name, s)}
    for name in ("time", "timeline", "workload-time", "baseline"):
        assert "Memory wait" in [trace.get("name") for trace in drawn[name].traces]
    assert drawn["timeline"].data().memory_wait_ns.sum() == pytest.approx(s.result.memory_wait_ns)


def test_with_work_uncounted_every_time_is_a_lower_bound_and_no_ratio_is_taken():
    layers = Layers([Gemm("a", 64, 64, 64, measured_ns=900)], origin="trace", uncounted=["a scan"])
    s = Scenario(subject="workload").changed(**workload_changes(layers))
    for name in ("workload", "compare", "hardware"):
        assert "at least" in SCREENS[name].view(s).headline
    assert "Not counted: a scan" in view_or_notice(SCREENS["workload"], s).notices[0].text
    for name in ("workload", "compare"):
        said = [getattr(part, "rows", getattr(part, "title", part)) for part in parts(name, s)]
        assert not re.search("Majestic is [0-9]|× slower", str(said))


def test_the_baseline_tells_two_tables_of_one_name_apart():
    old, new = (RateTable("lab", bf16=((64, rate),)) for rate in (900, 1800))
    now = Scenario(rates=new, baseline=Baseline(rates=old))
    table = next(p for p in parts("compare", now) if isinstance(p, Table) and "baseline" in p.name)
    assert table.rows[0][2] == f"{table.rows[0][1]} (edited)"


def test_the_baseline_lists_what_changed_and_by_how_much():
    now = Scenario(clock_ghz=2, baseline=Baseline())
    table = next(p for p in parts("compare", now) if isinstance(p, Table) and "baseline" in p.name)
    assert ["Clock", "1 GHz", "2 GHz", "input"] in table.rows
    assert ["Compute", "5.09 µs", "2.54 µs", "−50%"] in table.rows
    assert table.rows[-1][0].startswith("Workload: llama") and table.rows[-1][3].startswith("−")
