import math
import re

import numpy as np
import pytest

from majestic import Hardware, RateTable, gpu, serving
from majestic.features.serving.answer import compare
from majestic.features.serving.loads import PRESETS, cached_tokens, settings_for
from majestic.features.serving.view import SCREEN, view
from majestic.kit.catalogue import SCREENS, view_or_notice
from majestic.kit.charts.chart import Chart
from majestic.kit.links.link import from_link, to_link
from majestic.kit.scenario import Scenario
from majestic.kit.view import Notice, Table, flattened
from majestic.server.assumptions import RIVAL_FAST, RIVAL_SLOW
from majestic.serving.node import band
from majestic.serving.traffic import LOADS
from majestic.shell.report import Pack
from majestic.shell.report._slides import slides
from majestic.workload import presets

MODEL = "llama-3.1-70b"
AGENTS = Scenario(preset=MODEL, **PRESETS["agents"])
at_once = SCREEN.at_once.view


def parts(s, tab, kind, of=at_once):
    return [part for part in flattened(of(s).panel(tab).build()) if isinstance(part, kind)]


def figure(text):
    return float(re.search(r"\d[\d,.]*", text)[0].replace(",", ""))


def by_the_library(machine, **changes):
    return serving.capacity(MODEL, machine, **LOADS["agents"] | changes)


def test_the_headline_gives_the_gpus_their_power_and_what_would_overturn_it():
    server, node = by_the_library(serving.Server()), by_the_library(serving.Node("b200_sxm", 8))
    gpus = 8 * server.tokens_per_s / node.tokens_per_s
    headline = view(AGENTS).headline
    assert headline.startswith(f"Serving {MODEL} for agents at 20 tokens/s a user, one server")
    assert f"does the work of {gpus:.3g} × B200 SXM" in headline
    kw = figure(headline.partition("which draw")[2])
    assert 0.99 * gpus * node.power_kw / 8 < kw <= gpus * node.power_kw / 8
    assert f"so it {'wins' if kw > 30 else 'loses'}." in headline
    assert headline.endswith(f"{compare(AGENTS).verdict.sentence()}.")


def test_each_lead_is_the_librarys_under_that_assumption():
    low, high = band(presets()[MODEL])

    def lead(server=None, node=None, **both):
        ours = by_the_library(serving.Server(**server or {}), **both)
        theirs = by_the_library(serving.Node("b200_sxm", 8, **node or {}), **both)
        return ours.tokens_per_s_per_kw / theirs.tokens_per_s_per_kw

    expected = {
        "as set": lead(),
        "the vendor's schedule": lead({"allow_split": False}),
        "twice the rates": lead({"hardware": Hardware(rate_scale=2)}),
        "half the memory bandwidth": lead({"memory_gbps": 25_600 / 24}),
        "the fastest engine": lead({"engine": "trtllm"}, {"engine": "trtllm"}),
        "no speculation": lead(draft_tokens=0),
        "no drives": lead(node={"storage_gib": 0}),
        "no offloading": lead(node={"host_gib": 0}),
        "4-bit weights with an FP8 cache": lead(weights="NVFP4", kv="FP8"),
        RIVAL_FAST: lead(node={"time_factor": low}),
        RIVAL_SLOW: lead(node={"time_factor": high}),
    }
    leads = compare(AGENTS).verdict.leads
    assert next(iter(leads)) == "as set"
    assert {label: leads[label] for label in expected} == pytest.approx(expected)
    rows = parts(AGENTS, "why", Table, view)[-1].rows
    marked = {row[0] for row in rows if "⇄" in row[-1]}
    assert marked == {x for x, lead in leads.items() if (lead >= 1) != (leads["as set"] >= 1)}


def test_the_page_need_not_wait_for_the_assumptions():
    s = AGENTS.changed(output_tokens=437, host_gib=0)
    assert at_once(s).headline.endswith("are being tried.") and not compare(s)._tried
    assert "no offloading" not in compare(s).verdict.leads


@pytest.mark.parametrize("changes", [{}, {"aius": 6}, {"aius_per_server": 24}])
def test_it_wins_at_the_break_even_power_as_printed_and_not_above(changes):
    s = AGENTS.changed(**changes)
    metric = at_once(s).metrics[2]
    power_kw = figure(metric.note if s.aius else metric.value)
    assert "so it wins" in at_once(s.changed(power_kw=power_kw)).headline
    assert "so it loses" in at_once(s.changed(power_kw=1.02 * power_kw)).headline


def test_against_gpus_of_unknown_power_it_wins_at_the_power_a_gpu_as_printed():
    s = AGENTS.changed(node_chip="mi300x")
    gpu_kw = figure(at_once(s).metrics[2].value)
    assert (
        compare(s.changed(gpu_kw=gpu_kw)).lead >= 1 > compare(s.changed(gpu_kw=0.98 * gpu_kw)).lead
    )


def test_at_the_break_even_price_a_token_costs_the_same():
    server, rival = (each.now for each in compare(AGENTS).pair)
    usd_per_hour = figure(at_once(AGENTS).metrics[3].value)
    assert usd_per_hour / server.tokens_per_s == pytest.approx(8 * 1.73 / rival.tokens_per_s, 0.01)
    assert at_once(AGENTS.changed(node_chip="a100_sxm_80gb")).metrics[3].value == "unknown"


@pytest.mark.parametrize(
    ("changes", "power"),
    [
        ({"node_chip": "mi300x"}, {"gpu_kw": 1}),
        ({"clock_ghz": 2}, {"power_kw": 40}),
        ({"memory_gbps": 4000}, {"power_kw": 40}),
        ({"memory_gib": math.inf}, {"power_kw": 40}),
    ],
)
def test_there_is_no_winner_until_both_powers_are_known(changes, power):
    shown = view(s := AGENTS.changed(**changes))
    assert "does the work of" in shown.headline and shown.headline.endswith("no winner.")
    assert compare(s).verdict is None and compare(s).winner is None
    assert "kW" in shown.metrics[2].value and "kW" not in shown.metrics[0].value
    (chart,) = parts(s, "speed", Chart)
    assert "kW" not in chart.title + chart.layout["yaxis"]["title"]["text"]
    assert chart.data().groupby("machine").tokens_per_s_per_kw.count().min() == 0
    assert compare(s.changed(**power)).winner


def test_a_published_figure_typed_in_or_another_guess_at_the_rates_keeps_the_power():
    assert compare(AGENTS.changed(memory_gib=131_072, rate_scale=2)).knows_power


def test_an_assumption_that_cannot_be_timed_overturns_nothing():
    s = Scenario(
        rates=RateTable("lab", fp8=((64, 900),)), activations="FP8", weights="FP8", kv="FP8"
    )
    assert "nan" not in str(parts(s, "why", Table, view)[-1].rows) + view(s).headline


def test_the_chart_against_speed_passes_through_the_answer_and_its_title_holds():
    s = AGENTS.changed(tpot_target_ms=35, power_kw=19)
    (chart,) = parts(s, "speed", Chart)
    traces = {trace.get("name"): trace for trace in chart.traces}
    comparison = compare(s)
    for each in (*comparison.pair, comparison.mixed):
        line = traces[each.name]
        at_target = np.interp(1000 / 35, line["x"], line["y"])
        assert at_target == pytest.approx(each.now.tokens_per_s_per_kw)
    for speed in re.findall(r"\d+", chart.title):
        assert compare(s.changed(tpot_target_ms=1000 / int(speed))).lead >= 1


def test_a_crossing_is_marked_where_the_lead_changes_hands():
    leads = compare(AGENTS).lead_at(
        compare(AGENTS).gpus_for(*(each.curve for each in compare(AGENTS).pair))
    )
    finite = leads[np.isfinite(leads) & (leads > 0)]
    s = AGENTS.changed(power_kw=30 * (finite.min() + finite.max()) / 2)
    (chart,) = parts(s, "speed", Chart)
    traces = {trace.get("name"): trace for trace in chart.traces}
    assert "ahead only at" in chart.title
    for x, y in zip(traces["Crossing"]["x"], traces["Crossing"]["y"], strict=True):
        for line in (traces["Majestic"], traces["8 × B200 SXM"]):
            assert np.interp(np.log(x), np.log(line["x"]), line["y"]) == pytest.approx(y)


def test_a_click_on_the_map_gives_the_verdict_of_its_cell():
    chart, _ = parts(s := AGENTS.changed(power_kw=20), "map", Chart)
    cells, seen = chart.traces[0], {}
    for texts, points in zip(cells["text"], cells["customdata"], strict=True):
        seen |= {text[0]: point for text, point in zip(texts, points, strict=True) if "×" in text}
    for mark, outcome in (("▲", "so it wins"), ("▼", "so it loses")):
        assert outcome in at_once(s.changed(**chart.changes(seen[mark]))).headline
    assert cells["customdata"][..., 0].max() + s.output_tokens <= 131_072


def test_the_memory_that_is_called_enough_is_enough_and_half_of_it_is_not():
    enough_gib = figure(parts(AGENTS, "map", Chart)[1].title)
    best = by_the_library(serving.Server()).tokens_per_s
    enough, half = by_the_library(
        serving.Server(), memory_gib=[enough_gib, enough_gib / 2]
    ).tokens_per_s
    assert enough >= 0.95 * best > half


def test_the_bars_of_a_token_add_up_to_each_machines_time():
    (chart,) = parts(AGENTS, "why", Chart)
    bars_ms = sum(trace["x"] for trace in chart.traces if trace["type"] == "bar")
    assert bars_ms * 1e6 == pytest.approx([each.now.tpot_ns for each in compare(AGENTS).pair])


def test_a_preset_is_cut_to_the_context_and_says_so():
    shown = at_once(s := AGENTS.changed(preset="qwen3-32b"))
    now = compare(s).server.now
    assert now.prompt_tokens + now.output_tokens == 40_960 and "for agents" in shown.headline
    assert f"cut from 129,289 to {now.prompt_tokens:,}" in shown.notices[0].text
    assert "cut to the model's context" in parts(s, "speed", Chart)[0].footnote[0]
    assert compare(s.changed(pause_s=600)).load.is_cut and not at_once(AGENTS).notices
    (both,) = at_once(small := Scenario(preset="gpt2")).notices
    now = compare(small).rival.now
    assert (now.prompt_tokens, now.output_tokens) == (512, 512) and "answers are cut" in both.text


@pytest.mark.parametrize("changes", [{"prompt_tokens": 184_000}, {"output_tokens": 50_000}])
def test_ones_own_load_past_the_context_gets_no_winner_and_a_button_that_works(changes):
    shown = view(s := AGENTS.changed(preset="qwen3-32b", **changes))
    assert "40,960 positions" in shown.headline and compare(s).winner is None
    assert compare(s.changed(**shown.notices[0].actions[0].changes)).is_comparable


def test_a_loads_settings_give_back_its_cached_tokens():
    random = np.random.default_rng(0)
    for prompt in [1, 3, 100, *random.integers(1, 2**22, 300).tolist()]:
        for cached in (0, int(random.integers(prompt + 1)), prompt):
            load = LOADS["chat"] | {"prompt_tokens": prompt, "cached_tokens": cached}
            assert cached_tokens(prompt, Scenario(**settings_for(load)).cached_pct) == cached


@pytest.mark.parametrize("pause_s", [0, 600])
def test_a_pause_may_be_moved_past_its_mean(pause_s):
    assert compare(AGENTS.changed(pause_s=pause_s)).server.now.mean_pause_s == max(pause_s, 201)


@pytest.mark.parametrize("preset", [MODEL, "qwen3-32b"])
@pytest.mark.parametrize("changes", [{}, {"clock_ghz": 2}])
def test_the_answer_is_short(preset, changes):
    shown = view(AGENTS.changed(preset=preset, **changes))
    said = [shown.headline, *map(" ".join, shown.metrics), *(x.text for x in shown.notices)]
    assert len(re.findall(r"\S*[A-Za-z]\S*", " ".join(said))) <= 80, said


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
        {"gpus": 1, "node_chip": "h100_sxm"},
        {"memory_gib": 100},
        {"gpus": 3, "data_parallel": 1},
        {"tpot_target_ms": 1},
        {"ttft_target_s": 0.001},
    ],
)
def test_a_machine_that_cannot_serve_gets_no_ratio_and_buttons_that_work(changes):
    shown = view(s := AGENTS.changed(**changes))
    assert shown.headline.startswith(("Only", "Neither")) and "work of" not in shown.headline
    assert shown.notices[-1].actions and shown.panel("why").build()
    assert all(panel.build() is not None for panel in shown.panels)
    for action in shown.notices[-1].actions:
        assert "does the work of" in at_once(s.changed(**action.changes)).headline


def test_ones_own_chip_needs_its_memory_and_the_refusal_leads_to_the_box():
    chip = gpu.Chip(name="<i>y</i>", bf16_tflops=900, memory_gbps=3000)
    refusal = view_or_notice(SCREEN, s := Scenario(custom_chip=chip, node_chip="custom"))
    assert "until you give its memory size" in refusal.text and "_" not in refusal.text
    assert (refusal.actions[0].route, refusal.actions[0].changes) == ("compare", {"tab": "presets"})
    s = s.changed(custom_chip=chip.model_copy(update={"memory_gb": 96}))
    assert "× <i>y</i>. Without both powers" in at_once(s).headline
    for tab in ("speed", "map", "why"):
        assert "<i>" not in parts(s, tab, Chart)[0].to_json()


@pytest.mark.parametrize("changes", [{"source": "table"}, {"preset": "bert-base-uncased"}])
def test_what_makes_no_tokens_is_refused_with_a_way_on(changes):
    (action,) = view_or_notice(SCREEN.at_once, s := Scenario(**changes)).actions
    assert "does the work of" in at_once(s.changed(**action.changes)).headline


def test_the_workload_leads_here_with_its_length():
    s = Scenario(preset=MODEL, phase="decode", batch=16, tokens=4096)
    blocks = [
        *SCREENS["workload"].view(s).notices,
        *SCREENS["workload"].view(s).panel("gpus").build(),
    ]
    actions = [action for x in blocks if isinstance(x, Notice) for action in x.actions]
    onward = next(action for action in actions if action.route == "serving")
    headline = at_once(s.changed(**onward.changes)).headline
    assert "on prompts of 4,096 tokens" in headline and "does the work of" in headline


def test_a_footnote_names_a_what_if_once():
    footnote = parts(AGENTS.changed(host_gib=0, overlap=True, hop_us=1), "speed", Chart)[0].footnote
    assert footnote[0].count("Host memory 0 GiB") == footnote[0].count("Wait between AIUs 1") == 1


def test_a_link_carries_it_and_an_older_one_keeps_what_it_left_unsaid():
    s = AGENTS.changed(engine="sglang", storage_gib=0, pools="shared", draft_tokens=1, gpus=16)
    assert from_link(to_link(s, "serving")) == (s, [])
    link = "http://localhost/serving?v={}&measure=tokens_per_s&concurrency=2000&tab=users"
    for version, rival, pause_s in ((1, "8 × H100 SXM", 0), (2, "8 × B200 SXM", 30)):
        old, problems = from_link(link.format(version))
        now = compare(old).server.now
        assert (problems, old.tab, old.allow_split) == ([], "speed", False)
        assert (compare(old).rival.name, now.prompt_tokens, now.mean_pause_s) == (
            rival,
            1024,
            pause_s,
        )


def test_a_decks_first_slide_stands_alone_and_its_inputs_are_servings_own():
    s = AGENTS.changed(phase="decode", batch=7, m=99, chips=(), clock_ghz=2, power_kw=40)
    brief = Pack(s, ("serving",), asked_on="serving", one_tab=True)
    title = slides(brief)[0].title
    assert "for agents at 20 tokens/s a user" in title
    assert title.endswith(f"{compare(s).verdict.sentence()}.")
    for pack in (brief, Pack(s, ("serving",))):
        keys = {row[1] for row in pack.inputs.rows}
        assert keys >= {"preset", "prompt_tokens", "mean_pause_s", "clock_ghz", "power_kw"}
        assert not keys & {"phase", "batch", "tokens", "m", "chips"}
    assert {"tpot_target_ms", "node_chip"} <= keys
