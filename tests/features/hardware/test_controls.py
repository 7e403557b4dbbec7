"""From timings to an applied fit, in the app and from the command."""

import io
import json
from dataclasses import replace

import pandas as pd
import pytest

import majestic
from majestic.core.units import duration
from majestic.features.hardware.fitting import view
from majestic.kit.catalogue import SCREENS
from majestic.kit.content.export import labelled
from majestic.kit.content.figures import figures_table
from majestic.kit.links.file import from_file
from majestic.kit.links.migrations import migrated
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import flattened
from majestic.server.fit.api import fit_to
from majestic.server.setup import Setup
from tests.server import invented
from tests.shell.driver import basis, click, entered, notices, opened, upload, warnings
from tests.shell.test_commands import as_json, run

TABLE = invented.measured(invented.gemms(80, 2), invented.server(2), 2)
CSV = TABLE.to_csv(index=False)
CLAIM = "fitted to 80 of your timings, within ±7%"


def said(app):
    texts = [*(each.value for each in app.caption), *notices(app, "info"), basis(app)]
    return " ".join(texts).replace("`", "")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    (folder / "lab.csv").write_text(CSV)
    printed = as_json("fit", str(folder / "lab.csv"), "--save-scenario", str(folder / "lab.json"))
    return folder, printed


def test_an_upload_changes_nothing_until_it_is_applied_and_a_link_then_carries_it():
    app = upload(opened("hardware", v="3", tab="fit"), "timings_file", "lab.csv", CSV.encode())
    assert CLAIM in said(app) and app.query_params == {"v": "3", "tab": "fit"}
    link = dict(click(app, "Apply this fit").query_params)
    assert link.keys() == {"v", "tab", "fit"} and len(str(link)) < 2000
    shared = opened(**link | {"tab": ""})
    assert CLAIM in said(shared) and "stand-in" not in said(shared)
    entered(app, "bandwidth_gbps", "100")
    assert "changed by hand since the fit: Link bandwidth" in said(app)
    assert click(app, "Remove the fit").query_params.keys() == {"v", "tab", "bandwidth_gbps"}


def test_a_bad_paste_is_refused_by_row_and_the_scenario_stays():
    app = opened("hardware", v="3", tab="fit", m="711")
    app.text_area(key="timings_pasted").set_value("m,k,n,time_us\n8,8,8,2\n8,x,8,2")
    assert "Row 3" in warnings(click(app, "Fit the pasted"))
    assert app.query_params == {"v": "3", "tab": "fit", "m": "711"}


def test_the_command_saves_the_librarys_fit(saved):
    folder, printed = saved
    fit = majestic.fit(TABLE)
    assert (printed["fit"], printed["band"]) == (CLAIM, list(fit.band))
    timed = as_json("gemm --m 999 --k 700 --n 5000 --scenario", str(folder / "lab.json"))
    assert timed["total_ns"] == majestic.estimate(999, 700, 5000, **fit.inputs).total_ns
    assert CLAIM in run("fit", str(folder / "lab.csv")).stdout


def test_a_flag_is_held(saved):
    printed = as_json("fit --no-overlap --pass-ns 5", str(saved[0] / "lab.csv"))
    assert (printed["inputs"]["overlap"], printed["inputs"]["pass_ns"]) == (False, 5)


def test_with_no_file_the_command_prints_a_plan_that_it_can_read_back():
    plan = pd.read_csv(io.StringIO(run("fit").stdout))
    assert len(plan) == 64 and plan.time_us.isna().all()
    assert len(majestic.fit(plan.assign(time_us=plan.k / 10)).rows) == 64


def test_the_command_draws_a_plan_from_a_workload_that_is_named_or_saved(tmp_path):
    step, path = "llama-3.1-8b --phase decode --batch 24", str(tmp_path / "decode.json")
    named = pd.read_csv(io.StringIO(run(f"fit --workload {step}").stdout))
    assert len(named) == 64 and ((named.m == 24) & (named.k == 14336)).any()
    run(f"workload {step} --save-scenario", path)
    saved = run("fit --subject workload --scenario", path).stdout
    assert pd.read_csv(io.StringIO(saved)).equals(named)


@pytest.fixture(scope="module")
def drifting():
    plan = majestic.fit_plan().drop(columns="time_us")
    table = invented.measured(plan, invented.near_the_claims(2), 2, effect=invented.throttling)
    return fit_to(Setup(), table)


def test_a_drift_is_said_first_and_is_the_first_chart(drifting):
    verdict = view.verdict(drifting)
    assert verdict.level == "warning" and "drift with busy MINDs" in verdict.text.split(". ")[0]
    chart = next(iter(flattened(view.evidence(drifting))))
    assert "drifts with busy MINDs" in chart.title
    assert chart.layout["xaxis"]["title"]["text"] == "Busy MINDs"
    # The two outliers, at 50% to 200%, do not set the scale.
    assert chart.layout["yaxis"]["range"][1] < 30 < chart.data()["error_pct"].max()


@pytest.mark.parametrize(("side", "least"), [(512, 0.7), (16384, 0.9)])
def test_a_time_has_the_band_of_its_own_end_of_a_drift(drifting, side, least):
    s = Scenario(m=side, k=1024, n=side).changed(fit=drifting.record)
    low, high = drifting.fit.band_for(s.result)
    assert least < low < least + 0.1
    band = f"{duration(s.result.total_ns * low)} to {duration(s.result.total_ns * high)} by your"
    for screen in ("single", "hardware"):
        assert any(band in metric.note for metric in SCREENS[screen].view(s).metrics)


@pytest.mark.parametrize(
    "name", [name for name, x in SCREENS.items() if x.times_majestic and name != "sram"]
)
def test_every_screen_names_the_fit_in_place_of_the_stand_in(saved, name):
    s = from_file(saved[0] / "lab.json").scenario.changed(m=2048, k=1024, n=4096)
    view = SCREENS[name].view(s)
    first = view.panels[0].build()
    charts = [x for x in flattened(first) if hasattr(x, "footnote")]
    assert CLAIM in " ".join(charts[0].footnote)
    assert "stand-in" not in " ".join([view.headline, *charts[0].footnote])
    if name not in ("study", "roofline"):  # Neither leads with a time.
        assert any("by your timings" in metric.note for metric in view.metrics)
    assert labelled(charts[0].data(), s)["fit"].iloc[0] == CLAIM


def test_a_question_far_from_the_timings_is_marked(saved):
    s = from_file(saved[0] / "lab.json").scenario.changed(m=2048, k=1024, n=4096)
    for changes, words in (
        ({}, None),
        ({"m": 10**6}, "M 1,000,000"),
        ({"type_a": "FP8", "type_b": "FP8"}, "FP8"),
    ):
        notices = SCREENS["single"].view(s.changed(**changes)).notices
        far = [notice.text for notice in notices if notice.text.startswith("Far outside")]
        assert words in far[0] if words else not far


def statuses(setup):
    return {row[0]: row[2] for row in figures_table(setup).rows}


def test_a_figure_is_labelled_by_where_it_came_from(saved):
    s = from_file(saved[0] / "lab.json").scenario
    link, rates, memory = "Link bandwidth", "MACs/cycle table", "Memory bandwidth per AIU"
    assert [statuses(Scenario())[row] for row in (link, memory)] == ["spec", "claim"]
    undecided = s.changed(fit=replace(s.fit, settled=()))
    as_the_vendors = Scenario(fit=replace(s.fit, settled=("bandwidth_gbps",), values=()))
    assert {statuses(each)[link] for each in (s, undecided, as_the_vendors)} == {"fitted"}
    assert statuses(undecided)[rates] == "fitted"
    assert statuses(s.changed(bandwidth_gbps=99))[link] == "what-if"


def test_a_fit_leaves_what_the_user_had_set_and_so_does_a_refit():
    table = majestic.RateTable("mine", bf16=[(64, 1000)])
    first = fit_to(Setup(rates=table, pass_ns=70), TABLE.head(12), ["pass_ns"]).after
    assert first.changed(fit=None) == Setup(rates=table, pass_ns=70)
    assert statuses(first)[SETTINGS["pass_ns"].label] == "what-if"
    again = fit_to(first.changed(memory_gbps=999), TABLE.head(14)).after
    assert again.changed(fit=None) == Setup(rates=table, pass_ns=70, memory_gbps=999)
    saved = json.loads(json.dumps(SETTINGS["fit"].to_json(again.fit)))
    assert SETTINGS["fit"].parse("fit", saved) == again.fit


def test_a_fit_that_the_first_release_saved_opens_and_its_memory_stays_the_users():
    record = {"timings": 80, "band": [0.95, 1.06], "describes": True, "covers": ["BF16"]}
    record |= {"settled": ["bandwidth_gbps"], "ranges": [["m", 8, 9000]]}
    values = {"bandwidth_gbps": 300, "memory_gbps": 900}
    s = Scenario(**migrated({"fit": record | {"values": list(values.items())}, **values}, 1))
    assert (s.settled, s.changed_since_fit) == (("bandwidth_gbps",), [])
    assert statuses(s)["Memory bandwidth per AIU"] == "what-if"
