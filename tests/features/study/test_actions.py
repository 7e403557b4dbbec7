"""What a user does to a study: open a cell, add to it, and edit its tables."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamlit.testing.v1 import AppTest

from majestic import InputError
from majestic.core.files import to_csv
from majestic.features.study import actions, tables
from majestic.features.study.answer import Question
from majestic.features.study.entries import EXAMPLE, loaded
from majestic.kit.links.documents import Holding, removal
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import from_link, to_link, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.ui.state import Session
from majestic.kit.view import Action
from majestic.kit.workload_settings import workload_changes
from majestic.server.fit.record import FitRecord
from majestic.study.comparison import AS_SET, Reading, readings_of
from majestic.workload import Gemm, Layers
from tests.features.study.test_view import CHANGES, GEMM, JOBS, SCREEN, scenario
from tests.kit.strategies import scenarios
from tests.kit.test_actions import long_table
from tests.shell import driver
from tests.shell.test_commands import as_json

OWN_FILE = workload_changes(Layers([Gemm("secret", 7, 8, 9)]))
FIT = FitRecord(80, (0.9, 1.1), True, (), ("BF16",), (), (("bandwidth_gbps", 180.0),))
FITTED = {"fit": FIT}
OVERLAP = Reading("overlap", {"overlap": True})


def after(s, action, *arguments):
    return s.changed(**action(s, *arguments))


def opened(s, job=0, reading=OVERLAP, option=0):
    question = Question.of(s)
    changes = [*question.options.values()][option]
    return after(s, actions.open_cell, question.cell(question.study.jobs[job], reading, changes))


@settings(max_examples=40)
@given(scenarios(), st.data())
def test_opening_any_cells_leaves_the_study_and_closing_restores_the_scenario(s, data):
    s = s.changed(study=scenario(JOBS, [*CHANGES, {"memory_gbps": "2x"}]).study, study_cell=None)
    question, now = Question.of(s), s
    cells = st.tuples(
        st.integers(0, len(JOBS) - 1),
        st.sampled_from(readings_of(question.today, ())),
        st.integers(0, len(CHANGES)),
    )
    for cell in data.draw(st.lists(cells, min_size=1, max_size=2)):
        now = opened(now, *cell)
    assert after(now, actions.close_cell) == s
    for reopened, problems in (from_link(to_link(now)), from_file(to_file_text(now).encode())):
        assert Question.of(reopened) == question and not problems


def test_what_the_user_sets_after_opening_a_cell_is_kept():
    s = opened(scenario(m=5, bandwidth_gbps=300)).changed(bandwidth_gbps=700, n=11)
    assert after(s, actions.close_cell) == scenario(m=5, bandwidth_gbps=700, n=11)


def test_closing_keeps_the_aius_within_a_server_that_has_shrunk():
    s = opened(scenario(options=[{"aius": 2}], aius=8)).changed(aius_per_server=4)
    closed = after(s, actions.close_cell)
    assert (closed.aius, closed.overlap, closed.study_cell) == (2, False, None)


def test_a_fit_that_is_removed_while_a_cell_is_open_does_not_come_back():
    s = opened(scenario(**FITTED))
    s = s.changed(**removal(s, Holding(("fit",), s.fit)).changes)
    assert after(s, actions.close_cell) == scenario()


def test_a_file_that_a_cell_replaced_is_in_no_link_and_one_loaded_since_stays():
    s = opened(scenario(JOBS, **OWN_FILE), job=3)
    assert s.gemms == JOBS[3]["gemms"] and "secret" not in to_file_text(s)
    newer = workload_changes(Layers([Gemm("newer", 1, 2, 3)]))
    closed = after(opened(scenario(JOBS), job=3).changed(**newer), actions.close_cell)
    assert closed == scenario(JOBS, **newer)


@pytest.mark.parametrize(
    "cell", [7, {"values": {"study": None}, "replaced": {}}, {"values": {}, "replaced": {"m": 0}}]
)
def test_a_damaged_record_of_a_cell_is_named_and_the_rest_opens(cell):
    content = {
        "format": "majestic-scenario",
        "version": 2,
        "scenario": {"m": 7, "study_cell": cell},
    }
    s, (problem,) = from_file(json.dumps(content).encode())
    assert s == Scenario(m=7) and "cell" in problem


def test_the_command_gives_the_same_study_from_a_cells_link():
    s = scenario(bandwidth_gbps=300)
    assert as_json("study --link", to_link(opened(s))) == as_json("study --link", to_link(s))


def test_the_first_addition_starts_ones_own_study_and_one_press_completes_it():
    s = after(Scenario(**GEMM), actions.add_subject, "gemm")
    assert s.study == loaded({"jobs": [GEMM]})
    ((offer,),) = (notice.actions for notice in SCREEN.view(s).notices)
    s = s.changed(**offer.changes)
    assert s.study.options == EXAMPLE.options and "× memory” wins" in SCREEN.view(s).headline
    assert after(s, actions.add_usual_options) == s


def test_a_link_to_the_verdict_of_an_empty_study_opens_its_editors_without_a_warning():
    app = driver.opened("study", **to_query(scenario([], [], tab="verdict")))
    assert driver.headline(app).startswith("Your study needs") and not driver.warnings(app)
    assert "Use these jobs" in [button.label for button in app.button]
    assert "tab" in driver.warnings(driver.opened("study", **to_query(scenario([], [], tab="x"))))


def test_an_upload_is_named_by_its_file():
    s = after(Scenario(), actions.add_file, b"m,k,n\n1,2,3\n", "my net.csv")
    assert [job.name for job in Question.of(s).jobs] == ["my net.csv"]


@pytest.mark.parametrize(
    ("today", "what_ifs", "name"),
    [
        ({}, {"sram_mib": 16}, "+33.3% SRAM"),
        (FITTED, {"bandwidth_gbps": 360}, "2× link"),
        ({}, {"aius": 6, "memory_gbps": 6400}, "0.5× AIUs in use; 3× memory"),
        ({}, {"launch_ns": 500, "overlap": True}, "Launch cost 500 ns; Overlap on"),
    ],
)
def test_what_ifs_move_into_an_option_as_multiples_of_what_is_left(today, what_ifs, name):
    s = after(Scenario(**today | what_ifs), actions.move_into_option, [*what_ifs])
    assert s.changed(study=None) == Scenario(**today)
    assert Question.of(s).options == {name: what_ifs}
    assert from_link(to_link(s)) == (s, [])


def test_a_what_if_moved_from_an_open_cell_leaves_todays_server_as_it_was():
    s = opened(scenario(bandwidth_gbps=300), reading=AS_SET).changed(bandwidth_gbps=900)
    question = Question.of(after(s, actions.move_into_option, ["bandwidth_gbps"]))
    assert question.today["bandwidth_gbps"] == 300 and "3× link" in question.options


def edited(s, part, row=0, **cells):
    table, use = {
        "jobs": (tables.jobs_table, tables.use_jobs),
        "options": (tables.options_table, tables.use_options),
    }[part]
    frame = table(s).astype("string").fillna("")
    for column, text in cells.items():
        frame.loc[row, column] = text
    return after(s, use, to_csv(frame.fillna("")).encode())


ODD_OPTIONS = [{"sram_mib": f"{4 / 3}x"}, {"memory_gbps": None, "aius": None}, {"kv": "FP8"}]


@pytest.mark.parametrize("part", ["jobs", "options"])
def test_a_table_that_is_used_unedited_changes_nothing(part):
    jobs = [*JOBS, GEMM | {"b_on_chip": 0.5, "type_a": "FP8"}, JOBS[3] | {"name": "gpt2"}]
    for s in (scenario(jobs, CHANGES + ODD_OPTIONS), Scenario(study=EXAMPLE)):
        assert edited(s, part) == s


def test_jobs_and_options_are_made_by_picking():
    s = scenario([], [])
    s = edited(s, "jobs", Workload="gpt2", Share="70%", Phase="decode", **{"KV cache": "FP8"})
    s = edited(s, "jobs", 1, Share="30", Weights="INT4", **{"M×K×N": "2 of 1 x 8,192 x 64"})
    picks = {"Change": "Link bandwidth (GB/s)", "To": "+50%", "Change 2": "Overlap: on"}
    s = edited(s, "options", **picks)
    gemm = {"m": 1, "k": 8192, "n": 64, "count": 2, "type_b": "INT4", "share": 0.3}
    model = {"preset": "gpt2", "share": 0.7, "phase": "decode", "kv": "FP8"}
    assert s == scenario([model, gemm], [{"bandwidth_gbps": "1.5x", "overlap": True}])
    assert [*Question.of(edited(s, "options", To="4x")).options] == ["4× link; Overlap on"]


@pytest.mark.parametrize(
    ("part", "cells", "words"),
    [
        ("jobs", {"Tokens": "lots"}, "Job 1: Tokens must be a whole number"),
        ("jobs", {"Share": "70"}, "Job 1: the share '70' may or may not be a percentage"),
        ("jobs", {"M×K×N": "1x2x3"}, "Job 1: M×K×N is only for “One GEMM”"),
        ("jobs", {"Workload": "One GEMM"}, "Job 1: M×K×N must be a shape"),
        ("jobs", {"Workload": "One GEMM", "M×K×N": "1x2x3"}, "has no use for Phase"),
        ("options", {"To": ""}, r"Option 1: SRAM per HEX \(MiB\) needs a value"),
        ("options", {"To": "-3"}, "Option 1: SRAM per HEX must be a number"),
        ("options", {"To": "0x"}, "Option 1: The multiple of SRAM per HEX must be"),
        ("options", {"Change": "Overlap: on"}, "takes no value"),
        ("options", {"Change": "", "To": "", "Name": "A"}, "pick a Change"),
        ("options", {"Change 2": "SRAM per HEX (MiB)", "To 2": "3x"}, "SRAM per HEX twice"),
    ],
)
def test_a_bad_cell_is_named_by_its_label(part, cells, words):
    with pytest.raises(InputError, match=words):
        edited(Scenario(), part, **cells)


@pytest.mark.parametrize("source", ["table", "preset"])
@pytest.mark.parametrize("by_back", [False, True])
def test_the_page_gives_back_the_users_file_and_server(source, by_back):
    def go(name, s):
        app.switch_page(f"pages/{name}.py")
        app.query_params = to_query(s)
        return driver.ran(app).session_state["session"].scenario

    app = driver.opened("study", **to_query(scenario(JOBS[3:], **OWN_FILE)))
    s = go("study", scenario(JOBS[3:], bandwidth_gbps=300, **OWN_FILE))
    s = app.session_state["session"].scenario = s.changed(source=source)
    headline = driver.headline(driver.ran(app))
    cell = go("workload", opened(s))
    assert (cell.gemms, cell.bandwidth_gbps) == (JOBS[3]["gemms"], 512)
    assert go("study", s if by_back else cell) == s and driver.headline(app) == headline


def test_a_cell_whose_table_is_too_large_for_a_link_opens_that_table():
    def press(action):
        from majestic.kit.ui import state

        state.act(action)

    job = long_table(900, 0)
    s = scenario([{"gemms": job["gemms"]}], **OWN_FILE)
    cell = opened(s)
    assert "gemms" in to_query(cell)["omitted"]
    pressed = AppTest.from_function(press, args=(Action("", cell.differences(s), "workload"),))
    pressed.session_state["session"] = session = Session(s)
    assert not pressed.run().exception
    session.destination = None  # The browser has left for it.
    app = driver.opened("single")
    app.session_state["session"], app.query_params = session, to_query(cell)
    assert driver.ran(app).session_state["session"].scenario.gemms == job["gemms"]


def test_an_upload_keeps_its_files_name_in_a_study():
    s = Scenario().changed(**workload_changes(Layers([Gemm("a", 8, 64, 64)]), "bert.csv"))
    (job,) = map(dict, s.changed(**actions.add_subject(s, "workload")).study.jobs)
    assert job["name"] == job["gemms"].name == "bert.csv"
