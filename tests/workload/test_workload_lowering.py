import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import ValidationError

from majestic import InputError
from majestic.workload import Conv, Gemm, Model, presets, read
from majestic.workload.operations import Step, Types
from majestic.workload.routing import EXPERT_EVENNESS

DECODERS = [model for model in presets().values() if not model.encoder]
TINY = {"name": "t", "layers": 4, "hidden": 8, "heads": 4, "kv_heads": 2, "head_dim": 2, "vocab": 9}


def shapes(key, *arguments):
    return {g.name: (g.m, g.k, g.n, g.count, g.repeat) for g in presets()[key].gemms(*arguments)}


def test_llama_decode():
    assert shapes("llama-3.1-8b", "decode", 3, 1000) == {
        "qkv": (3, 4096, 6144, 1, 32),
        "attention scores": (4, 128, 1000, 24, 32),
        "attention values": (4, 1000, 128, 24, 32),
        "attention out": (3, 4096, 4096, 1, 32),
        "mlp gate+up": (3, 4096, 28672, 1, 32),
        "mlp down": (3, 14336, 4096, 1, 32),
        "lm head": (3, 4096, 128256, 1, 1),
    }


def test_logits_are_for_the_last_position_unless_all():
    assert shapes("gpt2", "prefill", 3, 10)["lm head"][0] == 3
    assert shapes("gpt2", "prefill", 3, 10, "all")["lm head"][0] == 30
    assert shapes("gpt2", "decode", 3, 10, "all")["lm head"][0] == 3


def test_windows_shorten_decode_and_the_cache_but_not_the_count_of_a_prefill():
    decode = shapes("gemma-3-27b", "decode", 1, 5000)
    assert decode["attention scores"] == (2, 128, 5000, 16, 10)
    assert decode["attention values (window)"] == (2, 1024, 128, 16, 52)
    prefill = shapes("gemma-3-27b", "prefill", 1, 5000)
    assert prefill["attention scores"] == (10000, 128, 5000, 16, 10)
    assert prefill["attention scores (window)"] == (10000, 128, 5000, 16, 52)
    assert presets()["gemma-3-27b"].kv_elements(3, 5000) == 3 * 4096 * (10 * 5000 + 52 * 1024)


def test_latent_attention_decodes_absorbed():
    decode = shapes("deepseek-v3", "decode", 2, 900)
    assert "kv up" not in decode
    assert decode["absorb k"] == (2, 128, 512, 128, 61)
    assert decode["attention scores"] == (128, 576, 900, 2, 61)
    assert decode["attention values"] == (128, 900, 512, 2, 61)
    assert decode["absorb v"] == (2, 512, 128, 128, 61)


def step_rows(key, *step):
    return {g.name: g for g in presets()[key].operations(Step(*step), Types.checked()).gemms()}


@pytest.mark.parametrize("new", [2, 4, 100, 170, 171, 500, 20_000])
def test_latent_attention_takes_the_form_with_fewer_macs(new):
    """For one head of DeepSeek-V3, with both forms written out."""
    cached = 100_000
    context = cached + new
    absorbed = new * 2 * 128 * 512 + new * context * (576 + 512)
    expanded = context * 512 * 256 + new * context * (192 + 128)
    found = step_rows("deepseek-v3", 1, new, cached)
    names = ("absorb k", "absorb v", "kv up", "attention scores", "attention values")
    macs = sum(found[name].macs for name in names if name in found)
    assert macs == 61 * 128 * min(absorbed, expanded)


def test_a_verifying_step_reads_only_the_keys_that_its_queries_pick():
    scores = step_rows("deepseek-v3.2", 1, 3, 100_000)["attention scores (top-k)"]
    assert (scores.m, scores.k, scores.n) == (3 * 128, 576, 3 * 2048)
    assert scores.unmasked_share == pytest.approx(1 / 3)


def test_slices_of_block_fp8_weights_must_be_whole_blocks():
    qwen, deepseek = presets()["qwen3-235b-a22b"], presets()["deepseek-v3"]
    assert "1,536 rows of 'expert down'" in qwen.split_block("FP8", slices=8, expert_slices=8)
    assert qwen.split_block("FP8", slices=8, expert_slices=4) is None
    assert qwen.split_block("BF16", slices=8, expert_slices=8) is None
    assert deepseek.split_block("checkpoint", slices=16, expert_slices=16) is None
    assert "'mlp down'" in deepseek.split_block("checkpoint", slices=32, expert_slices=1)
    per_tensor = built("qwen3_moe", quantization_config={"quant_method": "fp8"})
    assert per_tensor.split_block("FP8", slices=8, expert_slices=8) is None


@given(st.sampled_from(DECODERS), st.integers(1, 600))
def test_every_token_meets_the_active_weights_once(model, batch):
    gemms = model.gemms("decode", batch, weights="fp8")
    assert sum(g.macs for g in gemms if g.type_b == "FP8") == batch * model.active_params


@pytest.mark.parametrize("tokens", [1, 4, 30, 300])
def test_experts_reached_match_a_simulation_of_uneven_routing(tokens):
    """Each expert has a popularity from a gamma distribution, and tokens pick by it."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(EXPERT_EVENNESS, size=(400, 256)) / EXPERT_EVENNESS * 8 / 256
    simulated = (rng.poisson(rates * tokens) > 0).sum(axis=1).mean()
    (down,) = (
        g for g in presets()["deepseek-v3"].gemms("decode", tokens) if g.name == "expert down"
    )
    assert down.count == pytest.approx(simulated, rel=0.06)
    assert (down.macs, down.b_matrices) == (tokens * 8 * 2048 * 7168 * 58, 256 * 58)


@given(st.integers(1, 40), st.integers(0, 40), st.integers(1, 30), st.integers(1, 30))
def test_the_unmasked_work_is_that_of_a_mask_drawn_out(new, cached, window, top_k):
    indexer = {"layers": 4, "heads": 1, "head_dim": 1, "top_k": top_k}
    model = Model(**TINY, ffn=3, window=window, window_layers=3, indexer=indexer)
    queries, keys = np.arange(cached, cached + new)[:, None], np.arange(cached + new)
    causal = keys <= queries
    masks = {1: causal, 3: causal & (queries - keys < window)}
    pairs = sum(layers * mask.sum(axis=1).clip(max=top_k).sum() for layers, mask in masks.items())
    gemms = model.operations(Step(1, new, cached), Types.checked()).gemms()
    work = sum(g.macs * g.unmasked_share for g in gemms if g.name.startswith("attention scores"))
    assert work == pytest.approx(pairs * model.heads * model.head_dim)


def test_weights_default_to_the_types_of_the_checkpoint():
    """The published gpt-oss-120b is 60.8 GiB."""
    model = presets()["gpt-oss-120b"]
    assert model.stored_bytes() / 2**30 == pytest.approx(60.8, rel=0.01)
    assert model.gemms() == model.gemms(weights="MXFP4") != model.gemms(weights="BF16")


def test_each_type_goes_to_its_operand():
    gemms = presets()["gpt2"].gemms(kv="FP8")
    assert [g.name for g in gemms if g.type_b == "FP8"] == ["attention scores", "attention values"]
    gemms = presets()["gpt2"].gemms(activations="FP8")
    assert {(g.type_a, g.type_b) for g in gemms} == {("FP8", "BF16")}


@pytest.mark.parametrize(
    ("key", "arguments", "message"),
    [
        ("bert-base-uncased", {"phase": "decode"}, "'bert-base-uncased' is an encoder"),
        ("gpt2", {"phase": "train"}, "phase must be one of prefill, decode"),
        ("gpt2", {"batch": [1, 2]}, "batch must be one whole number"),
        ("gpt2", {"batch": 10**5, "tokens": 10**5}, "GEMM 'qkv': m must be .* got 10000000000"),
    ],
)
def test_bad_steps(key, arguments, message):
    with pytest.raises(InputError, match=message):
        presets()[key].gemms(**arguments)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ffn": None}, "ffn is missing"),
        ({"heads": 0}, "heads"),
        ({"kv_heads": 3}, "divisor"),
        ({"window": 5}, "go together"),
        ({"window": 5, "window_layers": 5}, "at most the 4 layers"),
        ({"experts": {"layers": 5, "count": 2, "per_token": 1, "ffn": 2}}, "at most the 4 layers"),
        ({"experts": {"layers": 4, "count": 2, "per_token": 3, "ffn": 2}}, "at most the 2 experts"),
        ({"latent": {"kv_rank": 2, "rope_dim": 2, "value_dim": 2}}, "latent attention"),
        ({"colour": 1}, "colour"),
    ],
)
def test_mangled_models_are_refused(fields, message):
    assert Model.model_validate({**TINY, "ffn": 3}).matmul_params == 4 * (128 + 64 + 72) + 72
    with pytest.raises(ValidationError, match=message):
        Model.model_validate({**TINY, "ffn": 3, **fields})


def test_gemm_takes_typed_values_and_names_itself_in_errors():
    assert Gemm(" a\nb ", "4,096", 2.0, np.int32(3), type_b=" fp8") == Gemm(
        "a b", 4096, 2, 3, type_b="FP8"
    )
    with pytest.raises(InputError, match=r"GEMM 'a': repeat must be .* got 0"):
        Gemm("a", 1, 1, 1, repeat=0)


SMALL = st.integers(1, 4)


@given(st.integers(1, 9), st.integers(1, 9), *[SMALL] * 5, st.integers(0, 2), SMALL)
def test_conv_matches_a_real_im2col(height, width, channels, filters, fh, fw, stride, pad, batch):
    assume(fh <= height + 2 * pad and fw <= width + 2 * pad)
    images = np.ones((batch, height, width, channels))
    padded = np.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    patches = sliding_window_view(padded, (fh, fw), axis=(1, 2))[:, ::stride, ::stride]
    matrix = patches.reshape(-1, channels * fh * fw)

    conv = Conv(height, width, channels, filters, fh, fw, stride, pad, batch)
    assert (conv.out_height, conv.out_width) == patches.shape[1:3]
    assert (conv.gemm().m, conv.gemm().k, conv.gemm().n) == (*matrix.shape, filters)
    assert (conv.input_elements, conv.im2col_elements) == (images.size, matrix.size)
    assert conv.blowup == matrix.size / images.size


def test_conv_refuses_a_filter_larger_than_the_image():
    with pytest.raises(InputError, match="filter_width must be at most the padded width, 6; got 7"):
        Conv(9, 4, 1, 1, 3, 7, padding=1)


def built(model_type, **keys):
    return read(json.dumps({"model_type": model_type, **keys}).encode())


def rows(model, *arguments):
    return {g.name: (g.m, g.k, g.n, g.count, g.repeat) for g in model.gemms(*arguments)}


def test_layers_that_share_a_cache_hold_it_once():
    """Of 25 windowed and 5 full layers, the last 15 and 3 borrow."""
    model = built("gemma4", num_kv_shared_layers=18)
    assert model.kv_elements(1, 9000) == 2 * 4 * (10 * 256 * 512 + 2 * 512 * 9000)
    assert rows(model, "decode", 1, 9000)["attention scores (full)"] == (2, 512, 9000, 4, 5)


def test_compressed_attention_sees_a_window_and_fewer_keys():
    model = built("deepseek_v4", num_hidden_layers=3, compress_ratios=[0, 4, 128])
    decode = rows(model, "decode", 1, 12_800)
    keys = {name[18:-1]: sizes[2] for name, sizes in decode.items() if "scores" in name}
    assert keys == {"window": 128, "compressed": 100, "top-k": 512, "index": 3200}
    assert model.kv_elements(1, 12_800) == 512 * (3 * 128 + 100 + 3200) + 128 * 3200
    assert "attention scores (compressed)" not in rows(model, "prefill", 1, 127)


def test_an_encoder_runs_once_and_its_decoder_reads_what_it_made():
    t5, whisper = built("t5"), built("whisper")
    prefill, decode = rows(t5, "prefill", 2, 50), rows(t5, "decode", 2, 50)
    assert (prefill["qkv (encoder)"][0], prefill["qkv"][0]) == (100, 2)
    assert not [name for name in decode if "encoder" in name or name == "kv (cross)"]
    assert decode["attention scores (cross)"] == (1, 64, 50, 16, 6)
    assert rows(whisper, "decode", 1, 9)["attention values (cross)"] == (1, 1500, 64, 6, 4)
    assert whisper.kv_elements(1, 9) == 4 * 2 * 384 * (1500 + 9)


def test_searched_layers_have_their_own_sizes():
    """As vLLM builds them: two thirds of ffn_mult × hidden, rounded up to 256."""
    blocks = [
        {"attention": {"n_heads_in_group": 8}, "ffn": {"ffn_mult": 5.25}},
        {"attention": {"no_op": True}, "ffn": {"ffn_mult": 0.5}},
    ]
    model = built("nemotron-nas", num_hidden_layers=2, block_configs=blocks)
    assert model.matmul_params == 4096 * (2 * 4096 + 2 * 512 + 3 * (14_336 + 1536) + 32_000)
    assert model.kv_elements_per_token == 2 * 512


@pytest.mark.parametrize("model_type", ["gemma4", "deepseek_v4", "kimi_linear", "t5", "whisper"])
def test_steps_broadcast_as_they_run_alone(model_type):
    model, steps = built(model_type), [(1, 7, 0), (3, 1, 4000), (2, 300, 50)]
    together = model.operations(Step(*np.array(steps).T), Types.checked()).macs.sum(axis=-1)
    alone = [model.operations(Step(*step), Types.checked()).macs.sum() for step in steps]
    assert list(together) == alone
