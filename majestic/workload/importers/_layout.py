"""Which of a config's layers have which parts."""

from collections.abc import Collection
from typing import NamedTuple

from majestic.workload.architecture import MAX_LAYERS
from majestic.workload.importers._family import Config

# In a Mamba hybrid each layer is just one part, which configs mark by a letter or by a name.
_SINGLE_PARTS = {
    "attention": ("*", "full_attention", "attention"),
    "recurrent": ("M", "linear_attention", "mamba"),
    "dense": ("-", "mlp"),
    "sparse": ("E", "moe"),
}


class LayerPattern(NamedTuple):
    """How many layers there are, and the numbers of those that have each part."""

    layers: int
    attention: Collection[int]
    recurrent: Collection[int]
    dense: Collection[int]
    sparse: Collection[int]
    windowed: Collection[int] = ()
    indexed: Collection[int] = ()


def layout(config: Config) -> LayerPattern:
    if config.family.recurrent == "mamba":
        return _single_parts(config)
    layers = config.size("num_hidden_layers")
    if layers > MAX_LAYERS:
        raise config.refusal("num_hidden_layers", f"at most {MAX_LAYERS:,}")
    every = set(range(layers))
    sparse, recurrent = set(_sparse(config, layers)), _recurrent(config, layers)
    windowed = set(_windowed(config, layers))
    if config.family.windows.endswith("last full"):
        windowed.discard(layers - 1)
    return LayerPattern(
        layers=layers,
        attention=every - recurrent,
        recurrent=recurrent,
        dense=every if config.family.sparse == "beside" else every - sparse,
        sparse=sparse,
        windowed=windowed,
        indexed=_indexed(config, layers),
    )


def _recurrent(config: Config, layers: int) -> set[int]:
    if not config.family.recurrent:
        return set()
    if config.get("layer_types") is not None:
        return config.marked("layer_types", layers, yes=["linear_attention"], no=["full_attention"])
    if config.family.recurrent == "kimi":
        every = set(range(layers))
        listed = {number - 1 for number in config.numbers("linear_attn_config.kda_layers")}
        return (every & listed) or (every - set(range(4, layers, 4)))
    return _all_but_every(config.size("full_attention_interval"), layers)


def _single_parts(config: Config) -> LayerPattern:
    key = "hybrid_override_pattern" if config.get("layer_types") is None else "layer_types"
    entries = config.get(key)
    if not isinstance(entries, list | str) or not 0 < len(entries) <= MAX_LAYERS:
        raise config.refusal(key, f"the kinds of 1 to {MAX_LAYERS:,} layers")
    known = [name for names in _SINGLE_PARTS.values() for name in names]

    def having(part: str) -> set[int]:
        return config.marked(key, len(entries), yes=_SINGLE_PARTS[part], no=known)

    return LayerPattern(
        layers=len(entries),
        attention=having("attention"),
        recurrent=having("recurrent"),
        dense=having("dense"),
        sparse=having("sparse"),
    )


def _all_but_every(period: int, layers: int) -> set[int]:
    return {layer for layer in range(layers) if (layer + 1) % period}


def _windowed(config: Config, layers: int) -> Collection[int]:
    rule = config.family.windows
    if not rule or (rule.endswith("if enabled") and not config.is_on("use_sliding_window")):
        return ()
    if not config.optional("sliding_window", low=0):
        return ()
    if config.get("layer_types") is not None:
        local = "chunked_attention" if rule == "chunked" else "sliding_attention"
        return config.marked("layer_types", layers, yes=[local], no=["full_attention"])
    if rule == "listed":
        return ()
    if rule == "pattern, first full" and config.get("hybrid_layer_pattern") is not None:
        return config.marked("hybrid_layer_pattern", layers, yes=[1], no=[0])
    if rule == "pattern, first full":
        return _all_but_every(config.size("sliding_window_pattern"), layers) - {0}
    if rule == "chunked" and config.get("no_rope_layers"):
        return config.marked("no_rope_layers", layers, yes=[1], no=[0])
    if rule == "without rope if enabled" and config.get("no_rope_layers") is not None:
        return config.marked("no_rope_layers", layers, yes=[0], no=[1])
    if rule == "without rope if enabled":
        period = config.size("no_rope_layer_interval")
        return range(period - 1, layers, period)
    if rule == "late if enabled":
        return range(config.size("max_window_layers", low=0), layers)
    if rule == "early alternate if enabled":
        return _all_but_every(2, min(config.size("max_window_layers", low=0), layers))
    if rule in ("pattern", "pattern, last full", "chunked"):
        return _all_but_every(config.size("sliding_window_pattern"), layers)
    return _all_but_every(2, layers) if rule == "alternate" else range(layers)


def _sparse(config: Config, layers: int) -> Collection[int]:
    rule = config.family.sparse
    if not rule or (rule == "stepped" and config.size("num_experts", low=0) == 0):
        return ()
    if rule == "all":
        return range(layers)
    if rule == "beside":
        return range(layers) if config.is_on("enable_moe_block") else ()
    listed = rule == "listed"
    if (listed or config.knows("index_topk")) and config.get("mlp_layer_types") is not None:
        return config.marked("mlp_layer_types", layers, yes=["sparse"], no=["dense"])
    if listed and config.get("moe_layers_enum") is not None:
        return config.numbers("moe_layers_enum") & set(range(layers))
    if listed and isinstance(config.get("moe_layer_freq"), list):
        return config.marked("moe_layer_freq", layers, yes=[1], no=[0])
    if listed or rule == "late":
        return range(config.optional("first_k_dense_replace", low=0) or 0, layers)
    if rule == "interleaved" and config.get("moe_layers") is not None:
        return config.numbers("moe_layers") & set(range(layers))
    step = config.size("decoder_sparse_step")
    return set(range(step - 1, layers, step)) - config.numbers("mlp_only_layers")


def _indexed(config: Config, layers: int) -> Collection[int]:
    """The layers that have an indexer. The others reuse the tokens that the last one picked."""
    if config.family.blocks:
        return ()
    if not config.knows("index_topk_freq"):
        return range(layers) if config.knows("index_topk") else ()
    for key in ("indexer_types", "index_topk_pattern"):
        if config.get(key) is not None:
            return config.marked(key, layers, yes=["full", "F"], no=["shared", "S"])
    period = config.size("index_topk_freq", low=0) or 1
    first = config.size("index_skip_topk_offset", low=0)
    return [layer for layer in range(layers) if max(layer - first + 1, 0) % period == 0]
