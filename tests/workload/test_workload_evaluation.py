"""Every way of asking for a time gives the same one, and none beats the memory."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import majestic
from majestic import Hardware, gpu, serving, study, workload
from majestic.kit.analysis.rivals import Comparison
from majestic.kit.analysis.subject import Subject
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import open_rows, workload_changes
from majestic.server.assumptions import AS_SET
from majestic.workload import Gemm, Layers, presets
from majestic.workload.evaluation import evaluate
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import Operations, Types

READING_ALL_KEYS = [
    key for key, model in presets().items() if not model.encoder and model.attention_kind == "dense"
]
PUBLISHED_GBPS, SXM_BYTES = 25_600, 2304 * 2**20
STEP = {"phase": "decode", "batch": 32, "tokens": 4096}
LOAD = {"concurrency": 32, "prompt_tokens": 3584, "output_tokens": 1024}


def of_gemms(terms):
    return terms["weights"] + terms["experts"] + terms["attention"]


def test_llama_70b_cannot_decode_faster_than_it_can_be_read():
    bill = workload.estimate("llama-3.1-70b", **STEP, allow_split=True)
    read_bytes = 2 * 69.5e9 + 32 * 4096 * 80 * 2048 * 2
    assert bill.transfer_ns.sum() == pytest.approx((read_bytes - SXM_BYTES) / 25_600, rel=0.01)
    assert bill.memory_wait_ns.sum() > bill.total_ns.sum() / 2


def test_a_model_that_fits_in_sxm_never_waits_for_memory():
    assert not workload.estimate("gpt2", phase="decode", allow_split=True).memory_wait_ns.any()


@settings(max_examples=25)
@given(
    key=st.sampled_from(READING_ALL_KEYS),
    batch=st.integers(1, 300),
    tokens=st.integers(2, 50_000),
    aius=st.integers(1, 12),
    gbps=st.none() | st.floats(10, 10_000),
    split=st.booleans(),
)
def test_no_path_beats_the_memory(key, batch, tokens, aius, gbps, split):
    """On a server whose compute and links cost next to nothing."""
    figures = {"rate_scale": 1000, "bandwidth_gbps": 1e9}
    inputs = {"aius": aius, "memory_gbps": gbps, "overlap": True, "allow_split": split}
    own = inputs | {"hardware": Hardware(**figures)}
    model, step = presets()[key], {"phase": "decode", "batch": batch, "tokens": tokens}
    read_bytes = model.weight_bytes(tokens=batch) + 2 * model.kv_elements(batch, tokens)
    total_gbps = aius * (gbps or PUBLISHED_GBPS / 12)
    floor_ns = (read_bytes + model.state_bytes(batch) - SXM_BYTES * aius / 12) / total_gbps

    s = Scenario(preset=key, **step, **inputs, **figures)
    load = {"concurrency": batch, "prompt_tokens": tokens - 1, "output_tokens": 2}
    today = study.comparison.today_of(own)
    grid = study.comparison.study_times([study.Job(key, **step)], {}, today, [AS_SET])
    times_ns = [
        workload.estimate(key, **step, **own).total_ns.sum(),
        workload.estimate(model.gemms(**step), **own).total_ns.sum(),
        of_gemms(serving.estimate(key, serving.Server(**own), **load).terms),
        Subject.of(s, "workload").now.total_ns,
        grid.today_ns.item(),
    ]
    assert min(times_ns) >= floor_ns * (1 - 1e-9)
    assert times_ns == pytest.approx([times_ns[0]] * len(times_ns))
    one = majestic.best_tiling(batch, tokens, 8192, **own)
    assert one.total_ns >= 2 * tokens * 8192 / total_gbps * (1 - 1e-9)


@pytest.mark.parametrize("key", ["llama-3.1-8b", "deepseek-v3", "gpt-oss-20b", "qwen3.5-35b-a3b"])
@pytest.mark.parametrize("chip", ["h100_sxm", "b200_sxm", "a100_sxm_80gb"])
def test_a_gpu_has_one_time_for_a_step(key, chip):
    s = Scenario(subject="workload", preset=key, **STEP, chips=(chip,))
    ideal, calibrated = Comparison.of(s).every_basis
    served = serving.estimate(key, serving.Node(chip, 1), **LOAD)
    assert ideal.total_ns < calibrated.total_ns == pytest.approx(of_gemms(served.terms))


def test_a_fit_to_a_slower_chip_slows_serving_too():
    h100, rng = gpu.chips()["h100_sxm"], np.random.default_rng(0)
    m, k, n = 2 ** rng.integers(0, 14, 150), *(2 ** rng.integers(8, 16, (2, 150)))
    time_us = 1.5 * gpu.estimate(m, k, n, h100, basis="calibrated").total_ns / 1e3
    mine = gpu.calibrate(pd.DataFrame({"m": m, "k": k, "n": n, "time_us": time_us}), h100).chip
    before, after = (
        serving.estimate("llama-3.1-8b", serving.Node(c, 1), **LOAD) for c in (h100, mine)
    )
    assert of_gemms(after.terms) / of_gemms(before.terms) == pytest.approx(1.5, rel=0.08)


@pytest.mark.parametrize("phase", ["prefill", "decode"])
@pytest.mark.parametrize("key", ["deepseek-v3", "gpt-oss-20b", "qwen3.5-35b-a3b"])
def test_a_model_made_into_a_table_is_the_same_workload(key, phase):
    s = Scenario(preset=key, **STEP | {"phase": phase}, kv="FP8", chips=("b200_sxm",))
    table = s.changed(**workload_changes(Layers(open_rows(s))))
    before, after = (Comparison.of(one, "workload") for one in (s, table))

    def figures(comparison):
        subject, (rival,) = comparison.subject, comparison.rivals
        sizes = subject.frame.macs.sum(), subject.work.footprint.weight_bytes
        return [*sizes, subject.now.total_ns, rival.total_ns, rival.low_ns, rival.high_ns]

    assert figures(after) == pytest.approx(figures(before), rel=1e-12)


def test_a_rows_name_changes_no_time():
    gemms = presets()["deepseek-v3"].gemms(**STEP)
    renamed = [replace(gemm, name="attention scores (+1 row)") for gemm in gemms]
    assert workload.estimate(renamed).total_ns.equals(workload.estimate(gemms).total_ns)


def test_fused_scores_cross_no_link_and_a_mask_saves_its_share():
    plain = Gemm("a", 1024, 128, 1024, b_holds="activations")
    rows = [plain, replace(plain, op_kind="scores"), replace(plain, unmasked_share=0.25)]
    bill = workload.estimate(rows, tiling=(128, 128, None))
    operands, sums = 2 * 128 * 128 * 2, 4 * 128 * 128
    assert list(bill.transfer_ns * 256) == pytest.approx(
        [operands + sums, operands, (operands + sums) / 4]
    )
    assert list(bill.compute_ns / bill.compute_ns[0]) == pytest.approx([1, 1, 0.25])
    assert bill.macs.nunique() == 1


@settings(max_examples=20)
@given(
    sides=st.tuples(*[st.integers(1, 3000)] * 3),
    kind=st.sampled_from(["scores", "values", "state"]),
    share=st.floats(0.1, 1),
    multicast=st.booleans(),
)
def test_the_search_is_exact_for_fused_rows_too(sides, kind, share, multicast):
    gemm = Gemm("a", *sides, 40, 100, op_kind=kind, unmasked_share=share)
    operations = Operations.of([gemm], Types.checked())
    inputs = {"bandwidth_scope": "hex", "multicast": multicast, "aius": 1, "allow_split": False}
    tile_m, tile_n, tile_k = np.ix_(*[np.arange(128, 3073, 128)] * 2, np.arange(64, 3073, 64))
    every = evaluate(
        operations, ServerMachine.of(**inputs, tile_m=tile_m, tile_n=tile_n, tile_k=tile_k)
    )
    least_ns = np.where(every.rows.fits[..., 0], every.total_ns, math.inf).min()
    assert evaluate(operations, ServerMachine.of(**inputs)).total_ns == pytest.approx(least_ns)
