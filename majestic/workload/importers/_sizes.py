"""The fields of a model that its config gives as sizes."""

from typing import Any

from majestic.core.checks import one_whole, refusal
from majestic.workload.architecture import (
    MAX_LAYERS,
    Experts,
    Image,
    Indexer,
    Latent,
    Recurrent,
    Source,
)
from majestic.workload.importers._family import Config
from majestic.workload.importers._layout import LayerPattern

_VISION_KEYS = {
    "layers": ("depth", "num_hidden_layers", "vt_num_hidden_layers"),
    "hidden": ("embed_dim", "hidden_size", "vt_hidden_size"),
    "ffn": ("intermediate_size", "vt_intermediate_size"),
}
_RECURRENT_KEYS = {
    "mamba": {
        "heads": "mamba_num_heads",
        "head_dim": "mamba_head_dim",
        "key_heads": "n_groups",
        "key_dim": "ssm_state_size",
        "kernel": "conv_kernel",
    },
    "kimi": {
        "heads": "linear_num_heads",
        "head_dim": "linear_head_dim",
        "key_heads": "linear_num_heads",
        "key_dim": "linear_head_dim",
        "kernel": "linear_conv_kernel_dim",
    },
    "delta": {
        "heads": "linear_num_value_heads",
        "head_dim": "linear_value_head_dim",
        "key_heads": "linear_num_key_heads",
        "key_dim": "linear_key_head_dim",
        "kernel": "linear_conv_kernel_dim",
    },
}


def sizes(config: Config, parts: LayerPattern) -> dict[str, Any]:
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    latent = _latent(config)
    one_part_each = config.family.recurrent == "mamba"
    counts_dense = one_part_each or config.family.sparse == "beside"
    has_one_ffn = parts.dense and config.family.blocks != "searched"
    embed_dim = config.optional("word_embed_proj_dim") if config.kind == "opt" else None
    return {
        "layers": parts.layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": _kv_heads(config, heads),
        "head_dim": config.size("qk_nope_head_dim") if latent else _head_dim(config, hidden, heads),
        "vocab": config.size("vocab_size"),
        "ffn": _ffn(config, hidden) if has_one_ffn else None,
        "gated": _is_gated(config),
        "window": config.size("sliding_window") if parts.windowed else None,
        "window_layers": len(parts.windowed),
        "experts": _experts(config, len(parts.sparse)) if parts.sparse else None,
        "latent": latent,
        "indexer": _indexer(config, len(parts.indexed)) if parts.indexed else None,
        "recurrent": _recurrent(config, len(parts.recurrent)) if parts.recurrent else None,
        "attention_layers": len(parts.attention) if one_part_each else None,
        "dense_layers": len(parts.dense) if counts_dense else None,
        "output_gate": config.family.recurrent == "delta",
        "embed_dim": None if embed_dim == hidden else embed_dim,
        "head_transform": config.family.encoder,
        "source": _source(config, heads) if config.knows("encoder_layers") else None,
        "image": _image(config) if config.knows("patch_size") else None,
        "encoder": _is_encoder(config),
        "max_positions": config.optional("max_position_embeddings"),
    }


def _is_encoder(config: Config) -> bool:
    if config.family.encoder:
        return not config.is_on("is_decoder")
    if config.family.blocks == "gemma4":
        return bool(config.get("use_bidirectional_attention") == "all")
    return config.kind.startswith("gemma") and config.is_on("use_bidirectional_attention")


def _is_gated(config: Config) -> bool:
    if config.knows("feed_forward_proj"):
        return str(config.get("feed_forward_proj")).startswith("gated")
    return config.family.gated


def _source(config: Config, heads: int) -> Source:
    layers, ffn = config.size("encoder_layers"), config.size("encoder_ffn_dim")
    if layers > MAX_LAYERS:
        raise config.refusal("encoder_layers", f"at most {MAX_LAYERS:,}")
    if not config.knows("num_mel_bins"):
        return Source(layers=layers, ffn=ffn)
    if config.size("encoder_attention_heads") != heads:
        raise config.refusal("encoder_attention_heads", f"the decoder's {heads:,}")
    positions, mel_bins = config.size("max_source_positions"), config.size("num_mel_bins")
    return Source(layers=layers, ffn=ffn, positions=positions, mel_bins=mel_bins)


def _image(config: Config) -> Image:
    def sides(key: str) -> list[int]:
        value = config.get(key)
        if isinstance(value, list) and len(value) != 2:
            raise refusal(key, "one size, or a height and a width", value)
        both = value if isinstance(value, list) else [value, value]
        return [one_whole(key, side) for side in both]

    (height, width), (down, across) = sides("image_size"), sides("patch_size")
    patches = one_whole("The number of patches", (height // down) * (width // across))
    values = one_whole("The size of a patch", config.size("num_channels") * down * across)
    return Image(patches=patches, patch_values=values)


def _kv_heads(config: Config, heads: int) -> int:
    if config.knows("multi_query"):
        # The first 40B files mark the new architecture only by having n_head_kv.
        legacy = "n_head_kv" in config.given and "new_decoder_architecture" not in config.given
        if not (legacy or config.is_on("new_decoder_architecture")):
            return 1 if config.is_on("multi_query") else heads
    return config.kv_heads(heads)


def _head_dim(config: Config, hidden: int, heads: int) -> int:
    if head_dim := config.optional("head_dim"):
        return head_dim
    fixed = not config.spelling("head_dim")
    if heads > hidden or (fixed and hidden % heads):
        raise config.refusal("hidden_size", f"a multiple of the {heads:,} attention heads")
    return hidden // heads


def _ffn(config: Config, hidden: int) -> int:
    if config.family.defaults["intermediate_size"] is not None:
        return config.size("intermediate_size")
    return config.optional("intermediate_size") or one_whole("4 × hidden_size", 4 * hidden)


def _latent(config: Config) -> Latent | None:
    if not config.knows("kv_lora_rank"):
        return None
    return Latent(
        kv_rank=config.size("kv_lora_rank"),
        rope_dim=config.size("qk_rope_head_dim", low=0),
        value_dim=config.size("v_head_dim"),
        q_rank=config.optional("q_lora_rank", low=0) or None,
    )


def _indexer(config: Config, layers: int) -> Indexer:
    heads, head_dim = config.size("index_n_heads"), config.size("index_head_dim")
    return Indexer(layers=layers, heads=heads, head_dim=head_dim, top_k=config.size("index_topk"))


def _recurrent(config: Config, layers: int) -> Recurrent:
    kind = config.family.recurrent
    sizes = {name: config.size(key) for name, key in _RECURRENT_KEYS[kind].items()}
    return Recurrent.model_validate({"kind": kind, "layers": layers, **sizes})


def _experts(config: Config, layers: int) -> Experts:
    count, per_token = config.size("num_experts"), config.size("num_experts_per_tok")
    if per_token > count:
        raise config.refusal("num_experts_per_tok", f"at most the {count:,} experts")
    ffn = config.size(
        "moe_intermediate_size" if config.knows("moe_intermediate_size") else "intermediate_size"
    )
    shared = 0
    if config.knows("n_shared_experts"):
        shared += ffn * (config.optional("n_shared_experts", low=0) or 0)
    for key in ("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"):
        if config.knows(key):
            shared += config.optional(key, low=0) or 0
    may_be_latent = config.family.recurrent in ("mamba", "kimi")
    return Experts(
        layers=layers,
        count=count,
        per_token=per_token,
        ffn=ffn,
        shared_ffn=one_whole("The width of the shared experts", shared, low=0),
        shared_gate=config.knows("shared_expert_intermediate_size"),
        hidden=config.optional("moe_latent_size") if may_be_latent else None,
    )


def vision_params(outer: Config, text_hidden: int) -> int:
    """The weights of a vision tower, which an engine loads even to serve text."""
    tower, given = outer.family.vision, outer.given.get("vision_config")
    if not tower or given is None:
        return 0
    if not isinstance(given, dict):
        raise refusal("vision_config", "a JSON object", given)
    if outer.kind == "qwen2_vl":  # Its hidden_size is the text's.
        given = {**given, "hidden_size": None}

    def size(name: str) -> int:
        key = next((key for key in _VISION_KEYS[name] if given.get(key) is not None), None)
        return one_whole(f"vision_config.{key}", given[key]) if key else tower[name]

    layers, hidden, ffn = size("layers"), size("hidden"), size("ffn")
    # The layers are exact. Each projection into the text counts as an MLP over merged patches.
    taps, merged = given.get("deepstack_visual_indexes"), tower.get("merged", 1) * hidden
    projections = 1 + len(taps) if isinstance(taps, list) else 1
    layer = hidden * (4 * hidden + (3 if tower.get("gated") else 2) * ffn)
    return layers * layer + projections * merged * (merged + text_hidden)
