import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import Hardware, serving, workload
from majestic.serving.load import Load
from majestic.serving.node import band
from majestic.workload.operations import Step, Types
from tests.serving.simulation import simulate

MODEL = "llama-3.1-8b"
NODE = serving.Node("h100_sxm", 2, data_parallel=1)
NO_DRIVES, NO_HOST = replace(NODE, storage_gib=0), replace(NODE, host_gib=0)
SERVER = serving.Server()
LONG = {"prompt_tokens": 32_000, "cached_tokens": 31_000, "output_tokens": 200}


def plain(machine, model=MODEL, **load):
    """As `estimate` has it: one worker that does everything, and no speculation."""
    stated = {"pools": "shared", "draft_tokens": 0, "worker_size": machine.devices}
    return serving.capacity(model, machine, **stated | load)


@pytest.mark.parametrize(
    "machine", [NODE, NO_DRIVES, NO_HOST, SERVER], ids=["drives", "host", "neither", "server"]
)
@pytest.mark.parametrize(("pause_s", "mean_pause_s"), [(0, 0), (4, 5), (10, 60)])
def test_it_agrees_with_a_simulation(machine, pause_s, mean_pause_s):
    load = LONG | {"pause_s": pause_s, "mean_pause_s": mean_pause_s}
    r = plain(machine, **load)
    assert plain(machine, conversations=r.conversations, **load).tokens_per_s == pytest.approx(
        r.tokens_per_s, rel=0.005
    )
    if r.hit_share < 0.99:
        # The docs warn that at its very peak a machine that loses caches can tip into thrashing.
        r = plain(machine, conversations=int(0.75 * r.conversations), **load)
    simulated = simulate(MODEL, machine, r.conversations, **load)
    assert r.tokens_per_s == pytest.approx(simulated.tokens_per_s, rel=0.15)
    assert r.hit_share == pytest.approx(simulated.hit_share, abs=0.05)
    if r.hit_share > 0.99:
        assert r.tpot_ns == pytest.approx(simulated.tpot_ns, rel=0.2)


@pytest.mark.parametrize("conversations", [1, 3, 20, 80, 200])
def test_a_given_number_agrees_with_a_simulation_from_idle_to_thrashing(conversations):
    load = LONG | {"pause_s": 4, "mean_pause_s": 6}
    r = plain(NO_DRIVES, conversations=conversations, **load)
    simulated = simulate(MODEL, NO_DRIVES, conversations, **load)
    assert r.conversations == conversations
    assert r.tokens_per_s == pytest.approx(simulated.tokens_per_s, rel=0.1)
    assert r.hit_share == pytest.approx(simulated.hit_share, abs=0.05)
    assert r.limit == ("conversations" if conversations < 80 else "memory")


@pytest.mark.parametrize("machine", [NODE, SERVER, serving.Node("h200_sxm")], ids=str)
@pytest.mark.parametrize(("target_ms", "draft_tokens"), [(15, 0), (50, 0), (15, 2)])
def test_with_no_pause_it_is_the_best_of_a_scan_of_users(machine, target_ms, draft_tokens):
    load = {"prompt_tokens": 8000, "output_tokens": 500, "draft_tokens": draft_tokens}
    r = plain(machine, tpot_target_ms=target_ms, **load)
    if isinstance(machine, serving.Node):
        machine = replace(machine, data_parallel=1)
    users = np.unique(np.geomspace(1, 1000, 120).round())
    scan = serving.estimate(MODEL, machine, concurrency=[*users, r.conversations], **load)
    best = scan.tokens_per_s[scan.fits & (scan.tpot_ns <= target_ms * 1e6)].max()
    assert r.tokens_per_s == pytest.approx(best, rel=0.04)
    assert r.tpot_ns == pytest.approx(scan.tpot_ns[-1], rel=0.04)
    assert r.decoding == pytest.approx(r.conversations, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "machine"), [(MODEL, SERVER), ("qwen3-30b-a3b", serving.Node("h100_sxm", 4))], ids=str
)
def test_what_is_left_unset_is_the_best_of_every_stated_choice(model, machine):
    load = LONG | {"pause_s": 5, "mean_pause_s": 60, "tpot_target_ms": [7, 15, 50]}
    best = serving.capacity(model, machine, **load)
    stated = [
        serving.capacity(
            model, machine, pools=pools, worker_size=size, draft_tokens=np.c_[0:4], **load
        ).tokens_per_s
        for pools in ("shared", "separate")
        for size in (1, 2, 4, machine.devices)
    ]
    assert (best.tokens_per_s >= 0.98 * np.max(stated, axis=(0, 1))).all()
    assert (best.tokens_per_s > plain(machine, model, **load).tokens_per_s).all()


def test_separate_pools_share_out_the_devices_by_their_seconds_a_turn():
    load = {"prompt_tokens": 40_000, "output_tokens": 400}
    r = plain(NODE, pools="separate", tpot_target_ms=10, **load)
    users = r.decoding / r.workers
    two = serving.estimate(MODEL, NODE, concurrency=[math.floor(users), math.ceil(users)], **load)
    low_ns, high_ns = two.tpot_ns - two.terms["prefills"]
    assert r.terms["prefills"] == 0 and 0.98 * low_ns < r.tpot_ns < 1.02 * high_ns
    worker_s = (400 * r.tpot_ns / users + two.ttft_ns[0]) / 1e9
    assert r.tokens_per_s == pytest.approx(400 / worker_s, rel=1e-3)
    assert r.workers * r.worker_size + r.prefill_devices == pytest.approx(2)
    # 128 KiB a token, over two network ports of 50 GB/s.
    assert r.ttft_ns - two.ttft_ns[0] == pytest.approx(40_000 * 2**17 / 100)


def test_gpus_that_prefill_for_the_server_are_counted_in_its_power():
    gpus = serving.Node("b200_sxm")
    both = serving.capacity(MODEL, SERVER, prefill_machine=gpus, prompt_tokens=40_000)
    alone = serving.capacity(MODEL, SERVER, prompt_tokens=40_000)
    assert both.pools == "separate" and both.workers * both.worker_size == pytest.approx(12)
    assert both.tokens_per_s > alone.tokens_per_s
    worker = serving.Node("b200_sxm", both.prefill_worker_size, data_parallel=1)
    prefill_s = serving.estimate(MODEL, worker, prompt_tokens=40_000).ttft_ns / 1e9
    busy_gpus = both.tokens_per_s / 1024 * prefill_s * worker.gpus
    assert both.prefill_devices == pytest.approx(busy_gpus)
    assert both.tokens_per_s_per_kw == pytest.approx(
        both.tokens_per_s / (30 + busy_gpus * 14.3 / 8)
    )


def test_a_target_for_the_first_token_is_met_at_a_cost():
    targets_s = np.array([1e3, 1, 0.4, 0.01])
    r = serving.capacity(MODEL, serving.Node(), prompt_tokens=32_000, ttft_target_s=targets_s)
    assert (r.ttft_ns[:3] <= targets_s[:3] * 1e9).all() and (np.diff(r.tokens_per_s) < 0).all()
    assert (r.conversations[-1], r.limit[-1]) == (0, "first token")


def test_it_broadcasts_and_each_point_is_as_if_alone():
    prompts, pauses, targets = np.c_[[2000, 60_000]], [0, 30, 30], [20, 5, 100]
    load = {"prompt_tokens": prompts, "cached_tokens": prompts - 500, "pause_s": pauses}
    r = serving.capacity(MODEL, serving.Node(gpus=4), tpot_target_ms=targets, **load)
    for row in r.to_frame().to_dict("records"):
        point = {name: row[name] for name in (*load, "tpot_target_ms")}
        one = serving.capacity(MODEL, serving.Node(gpus=4), **point)
        assert (one.conversations, one.limit) == (row["conversations"], row["limit"])
        assert one.tokens_per_s == pytest.approx(row["tokens_per_s"])
    assert sum(r.terms.values()) == pytest.approx(r.tpot_ns) and r.limit.shape == (2, 3)


def test_sizes_of_memory_are_as_servers_of_those_sizes():
    load, sizes = LONG | {"pause_s": 10, "mean_pause_s": 180}, [10, 64, 1024, math.inf]
    swept = serving.capacity(MODEL, SERVER, memory_gib=sizes, **load)
    each = [serving.capacity(MODEL, serving.Server(memory_gib=gib), **load) for gib in sizes]
    assert swept.tokens_per_s == pytest.approx([r.tokens_per_s for r in each], rel=0.02)
    assert swept.tokens_per_s[0] == 0 and (np.diff(swept.tokens_per_s) > 0).all()
    assert (swept.resident_bytes[1:] <= np.multiply(sizes[1:], 2**30) * (1 + 1e-9)).all()


@settings(max_examples=40)
@given(
    machine=st.sampled_from([NODE, NO_HOST, SERVER, serving.Node("h200_sxm")]),
    prompt=st.integers(1, 100_000),
    cached_share=st.floats(0, 1),
    output=st.integers(1, 2000),
    pause_s=st.floats(0, 3000),
    tail=st.floats(1, 30),
    target_ms=st.floats(2, 500),
)
def test_what_it_reports_can_be_had(
    machine, prompt, cached_share, output, pause_s, tail, target_ms
):
    load = {"prompt_tokens": prompt, "cached_tokens": int(cached_share * prompt)}
    load["output_tokens"] = output
    pauses = {"pause_s": pause_s, "mean_pause_s": tail * pause_s}
    r = serving.capacity(MODEL, machine, tpot_target_ms=target_ms, **pauses, **load)
    if serving.estimate(MODEL, machine, **load).tpot_ns <= 0.95 * target_ms * 1e6:
        assert r.conversations > 0
    if r.conversations:
        assert r.tpot_ns <= target_ms * 1e6 * 1.001
        round_s = (r.ttft_ns + output * r.tpot_ns) / 1e9 + r.mean_pause_s
        assert r.conversations == pytest.approx(r.tokens_per_s / output * round_s, rel=2e-3)
        assert r.workers * r.worker_size + r.prefill_devices == pytest.approx(machine.devices)
        assert -1e-9 <= r.host_share + r.storage_share <= r.hit_share + 1e-9 <= 1 + 2e-9


@pytest.mark.parametrize("machine", [SERVER, serving.Node("gb300", 72)], ids=str)
@pytest.mark.parametrize("model", ["deepseek-v3.2", "gpt2"])
def test_a_lone_conversation_with_all_its_prompt_cached_goes_at_its_own_pace(model, machine):
    load = {"prompt_tokens": 60_000, "cached_tokens": 60_000, "pause_s": 100}
    r = serving.capacity(model, machine, conversations=1, **load)
    assert r.tokens_per_s == pytest.approx(1024 / (100 + (r.ttft_ns + 1024 * r.tpot_ns) / 1e9))


def test_a_model_too_small_to_split_is_served():
    sizes = {"hidden": 64, "heads": 2, "kv_heads": 2, "head_dim": 32, "ffn": 64, "vocab": 100}
    assert serving.capacity(workload.Model(name="tiny", layers=1, **sizes), SERVER).conversations


def test_the_limit_names_what_binds():
    assert plain(NODE, tpot_target_ms=10).limit == "latency"
    full = plain(NODE, tpot_target_ms=1e4, **LONG)
    assert full.limit == "memory"
    assert full.conversations == serving.estimate(MODEL, NODE, **LONG).max_concurrency
    for model, target_ms, limit in (("deepseek-v3", 50, "memory"), (MODEL, 0.1, "latency")):
        none = serving.capacity(model, NODE, tpot_target_ms=target_ms)
        assert (none.conversations, none.tokens_per_s, none.limit) == (0, 0, limit)
        assert np.isnan(none.tpot_ns)


def test_each_tier_wins_back_some_of_what_a_long_pause_costs():
    drives, host, neither, server = (
        plain(machine, pause_s=[0, 600], **LONG) for machine in (NODE, NO_DRIVES, NO_HOST, SERVER)
    )
    assert neither.tokens_per_s[1] <= host.tokens_per_s[1] < drives.tokens_per_s[1]
    assert drives.storage_share[1] > 0.9 and host.storage_share[1] == neither.host_share[1] == 0
    assert server.tokens_per_s[1] == pytest.approx(server.tokens_per_s[0], rel=0.03)
    assert server.tokens_per_s_per_kw == pytest.approx(server.tokens_per_s / 30)
    assert host.tokens_per_s_per_kw == pytest.approx(host.tokens_per_s / (10.2 / 4))


@pytest.mark.parametrize("useless", [{"host_gib": 50, "storage_gib": 50}, {"host_gbps": 0.01}])
def test_a_tier_that_is_smaller_than_the_gpus_or_slower_than_a_prefill_finds_nothing(useless):
    load = LONG | {"pause_s": 10, "mean_pause_s": 180}
    r = plain(replace(NODE, **useless), **load)
    assert r.host_share == r.storage_share == 0
    assert r.tokens_per_s == pytest.approx(plain(NO_HOST, **load).tokens_per_s)


def test_no_figure_per_kw_or_dollar_rests_on_another_chips():
    a100, mi300x = (serving.capacity(MODEL, serving.Node(x)) for x in ("a100_sxm_80gb", "mi300x"))
    assert a100.power_kw == 6.5 and math.isnan(a100.usd_per_hour)
    assert mi300x.tokens_per_s > 0 and math.isnan(mi300x.tokens_per_s_per_kw)
    assert "no figure per kW" in " ".join(mi300x.notes)
    assert serving.capacity(MODEL, serving.Node("mi300x", gpu_kw=1)).power_kw == 8


def test_a_time_factor_is_a_slower_clock():
    slow = serving.capacity(MODEL, replace(NODE, time_factor=2), pools="shared", tpot_target_ms=20)
    usual = serving.capacity(MODEL, NODE, pools="shared", tpot_target_ms=10)
    assert slow.tokens_per_s == pytest.approx(usual.tokens_per_s / 2)


def test_attention_that_no_run_checks_widens_the_band():
    dense, sparse = (workload.presets()[key] for key in ("deepseek-v3", "deepseek-v3.2"))
    assert band(sparse).high > 1.3 * band(dense).high
    r = serving.estimate(sparse, serving.Node("b200_sxm"))
    assert r.high_ns == r.tpot_ns * band(sparse).high and "band is wider" in " ".join(r.notes)


@pytest.mark.parametrize("key", ["llama-3.1-70b", "gpt-oss-20b"])
@pytest.mark.parametrize(
    "inputs", [{"allow_split": True}, {"allow_split": False, "hardware": Hardware(sram_mib=6)}]
)
def test_the_few_tilings_that_it_tries_are_nearly_the_best(key, inputs):
    load = Load(workload.presets()[key], Types.checked(), 1, 1, 0)
    layouts = serving.Server(**inputs).worker_layouts(load, None).take(np.array([2, 5]))
    step = Step(np.array([1, 40, 300, 1]), np.array([1, 1, 4, 900]), np.array([9e4, 9e4, 500, 9e3]))
    operations = load.model.operations(step, load.types)
    quick_ns, best_ns = (sum(layouts.times(operations, quick=x).terms.values()) for x in (1, 0))
    assert (quick_ns > best_ns * (1 - 1e-9)).all() and (quick_ns < 1.05 * best_ns).all()


def test_a_guessed_host_link_is_noted_only_where_a_cache_crosses_it():
    def is_noted(**load):
        r = serving.capacity(MODEL, serving.Node("a100_sxm_80gb", 2), **LONG, **load)
        return "host link" in " ".join(r.notes)

    assert is_noted(pause_s=30)
    assert not is_noted(tpot_target_ms=[0.01, 50], pools="shared")
