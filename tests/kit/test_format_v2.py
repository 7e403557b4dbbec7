"""Links and files that release 2.0.0 saved, with its times. Never regenerate format_v2."""

import json
from pathlib import Path

import pytest

from majestic import gpu, workload
from majestic.features.study import answer
from majestic.kit.catalogue import SCREENS
from majestic.kit.links import former, migrations, version_2
from majestic.kit.links.documents import DOCUMENTS
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import address_of, from_link, to_link
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.server.setup import setup_of
from majestic.workload import Model
from majestic.workload.timing import SERVER_INPUTS

SAVED = Path(__file__).parent / "format_v2"
CASES = json.loads((SAVED / "cases.json").read_text("utf-8"))
DEFAULTS = json.loads((SAVED / "defaults.json").read_text("utf-8"))["scenario"]
NOT_PLAIN = (*DOCUMENTS, *migrations.FORMER_DOCUMENTS, "tab")


def gemm_ns(s):
    return setup_of(s).result.total_ns


def workload_ns(s):
    inputs = {name: setup_of(s).inputs()[name] for name in SERVER_INPUTS}
    return workload.estimate(s.workload, **s.step, **inputs).total_ns.sum()


def study_ns(s):
    """As set, for the two jobs that are no model: today, and then under each option."""
    grid = answer.timed(answer.StudySetup.of(s))
    return [*grid.today_ns[0][:2], *grid.option_ns[:, 0, :2].ravel()]


NUMBERS = {
    "gemm_ns": gemm_ns,
    "fp8_gemm_ns": lambda s: gemm_ns(s.changed(type_a="FP8", type_b="FP8")),
    "gemm_ns_without_the_fit": lambda s: gemm_ns(s.changed(fit=None)),
    "workload_ns": lambda s: workload_ns(s),
    "baseline_gemm_ns": lambda s: gemm_ns(s.baseline),
    "baseline_workload_ns": lambda s: workload_ns(s.baseline),
    "chip_ns": lambda s: gpu.estimate(s.m, s.k, s.n, s.custom_chip, basis="ideal").total_ns,
    "study_ns": study_ns,
}


def opened(name):
    link = CASES[name].get("link")
    scenario, problems = from_link(link) if link else from_file(SAVED / name)
    assert not problems
    return scenario


@pytest.mark.parametrize("name", CASES)
def test_a_saved_link_or_file_gives_the_times_that_it_gave(name):
    s = opened(name)
    for key, saved in CASES[name]["numbers"].items():
        # How a model is lowered to GEMMs may be corrected. The time of a GEMM may not change.
        is_lowered = key == "workload_ns" and isinstance(s.workload, Model)
        assert NUMBERS[key](s) == pytest.approx(saved, rel=0.05 if is_lowered else 1e-9), key


@pytest.mark.parametrize("name", CASES)
def test_it_has_every_setting_that_it_had_said_or_unsaid(name):
    """If this fails for a default that you changed, add a line to kit/links/former.py."""
    s, saved = opened(name), DEFAULTS | CASES[name]["settings"]
    plain = {key: value for key, value in saved.items() if key not in NOT_PLAIN}
    for key, value in version_2.present_keys(plain).items():
        if key == "link_n" and value is None:
            continue  # It may have been spelled out: see below.
        assert getattr(s, key) == SETTINGS[key].parse(key, value), key


@pytest.mark.parametrize("name", CASES)
def test_it_is_saved_again_whole_and_its_screen_opens(name):
    s = opened(name)
    assert from_link(to_link(s)) == from_file(to_file_text(s).encode()) == (s, [])
    _, route = address_of(CASES[name].get("link", ""), list(SCREENS))
    assert SCREENS[route or "single"].view(s).panel(s.tab)


def test_every_option_and_tab_that_a_link_could_name_still_opens():
    for name, options in json.loads((SAVED / "options.json").read_text("utf-8")).items():
        if name.startswith("/"):
            tabs = [panel.key for panel in SCREENS[name[1:]].view(Scenario()).panels]
            for key in options.split():
                assert from_link(f"http://localhost{name}?v=2&tab={key}").scenario.tab in tabs
        else:
            for option in options.split():
                assert not from_link(f"v=2&{name}={option}").problems


def saved_as_version_2(**values):
    content = {"format": "majestic-scenario", "version": 2, "scenario": values}
    scenario, problems = from_file(json.dumps(content).encode())
    assert not problems
    return scenario


def test_one_line_pins_a_default_wherever_it_was_left_unsaid(monkeypatch):
    monkeypatch.setattr(former, "DEFAULTS", {"tokens": 77, "edge": "clip"})
    fit = {"timings": 9, "band": [0.9, 1.1], "describes": True, "settled": [], "covers": []}
    s = saved_as_version_2(
        fit=fit | {"ranges": [], "values": []},
        baseline={},
        baseline_workload={},
        study={
            "jobs": [{"preset": "gpt2"}, {"preset": "gpt2", "tokens": 5}],
            "options": [{"aius": 2}],
        },
    )
    assert s.tokens == s.baseline.tokens == 77
    assert s.edge == s.baseline.edge == s.usual("edge") == "clip"
    assert [job["tokens"] for job in s.study.jobs] == [77, 5]
    assert "edge" not in s.study.options[0]
    assert from_link("v=1").scenario.tokens == 77 != from_link("v=3").scenario.tokens


def test_one_line_renames_converts_or_drops_a_key(monkeypatch):
    monkeypatch.setattr(former, "RENAMED", {"sram": "sram_mib"})
    monkeypatch.setattr(former, "DROPPED", {"colour"})
    monkeypatch.setattr(former, "CONVERTED", {"ragged": lambda _: {"edge": "clip"}})
    old = {"sram": 24, "colour": "red", "ragged": True}
    s = saved_as_version_2(**old, baseline=old, study={"options": [old]})
    for values in (vars(s), vars(s.baseline), s.study.options[0]):
        assert (values["sram_mib"], values["edge"]) == (24, "clip")
    assert from_link("v=3&colour=red").problems


def test_the_link_screen_keeps_the_array_that_it_had_of_its_own():
    assert from_link("/link?v=2").scenario.link_n == 256
    assert from_link("/?v=2&mvm_cycles=50").scenario.link_n == 256
    assert from_link("/link?v=2&array_cols=512").scenario.link_n is None
    assert from_link("/?v=2&m=5").scenario.link_n is None


def test_a_fit_holds_no_copy_of_the_table_that_it_lay_over():
    s = opened("fit over a table")
    assert s.own("rates").name == "lab.csv" and dict(s.fit.values)["rates"].types == ("BF16",)
    held = opened("fit that held a table")
    assert "lab.csv" not in to_file_text(held.changed(rates=None))
    assert (held.changed_since_fit, held.changed(rates=None).changed_since_fit) == ([], ["rates"])


def test_a_baseline_whose_workload_was_too_large_for_its_link_is_not_compared():
    link = CASES["baseline of the server alone"]["link"].replace("?", "?omitted=baseline_workload&")
    s, (problem,) = from_link(link)
    assert s.baseline is None and "baseline_workload" in problem


@pytest.mark.parametrize("key", ["study_cell", "baseline_workload", "baseline", "fit", "study"])
@pytest.mark.parametrize("damaged", [7, "x", [1], {"values": {"m": 0}, "replaced": {}}])
def test_a_damaged_part_is_named_and_the_rest_opens(key, damaged):
    values = {"m": 7, "baseline": {}, key: damaged}
    content = {"format": "majestic-scenario", "version": 2, "scenario": values}
    s, (problem,) = from_file(json.dumps(content).encode())
    assert s.m == 7 and key.partition("_")[0] in problem


def test_a_baseline_has_the_memory_that_its_link_gave_both_sides():
    assert opened("baseline").baseline.memory_gib == 512
