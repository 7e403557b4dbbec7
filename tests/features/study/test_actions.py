"""What a user does to a study: add to it, and edit its tables."""

import pytest

from majestic import InputError
from majestic.core.files import to_csv
from majestic.features.study import actions, tables
from majestic.features.study.answer import StudySetup
from majestic.features.study.entries import EXAMPLE, loaded
from majestic.kit.links.link import from_link, to_link, to_query
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.server.fit.record import FitRecord
from majestic.workload import Gemm, Layers
from tests.features.study.test_view import CHANGES, GEMM, JOBS, SCREEN, scenario
from tests.shell import driver

FIT = FitRecord(80, (0.9, 1.1), True, (), ("BF16",), (), (("bandwidth_gbps", 180.0),))
FITTED = {"fit": FIT}


def after(s, action, *arguments):
    return s.changed(**action(s, *arguments))


def test_the_first_addition_starts_ones_own_study_and_one_press_completes_it():
    s = after(Scenario(**GEMM), actions.add_subject, "gemm")
    assert s.study == loaded({"jobs": [GEMM]})
    ((offer,),) = (notice.actions for notice in SCREEN.view(s).notices)
    s = s.changed(**offer.changes)
    assert (
        s.study.options == EXAMPLE.options and "× memory bandwidth” wins" in SCREEN.view(s).headline
    )
    assert after(s, actions.add_usual_options) == s


def test_a_link_to_the_verdict_of_an_empty_study_opens_its_editors_without_a_warning():
    app = driver.opened("study", **to_query(scenario([], [], tab="verdict")))
    assert driver.headline(app).startswith("Your study needs") and not driver.warnings(app)
    assert "Use these jobs" in [button.label for button in app.button]
    assert "tab" in driver.warnings(driver.opened("study", **to_query(scenario([], [], tab="x"))))


def test_an_upload_is_named_by_its_file():
    s = after(Scenario(), actions.add_file, b"m,k,n\n1,2,3\n", "my net.csv")
    assert [job.name for job in StudySetup.of(s).jobs] == ["my net.csv"]


@pytest.mark.parametrize(
    ("today", "what_ifs", "name"),
    [
        ({}, {"sram_mib": 16}, "+33.3% SRAM"),
        (FITTED, {"bandwidth_gbps": 360}, "2× link"),
        ({}, {"aius": 6, "memory_gbps": 6400}, "0.5× AIUs in use; 3× memory bandwidth"),
        ({}, {"launch_ns": 500, "overlap": True}, "Launch cost 500 ns; Overlap on"),
    ],
)
def test_what_ifs_move_into_an_option_as_multiples_of_what_is_left(today, what_ifs, name):
    s = after(Scenario(**today | what_ifs), actions.move_into_option, [*what_ifs])
    assert s.changed(study=None) == Scenario(**today)
    assert StudySetup.of(s).options == {name: what_ifs}
    assert from_link(to_link(s)) == (s, [])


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
    assert [*StudySetup.of(edited(s, "options", To="4x")).options] == ["4× link; Overlap on"]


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


def test_an_upload_keeps_its_files_name_in_a_study():
    s = Scenario().changed(**workload_changes(Layers([Gemm("a", 8, 64, 64)]), "bert.csv"))
    (job,) = map(dict, s.changed(**actions.add_subject(s, "workload")).study.jobs)
    assert job["name"] == job["gemms"].name == "bert.csv"
