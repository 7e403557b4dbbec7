"""The user's figures, a fit, a baseline and an opened scenario are separate, in the real app."""

import json

import numpy as np
import pytest

from majestic import RateTable
from majestic.features.compare.settings import Baseline
from majestic.features.study.entries import loaded
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import from_link, to_link, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.server.fit.record import FitRecord
from majestic.shell.report import Pack
from majestic.workload import Gemm, Layers
from tests.conftest import ROOT
from tests.kit.user import User
from tests.shell.driver import basis, headline, warnings

RATES = b"k,bf16,fp8\n64,900,54321\n4096,3000,54321\n"
LAB = RateTable.read(RATES, "lab.csv")
LAYERS = b"name,m,k,n\nsecret,64,999,500\n"
OWN_FILE = workload_changes(Layers([Gemm("secret", 7, 8, 9)]), "own.csv")
FIT = FitRecord(
    80, (0.9, 1.1), True, (), ("BF16",), (), (("bandwidth_gbps", 180.0), ("overlap", True))
)


def long_table(rows, seed):
    sides = np.random.default_rng(seed).integers(1, 10**5, (rows, 4)).tolist()
    return workload_changes(Layers([Gemm(f"l{name}", *mkn) for name, *mkn in sides]))


@pytest.fixture
def fitted_over_a_table():
    return User().upload_rates("lab.csv", RATES).upload_timings().apply_fit()


def test_a_table_that_is_removed_from_under_a_fit_is_gone_for_good(fitted_over_a_table):
    user = fitted_over_a_table
    assert user.scenario.rate_table.fp8 == LAB.fp8 and user.scenario.rate_table.bf16 != LAB.bf16
    assert "54321" not in user.remove("rates").written_out()
    assert "54321" not in user.press("Remove the fit").apply_fit().written_out()
    assert user.scenario.fit and user.remove("fit").scenario.rates is None


def test_a_table_that_came_after_the_timings_outlasts_their_fit():
    user = User().upload_timings().upload_rates("lab.csv", RATES).apply_fit()
    assert user.scenario.rate_table.name.startswith("fitted")
    assert user.press("Remove the fit").scenario.rates == LAB


def test_share_and_a_review_pack_say_that_a_table_lies_under_the_fit(fitted_over_a_table):
    assert "lab.csv, under the fit" in fitted_over_a_table.share().replace("\\", "")
    pack = Pack(fitted_over_a_table.scenario, ("single",), asked_on="single", one_tab=True)
    assert from_link(pack.link).scenario.own("rates") == LAB and "lab.csv" in pack.changed


@pytest.mark.parametrize("setting", ["gemms", "fit", "rates"])
def test_a_baseline_outlasts_whatever_is_removed(fitted_over_a_table, setting):
    user = fitted_over_a_table.upload_workload("layers.csv", LAYERS).pin()
    pinned = user.scenario.baseline
    user.share()
    assert "baseline keeps its own" in user.app.button(key=f"remove_shared_{setting}").label
    assert user.remove(setting).scenario.own(setting) is None
    assert user.scenario.baseline == user.reopened().scenario.baseline == pinned
    assert "layers.csv" in user.share().replace("\\", "")


def test_reset_leaves_a_table_that_was_uploaded_over_a_fit():
    user = User().upload_timings().apply_fit().upload_rates("lab.csv", RATES)
    before = user.scenario
    assert user.set("bandwidth_gbps", "999").press("Reset").scenario == before
    assert before.rate_table == LAB and "Reset" not in basis(user.app)


@pytest.mark.parametrize("source", ["table", "preset"])
@pytest.mark.parametrize("rows", [1, 900], ids=["small", "too large for a link"])
@pytest.mark.parametrize("way_back", ["top bar", "button", "Back"])
def test_a_cell_opens_the_same_each_time_and_leaves_the_scenario_alone(source, rows, way_back):
    job = long_table(rows, 0)["gemms"]
    user = User("study", **to_query(Scenario(bandwidth_gbps=300, tab="jobs", **OWN_FILE)))
    study = loaded({"jobs": [{"gemms": job}], "options": [{"bandwidth_gbps": 512}]})
    user.session.scenario = user.scenario.changed(study=study, source=source)
    own, seen = user.set("aius", "6").scenario, []
    for _ in range(2):
        cell = user.click_cell("study-jobs", [0, 0]).scenario
        assert (user.screen, cell.gemms, cell.bandwidth_gbps) == ("workload", job, 512)
        seen.append((user.address, headline(user.app)))
        user.set("aius", "2")
        {
            "top bar": lambda: user.go("study"),
            "button": lambda: user.press("Back to Study"),
            "Back": user.back,
        }[way_back]()
        assert user.scenario == own and "opened_from" not in user.address
    assert seen[0] == seen[1]


def test_two_large_files_never_stand_under_one_address():
    user = User("workload")
    addresses = {}
    for seed in (0, 1):
        table = long_table(900, seed)["gemms"]
        addresses[table.text] = user.upload_workload("big.csv", table.text.encode()).address
    for text, address in addresses.items():
        assert user.load("workload", address).scenario.gemms.text == text


def test_a_row_of_a_cell_leads_back_to_the_cell_and_to_the_study():
    user = User("study", tab="jobs", m="77")
    own, cell = user.scenario, user.press("Open").go("workload", "gemms").scenario
    assert user.press("Open").screen == "single" and user.scenario.m != 77
    assert user.go("sram").go("workload").scenario == cell
    assert user.press("Open").go("study").scenario == own


def test_what_is_uploaded_or_added_to_the_study_on_a_visit_goes_back():
    user = User("workload", tab="gemms", m="77", preset="gpt2")
    row = user.press("Open").scenario
    user.app.session_state["study_adder"] = True
    user.set("aius", "3")
    user.press("Add this GEMM").upload_rates("lab.csv", RATES).go("workload")
    assert (user.scenario.m, user.scenario.aius, user.scenario.rates) == (77, None, LAB)
    assert user.scenario.study.jobs[0]["n"] == row.n


def test_an_opened_scenario_can_be_kept():
    user = User("workload", tab="gemms", m="77", preset="gpt2")
    row = user.press("Open").scenario
    assert user.press("Keep this one").go("workload").scenario.m == row.m != 77


def test_a_version_2_link_to_an_open_cell_still_leads_back_to_its_study():
    cases = json.loads((ROOT / "tests/kit/format_v2/cases.json").read_text("utf-8"))
    user = User().follow("workload?" + cases["open cell of a table"]["link"].partition("?")[2])
    assert user.scenario.bandwidth_gbps == 512 and not warnings(user.app)
    assert user.go("study").scenario == from_link(cases["study"]["link"]).scenario


def test_a_scenario_file_keeps_its_subject_on_a_screen_of_one_gemm():
    saved, user = Scenario(subject="workload", m=9), User()
    user.share()
    assert user.upload("scenario_file", "s.json", to_file_text(saved).encode()).scenario == saved


def test_edited_rows_never_take_the_name_of_a_file_uploaded_since():
    user = User().upload_workload("layers.csv", LAYERS).go("workload", "gemms")
    graph = (ROOT / "tests/workload/files/onnx/ops.onnx").read_bytes()
    user.edit_table(0, m="128").upload_workload("ops.onnx", graph)
    assert user.scenario.gemms.name == "ops.onnx"
    table = user.press("Use this table").scenario.gemms
    assert (table.name, table.origin) == ("layers.csv", "table")
    assert [(gemm.name, gemm.m) for gemm in table.layers.gemms] == [("secret", 128)]


def test_a_fit_covers_the_users_figures_and_a_later_figure_covers_the_fit():
    own = Scenario(bandwidth_gbps=100, clock_ghz=2)
    fitted = own.changed(fit=FIT)
    assert (fitted.bandwidth_gbps, fitted.hardware.bandwidth_gbps) == (180, 180)
    assert fitted.changed(fit=None) == own and fitted != Scenario(clock_ghz=2, fit=FIT)
    tried = fitted.changed(overlap=False)
    assert not tried.overlap and tried.changed(overlap=True) == fitted
    for s in (fitted, tried, tried.changed(baseline=Baseline.of(fitted))):
        assert from_link(to_link(s)) == from_file(to_file_text(s).encode()) == (s, [])


def test_a_figure_typed_into_a_link_or_a_file_goes_over_its_fit():
    address, _, fragment = to_link(Scenario(fit=FIT)).partition("#")
    typed, _ = from_link(f"{address}&bandwidth_gbps=256&overlap=false#{fragment}")
    assert (typed.bandwidth_gbps, typed.overlap) == (256, False)
    text = to_file_text(Scenario(fit=FIT)).replace('"bandwidth_gbps": 256.0', '"bandwidth_gbps": 9')
    edited, _ = from_file(text.encode())
    assert (edited.bandwidth_gbps, edited.overlap) == (9, True)


def test_a_link_holds_the_table_of_its_baseline_once():
    before = Scenario(subject="workload").changed(**long_table(400, 0))
    s = before.changed(baseline=Baseline.of(before), weights="FP8")
    assert "omitted" not in to_query(s) and from_link(to_link(s)) == (s, [])


def test_a_baseline_that_a_link_cannot_hold_is_missed_and_not_compared():
    before = Scenario(subject="workload").changed(**long_table(500, 0))
    s = before.changed(baseline=Baseline.of(before), **long_table(300, 1))
    reopened, (problem,) = from_link(to_link(s))
    assert "baseline" in problem and reopened.baseline is None
