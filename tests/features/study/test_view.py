"""A study in a scenario: its cells, its round trips, its view and its pack."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import study
from majestic.core.units import duration
from majestic.features.study import answer
from majestic.features.study.actions import subject_as_job
from majestic.features.study.entries import EXAMPLE, job_of
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, blocks_of, view_of, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import Scenario
from majestic.kit.view import flattened
from majestic.server.fit.record import FitRecord
from majestic.workload import Gemm, Layers, presets
from tests.study.test_study_compare import MIX, OPTIONS, compared, slow_speedups

SCREEN = SCREENS["study"]
GEMM = {"m": 32, "k": 4096, "n": 14336, "count": 3, "type_b": "FP8"}
TABLE = Layers([Gemm("a", 64, 999, 500, repeat=3), Gemm("b", 4000, 64, 70)], ("Left out: x",))
JOBS = [
    GEMM,
    {"preset": "gpt2", "phase": "decode", "batch": 8, "kv": "FP8"},
    job_of(presets()["gpt2"].model_copy(update={"name": "mine"}), "mine"),
    job_of(TABLE, "net"),
]
CHANGES = [
    {"name": "=1+1 <b>", "bandwidth_gbps": 512, "cost": 2},
    {"weights": "INT4", "tile_step": 64},
    {"aius_per_server": 4, "rate_scale": 3},
    {"overlap": True, "batch": 2},
    {"name": "tiny", "sram_mib": 0.1},
    {"aius": 16},
]


def scenario(jobs=(GEMM,), options=CHANGES[:1], **today):
    return Scenario(study={"jobs": list(jobs), "options": list(options)}, **today)


def parts(s):
    panels = SCREEN.view(s).panels
    blocks = (block for panel in panels for block in blocks_of(SCREEN, s, panel))
    return {part.name: part for part in flattened(blocks) if hasattr(part, "name")}


def notices(s):
    return " ".join(notice.text for notice in view_of(SCREEN, s).notices)


def test_it_opens_on_the_worked_example_with_one_next_step():
    view, rows = SCREEN.view(Scenario()), compared(MIX, OPTIONS)
    assert study.verdict(rows).startswith(view.headline)
    assert [(metric.label, metric.value) for metric in view.metrics] == [
        ("Best speedup", "1.44×"),
        ("Its range", "1.09× to 1.58×"),
        ("Surest speedup", f"{rows.groupby('option').speedup.min().max():.2f}×"),
        ("Find out first", "the vendor's schedule"),
    ]
    assert [len(notice.actions) for notice in view.notices] == [1]
    data = parts(Scenario())["study"].data()
    assert np.allclose(data.speedup, rows.speedup) and list(data.option) == list(rows.option)


def words(s):
    view = SCREEN.view(s)
    said = [view.headline, *view.method, notices(s), *(" ".join(x) for x in view.metrics)]
    for part in parts(s).values():
        said += [part.to_json()] if isinstance(part, Chart) else map(str, [part.headers, part.rows])
    return " ".join(said)


def test_the_screen_says_assumption_and_no_keys_name():
    said = words(scenario(JOBS, CHANGES))
    assert not re.search(r"\breadings?\b|type_b|_gbps|_mib|tile_step|rate_scale", said)


def test_a_speedup_that_leaves_work_out_says_so_wherever_it_stands():
    partial = job_of(replace(TABLE, uncounted=("2 fused calls",)), "net")
    s = scenario([partial, partial], [{"clock_ghz": "2x"}])
    view, found = SCREEN.view(s), parts(s)
    charts = [part for part in found.values() if isinstance(part, Chart)]
    places = [view.headline, view.metrics[0].note, found["study"].headers[2]]
    assert len(charts) == 4
    assert all("on the counted work" in text for text in [*places, *(x.title for x in charts)])
    assert notices(s) == "net. Not counted: 2 fused calls. net (2). Not counted: 2 fused calls."
    assert found["study-mix"].rows[0][-1].startswith("at least")


@pytest.mark.parametrize(
    ("option", "today", "name"),
    [
        ({"bandwidth_gbps": "2x"}, {"bandwidth_gbps": 180}, "2× link"),
        ({"name": "2× link", "bandwidth_gbps": "3x"}, {}, "3× link"),
        ({"name": "2× link", "bandwidth_gbps": 512}, {}, "2× link"),
        ({"name": "2× link", "bandwidth_gbps": 512}, {"bandwidth_gbps": 180}, "2.84× link"),
        ({"name": "Plan B", "bandwidth_gbps": "3x"}, {}, "Plan B"),
        ({"hexes_per_tile": "1.5x"}, {"hexes_per_tile": 5}, "+60% HEXes"),
        ({"hexes_per_tile": "8x"}, {}, "5.33× HEXes"),
        ({"memory_gbps": "2x"}, {"memory_gbps": "unlimited"}, "Memory per AIU unlimited"),
        ({"sram_mib": "0.5x", "overlap": True}, {}, "0.5× SRAM; Overlap on"),
        ({"launch_ns": "2x"}, {}, "Launch cost 0 ns"),
    ],
)
def test_an_automatic_name_follows_its_value(option, today, name):
    assert [*answer.StudySetup.of(scenario(options=[option], **today)).options] == [name]


def test_the_gemm_and_workload_in_view_do_not_leak_into_a_study():
    busy = Scenario(m=9, count=7, tile_m=512, split_k=4, weights="FP8", keep_tiling=True, batch=5)
    assert SCREEN.view(busy).headline == SCREEN.view(Scenario()).headline


@pytest.mark.parametrize("leader", range(len(JOBS)))
def test_every_cell_opens_as_a_scenario_with_the_time_in_its_tip(leader):
    jobs = [job | {"share": 5 if i == leader else 1} for i, job in enumerate(JOBS)]
    s = scenario(jobs, CHANGES, aius=8, clock_ghz=1.25, split_k=4, keep_tiling=True, tokens=7)
    found = parts(s)
    for chart in (found["study-assumptions"], found["study-jobs"]):
        (trace,) = json.loads(chart.to_json())["data"]
        for tip, point in zip(
            np.ravel(trace["hovertext"]), np.reshape(trace["customdata"], (-1, 2)), strict=True
        ):
            opened = s.changed(**chart.changes(point))
            assert SCREENS[chart.route(point)].subject == opened.subject
            assert opened.study == s.study
            if tip.startswith("tiny"):
                assert "cannot run" in tip
            else:
                assert tip.endswith(f"takes {duration(Subject.of(opened).now.total_ns)}")
    for row, action in zip(found["study-mix"].rows, found["study-mix"].actions, strict=True):
        assert action.visit
        assert row[-1] == duration(Subject.of(s.changed(**action.changes)).now.total_ns)


@pytest.mark.parametrize(
    "subject",
    [
        GEMM | {"auto_tiling": True},
        {"subject": "workload", "preset": "mixtral-8x7b", "phase": "decode", "weights": "FP8"},
        {"subject": "workload", "source": "table", "activations": "FP8", "batch": 4},
        {"subject": "workload", "source": "conv", "conv_stride": 2, "batch": 4},
        {"subject": "workload", "source": "config", "config": JOBS[2]["config"], "tokens": 99},
    ],
)
def test_a_subject_becomes_a_job_with_the_same_time(subject):
    s = Scenario(**subject)
    grid = answer.timed(answer.StudySetup.of(scenario([subject_as_job(s)])))
    assert grid.today_ns[0, 0] == pytest.approx(Subject.of(s).now.total_ns)


def test_a_figures_curve_equals_the_loop_and_says_where_it_stops_paying():
    s = scenario(
        [{"preset": "gpt2"}], [{"bandwidth_gbps": 300}, {"clock_ghz": 2, "sram_mib": 9}], aius=3
    )
    (curve,) = (part for name, part in parts(s).items() if name.startswith("study-growth"))
    rows = curve.data()
    assert rows.bandwidth_gbps.min() == 256 and rows.bandwidth_gbps.max() == 8 * 300
    for gbps, speedup in rows.itertuples(index=False):
        (expected,) = slow_speedups([("gpt2", 1, {})], [{"bandwidth_gbps": gbps}], {}, aius=3)
        assert speedup == pytest.approx(expected)
    enough = rows[rows.speedup - 1 >= 0.9 * (rows.speedup.max() - 1)].iloc[0]
    assert f"{enough.bandwidth_gbps:,.0f} GB/s, where it gives {enough.speedup:.2f}×" in curve.title


@pytest.mark.parametrize(
    "option",
    [
        *({"sram_mib": x} for x in (0.01, 12, 1024)),
        *({"aius": x} for x in (1, 13, "all")),
        *({"memory_gbps": x} for x in (100, "none", "unlimited")),
        *({"launch_ns": x} for x in (0, 1e12)),
        *({"sxm_mib": 0}, {"tile_step": 1024}, {"bandwidth_gbps": 1e9}, {"rate_scale": 1000}),
    ],
    ids=str,
)
@pytest.mark.parametrize("today", [{}, {"edge": "clip", "launch_ns": 500, "memory_gbps": 50}])
def test_an_option_at_a_limit_is_drawn_and_says_no_nan(option, today):
    s = scenario([{"m": 3, "k": 70, "n": 50}], [option], **today)
    assert "study" in parts(s) and not re.search("nan|inf×", words(s))


def test_notices_name_what_would_mislead():
    said = notices(scenario(JOBS, CHANGES, bandwidth_gbps=512))
    assert "has “=1+1 <b>” already" in said and "With “tiny”: Job 1" in said
    assert "changes the work" in said
    assert notices(scenario(options=[{"clock_ghz": "2x", "memory_gbps": "2x"}])) == ""


def test_a_readers_warning_is_in_view_and_its_remark_is_beside_the_job():
    s = scenario([job_of(replace(TABLE, notes=("Warning: odd", "Left out: x")), "net")])
    beside = [getattr(block, "text", "") for block in SCREEN.view(s).panel("jobs").build()]
    assert "net. Warning: odd." in notices(s) and "Left out" not in notices(s)
    assert "net: Left out: x." in beside


def test_what_a_fit_settled_drops_out_until_it_is_changed_by_hand():
    fit = FitRecord(80, (0.95, 1.06), True, ("overlap", "rates"), ("BF16",), (("m", 1, 9),))
    s = scenario(fit=fit)

    def assumptions(s):
        return set(parts(s)["study"].data().reading)

    assert assumptions(scenario()) - assumptions(s) == {
        "overlap",
        "half the rates",
        "twice the rates",
    }
    assert "no overlap" in assumptions(s.changed(overlap=True))
    assert "M 32 (measured 1 to 9)" in notices(s)


def test_a_server_on_which_a_job_cannot_run_offers_a_way_on_that_keeps_the_study():
    notice = view_or_notice(SCREEN, scenario(sram_mib=0.1))
    assert "Job 1 (3 of 32×4096×14336, FP8 weights) cannot run today" in notice.text
    assert "study" not in notice.actions[0].changes


@pytest.mark.parametrize("s", [scenario(JOBS, CHANGES), scenario([], []), Scenario(study=EXAMPLE)])
def test_a_study_survives_a_link_and_a_file(s):
    assert from_link(to_link(s, "study")) == (s, [])
    assert from_file(to_file_text(s).encode()) == (s, [])


def test_twelve_by_twelve_fits_in_a_link():
    jobs = [{"preset": key, "share": 1 / 3, "tokens": 99} for key in list(presets())[:12]]
    s = scenario(jobs, [{"name": f"Plan {n}", "sram_mib": n, "cost": n} for n in range(1, 13)])
    assert from_link(to_link(s, "study")) == (s, [])


def in_a_file(raw):
    content = {"format": "majestic-scenario", "version": 3, "scenario": {"m": 7, "study": raw}}
    return from_file(json.dumps(content).encode())


def test_a_bad_cell_is_named_and_the_rest_is_kept():
    jobs = [{"preset": "gpt2", "batch": "many", "tokens": "2,048"}, {"preset": "gpt9"}, GEMM]
    options = [{"sram_mib": -1, "clock_ghz": 2}, {"sram": 24}, {"aius": 2, "cost": "free"}]
    options.append({"aius": 9, "aius_per_server": 8})
    opened, problems = in_a_file({"jobs": jobs, "options": options})
    good = [{"clock_ghz": 2}, {"aius": 2}, {"aius_per_server": 8}]
    kept = scenario([{"preset": "gpt2", "tokens": 2048}, GEMM], good)
    assert opened == kept.changed(m=7)
    cells = ["Job 1: Batch", "Job 2: Model", "Option 1: SRAM per", "Option 2: it takes no 'sram'"]
    for problem, cell in zip(problems, [*cells, "Option 3: Cost", "Option 4: AIUs"], strict=True):
        assert cell in problem


@pytest.mark.parametrize(
    ("share", "value"), [("60%", 0.6), (" 60 % ", 0.6), ("1,000", 1000), ("x%", None), (-1, None)]
)
def test_a_share_as_people_type_it(share, value):
    opened, problems = in_a_file({"jobs": [GEMM | {"share": share}]})
    assert dict(opened.study.jobs[0])["share"] == (value or 1)
    assert [repr(share) in problem for problem in problems] == ([] if value else [True])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["70%", "30"], [0.7, 0.3]),
        (["70%", "0.3"], [0.7, 0.3]),
        (["99.5%", 0.5], [0.995, 0.005]),
        (["33%", 33, 33], [0.33] * 3),
        (["50%", None, None], [0.5, 0.25, 0.25]),
        (["50%", 30, None], [0.5, 0.3, 0.2]),
        ([3, None], [3, 1]),
        (["70%", "3"], "Job 2: the share '3' may or may not be a percentage"),
        (["100%", 1], "Job 2: the share 1 may or may not be a percentage"),
        (["100%", None], "Job 2: it needs a share"),
    ],
)
def test_shares_beside_a_percentage_are_read_as_meant_or_questioned(typed, meant):
    opened, problems = in_a_file({"jobs": [GEMM | ({"share": x} if x else {}) for x in typed]})
    if isinstance(meant, str):
        assert len(problems) == 1 and meant in problems[0]
    else:
        assert [dict(job)["share"] for job in opened.study.jobs] == pytest.approx(meant)
        assert not problems


def test_the_thirteenth_is_named_and_twelve_are_kept():
    opened, (problem,) = in_a_file({"jobs": [GEMM] * 13})
    assert len(opened.study.jobs) == 12 and "Job 13 is past the limit of 12" in problem


def test_options_of_one_name_stay_apart():
    s = scenario(options=[{"name": "A", "clock_ghz": ghz} for ghz in (2, 3, 4)])
    assert parts(s)["study"].data().option.nunique() == 3


KEYS = st.sampled_from(["preset", "m", "k", "n", "share", "name", "gemms", "config", "aius", "x"])
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 8, 1e400, "", "gpt2", "9%", "\n"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


@settings(max_examples=40)
@given(JUNK | st.fixed_dictionaries({"jobs": st.lists(JUNK), "options": st.lists(JUNK)}))
def test_whatever_is_kept_of_any_json_loads_again_unchanged(raw):
    opened, _ = in_a_file(raw)
    assert opened.m == 7 and from_link(to_link(opened)) == (opened, [])
