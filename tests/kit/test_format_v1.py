"""Links and files saved in format 1, with their numbers. Never regenerate what is in format_v1."""

import json
import math
from pathlib import Path

import pytest

from majestic import gpu
from majestic.array import link, systolic
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS
from majestic.kit.links.file import from_file
from majestic.kit.links.link import address_of, from_link, to_link
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.workload import Model

SAVED = Path(__file__).parent / "format_v1"
CASES = json.loads((SAVED / "cases.json").read_text("utf-8"))

NUMBERS = {
    "total_ns": lambda s: s.result.total_ns,
    "hex_bytes": lambda s: s.result.hex_bytes,
    "baseline_ns": lambda s: s.baseline.result.total_ns,
    "chip_ns": lambda s: gpu.estimate(s.m, s.k, s.n, s.custom_chip, basis="calibrated").total_ns,
    "workload_ns": lambda s: Subject.of(s, "workload").now.total_ns,
    "workload_macs": lambda s: Subject.of(s, "workload").frame.macs.sum(),
    "array_cycles": lambda s: systolic(s.m, s.k, s.n, **s.array_grid, **s.array_options).cycles,
    "link_utilization": lambda s: link(**s.link_inputs).utilization,
}


def as_version_1_timed_it(s):
    """With nothing kept on chip, and no limit on memory unless one was given."""
    s = s.changed(sxm_mib=0, memory_gbps=s.memory_gbps or "unlimited")
    return (
        s.changed(baseline=s.baseline and as_version_1_timed_it(s.baseline))
        if isinstance(s, Scenario)
        else s
    )


@pytest.mark.parametrize("name", CASES)
def test_a_saved_link_or_file_opens_whole_with_its_numbers(name):
    case = CASES[name]
    scenario, problems = from_link(case["link"]) if "link" in case else from_file(SAVED / name)
    assert not problems
    saved, found = dict(case["numbers"]), as_version_1_timed_it(scenario)
    if "workload_ns" in saved and isinstance(scenario.workload, Model):
        # Attention is now fused and masked, and the experts reached are fewer.
        assert 0.7 < NUMBERS["workload_ns"](found) / saved.pop("workload_ns") <= 1
    if "link_utilization" in saved and "link" in case:
        found = found.changed(link_n=from_link(case["link"], screen="link").scenario.link_n)
    assert {key: NUMBERS[key](found) for key in saved} == pytest.approx(saved)
    _, route = address_of(case.get("link", ""), list(SCREENS))
    assert SCREENS[route or "single"].view(scenario).panel(scenario.tab)


def opened(version, **values):
    content = {"format": "majestic-scenario", "version": version, "scenario": values}
    scenario, problems = from_file(json.dumps(content).encode())
    assert not problems
    return scenario


def test_a_null_that_stood_for_a_default_keeps_that_default():
    assert opened(1, layer_overhead_us=None).layer_overhead_us == 34
    assert opened(2, layer_overhead_us=None).layer_overhead_us is None


def test_a_link_keeps_the_choices_that_it_left_unsaid():
    spelled_out, problems = from_file(SAVED / "defaults.json")
    assert (
        spelled_out.changed(link_n=None, array_rows=None, array_cols=None),
        problems,
    ) == from_link("v=1")
    assert from_link("v=1&preset=gpt-oss-120b").scenario.weights == "BF16"
    assert from_link("v=2&preset=gpt-oss-120b").scenario.weights == "checkpoint"
    old = opened(1, baseline={}, baseline_workload={}, study={"jobs": [{"preset": "deepseek-v3"}]})
    assert old.baseline.weights == dict(old.study.jobs[0])["weights"] == "BF16"
    assert from_link(to_link(old)) == (old, [])


def test_a_link_that_never_set_the_memory_gets_the_corrected_result():
    link = "v=1&m=1&k=8192&n=28672&auto_tiling=true&allow_split=true"
    assert from_link(link).scenario.result.total_ns == pytest.approx(22.2e3, rel=2e-3)
    assert from_link(f"{link}&memory_gbps=500").scenario.result.memory_gbps == 500
    (option,) = opened(1, study={"options": [{"memory_gbps": None}]}).study.options
    assert dict(option)["memory_gbps"] == math.inf


def test_experts_that_had_two_rows_still_share_their_passes():
    rows = ["name,m,k,n,count", "up,32,64,96,6", "down,32,96,64,6", "up (+1 row),33,64,96,2"]
    up, down = opened(1, source="table", gemms={"csv": rows}).workload.gemms
    assert (up.m, up.count, up.macs, down.count) == (33, 8, (32 * 6 + 33 * 2) * 64 * 96, 6)


def test_every_option_and_tab_that_a_link_could_name_remains():
    for name, options in json.loads((SAVED / "options.json").read_text("utf-8")).items():
        if name.startswith("/"):
            view = SCREENS[name[1:]].view(Scenario())
            for key in options.split():
                s, problems = from_link(f"http://localhost{name}?v=1&tab={key}")
                assert view.panel(s.tab) and not problems, (name, key)
        else:
            assert set(options.split()) <= set(SETTINGS[name].options), name


def test_removing_a_fit_of_version_1_keeps_the_memory_that_the_user_set():
    fit = {"timings": 9, "band": [0.9, 1.1], "describes": True, "settled": [], "covers": []}
    fit |= {"ranges": [], "values": [["memory_gbps", 500], ["launch_ns", 70]]}
    machine = {"fit": fit, "memory_gbps": 500, "launch_ns": 70}
    s = opened(1, **machine, baseline=machine)
    for setup in (s, s.baseline):
        without = setup.changed(fit=None)
        assert (setup.launch_ns, without.memory_gbps, without.launch_ns) == (70, 500, 0)
