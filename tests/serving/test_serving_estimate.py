import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import majestic
from majestic import InputError, gpu, serving, workload
from majestic.gpu.engine_fit import ACCURACY, ENGINES
from majestic.workload.work import Work

GIB = 2**30
NODE = serving.Node(chip="h100_sxm", gpus=8, engine="vllm", data_parallel=1)
SERVER = serving.Server(memory_gbps=2000, memory_gib=1024)
FP8 = {"weights": "FP8", "kv": "FP8"}
DECODERS = [key for key, model in workload.presets().items() if not model.encoder]


@pytest.mark.parametrize("machine", [NODE, SERVER, serving.Server(edge="clip", allow_split=True)])
@pytest.mark.parametrize("model", ["llama-3.1-70b", "gpt-oss-20b"])
def test_the_counts_broadcast_and_each_point_is_as_if_alone(machine, model):
    users, prompts = [1, 32, 200], [100, 1024]
    r = serving.estimate(model, machine, concurrency=users, prompt_tokens=np.c_[prompts], **FP8)
    assert r.tpot_ns.shape == r.ttft_ns.shape == r.fits.shape == (2, 3)
    assert sum(r.terms.values()) == pytest.approx(r.tpot_ns)
    for (i, prompt), (j, n) in itertools.product(enumerate(prompts), enumerate(users)):
        one = serving.estimate(model, machine, concurrency=n, prompt_tokens=prompt, **FP8)
        assert (one.tpot_ns, one.ttft_ns) == pytest.approx((r.tpot_ns[i, j], r.ttft_ns[i, j]))
        assert one.tokens_per_s == pytest.approx(n * 1e9 / one.tpot_ns, rel=0.1)
        assert one.fits is True
    assert len(r.to_frame()) == 6


def test_a_gpu_holds_what_its_engine_leaves():
    """By hand: 79.19 GiB × 0.95, less 14.96 of weights and 2.3 of working space, at 0.5 a user."""
    lengths = {"prompt_tokens": 3072, "output_tokens": 1024}
    one = serving.Node("h100_sxm", 1, memory_fraction=0.95)
    r = serving.estimate("llama-3.1-8b", one, concurrency=[8, 115, 116], **lengths)
    assert r.resident_bytes[0] / GIB == pytest.approx(18.96, abs=0.01)
    assert r.fits.tolist() == [True, True, False] and r.max_concurrency[0] == 115
    assert serving.estimate("gpt-oss-120b", serving.Node("h100_sxm", 1)).fits
    assert serving.estimate("deepseek-v3", serving.Node("h200_sxm", 8, data_parallel=1)).fits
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
        held = serving.estimate(model, SERVER, prompt_tokens=20_000).resident_bytes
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
    node = serving.Node(chip, gpus, engine, data_parallel=1)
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


@pytest.mark.parametrize("engine", ENGINES)
def test_the_server_pays_the_rivals_overhead_unless_told_otherwise(engine):
    def overhead_ns(machine):
        return serving.estimate("llama-3.1-8b", machine, concurrency=9).terms["overhead"]

    node = serving.Node(engine=engine, data_parallel=1)
    assert overhead_ns(serving.Server(engine=engine)) == overhead_ns(node)
    assert overhead_ns(serving.Server(engine=engine, layer_overhead_us=10)) == 32 * 10_000


def test_the_servers_aius_write_and_read_what_gpus_would_all_reduce():
    def all_reduce_ns(**inputs):
        machine = serving.Server(1000, hop_us=2, **inputs)
        return serving.estimate("llama-3.1-8b", machine, concurrency=50).terms["all_reduce"]

    assert all_reduce_ns() == pytest.approx(64 * (2000 + 2 * 50 * 4096 * 2 / 1000))
    assert all_reduce_ns(pool_passes=0) == 64 * 2000 and all_reduce_ns(aius=1) == 0


def test_an_engine_does_not_start_where_the_heads_do_not_divide():
    model = workload.presets()["llama-3.1-8b"].model_copy(update={"heads": 28, "kv_heads": 4})
    r = serving.estimate(model, NODE)
    assert not r.fits and "28 query heads do not divide among 8 GPUs" in r.notes[0]
    best = serving.estimate(model, serving.Node())
    assert best.fits and best.data_parallel == 2 and not best.notes


def test_an_engine_does_not_start_on_part_of_an_fp8_block():
    """A slice of one of Qwen3 235B's experts, on eight GPUs, is a block and a half."""
    sliced = serving.estimate("qwen3-235b-a22b", replace(NODE, expert_parallel=1), **FP8)
    assert not sliced.fits and "whole FP8 blocks of 128" in " ".join(sliced.notes)
    usual, dealt = (
        serving.estimate("qwen3-235b-a22b", replace(NODE, expert_parallel=n), **FP8)
        for n in (None, 8)
    )
    assert usual.fits and usual.tpot_ns == dealt.tpot_ns


@pytest.mark.parametrize(
    ("chip", "share"), [("h100_sxm", 0.83), ("b200_sxm", 0.85), ("h200_sxm", 0.9)]
)
def test_sglangs_share_depends_on_the_gpu_and_leaves_out_its_working_space(chip, share):
    node = serving.Node(chip, 1, "sglang")
    r = serving.estimate("llama-3.1-8b", node, prompt_tokens=3072, output_tokens=1024)
    assert r.max_concurrency == (share * 0.9899 * node.spec.memory_gb - 14.96) // 0.5


@pytest.mark.parametrize("memory_gib", [130.5, 131.5, 132.1, 140])
def test_the_server_holds_a_load_exactly_where_it_holds_that_workload(memory_gib):
    served = serving.estimate("llama-3.1-70b", serving.Server(memory_gib=memory_gib))
    work = Work(workload.presets()["llama-3.1-70b"], "decode", batch=1, tokens=2048)
    assert served.max_concurrency == work.largest_batch(memory_gib * GIB)
    assert served.resident_bytes == work.operations.held_bytes


@pytest.mark.parametrize("machine", [serving.Node("b200_sxm", data_parallel=8), SERVER], ids=str)
def test_a_verifying_step_reads_its_cache_once_and_yields_the_accepted_tokens(machine):
    load = {"concurrency": 8, "prompt_tokens": 30_000, "cached_tokens": 30_000, **FP8}
    r = serving.estimate(
        "deepseek-v3", machine, draft_tokens=[0, 3, 3], accepted_tokens=[1, 1, 2.5], **load
    )
    plain_ns, verifying_ns, accepted_ns = r.tpot_ns - r.terms["prefills"]
    assert plain_ns < verifying_ns < 2.5 * plain_ns
    assert accepted_ns == pytest.approx(verifying_ns / 2.5)
    assert r.terms["drafting"][:2] == pytest.approx([0, verifying_ns * 3 / (61 + 3)])
    assert serving.estimate("gpt2", machine, draft_tokens=2).accepted_tokens == 2.4


def test_groups_of_a_dense_model_are_smaller_nodes_side_by_side():
    four, one = (
        serving.estimate(
            "llama-3.1-8b", serving.Node(gpus=2 * d, data_parallel=d), concurrency=9 * d
        )
        for d in (4, 1)
    )
    assert (four.tpot_ns, four.tokens_per_s) == pytest.approx((one.tpot_ns, 4 * one.tokens_per_s))
    assert four.max_concurrency == 4 * one.max_concurrency


def test_the_layout_left_unset_is_the_quickest_that_fits():
    load = {"concurrency": [1, 16, 128], "prompt_tokens": 31_744, "kv": "FP8"}
    best, *each = (
        serving.estimate("deepseek-v3", serving.Node("h200_sxm", data_parallel=d), **load)
        for d in (None, 1, 2, 4, 8)
    )
    assert list(best.tpot_ns) == list(np.min([np.where(r.fits, r.tpot_ns, 1e99) for r in each], 0))
    assert best.data_parallel[0] == 1 and best.data_parallel[-1] == 8 and best.fits.all()
    assert best.max_concurrency[0] > 5 * each[0].max_concurrency[0]


@pytest.mark.parametrize("machine", [NODE, SERVER])
def test_a_cached_prompt_is_quicker_and_no_throughput_needs_more_than_all_the_time(machine):
    load = {"concurrency": 64, "prompt_tokens": 16_000, "output_tokens": 16}
    r = serving.estimate("llama-3.1-8b", machine, cached_tokens=[0, 15_000, 16_000], **load)
    assert r.ttft_ns[0] / 2 > r.ttft_ns[1] > r.ttft_ns[2]
    step_ns = r.tpot_ns - r.terms["prefills"]
    assert step_ns == pytest.approx([step_ns[0]] * 3)
    assert r.tokens_per_s * (step_ns / 64 + r.ttft_ns / 16) / 1e9 == pytest.approx([1] * 3)


def test_a_tiling_that_overflows_sram_does_not_fit():
    assert not serving.estimate("llama-3.1-8b", serving.Server(tiling=(256, 256, None))).fits


def test_what_is_assumed_of_an_unmeasured_chip_is_said():
    assert serving.estimate("llama-3.1-8b", NODE, **FP8).notes == ()
    said = " ".join(serving.estimate("llama-3.1-8b", serving.Node("tpu_v5e"), **FP8).notes)
    assert all(words in said for words in ("extrapolated", "900 GB/s", "computes in BF16"))


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("gpus must be .* 72", lambda: serving.Node(gpus=73)),
        ("data_parallel must be one of 1, 2, 4, 8;", lambda: serving.Node(data_parallel=3)),
        ("memory_fraction must be", lambda: serving.Node(memory_fraction=90)),
        (
            "cached_tokens must be at most",
            lambda: serving.estimate("gpt2", NODE, cached_tokens=2e3),
        ),
        ("pause_s must be", lambda: serving.capacity("gpt2", NODE, pause_s=-1)),
        ("at most mean_pause_s", lambda: serving.capacity("gpt2", NODE, pause_s=9, mean_pause_s=5)),
        ("needs draft_tokens", lambda: serving.capacity("gpt2", NODE, accepted_tokens=2)),
        (
            "accepted_tokens must be at most",
            lambda: serving.estimate("gpt2", NODE, accepted_tokens=2),
        ),
        ("pools must be", lambda: serving.capacity("gpt2", NODE, pools="both")),
        ("worker_size must be", lambda: serving.capacity("gpt2", SERVER, worker_size=13)),
        ("memory_gib must be None", lambda: serving.capacity("gpt2", NODE, memory_gib=80)),
        ("prefill_machine must", lambda: serving.capacity("gpt2", NODE, prefill_machine="b200")),
        ("A capacity takes", lambda: serving.capacity("gpt2", NODE, pause_s=range(20_000))),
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


@pytest.mark.parametrize(
    ("file", "goal"), [("runs", (10, 32)), ("more_runs", (10, 31)), ("decode_runs", (10, 30))]
)
def test_the_measured_runs_are_met_and_held_by_the_band(reference, file, goal):
    folder, ratios = reference / "serving", []
    table = pd.read_csv(folder / f"{file}.csv")
    table["data_parallel"] = table.get("data_parallel", 1)
    models = {name: workload.read(folder / f"{name}.json") for name in set(table.model)}
    keys = ["model", "weights", "kv", "chip", "gpus", "engine", "expert_parallel", "data_parallel"]
    for (model, weights, kv, *node), runs in table.groupby(keys):
        counts = {name: runs[name] for name in ("concurrency", "prompt_tokens", "output_tokens")}
        r = serving.estimate(models[model], serving.Node(*node), weights=weights, kv=kv, **counts)
        tpot_ns = r.tpot_ns - r.terms["prefills"] * (file == "decode_runs")
        ratios += list(runs.tpot_ms * 1e6 / tpot_ns)
    ratios = np.array(ratios)
    assert (np.percentile(100 * np.abs(1 / ratios - 1), [50, 90]) < goal).all()
    assert 0.85 < np.mean((ACCURACY.low_ratio < ratios) & (ratios < ACCURACY.high_ratio)) < 0.97


@pytest.mark.parametrize(
    ("logged", "config"),
    [
        ("meta-llama/Llama-3.1-8B-Instruct", "llama-3.1-8b"),
        ("google/gemma-2-9b-it", "gemma-2-9b"),
        ("google/gemma-3-4b-it", "gemma-3-4b"),
        ("google/gemma-3-27b-it", "gemma-3-27b"),
        ("openai/gpt-oss-20b", "gpt-oss-20b"),
        ("Qwen/Qwen3-30B-A3B", "qwen3-30b-a3b"),
        ("RedHatAI/Llama-3.3-70B-Instruct-fp8-dynamic", "llama-3.1-70b"),
        ("ibm-granite/granite-3.3-8b-instruct", "recent/granite-3.3-8b"),
        ("meta-llama/Llama-4-Scout-17B-16E-Instruct", "recent/llama-4-scout"),
    ],
)
def test_the_room_for_caches_is_what_vllm_logged(reference, logged, config):
    table = pd.read_csv(reference / "serving" / "vllm_memory.csv").set_index("model")
    for row in table.loc[[logged]].itertuples():
        node = serving.Node(gpus=row.gpus, data_parallel=1, memory_fraction=row.memory_fraction)
        weights = "FP8" if row.weights == "FP8" or "fp8" in logged else "checkpoint"
        path, lengths = reference / "hf_configs" / f"{config}.json", {"output_tokens": 1}
        r = serving.estimate(path, node, concurrency=[1, 2], weights=weights, **lengths)
        room_gib = r.max_concurrency[0] * np.diff(r.resident_bytes)[0] / row.gpus / GIB
        assert room_gib == pytest.approx(row.cache_gib_per_gpu, abs=1)


def test_every_config_that_generates_tokens_can_be_served(reference):
    served = 0
    for path in sorted((reference / "hf_configs").rglob("*.json")):
        if path.stem not in ("t5-small", "bert-base-uncased"):
            for machine in (NODE, SERVER):
                r = serving.estimate(path, machine, concurrency=[1, 64], weights="checkpoint")
                assert 1e4 < r.tpot_ns[0] < r.tpot_ns[1] < 1e9, path.name
            weights = workload.read(path).stored_bytes()
            user_bytes = np.diff(r.resident_bytes)[0] / 63
            assert r.resident_bytes[0] - user_bytes == pytest.approx(weights), path.name
            served += 1
    assert served > 45
