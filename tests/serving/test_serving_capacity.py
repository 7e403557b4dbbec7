import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from majestic import serving, workload
from majestic.workload.operations import Step, Types
from tests.serving.simulation import simulate

MODEL = "llama-3.1-8b"
NODE = serving.Node("h100_sxm", 2, data_parallel=1)
NO_HOST = serving.Node("h100_sxm", 2, data_parallel=1, host_gib=0)
SERVER = serving.Server()
LONG = {"prompt_tokens": 32_000, "cached_tokens": 31_000, "output_tokens": 200}


@pytest.mark.parametrize("machine", [NODE, NO_HOST, SERVER], ids=["host", "no host", "server"])
@pytest.mark.parametrize("pause_s", [0, 5, 60])
def test_it_agrees_with_a_simulation(machine, pause_s):
    r = serving.capacity(MODEL, machine, pause_s=pause_s, **LONG)
    cycle_s = r.conversations * LONG["output_tokens"] / r.tokens_per_s
    load = *LONG.values(), pause_s, cycle_s
    tokens_per_s, tpot_ns = simulate(MODEL, machine, r.conversations, *load)
    # The docs say where it is worse: with no host to fall back on, lost caches come in bursts.
    assert r.tokens_per_s == pytest.approx(tokens_per_s, rel=0.35 if machine is NO_HOST else 0.15)
    if r.hit_share == 1 and machine is not NO_HOST:
        assert r.tpot_ns == pytest.approx(tpot_ns, rel=0.15)


@pytest.mark.parametrize("machine", [NODE, SERVER, serving.Node("h200_sxm")])
@pytest.mark.parametrize("target_ms", [15, 50])
def test_with_no_pause_it_is_the_best_of_a_scan_of_users(machine, target_ms):
    lengths = {"prompt_tokens": 8000, "output_tokens": 500}
    r = serving.capacity(MODEL, machine, tpot_target_ms=target_ms, **lengths)
    scan = serving.estimate(MODEL, machine, concurrency=np.arange(1, 1100), **lengths)
    best = scan.tokens_per_s[scan.fits & (scan.tpot_ns <= target_ms * 1e6)].max(initial=0)
    assert r.tokens_per_s == pytest.approx(best, rel=0.015)
    assert r.decoding == pytest.approx(r.conversations, rel=1e-4)


def test_it_broadcasts_and_each_point_is_as_if_alone():
    prompts, pauses, targets = np.c_[[2000, 60_000]], [0, 30, 600], [20, 50, 100]
    load = {"prompt_tokens": prompts, "cached_tokens": prompts - 500, "pause_s": pauses}
    r = serving.capacity(MODEL, serving.Node(gpus=4), tpot_target_ms=targets, **load)
    frame = r.to_frame().assign(tpot_target_ms=targets * 2)
    for row in frame.to_dict("records"):
        given = {name: row[name] for name in (*load, "tpot_target_ms")}
        one = serving.capacity(MODEL, serving.Node(gpus=4), **given)
        assert (one.conversations, one.limit) == (row["conversations"], row["limit"])
        assert one.tokens_per_s == pytest.approx(row["tokens_per_s"])
    assert sum(r.terms.values()) == pytest.approx(r.tpot_ns) and r.limit.shape == (2, 3)


@settings(max_examples=25)
@given(
    machine=st.sampled_from([NODE, NO_HOST, SERVER]),
    prompt=st.integers(1, 100_000),
    cached_share=st.floats(0, 1),
    output=st.integers(1, 2000),
    pause_s=st.floats(0, 3000),
    target_ms=st.floats(5, 500),
)
def test_what_it_reports_can_be_had(machine, prompt, cached_share, output, pause_s, target_ms):
    load = {"prompt_tokens": prompt, "cached_tokens": int(cached_share * prompt)}
    load["output_tokens"] = output
    r = serving.capacity(MODEL, machine, pause_s=pause_s, tpot_target_ms=target_ms, **load)
    one = serving.estimate(MODEL, machine, **load)
    assert (r.conversations > 0) == (one.tpot_ns <= target_ms * 1e6)
    if r.conversations:
        assert r.tpot_ns <= target_ms * 1e6 * 1.001 and r.decoding <= one.max_concurrency
        turns_per_s = r.tokens_per_s / output
        assert r.conversations == pytest.approx(r.decoding + turns_per_s * pause_s, rel=2e-3)
        steps = r.tokens_per_s * (r.tpot_ns - r.terms["prefills"]) / max(r.decoding, 1)
        assert (steps + turns_per_s * one.ttft_ns) / 1e9 <= 1.01


def test_the_limit_names_what_binds():
    assert serving.capacity(MODEL, NODE, tpot_target_ms=10).limit == "latency"
    full = serving.capacity(MODEL, NODE, tpot_target_ms=1e4, **LONG)
    assert full.limit == "memory"
    assert full.conversations == serving.estimate(MODEL, NODE, **LONG).max_concurrency
    for model, target_ms, limit in (("deepseek-v3", 50, "memory"), (MODEL, 0.1, "latency")):
        none = serving.capacity(model, NODE, tpot_target_ms=target_ms)
        assert (none.conversations, none.tokens_per_s, none.limit) == (0, 0, limit)
        assert np.isnan(none.tpot_ns)


def test_a_long_pause_costs_gpus_their_caches_and_the_server_nothing():
    host, bare, server = (
        serving.capacity(MODEL, machine, pause_s=[0, 600], **LONG)
        for machine in (NODE, NO_HOST, SERVER)
    )
    assert bare.hit_share[1] < host.hit_share[1] < server.hit_share[1] == 1
    assert bare.tokens_per_s[1] < host.tokens_per_s[1] < host.tokens_per_s[0] / 2
    assert server.tokens_per_s[1] == pytest.approx(server.tokens_per_s[0], rel=0.02)
    assert server.tokens_per_s_per_kw == pytest.approx(server.tokens_per_s / 30)
    assert host.tokens_per_s_per_kw == pytest.approx(host.tokens_per_s / (10.2 / 4))


@pytest.mark.parametrize("key", ["llama-3.1-70b", "gpt-oss-20b"])
def test_the_few_splits_that_it_tries_are_nearly_the_best(key):
    layout = serving.Server(allow_split=True).layout
    step = Step(np.array([1, 40, 300, 1]), np.array([1, 1, 1, 900]), np.array([9e4, 9e4, 500, 9e3]))
    operations = workload.presets()[key].operations(step, Types.checked())
    loss = layout.quick_times(operations).total_ns / layout.times(operations).total_ns
    assert (loss > 1 - 1e-9).all() and (loss < 1.05).all()


def test_a_guessed_host_link_is_noted_only_where_a_cache_crosses_it():
    def is_noted(**load):
        r = serving.capacity(MODEL, serving.Node("a100_sxm_80gb", 2), **LONG, **load)
        return "host link" in " ".join(r.notes)

    assert is_noted(pause_s=600)
    assert not is_noted(tpot_target_ms=[0.01, 50])
