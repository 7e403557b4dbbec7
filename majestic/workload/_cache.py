"""What an engine holds for one sequence's attention, which is more than its keys and values.

The layouts are those of vLLM 0.36 and SGLang 1.0. docs/configs.md works through them.
"""

import math

import numpy as np

from majestic.core.checks import Values
from majestic.core.dtypes import BYTES
from majestic.workload.architecture import Architecture, Attention

WINDOW_POOL_SHARE = 0.1
"""Beside compressed keys, SGLang sets aside windows for this share of all the tokens it holds."""
PAGE_TOKENS = 256
"""Each page of that pool also keeps the state of the compressors whose runs overlap."""

_FP32_BYTES = 4


def held_bytes(model: Architecture, tokens: Values, dtype: str, devices: int) -> Values:
    """Summed over `devices` that share each layer."""
    caches, attention_kind = model.caches, model.attention_kind
    is_latent = any(kind.value_is_key for kind in caches)
    has_scales = dtype == "FP8" and is_latent and attention_kind != "dense"
    total: Values = 0 * tokens
    for kind in caches:
        keys = kind.keys_kept(tokens)
        if kind.window and attention_kind == "compressed":
            keys = np.maximum(keys, WINDOW_POOL_SHARE * tokens)
        key_bytes = kind.cached_dim * BYTES[dtype]
        if has_scales:
            key_bytes = _scaled_key_bytes(kind, attention_kind)
        head_bytes = keys * key_bytes + _compressor_bytes(kind, tokens)
        # A cache splits by KV head at the finest, so further devices hold copies.
        heads = devices * math.ceil(kind.kv_heads / devices)
        total = total + head_bytes * heads * kind.layers_with_cache
    return total


def _scaled_key_bytes(kind: Attention, attention_kind: str) -> int:
    """Sparse latent attention keeps scales with each FP8 key, and its position in 16 bits."""
    narrow_dim = kind.cached_dim - kind.rope_dim
    if attention_kind == "compressed" and not kind.is_indexer:
        scale_bytes = 8 * math.ceil(narrow_dim / 64 / 8)  # One for every 64, padded to 8.
    else:
        scale_bytes = _FP32_BYTES * math.ceil(narrow_dim / 128)
    return narrow_dim + scale_bytes + 2 * kind.rope_dim


def _compressor_bytes(kind: Attention, tokens: Values) -> Values:
    """A value and a score in FP32 for each token that has yet to be compressed into a key."""
    if kind.stride == 1:
        return 0
    token_bytes = 2 * kind.key_dim * _FP32_BYTES
    if not (kind.top_k or kind.is_indexer):
        return kind.stride * token_bytes
    # These runs overlap, which doubles both the tokens that wait and their width.
    pages = np.maximum(1, WINDOW_POOL_SHARE * tokens / PAGE_TOKENS)
    return pages * (2 * kind.stride) * (2 * token_bytes)
