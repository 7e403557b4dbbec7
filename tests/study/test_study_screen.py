"""A study in a scenario: its cells, its round trips, its view and its pack."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from majestic import InputError, study
from majestic._units import duration
from majestic.analysis import study as analysis
from majestic.analysis.subject import Subject
from majestic.charts.chart import Chart
from majestic.scenario import Scenario
from majestic.scenario.file import from_file, to_file_text
from majestic.scenario.fit import FitRecord
from majestic.scenario.link import from_link, to_link
from majestic.scenario.study import EXAMPLE, changes_text, job_of, loaded, typed_changes
from majestic.screens.catalogue import SCREENS, blocks_of, view_or_notice
from majestic.screens.view import flattened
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


def scenario(jobs=(GEMM,), options=CHANGES[:1], **settings):
    return Scenario(study={"jobs": list(jobs), "options": list(options)}, **settings)


def parts(s):
    panels = SCREEN.view(s).panels
    blocks = (block for panel in panels for block in blocks_of(SCREEN, s, panel))
    return {part.name: part for part in flattened(blocks)}


def notices(s):
    return " ".join(notice.text for notice in SCREEN.view(s).notices)


def test_it_opens_on_the_worked_example_in_three_tabs():
    view, rows = SCREEN.view(Scenario()), compared(MIX, OPTIONS)
    assert view.headline == study.verdict(rows) and len(view.panels) == 3
    assert {metric.label: metric.value for metric in view.metrics}["Find out first"] == "overlap"
    assert np.allclose(parts(Scenario())["study"].data().speedup, rows.speedup)


def test_the_gemm_and_workload_in_view_do_not_leak_into_a_study():
    busy = Scenario(m=9, count=7, tile_m=512, split_k=4, weights="FP8", keep_tiling=True, batch=5)
    assert SCREEN.view(busy).headline == SCREEN.view(Scenario()).headline


@pytest.mark.parametrize("leader", range(len(JOBS)))
def test_every_cell_opens_as_a_scenario_with_the_time_in_its_tip(leader):
    jobs = [job | {"share": 5 if i == leader else 1} for i, job in enumerate(JOBS)]
    s = scenario(jobs, CHANGES, aius=8, clock_ghz=1.25, split_k=4, keep_tiling=True, tokens=7)
    found = parts(s)
    for chart in (found["study-readings"], found["study-jobs"]):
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
    grid = analysis.grid(analysis.Question.of(scenario([analysis.subject_as_job(s)])))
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
    view, found = SCREEN.view(s), parts(s)
    words = [view.headline, *(text for metric in view.metrics for text in metric)]
    for part in found.values():
        words += [part.to_json()] if isinstance(part, Chart) else map(str, part.rows)
    assert "study" in found and not any("nan" in text or "inf×" in text for text in words)


def test_notices_name_what_would_mislead():
    said = notices(scenario(JOBS, CHANGES, bandwidth_gbps=512))
    assert "has “=1+1 <b>” already" in said and "With “tiny”: Job 1" in said
    assert "changes the work" in said and "net: Left out: x." in said
    assert notices(scenario()) == ""


def test_what_a_fit_settled_drops_out_until_it_is_changed_by_hand():
    fit = FitRecord(80, (0.95, 1.06), True, ("overlap", "rates"), ("BF16",), (("m", 1, 9),))
    s = scenario(fit=fit)

    def readings(s):
        return set(parts(s)["study"].data().reading)

    assert readings(scenario()) - readings(s) == {"overlap", "half the rates", "twice the rates"}
    assert "no overlap" in readings(s.changed(overlap=True))
    assert "M 32 (measured 1 to 9)" in notices(s)


def test_a_server_on_which_a_job_cannot_run_offers_a_way_on_that_keeps_the_study():
    notice = view_or_notice(SCREEN, scenario(sram_mib=0.1))
    assert "Job 1 (3 of 32×4096×14336, type_b FP8) cannot run today" in notice.text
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
    content = {"format": "majestic-scenario", "version": 2, "scenario": {"m": 7, "study": raw}}
    return from_file(json.dumps(content).encode())


def test_a_bad_cell_is_named_and_the_rest_is_kept():
    jobs = [{"preset": "gpt2", "batch": "many", "tokens": "2,048"}, {"preset": "gpt9"}, GEMM]
    options = [{"sram_mib": -1, "clock_ghz": 2}, {"sram": 24}, {"aius": 2, "cost": "free"}]
    options.append({"aius": 9, "aius_per_server": 8})
    opened, problems = in_a_file({"jobs": jobs, "options": options})
    good = [{"clock_ghz": 2}, {"aius": 2}, {"aius_per_server": 8}]
    kept = scenario([{"preset": "gpt2", "tokens": 2048}, GEMM], good)
    assert opened == kept.changed(m=7)
    cells = ["Job 1: batch", "Job 2: preset", "Option 1: sram_mib", "Option 2: it takes no 'sram'"]
    for problem, cell in zip(problems, [*cells, "Option 3: cost", "Option 4: aius"], strict=True):
        assert cell in problem


@pytest.mark.parametrize(
    ("share", "value"), [("60%", 0.6), (" 60 % ", 0.6), ("1,000", 1000), ("x%", None), (-1, None)]
)
def test_a_share_as_people_type_it(share, value):
    opened, problems = in_a_file({"jobs": [GEMM | {"share": share}]})
    assert dict(opened.study.jobs[0])["share"] == (value or 1)
    assert [repr(share) in problem for problem in problems] == ([] if value else [True])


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


@given(JUNK | st.fixed_dictionaries({"jobs": st.lists(JUNK), "options": st.lists(JUNK)}))
def test_whatever_is_kept_of_any_json_loads_again_unchanged(raw):
    opened, _ = in_a_file(raw)
    assert opened.m == 7 and from_link(to_link(opened)) == (opened, [])


@pytest.mark.parametrize(
    "text",
    ["sram_mib=1,024, overlap=true", " SRAM-MiB = 1024 ; overlap=on,", "overlap=1 sram_mib=1024"],
)
def test_changes_as_people_type_them(text):
    (option,) = loaded({"options": [typed_changes(text)]}).options
    assert changes_text(dict(option[2:])) == "sram_mib=1024, overlap=true"


@pytest.mark.parametrize("text", ["24", "more sram_mib=24", "aius=1, aius=2"])
def test_changes_that_cannot_be_read_are_refused(text):
    with pytest.raises(InputError, match="name=value"):
        typed_changes(text)
