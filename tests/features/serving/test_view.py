import json
import re

import pytest
from click.testing import CliRunner

from majestic import gpu, serving
from majestic.features.serving.answer import compare
from majestic.features.serving.settings import LOADS
from majestic.features.serving.view import view
from majestic.features.workload import view as workload
from majestic.kit.catalogue import SCREENS, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.content import rivals
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, Table
from majestic.shell.cli import main

LLAMA = Scenario(preset="llama-3.1-70b", node_chip="h100_sxm", chips=())
IDLE = LLAMA.changed(allow_split=True, prompt_tokens=100_000, cached_pct=98, pause_s=600)


def parts(s, tab, kind):
    return [part for part in view(s).panel(tab).build() if isinstance(part, kind)]


def test_the_headline_says_who_wins_by_how_much_and_why():
    load = {"prompt_tokens": 100_000, "cached_tokens": 98_000, "pause_s": 600}
    server, node = (
        serving.capacity("llama-3.1-70b", machine, **load)
        for machine in (serving.Server(allow_split=True), serving.Node("h100_sxm", 8))
    )
    lead, shown = server.tokens_per_s / node.tokens_per_s, view(IDLE)
    assert shown.headline.startswith("Majestic with split-K wins")
    assert f"{lead:.3g}× the tokens/s of 8 × H100 SXM, which" in shown.headline
    usd = float(re.search(r"[\d.]+", shown.metrics[2].value)[0])
    assert 0.99 * lead * 8 * 1.17 < usd <= lead * 8 * 1.17
    assert view(LLAMA.changed(node_chip="gb300")).headline.startswith("72 × GB300 wins")
    assert view(
        LLAMA.changed(allow_split=True, gpu_kw=0.1, measure="tokens_per_s_per_kw")
    ).headline.endswith("draws more power.")


@pytest.mark.parametrize("s", [IDLE, LLAMA.changed(allow_split=True, rate_scale=0.1)])
def test_the_verdict_flips_at_the_printed_rate_and_not_before(s):
    scale = float(view(s).metrics[3].value.removesuffix("×"))
    nearer = scale * (1.1 if scale < s.rate_scale else 0.9)
    leads = [compare(s.changed(rate_scale=x)) for x in (s.rate_scale, nearer, scale)]
    now, before, after = (c.server.score >= c.rival.score for c in leads)
    assert now == before != after


def test_the_map_and_its_advice_lead_only_to_loads_that_the_model_can_run():
    (chart,), (advice,) = (
        parts(LLAMA.changed(allow_split=True), "map", x) for x in (Chart, Notice)
    )
    longest = chart.changes(chart.traces[0]["customdata"][-1][-1])
    assert longest["prompt_tokens"] + LLAMA.output_tokens == 131_072
    for changes in (longest, advice.actions[0].changes):
        assert not view(LLAMA.changed(allow_split=True, **changes)).notices


def test_a_click_on_the_map_gives_the_verdict_of_its_cell():
    (chart,) = parts(s := IDLE.changed(node_chip="h200_sxm"), "map", Chart)
    cells, seen = chart.traces[0], {}
    for texts, points in zip(cells["text"], cells["customdata"], strict=True):
        seen |= {text[0]: point for text, point in zip(texts, points, strict=True)}
    for mark, start in (("▲", "Majestic"), ("≈", "Too close to call")):
        assert view(s.changed(**chart.changes(seen[mark]))).headline.startswith(start)


@pytest.mark.parametrize("load", LOADS.values())
def test_the_answer_is_short(load):
    shown = view(s := Scenario(**load))
    notices = [*shown.notices, *parts(s, "map", Notice)]
    said = [shown.headline, *map(" ".join, shown.metrics), *(each.text for each in notices)]
    assert (
        len(re.findall(r"\S*\w\S*", " ".join(said))) < 85
        and sum(bool(x.actions) for x in notices) <= 1
    )


def test_the_rival_is_a_whole_system_that_leaves_room_for_users():
    def rival(**changes):
        return compare(Scenario(**changes)).rival.name

    assert rival() == "8 × B200 SXM" and rival(node_chip="gb300") == "72 × GB300"
    assert rival(preset="deepseek-v3", node_chip="h200_sxm") == "8 × H200 SXM"
    assert rival(preset="deepseek-v3", node_chip="h100_sxm") == "16 × H100 SXM"
    assert rival(preset="gpt-oss-120b", node_chip="h100_sxm", gpus="fewest") == "1 × H100 SXM"


@pytest.mark.parametrize(
    "changes",
    [
        {"gpus": 1},
        {"memory_gib": 100},
        {"gpus": 3, "data_parallel": 1},
        {"prompt_tokens": 4e6},
    ],
)
def test_a_machine_that_cannot_serve_gets_no_ratio_and_buttons_that_work(changes):
    shown = view(s := LLAMA.changed(**changes))
    assert shown.headline.startswith(("Only", "Neither")) and "× the" not in shown.headline
    assert shown.notices[-1].actions and all(panel.build() for panel in shown.panels)
    for action in shown.notices[-1].actions:
        assert "× the tokens/s" in view(s.changed(**action.changes)).headline


def test_the_most_users_are_those_of_a_scan():
    for each in compare(LLAMA.changed(memory_gib=400, tpot_target_ms=45)).everyone:
        r = each.at(range(1, 800))
        assert each.most_users == r.concurrency[r.fits & (r.tpot_ns <= 45e6)].max(), each.name


def test_the_bars_of_a_step_add_up_to_each_machines_time():
    (chart,) = parts(LLAMA, "why", Chart)
    bars_ms = sum(trace["x"] for trace in chart.traces if trace["type"] == "bar")
    assert bars_ms * 1e6 == pytest.approx([x.capacity.tpot_ns for x in compare(LLAMA).everyone])


def test_the_servers_memory_shows_its_status_and_source():
    rows = parts(LLAMA.changed(memory_gib=512), "why", Table)[-1].rows
    assert rows[0][1:3] == ["512 GiB", "yours"]
    assert "25.6 TB/s" in rows[1][1] and rows[1][2] == "claim" and "IEEE Spectrum" in rows[1][3]


def test_a_users_chip_is_a_node_if_it_gives_its_memory():
    chip = gpu.Chip(name="<i>y</i>", bf16_tflops=900, memory_gbps=3000)
    s = Scenario(custom_chip=chip, chips=("custom",))
    assert "needs memory_gb" in parts(s, "why", str)[0]
    s = s.changed(custom_chip=chip.model_copy(update={"memory_gb": 96}), node_chip="custom")
    assert "8 × <i>y</i>" in view(s).headline and "no figure per kW" in parts(s, "why", str)[0]
    for tab in ("map", "why", "users"):
        assert "<i>" not in parts(s, tab, Chart)[0].to_json()
    assert len({rivals.color(c) for c in (chip, *gpu.chips().values())}) == len(gpu.chips()) + 1


@pytest.mark.parametrize("changes", [{"source": "table"}, {"preset": "bert-base-uncased"}])
def test_what_makes_no_tokens_is_refused_with_a_way_on(changes):
    (action,) = view_or_notice(SCREENS["serving"], s := Scenario(**changes)).actions
    assert "llama-3.1-8b" in view(s.changed(**action.changes)).headline


def test_the_workload_leads_here_with_its_batch_and_length():
    s = LLAMA.changed(phase="decode", batch=16, tokens=4096)
    onward = next(b for b in workload.view(s).panel("gpus").build() if isinstance(b, Notice))
    after = s.changed(**onward.actions[0].changes)
    assert (onward.actions[0].route, after.concurrency, after.prompt_tokens) == (
        "serving",
        16,
        4096,
    )


def test_a_link_carries_it():
    s = IDLE.changed(engine="sglang", host_gib=0, gpus=16, data_parallel=4, power_kw=20)
    assert from_link(to_link(s, "serving")) == (s, [])


def test_the_command_gives_the_librarys_figures(tmp_path):
    line = "serving llama-3.1-70b --chip h200_sxm --gpus 4 --engine trtllm --chips none"
    flags = [*line.split(), "--load", "chat", "--pause-s", "5"]
    files = ["--csv", str(tmp_path / "curves.csv"), "--map-csv", str(tmp_path / "map.csv")]
    text = CliRunner().invoke(main, flags + files).output
    s = LLAMA.changed(
        node_chip="h200_sxm", gpus=4, engine="trtllm", **LOADS["chat"] | {"pause_s": 5}
    )
    assert text.startswith(view(s).headline) and parts(s, "why", Table)[0].title in text
    assert "\n4 × H200 SXM,32,4096,512," in (tmp_path / "curves.csv").read_text("utf-8")
    assert "\nMajestic,4096,3686,512,30.0," in (tmp_path / "map.csv").read_text("utf-8")

    content = json.loads(CliRunner().invoke(main, [*flags, "--json"]).output)
    node, lengths = (
        serving.Node("h200_sxm", 4, "trtllm"),
        {"prompt_tokens": 4096, "output_tokens": 512},
    )
    most = serving.capacity("llama-3.1-70b", node, cached_tokens=3686, pause_s=5, **lengths)
    assert content["capacity"][1]["tokens_per_s"] == most.tokens_per_s
    assert content["verdict"]["lead"] == content["capacity"][0]["tokens_per_s"] / most.tokens_per_s
    times_ns = {row["machine"]: row["tpot_ns"] for row in content["machines"]}
    assert list(times_ns) == ["Majestic", "Majestic with split-K", content["rival"]]
    node_ns = serving.estimate("llama-3.1-70b", node, concurrency=32, **lengths).tpot_ns
    assert times_ns[content["rival"]] == node_ns


def test_the_headline_names_the_load_even_once_its_prompt_is_cut_to_suit_the_model():
    s = Scenario(node_chip="b300_sxm", **LOADS["agents"])
    (too_long,) = view(s).notices
    cut = s.changed(**too_long.actions[0].changes)
    assert cut.prompt_tokens + cut.output_tokens == 131_072 and not view(cut).notices
    assert all("llama-3.1-8b for agents" in view(one).headline for one in (s, cut))
    assert "agents" not in view(s.changed(pause_s=600)).headline
