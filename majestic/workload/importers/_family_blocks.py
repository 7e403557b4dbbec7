"""Families whose layers differ in size, or hold GEMMs of their own. Each is a function here."""

import math
from collections.abc import Callable
from typing import Any

from majestic.core.checks import one_whole, refusal
from majestic.workload.importers._blocks import Blocks, layer_attention, reach
from majestic.workload.importers._family import Config
from majestic.workload.importers._layout import LayerPattern

MAX_UNLIKE_LAYERS = 1000


def blocks(config: Config, layout: LayerPattern) -> Blocks:
    built = Blocks(config, layout)
    if config.knows("encoder_layers"):
        built.label("encoder", range(config.size("encoder_layers")))
    if config.family.blocks:
        if layout.layers > MAX_UNLIKE_LAYERS:
            raise config.refusal("num_hidden_layers", f"at most {MAX_UNLIKE_LAYERS:,}")
        _FAMILIES[config.family.blocks](built, config, range(layout.layers))
    return built


def _gemma4(built: Blocks, config: Config, layers: range) -> None:
    hidden, keys_are_values = built.hidden, config.is_on("attention_k_eq_v")
    wide = {"head_dim": config.size("global_head_dim")}
    if keys_are_values and (kv_heads := config.optional("num_global_key_value_heads")):
        wide["num_key_value_heads"] = kv_heads
    by_layer = built.by_layer(full=wide, windowed={})
    owners = len(layers) - config.size("num_kv_shared_layers", low=0)
    for label, kind in list(built.alike(by_layer, reach)):
        own = [layer for layer in built.labelled[label] if layer < owners]
        borrowing = [layer for layer in built.labelled[label] if layer >= owners]
        if not own:
            raise config.refusal("num_kv_shared_layers", "few enough to leave each kind a cache")
        # The values then come from the keys' projection, but are normalised and cached apart.
        made_heads = kind.kv_heads if keys_are_values and not kind.window else 2 * kind.kv_heads
        owning = built.label(f"{label}, own cache", own) if borrowing else label
        built.project("qkv", owning, k=hidden, n=(kind.heads + made_heads) * kind.key_dim)
        sharing = built.label(f"{label}, shared cache", borrowing)
        built.project("q", sharing, k=hidden, n=kind.heads * kind.key_dim)
        built.attention_out(label, kind.heads * kind.value_dim)
        built.attend(label, kind, borrowing_layers=len(borrowing))
    if config.is_on("use_double_wide_mlp"):
        ffn = config.size("intermediate_size")
        built.mlps({layer: ffn if layer < owners else 2 * ffn for layer in layers})
    if width := config.optional("hidden_size_per_layer_input", low=0):
        built.project("layer inputs", k=hidden, n=len(layers) * width, layers=1)
        built.project("layer input gate", k=hidden, n=width, division="whole")
        built.project("layer input out", k=width, n=hidden, division="whole")
        built.untimed_params = config.size("vocab_size_per_layer_input") * len(layers) * width


def _mimo(built: Blocks, config: Config, layers: range) -> None:
    windowed = {"num_key_value_heads": 2 * config.size("num_key_value_heads")}
    for key in ("num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim"):
        if size := config.optional(f"swa_{key}"):
            windowed[key] = size
    built.plain_attention(built.by_layer(full={}, windowed=windowed))


def _step(built: Blocks, config: Config, layers: range) -> None:
    heads = config.optional("num_sliding_attention_heads")
    by_layer = built.by_layer(full={}, windowed={"num_attention_heads": heads} if heads else {})
    for label, kind in built.plain_attention(by_layer).items():
        built.project("attention gate", label, k=built.hidden, n=kind.heads)


def _minimax(built: Blocks, config: Config, layers: range) -> None:
    indexed, marks = set[int](), "sparse_attention_config.sparse_attention_freq"
    if config.get("layer_types") is not None:
        sparse = ["indexed_attention", "minimax_m3_sparse"]
        indexed = config.marked("layer_types", len(layers), yes=sparse, no=["full_attention"])
    elif config.get(marks) is not None:
        indexed = config.marked(marks, len(layers), yes=[1], no=[0])
    picked = config.size("index_topk_blocks") * config.size("index_block_size")
    top_k = one_whole("The number of tokens that the indexer picks", picked)
    by_layer = built.by_layer(full={}, windowed={})
    for layer in indexed:
        by_layer[layer] = by_layer[layer].model_copy(update={"top_k": top_k})
    built.plain_attention(by_layer)
    heads, width = config.size("index_n_heads"), config.size("index_head_dim")
    label = built.label("index", indexed)
    built.project("q", label, k=built.hidden, n=heads * width, division="whole")
    built.project("k", label, k=built.hidden, n=width, division="whole")
    built.attend(label, layer_attention(heads=heads, kv_heads=1, key_dim=width, value_dim=0))


def _kimi(built: Blocks, config: Config, layers: range) -> None:
    hidden = built.hidden
    heads, width = config.size("linear_num_heads"), config.size("linear_head_dim")
    label = built.label("delta", built.layout.recurrent)
    built.project("decay and step", label, k=hidden, n=width + heads, division="whole")
    built.project("decay up", label, k=width, n=heads * width)
    if config.is_on("use_full_rank_gate"):
        built.project("output gate", label, k=hidden, n=heads * width)
    else:
        built.project("output gate", label, k=hidden, n=width)
        built.project("output gate up", label, k=width, n=heads * width)
    if config.is_on("mla_use_output_gate"):
        values = config.size("num_attention_heads") * config.size("v_head_dim")
        label = built.label("latent", built.layout.attention)
        built.project("attention gate", label, k=hidden, n=values)


def _deepseek_v4(built: Blocks, config: Config, layers: range) -> None:
    hidden, q_rank = built.hidden, config.size("q_lora_rank")
    heads, width = config.size("num_attention_heads"), config.size("head_dim")
    groups, rank = config.size("o_groups"), config.size("o_lora_rank")
    if heads * width % groups:
        raise config.refusal("o_groups", f"a divisor of the heads' width, {heads * width:,}")
    built.project("q down", k=hidden, n=q_rank, division="whole")
    built.project("q up", k=q_rank, n=heads * width)
    built.project("kv", k=hidden, n=width, division="whole")
    built.project("heads down", k=heads * width // groups, n=rank, count=groups, division="heads")
    built.attention_out("", groups * rank)
    rope_dim = min(config.size("qk_rope_head_dim", low=0), width)
    shared = layer_attention(heads=heads, kv_heads=1, key_dim=width, value_dim=width)
    shared = shared.model_copy(update={"value_is_key": True, "rope_dim": rope_dim})
    built.attend(built.label("window", layers), shared, window=config.size("sliding_window"))

    sparse, heavy = _compressed_layers(config, len(layers))
    label = built.label("compressed", heavy)
    built.project("compressor", label, k=hidden, n=2 * width, division="whole")
    built.attend(label, shared, stride=config.size("compress_rate_hca"))

    # These layers compress overlapping runs of tokens, which doubles the compressor's width.
    label, stride = built.label("top-k", sparse), config.size("compress_rate_csa")
    built.project("compressor", label, k=hidden, n=4 * width, division="whole")
    built.attend(label, shared, stride=stride, top_k=config.size("index_topk"))

    label = built.label("index", sparse)
    heads, width = config.size("index_n_heads"), config.size("index_head_dim")
    built.project("q up", label, k=q_rank, n=heads * width, division="whole")
    built.project("compressor and weights", label, k=hidden, n=4 * width + heads, division="whole")
    index = layer_attention(heads=heads, kv_heads=1, key_dim=width, value_dim=0)
    built.attend(label, index, stride=stride)

    streams = config.size("hc_mult")
    mixes = (2 + streams) * streams
    all_streams, halves = streams * hidden, 2 * len(layers)
    built.project("stream mixes", k=all_streams, n=mixes, layers=halves, division="whole")
    built.project("stream merge", k=all_streams, n=streams, layers=1, division="whole")


def _compressed_layers(config: Config, layers: int) -> tuple[set[int], set[int]]:
    """The layers with top-k over lightly compressed keys, and those with heavy compression."""
    names = ("sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention")
    for key, marks in (("layer_types", names), ("compress_ratios", (0, 4, 128))):
        if config.get(key) is not None:
            _, light_mark, heavy_mark = marks
            sparse = config.marked(key, layers, yes=[light_mark], no=marks)
            return sparse, config.marked(key, layers, yes=[heavy_mark], no=marks)
    sparse = set(range(3, layers, 2))
    return sparse, set(range(layers)) - sparse


def _searched(built: Blocks, config: Config, layers: range) -> None:
    """Nemotron's `block_configs`: each part of a layer has its own sizes, one matrix, or none."""
    entries, hidden = config.get("block_configs"), built.hidden
    heads = config.size("num_attention_heads")
    if not isinstance(entries, list) or len(entries) != len(layers):
        requirement = f"a list with an entry for each of {len(layers)} layers"
        raise config.refusal("block_configs", requirement)
    attending, widths = {}, {}
    linear_attention, linear_mlp = [], []
    for layer, entry in enumerate(entries):
        where = f"block_configs[{layer}]"
        attention, ffn = _part(entry, "attention", where), _part(entry, "ffn", where)
        if attention.get("replace_with_linear"):
            linear_attention.append(layer)
        elif attention:
            key = f"{where}.attention.n_heads_in_group"
            group = one_whole(key, attention.get("n_heads_in_group"))
            if heads % group:
                raise refusal(key, f"a divisor of {heads:,}", group)
            width = hidden // heads
            attending[layer] = layer_attention(
                heads=heads, kv_heads=heads // group, key_dim=width, value_dim=width
            )
        if ffn.get("replace_with_linear"):
            linear_mlp.append(layer)
        elif ffn:
            widths[layer] = _searched_ffn(ffn, hidden, f"{where}.ffn")
    built.fields["attention_layers"] = len(attending)
    built.plain_attention(attending)
    built.mlps(widths)
    for name, wanted, replaced in (
        ("linear attention", "no attention", linear_attention),
        ("linear mlp", "no MLP", linear_mlp),
    ):
        built.project(name, built.label(wanted, replaced), k=hidden, n=hidden, division="rows")


def _part(entry: Any, key: str, where: str) -> dict[str, Any]:
    """Empty for a part that is left out."""
    part = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(part, dict) or not part:
        raise refusal(f"{where}.{key}", "a JSON object with its sizes", part)
    for option in ("sparsify", "window_length"):
        if part.get(option):
            raise refusal(f"{where}.{key}.{option}", "unset, as it is not supported", part[option])
    return {} if part.get("no_op") else part


def _searched_ffn(part: dict[str, Any], hidden: int, where: str) -> int:
    if (factor := part.get("ffn_mult")) is None:
        return one_whole(f"{where}.intermediate_size", part.get("intermediate_size"))
    if type(factor) not in (int, float) or not 0 < factor <= 1000:
        raise refusal(f"{where}.ffn_mult", "above 0 and at most 1,000", factor)
    return 256 * math.ceil(int(2 * factor * hidden / 3) / 256)


_FAMILIES: dict[str, Callable[[Blocks, Config, range], None]] = {
    "gemma4": _gemma4,
    "mimo": _mimo,
    "step": _step,
    "minimax": _minimax,
    "kimi": _kimi,
    "deepseek_v4": _deepseek_v4,
    "searched": _searched,
}
