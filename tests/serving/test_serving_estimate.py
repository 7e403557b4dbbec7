import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import majestic
from majestic import InputError, gpu, serving, workload
from majestic.gpu.engine_fit import ACCURACY, ENGINES

GIB = 2**30
NODE = serving.Node(chip="h100_sxm", gpus=8, engine="vllm")
OURS = serving.Server(memory_gbps=2000, memory_gib=1024)
FP8 = {"weights": "FP8", "kv": "FP8"}
DECODERS = [key for key, model in workload.presets().items() if not model.encoder]


@pytest.mark.parametrize("machine", [NODE, OURS, serving.Server(edge="clip", allow_split=True)])
@pytest.mark.parametrize("model", ["llama-3.1-70b", "gpt-oss-20b"])
def test_the_counts_broadcast_and_each_point_is_as_if_alone(machine, model):
    users, prompts = [1, 32, 200], [100, 1024]
    r = serving.estimate(model, machine, concurrency=users, prompt_tokens=np.c_[prompts], **FP8)
    assert r.tpot_ns.shape == r.ttft_ns.shape == r.fits.shape == (2, 3)
    assert sum(r.terms.values()) == pytest.approx(r.tpot_ns)
    for (i, prompt), (j, n) in itertools.product(enumerate(prompts), enumerate(users)):
        one = serving.estimate(model, machine, concurrency=n, prompt_tokens=prompt, **FP8)
        assert (one.tpot_ns, one.ttft_ns) == pytest.approx((r.tpot_ns[i, j], r.ttft_ns[i, j]))
        assert one.tokens_per_s == pytest.approx(n * 1e9 / one.tpot_ns) and one.fits is True
    assert len(r.to_frame()) == 6


def test_capacity_is_the_weights_and_every_users_whole_cache():
    """66.7 GiB of weights and embeddings, and 1.25 GiB for each user."""
    one = serving.Node("h100_sxm", 1)
    lengths = {"prompt_tokens": 3072, "output_tokens": 1024}
    r = serving.estimate("llama-3.1-70b", one, concurrency=[8, 10, 11], weights="FP8", **lengths)
    assert r.resident_bytes[0] / GIB == pytest.approx(76.7, abs=0.05)
    assert r.fits.tolist() == [True, True, False] and r.max_concurrency[0] == 10
    assert "NOT RUNNABLE" in repr(r)
    assert not serving.estimate("llama-3.1-70b", one).fits
    assert not serving.estimate("llama-3.1-70b", serving.Server(memory_gib=100)).fits
    assert (
        serving.estimate("llama-3.1-70b", serving.Server(memory_gib=math.inf)).max_concurrency
        == math.inf
    )


@pytest.mark.parametrize(
    ("model", "elements_a_token", "copies"),
    [
        ("llama-3.1-8b", 32 * 2048, 1),
        ("qwen3-235b-a22b", 94 * 1024, 2),
        ("deepseek-v3", 61 * 576, 8),
    ],
)
def test_a_cache_splits_over_at_most_its_heads(model, elements_a_token, copies):
    held = serving.estimate(model, NODE, concurrency=[1, 2], kv="FP8").resident_bytes
    assert held[1] - held[0] == 2048 * elements_a_token * copies


def test_a_window_and_a_recurrent_state_bound_the_cache():
    for model in ("mistral-7b-v0.1", "qwen3.5-35b-a3b"):
        held = serving.estimate(model, OURS, prompt_tokens=20_000).resident_bytes
        m = workload.presets()[model]
        assert held == m.stored_bytes() + 2 * m.kv_elements(1, 21_024) + m.state_bytes()


def test_only_the_experts_of_gpt_oss_are_four_bit():
    """The published checkpoint is 60.8 GiB."""
    r = serving.estimate("gpt-oss-120b", NODE, weights="MXFP4", prompt_tokens=1, output_tokens=1)
    assert r.resident_bytes / GIB == pytest.approx(60.8, rel=0.01)
    assert any("Only the routed experts" in note for note in r.notes)


@given(
    model=st.sampled_from(DECODERS),
    chip=st.sampled_from(list(gpu.chips())),
    gpus=st.sampled_from([1, 2, 4, 8]),
    engine=st.sampled_from(list(ENGINES)),
    weights=st.sampled_from(["BF16", "FP16", "FP8", "INT8", "INT4", "MXFP4", "checkpoint"]),
    prompt=st.integers(1, 100_000),
)
def test_a_node_never_beats_its_memory_or_gains_from_users(
    model, chip, gpus, engine, weights, prompt
):
    node = serving.Node(chip, gpus, engine)
    users = 2 ** np.arange(12)
    r = serving.estimate(model, node, concurrency=users, prompt_tokens=prompt, weights=weights)
    read_bytes = workload.presets()[model].weight_bytes(weights, tokens=1)
    assert r.tpot_ns[0] > read_bytes / (gpus * gpu.chips()[chip].memory_gbps)
    assert (np.diff(r.tpot_ns) > 0).all() and (r.low_ns < r.tpot_ns).all()
    assert r.terms["all_reduce"].any() == (gpus > 1) and r.terms["prefills"][0] == 0


def test_a_starved_server_takes_as_long_as_its_bytes():
    r = serving.estimate(
        "llama-3.1-70b",
        serving.Server(1, hardware=majestic.Hardware(sxm_mib=1)),
        prompt_tokens=60_000,
        **FP8,
    )
    assert r.tpot_ns == pytest.approx((69.5e9 + 60_512 * 160 * 1024) / 12, rel=0.01)


def test_the_server_pays_the_lowest_engines_overhead_unless_told_otherwise():
    def overhead_ns(machine):
        return serving.estimate("llama-3.1-8b", machine).terms["overhead"]

    assert overhead_ns(OURS) == min(overhead_ns(serving.Node(engine=e)) for e in ENGINES)
    assert overhead_ns(serving.Server(layer_overhead_us=10)) == 32 * 10_000


def test_a_tiling_that_overflows_sram_does_not_fit():
    assert not serving.estimate("llama-3.1-8b", serving.Server(tiling=(256, 256, None))).fits


def test_what_is_assumed_of_an_unmeasured_chip_is_said():
    assert serving.estimate("llama-3.1-8b", NODE, **FP8).notes == ()
    said = " ".join(serving.estimate("llama-3.1-8b", serving.Node("tpu_v5e"), **FP8).notes)
    assert all(words in said for words in ("extrapolated", "450 GB/s", "computes in BF16"))


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("gpus must be one of 1, 2, 4, 8", lambda: serving.Node(gpus=3)),
        ("expert_parallel must be one of 1, 2;", lambda: serving.Node(gpus=2, expert_parallel=4)),
        ("engine must be", lambda: serving.Node(engine="tgi")),
        ("memory_gb", lambda: serving.Node(gpu.Chip(name="x", bf16_tflops=1, memory_gbps=1))),
        ("memory_gib must be", lambda: serving.Server(memory_gib=-1)),
        ("hardware must be", lambda: serving.Server(hardware="big")),
        ("one value", lambda: serving.Server(hardware=majestic.Hardware(clock_ghz=[1, 2]))),
        ("machine must be", lambda: serving.estimate("gpt2", "h100_sxm")),
        ("concurrency must be", lambda: serving.estimate("gpt2", NODE, concurrency=[1, 0])),
        ("does not generate", lambda: serving.estimate("bert-base-uncased", NODE)),
        ("needs a model", lambda: serving.estimate([workload.Gemm("a", 1, 1, 1)], NODE)),
        ("The limit is", lambda: serving.estimate("gpt2", NODE, prompt_tokens=range(1, 20_000))),
    ],
)
def test_bad_input_is_named(words, call):
    with pytest.raises(InputError, match=words):
        call()


def test_the_measured_runs_are_met_and_held_by_the_band(reference):
    folder, ratios = reference / "serving", []
    keys = ["model", "weights", "kv", "chip", "gpus", "engine", "expert_parallel"]
    for (model, weights, kv, *node), runs in pd.read_csv(folder / "runs.csv").groupby(keys):
        counts = {name: runs[name] for name in ("concurrency", "prompt_tokens", "output_tokens")}
        path = folder / f"{model}.json"
        r = serving.estimate(path, serving.Node(*node), weights=weights, kv=kv, **counts)
        ratios += list(runs.tpot_ms * 1e6 / r.tpot_ns)
    ratios = np.array(ratios)
    median, p90 = np.percentile(np.abs(1 / ratios - 1), [50, 90])
    assert median < 0.10 and p90 < 0.37
    assert 0.88 < np.mean((ACCURACY.low_ratio < ratios) & (ratios < ACCURACY.high_ratio)) < 0.95


def test_every_config_that_generates_tokens_can_be_served(reference):
    served = 0
    for path in sorted((reference / "hf_configs").rglob("*.json")):
        if path.stem not in ("t5-small", "bert-base-uncased"):
            for machine in (NODE, OURS):
                r = serving.estimate(path, machine, concurrency=[1, 64], weights="checkpoint")
                assert 1e4 < r.tpot_ns[0] < r.tpot_ns[1] < 1e9, path.name
            weights = workload.read(path).stored_bytes()
            user_bytes = np.diff(r.resident_bytes)[0] / 63
            assert r.resident_bytes[0] - user_bytes == pytest.approx(weights), path.name
            served += 1
    assert served > 45
