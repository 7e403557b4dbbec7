import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import ValidationError

from majestic import InputError
from majestic.workload import Conv, Gemm, Model, presets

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


def test_windows_shorten_decode_and_the_cache_but_not_prefill():
    decode = shapes("gemma-3-27b", "decode", 1, 5000)
    assert decode["attention scores"] == (2, 128, 5000, 16, 10)
    assert decode["attention values (window)"] == (2, 1024, 128, 16, 52)
    prefill = shapes("gemma-3-27b", "prefill", 1, 5000)
    assert prefill["attention scores"] == (10000, 128, 5000, 16, 62)
    assert presets()["gemma-3-27b"].kv_elements(3, 5000) == 3 * 4096 * (10 * 5000 + 52 * 1024)


def test_latent_attention_decodes_absorbed():
    decode = shapes("deepseek-v3", "decode", 2, 900)
    assert "kv up" not in decode
    assert decode["absorb k"] == (2, 128, 512, 128, 61)
    assert decode["attention scores"] == (128, 576, 900, 2, 61)
    assert decode["attention values"] == (128, 900, 512, 2, 61)
    assert decode["absorb v"] == (2, 512, 128, 128, 61)


@given(st.sampled_from(DECODERS), st.integers(1, 600))
def test_every_token_meets_the_active_weights_once(model, batch):
    gemms = model.gemms("decode", batch, weights="fp8")
    assert sum(g.macs for g in gemms if g.type_b == "FP8") == batch * model.active_params


@given(st.integers(1, 300))
def test_experts_share_tokens_as_dealing_them_out_would(batch):
    dealt = np.bincount(np.arange(batch * 8) % 128)
    gemms = presets()["qwen3-30b-a3b"].gemms("decode", batch)
    loads = [g.m for g in gemms if g.name.startswith("expert down") for _ in range(g.count)]
    assert sorted(loads) == sorted(dealt)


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
