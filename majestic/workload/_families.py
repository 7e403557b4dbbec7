"""The supported values of `model_type`, and what each leaves to its defaults.

The figures are those of the configuration classes in Hugging Face transformers 5.27.1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

_CORE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)

Windows = Literal["never", "all", "all if enabled", "late if enabled", "alternate", "pattern"]


@dataclass(frozen=True)
class Family:
    core: tuple[int | None, ...]
    """The defaults of `_CORE_KEYS`. None is derived from the other keys."""
    more: Mapping[str, Any] = field(default_factory=dict)
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names that a key goes by in this family's files, strongest first. () ignores it."""
    windows: Windows = "never"
    gated: bool = True

    @property
    def defaults(self) -> dict[str, Any]:
        return {**dict(zip(_CORE_KEYS, self.core, strict=True)), **self.more}


_PLAIN_HEADS = {"num_key_value_heads": (), "head_dim": ()}
_LOCAL_EXPERTS = {"num_experts": ("num_experts", "num_local_experts")}
_QWEN_WINDOW = {"sliding_window": 4096, "max_window_layers": 28}
_DEEPSEEK = {
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}

_FALCON = Family(
    (32, 4544, 71, None, None, None, 65024, 2048),
    {"multi_query": True},
    {
        "num_hidden_layers": ("num_hidden_layers", "n_layer"),
        "hidden_size": ("n_embed", "hidden_size"),
        "num_attention_heads": ("num_attention_heads", "n_head"),
        "num_key_value_heads": ("num_kv_heads", "n_head_kv"),
        "head_dim": (),
        "intermediate_size": ("ffn_hidden_size",),
    },
    gated=False,
)
_GEMMA3 = Family(
    (26, 2304, 8, 4, 256, 9216, 262208, 131072),
    {"sliding_window": 4096, "sliding_window_pattern": 6},
    windows="pattern",
)
_QWEN2 = Family(
    (32, 4096, 32, 32, None, 22016, 151936, 32768), _QWEN_WINDOW, windows="late if enabled"
)

FAMILIES: Mapping[str, Family] = {
    "bert": Family((12, 768, 12, None, None, 3072, 30522, 512), {}, _PLAIN_HEADS, gated=False),
    "deepseek_v2": Family(
        (32, 4096, 32, None, None, 11008, 102400, 2048),
        {**_DEEPSEEK, "num_experts": 64, "moe_intermediate_size": 1407, "n_shared_experts": 2},
        {**_PLAIN_HEADS, "num_experts": ("num_experts", "n_routed_experts")},
    ),
    "deepseek_v3": Family(
        (61, 7168, 128, None, None, 18432, 129280, 4096),
        {
            **_DEEPSEEK,
            "num_experts": 256,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 2048,
            "n_shared_experts": 1,
            "first_k_dense_replace": 3,
        },
        {**_PLAIN_HEADS, "num_experts": ("num_local_experts", "n_routed_experts")},
    ),
    "falcon": _FALCON,
    "gemma2": Family(
        (26, 2304, 8, 4, 256, 9216, 256000, 8192), {"sliding_window": 4096}, windows="alternate"
    ),
    "gemma3": _GEMMA3,
    "gemma3_text": _GEMMA3,
    "gpt2": Family(
        (12, 768, 12, None, None, None, 50257, 1024),
        spellings={
            **_PLAIN_HEADS,
            "num_hidden_layers": ("num_hidden_layers", "n_layer"),
            "hidden_size": ("hidden_size", "n_embd"),
            "num_attention_heads": ("num_attention_heads", "n_head"),
            "intermediate_size": ("n_inner",),
            "max_position_embeddings": ("max_position_embeddings", "n_positions"),
        },
        gated=False,
    ),
    "gpt_neox": Family(
        (44, 6144, 64, None, None, 24576, 50432, 2048), {}, _PLAIN_HEADS, gated=False
    ),
    "gpt_oss": Family(
        (36, 2880, 64, 8, 64, 2880, 201088, 131072),
        {"sliding_window": 128, "num_experts": 128, "num_experts_per_tok": 4},
        _LOCAL_EXPERTS,
        windows="alternate",
    ),
    "llama": Family((32, 4096, 32, None, None, 11008, 32000, 2048)),
    "mistral": Family(
        (32, 4096, 32, 8, None, 14336, 32000, 131072), {"sliding_window": 4096}, windows="all"
    ),
    "mixtral": Family(
        (32, 4096, 32, 8, None, 14336, 32000, 131072),
        {"num_experts": 8, "num_experts_per_tok": 2},
        _LOCAL_EXPERTS,
        windows="all",
    ),
    "opt": Family(
        (12, 768, 12, None, None, 3072, 50272, 2048),
        spellings={**_PLAIN_HEADS, "intermediate_size": ("ffn_dim",)},
        gated=False,
    ),
    "phi3": Family((32, 3072, 32, None, None, 8192, 32064, 4096), windows="all"),
    "qwen2": _QWEN2,
    "qwen3": replace(_QWEN2, more={**_QWEN_WINDOW, "head_dim": 128}),
    "qwen3_moe": Family(
        (24, 2048, 32, 4, None, 6144, 151936, 32768),
        {
            "sliding_window": 4096,
            "num_experts": 128,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 768,
            "decoder_sparse_step": 1,
        },
        {"num_experts": ("num_local_experts", "num_experts")},
        windows="all if enabled",
    ),
    # Falcon's names before it joined transformers.
    "RefinedWeb": _FALCON,
    "RefinedWebModel": _FALCON,
}
