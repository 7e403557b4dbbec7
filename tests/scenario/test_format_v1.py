"""Links and files saved in format 1, with their numbers. Never regenerate what is in format_v1."""

import json
from pathlib import Path

import pytest

from majestic import gpu
from majestic.analysis.workload import Job, bill
from majestic.array import link, systolic
from majestic.scenario import SETTINGS, Scenario
from majestic.scenario.file import from_file
from majestic.scenario.link import address_of, from_link
from majestic.screens.catalogue import SCREENS

SAVED = Path(__file__).parent / "format_v1"
CASES = json.loads((SAVED / "cases.json").read_text("utf-8"))

NUMBERS = {
    "total_ns": lambda s: s.result.total_ns,
    "hex_bytes": lambda s: s.result.hex_bytes,
    "baseline_ns": lambda s: s.baseline.result.total_ns,
    "chip_ns": lambda s: gpu.estimate(s.m, s.k, s.n, s.custom_chip, basis="calibrated").total_ns,
    "workload_ns": lambda s: bill(Job.of(s)).total_ns,
    "workload_macs": lambda s: bill(Job.of(s)).macs,
    "array_cycles": lambda s: systolic(s.m, s.k, s.n, **s.array_grid, **s.array_options).cycles,
    "link_utilization": lambda s: link(**s.link_inputs).utilization,
}


@pytest.mark.parametrize("name", CASES)
def test_a_saved_link_or_file_opens_whole_with_its_numbers(name):
    case = CASES[name]
    scenario, problems = from_link(case["link"]) if "link" in case else from_file(SAVED / name)
    assert not problems
    assert {key: NUMBERS[key](scenario) for key in case["numbers"]} == pytest.approx(
        case["numbers"]
    )
    _, route = address_of(case.get("link", ""), list(SCREENS))
    assert SCREENS[route or "single"].view(scenario).panel(scenario.tab)


def test_the_defaults_that_links_omit_have_not_moved():
    assert from_file(SAVED / "defaults.json") == (Scenario(), [])


def test_every_option_and_tab_that_a_link_could_name_remains():
    for name, options in json.loads((SAVED / "options.json").read_text("utf-8")).items():
        if name.startswith("/"):
            offered = filter(SCREENS[name[1:]].view(Scenario()).panel, options.split())
        else:
            offered = SETTINGS[name].options
        assert set(options.split()) <= set(offered), name
