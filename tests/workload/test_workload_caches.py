"""What an engine holds for a sequence, against the layouts in vLLM's and SGLang's source."""

import json

import numpy as np
import pytest

from majestic.workload import Model, presets, read
from majestic.workload.operations import Step, Types


def built(model_type, **keys):
    return read(json.dumps({"model_type": model_type, **keys}).encode())


def bytes_per_token(model, kv, devices=1):
    held = model.sequence_cache_bytes(np.array([2**19, 2**20]), kv, devices)
    return (held[1] - held[0]) / 2**19


def test_sparse_latent_attention_has_a_larger_fp8_record():
    """vLLM logged 54,728 bytes a token for 79 layers with 22 indexers."""
    indexers = ["full"] * 22 + ["shared"] * 57
    model = built("glm_moe_dsa", num_hidden_layers=79, indexer_types=indexers)
    assert bytes_per_token(model, "FP8") == 54_728
    assert bytes_per_token(presets()["deepseek-v3"], "FP8") == 61 * 576


def test_compressed_attention_has_windows_and_compressors_set_aside():
    """As SGLang's DSV4PoolConfigurator sizes its pools by ratio."""
    model = built("deepseek_v4", compress_ratios=[0, 0] + [4, 128] * 20 + [4])
    window_slot = 43 * 584 + 8 / 256 * 21 * (4 * 512 * 4 + 4 * 128 * 4)
    compressed = 21 * (584 + 132) / 4 + 20 * 584 / 128
    assert bytes_per_token(model, "FP8") == pytest.approx(0.1 * window_slot + compressed)
    rings = 20 * 128 * 2 * 512 * 4 + 21 * 8 * 4 * (512 + 128) * 4
    assert model.sequence_cache_bytes(1, "FP8") == rings + 43 * 584


def test_each_kind_of_cache_is_copied_among_more_devices_than_it_has_heads():
    llama, sparse = presets()["llama-3.1-8b"], presets()["glm-5"]
    one = bytes_per_token(llama, "BF16")
    assert [bytes_per_token(llama, "BF16", devices) for devices in (8, 16)] == [one, 2 * one]
    assert bytes_per_token(sparse, "FP8", devices=8) == 8 * 78 * (656 + 132)
    indexed = built("minimax_m3", num_hidden_layers=1, layer_types=["indexed_attention"])
    assert bytes_per_token(indexed, "BF16", devices=4) == 2 * (4 * 256 + 4 * 128)


@pytest.mark.parametrize("key", [key for key, model in presets().items() if not model.encoder])
def test_a_decode_step_holds_the_cache_that_the_model_counts(key):
    model, tokens = presets()[key], 8192
    operations = model.operations(Step(1, 1, tokens - 1), Types.checked(kv="BF16"))
    is_cache = operations.holds("kv") & ~operations.is_kind("state")
    held_bytes = (operations.b_matrices * operations.b_bytes)[is_cache].sum()
    assert held_bytes == 2 * model.kv_elements(1, tokens)
    assert held_bytes + model.state_bytes() == model.sequence_cache_bytes(tokens, "BF16")


def test_a_models_own_sizes_are_short_for_a_list_of_attention():
    short = presets()["gemma-3-27b"]
    sizes = {"heads": 32, "kv_heads": 16, "key_dim": 128, "value_dim": 128}
    kinds = [{**sizes, "layers": 10}, {**sizes, "layers": 52, "window": 1024}]
    listed = Model.model_validate(short.model_dump() | {"attention": kinds})
    assert short.layer_attention == listed.attention
