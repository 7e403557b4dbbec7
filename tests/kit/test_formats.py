import base64
import json
import zlib

import pytest
from hypothesis import given

from majestic import InputError, RateTable
from majestic.features.compare.settings import Baseline
from majestic.kit.links.documents import in_use
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import (
    address_of,
    from_link,
    from_query,
    left_out,
    to_link,
    to_query,
    too_large,
)
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.workload import Gemm, Layers
from tests.kit.strategies import scenarios


def packed(content):
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(content).encode())).decode()


@given(scenarios())
def test_scenario_to_link_to_scenario_is_the_identity(scenario):
    assert from_link(to_link(scenario)) == (in_use(scenario), [])


@given(scenarios())
def test_scenario_to_file_to_scenario_is_the_identity(scenario):
    assert from_file(to_file_text(scenario).encode()) == (scenario, [])


def test_a_link_holds_only_what_differs_under_the_models_own_names():
    scenario = Scenario(m=4096, k=4096, n=4096, type_b="fp8", aius=8)
    assert to_link(scenario, "sram").endswith("/sram?v=3&m=4096&k=4096&n=4096&type_b=FP8&aius=8")


def test_bad_values_are_named_while_the_rest_loads():
    scenario, problems = from_link("/?M=4,096&k=0&tile_m=100&aius=13&colour=red&n=1&n=2&rates=xx")
    assert scenario == Scenario(m=4096)
    for words in ("k must", "tile_m must", "aius must", "'colour'", "'n' more", "rates is damaged"):
        assert sum(words in problem for problem in problems) == 1


def test_limits_set_by_hardware_apply_whatever_the_order_of_keys():
    scenario, problems = from_link("aius=16&tile_m=192&aius_per_server=24&tile_step=64")
    assert (scenario.aius, scenario.tile_m, problems) == (16, 192, [])


def test_tiles_and_aius_follow_a_change_of_hardware():
    changed = Scenario(aius=8).changed(tile_step=96, aius_per_server=4)
    assert (changed.tile_m, changed.aius_in_use) == (192, 4)


@pytest.mark.parametrize("name", ["rates", "config", "gemms", "custom_chip", "baseline"])
@pytest.mark.parametrize(
    "content",
    [
        7,
        "x",
        [],
        {},
        {"name": [], "bf16": [[1]]},
        {"csv": [1]},
        {"m": {}},
        {"name": "x", "fp8": {"a": 1}},
    ],
)
def test_a_mangled_document_is_refused_by_name(name, content):
    scenario, problems = from_link(f"m=9&{name}={packed(content)}")
    assert scenario.m == 9
    if (name, content) != ("baseline", {}):
        assert len(problems) == 1 and problems[0].startswith(name)


def test_a_workload_too_large_for_a_link_is_named_and_kept_for_its_owner():
    rows = [Gemm(f"layer {i * 7919 % 10007}", i, 3 * i, i * i) for i in range(1, 2000)]
    scenario = Scenario(m=9, rates=RateTable("t", bf16=((1, 2),))).changed(
        **workload_changes(Layers(rows))
    )
    query = {key: [text] for key, text in to_query(scenario).items()}
    assert len(to_link(scenario)) < 8000
    assert "Table of GEMMs" in too_large(scenario)
    assert from_query(query, kept=left_out(scenario)) == (scenario, [])
    stranger, problems = from_query(query)
    assert stranger == scenario.changed(gemms=None)
    assert "Ask for the scenario file" in problems[0]
    assert from_file(to_file_text(scenario).encode()).scenario == scenario


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{", "not valid JSON"),
        (b"[]", "one JSON object"),
        (b'{"m": 5}', "not a scenario file"),
        (b'{"format": "majestic-scenario", "version": 99, "scenario": {}}', "has version 99"),
    ],
)
def test_a_file_of_another_kind_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        from_file(content)


def test_a_file_written_by_hand_or_resaved_by_a_script():
    content = b'{"format": "majestic-scenario", "version": 3.0, "scenario": {"m": "4,096"}}'
    assert from_file(content) == (Scenario(m=4096), [])


@pytest.mark.parametrize(
    ("link", "address"),
    [
        ("https://lab.test/tools/majestic/sram?v=1", ("https://lab.test/tools/majestic", "sram")),
        ("http://lab.test:8501/?v=1", ("http://lab.test:8501", "")),
        ("/sram?v=1", ("http://127.0.0.1:8501", "sram")),
        ("javascript://x/sram?v=1", ("http://127.0.0.1:8501", "sram")),
    ],
)
def test_a_link_keeps_its_address(link, address):
    assert address_of(link, ["sram"]) == address


def test_packed_values_follow_the_hash_and_may_be_on_either_side_of_it():
    scenario = Scenario(m=9, baseline=Baseline(m=7))
    address, _, fragment = to_link(scenario).partition("#")
    assert fragment.startswith("baseline=") and "baseline" not in address
    for link in (f"{address}#{fragment}", f"m=9#{fragment}", f"/?m=9&{fragment}#a-heading"):
        assert from_link(link) == (scenario, [])
    opened, (problem,) = from_link(address)
    assert opened == Scenario(m=9) and "lost its packed values" in problem


def test_a_file_loads_without_the_keys_of_a_screen_that_is_gone_and_names_any_other():
    content = json.loads(to_file_text(Scenario(m=9)))
    assert "dataflow" in content["screens"]["array"].split()
    content["screens"]["thermal"] = "watts fans"
    content["scenario"] |= {"watts": 5, "fans": None}
    assert from_file(json.dumps(content).encode()) == (Scenario(m=9), [])
    content["scenario"]["sram_mb"] = 16
    assert from_file(json.dumps(content).encode()).problems == ["'sram_mb' is not a setting"]
