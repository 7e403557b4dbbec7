"""Families whose layers differ in size, or hold GEMMs of their own. Each is a function here."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from majestic.core.checks import InputError, one_whole, refusal
from majestic.workload.architecture import MAX_KINDS, Attention
from majestic.workload.importers._family import Config
from majestic.workload.importers._layout import Layout

T = TypeVar("T", bound=Hashable)

MAX_UNLIKE_LAYERS = 1000


def _attention(heads: int, kv_heads: int, key_dim: int, value_dim: int, **more: Any) -> Attention:
    """One layer's attention. It is validated later, with the model."""
    more |= {"heads": heads, "kv_heads": kv_heads, "key_dim": key_dim, "value_dim": value_dim}
    return Attention.model_construct(layers=1, **more)


@dataclass
class Blocks:
    config: Config
    layout: Layout
    fields: dict[str, Any] = field(default_factory=lambda: {"attention": [], "projections": []})
    """The model's fields that the family's function sets."""
    labelled: dict[str, Collection[int]] = field(default_factory=dict)
    """The layers that each label stands for. It follows a matrix's name, as in "qkv (window)"."""
    untimed_params: int = 0

    @property
    def hidden(self) -> int:
        return self.config.size("hidden_size")

    def alike(
        self, by_layer: Mapping[int, T], label_of: Callable[[T], str]
    ) -> Iterator[tuple[str, T]]:
        """Group the layers by value, and give each group's new label with its value."""
        groups: dict[T, list[int]] = {}
        for layer, value in by_layer.items():
            groups.setdefault(value, []).append(layer)
        if len(groups) > MAX_KINDS // 5:
            raise InputError(f"The layers are of over {MAX_KINDS // 5} kinds, which is the limit")
        for value, layers in groups.items():
            yield self.label(label_of(value), layers), value

    def label(self, wanted: str, layers: Collection[int]) -> str:
        label = (
            f"{wanted} from layer {min(layers, default=0)}" if wanted in self.labelled else wanted
        )
        self.labelled[label] = layers
        return label

    def project(self, name: str, label: str, k: int, n: int, **more: Any) -> None:
        """Add a k × n matrix to the layers of `label`, or to every layer if that is empty."""
        layers = len(self.labelled[label]) if label else self.layout.layers
        k, n = (one_whole(f"Each side of the matrix {name!r}", side) for side in (k, n))
        entry = {"name": f"{name} ({label})" if label else name, "k": k, "n": n, "layers": layers}
        if layers:
            self.fields["projections"].append(entry | more)

    def attend(self, label: str, kind: Attention, **more: int) -> None:
        if layers := len(self.labelled[label]):
            self.fields["attention"].append(dict(kind, label=label, layers=layers, **more))

    def plain_attention(self, by_layer: Mapping[int, Attention]) -> dict[str, Attention]:
        found = dict(self.alike(by_layer, _reach))
        for label, h in found.items():
            width = h.heads * h.key_dim + h.kv_heads * (h.key_dim + h.value_dim)
            self.project("qkv", label, self.hidden, width)
            self.attention_out(label, h.heads * h.value_dim)
            self.attend(label, h)
        return found

    def attention_out(self, label: str, width: int) -> None:
        self.project("attention out", label, width, self.hidden, division="rows")

    def mlps(self, widths: Mapping[int, int]) -> None:
        self.fields["dense_layers"] = 0
        for label, ffn in self.alike(widths, lambda ffn: f"{ffn} wide"):
            self.project("mlp gate+up", label, self.hidden, 2 * ffn)
            self.project("mlp down", label, ffn, self.hidden, division="rows")

    def by_layer(self, full: dict[str, int], windowed: dict[str, int]) -> dict[int, Attention]:
        """Each layer's attention. These keys override a config without `per_layer_config`."""
        found = {}
        for layer in range(self.layout.layers):
            config, has_window = self.config.of_layer(layer), layer in self.layout.windowed
            if "per_layer_config" not in config.given:
                config = Config(config.kind, config.given | (windowed if has_window else full))
            heads, key_dim = config.size("num_attention_heads"), config.size("head_dim")
            value_dim = config.size("v_head_dim") if config.knows("v_head_dim") else key_dim
            window = config.size("sliding_window") if has_window else None
            kv_heads = config.kv_heads(heads)
            found[layer] = _attention(heads, kv_heads, key_dim, value_dim, window=window)
        return found


def blocks(config: Config, layout: Layout) -> Blocks:
    found = Blocks(config, layout)
    if config.knows("encoder_layers"):
        found.label("encoder", range(config.size("encoder_layers")))
    if config.family.blocks:
        if layout.layers > MAX_UNLIKE_LAYERS:
            raise config.refusal("num_hidden_layers", f"at most {MAX_UNLIKE_LAYERS:,}")
        _FAMILIES[config.family.blocks](found, config, range(layout.layers))
    return found


def _reach(kind: Attention) -> str:
    return "window" if kind.window else "top-k" if kind.top_k else "full"


def _gemma4(b: Blocks, config: Config, layers: range) -> None:
    keys_are_values = config.is_on("attention_k_eq_v")
    wide = {"head_dim": config.size("global_head_dim")}
    if keys_are_values and (kv_heads := config.optional("num_global_key_value_heads")):
        wide["num_key_value_heads"] = kv_heads
    by_layer = b.by_layer(full=wide, windowed={})
    owners = len(layers) - config.size("num_kv_shared_layers", low=0)
    for label, h in list(b.alike(by_layer, _reach)):
        own = [i for i in b.labelled[label] if i < owners]
        borrowing = [i for i in b.labelled[label] if i >= owners]
        if not own:
            raise config.refusal("num_kv_shared_layers", "few enough to leave each kind a cache")
        # The values then come from the keys' projection, but are normalised and cached apart.
        made = h.kv_heads * (1 if keys_are_values and not h.window else 2)
        owning = b.label(f"{label}, own cache", own) if borrowing else label
        b.project("qkv", owning, b.hidden, (h.heads + made) * h.key_dim)
        b.project("q", b.label(f"{label}, shared cache", borrowing), b.hidden, h.heads * h.key_dim)
        b.attention_out(label, h.heads * h.value_dim)
        b.attend(label, h, borrowing_layers=len(borrowing))
    if config.is_on("use_double_wide_mlp"):
        b.mlps({i: config.size("intermediate_size") * (1 + (i >= owners)) for i in layers})
    if width := config.optional("hidden_size_per_layer_input", low=0):
        b.project("layer inputs", "", b.hidden, len(layers) * width, layers=1)
        b.project("layer input gate", "", b.hidden, width, division="whole")
        b.project("layer input out", "", width, b.hidden, division="whole")
        b.untimed_params = config.size("vocab_size_per_layer_input") * len(layers) * width


def _mimo(b: Blocks, config: Config, layers: range) -> None:
    doubled = 2 * config.size("num_key_value_heads")
    local = {"num_key_value_heads": config.optional("swa_num_key_value_heads") or doubled}
    b.plain_attention(b.by_layer(full={}, windowed=local))


def _step(b: Blocks, config: Config, layers: range) -> None:
    heads = config.optional("num_sliding_attention_heads")
    local = {"num_attention_heads": heads} if heads else {}
    for label, h in b.plain_attention(b.by_layer(full={}, windowed=local)).items():
        b.project("attention gate", label, b.hidden, h.heads)


def _minimax(b: Blocks, config: Config, layers: range) -> None:
    indexed, marks = set[int](), "sparse_attention_config.sparse_attention_freq"
    if config.get("layer_types") is not None:
        sparse = ["indexed_attention", "minimax_m3_sparse"]
        indexed = config.marked("layer_types", len(layers), sparse, ["full_attention"])
    elif config.get(marks) is not None:
        indexed = config.marked(marks, len(layers), [1], [0])
    picked = config.size("index_topk_blocks") * config.size("index_block_size")
    top_k = one_whole("The number of tokens that the indexer picks", picked)
    plain = b.by_layer(full={}, windowed={})
    b.plain_attention(plain | {i: plain[i].model_copy(update={"top_k": top_k}) for i in indexed})
    heads, width = config.size("index_n_heads"), config.size("index_head_dim")
    label = b.label("index", indexed)
    b.project("q", label, b.hidden, heads * width, division="whole")
    b.project("k", label, b.hidden, width, division="whole")
    b.attend(label, _attention(heads, 1, width, 0))


def _kimi(b: Blocks, config: Config, layers: range) -> None:
    heads, width = config.size("linear_num_heads"), config.size("linear_head_dim")
    label, is_full = b.label("delta", b.layout.recurrent), config.is_on("use_full_rank_gate")
    b.project("decay and step", label, b.hidden, width + heads, division="whole")
    b.project("decay up", label, width, heads * width)
    b.project("output gate", label, b.hidden, heads * width if is_full else width)
    if not is_full:
        b.project("output gate up", label, width, heads * width)
    if config.is_on("mla_use_output_gate"):
        values = config.size("num_attention_heads") * config.size("v_head_dim")
        b.project("attention gate", b.label("latent", b.layout.attention), b.hidden, values)


def _deepseek_v4(b: Blocks, config: Config, layers: range) -> None:
    heads, width = config.size("num_attention_heads"), config.size("head_dim")
    q_rank, groups, rank = map(config.size, ("q_lora_rank", "o_groups", "o_lora_rank"))
    if heads * width % groups:
        raise config.refusal("o_groups", f"a divisor of the heads' width, {heads * width:,}")
    b.project("q down", "", b.hidden, q_rank, division="whole")
    b.project("q up", "", q_rank, heads * width)
    b.project("kv", "", b.hidden, width, division="whole")
    b.project("heads down", "", heads * width // groups, rank, count=groups, division="heads")
    b.attention_out("", groups * rank)
    shared = _attention(heads, 1, width, width, value_is_key=True)
    b.attend(b.label("window", layers), shared, window=config.size("sliding_window"))

    sparse, heavy = _compressed_layers(config, len(layers))
    label, stride = b.label("compressed", heavy), config.size("compress_rate_hca")
    b.project("compressor", label, b.hidden, 2 * width, division="whole")
    b.attend(label, shared, stride=stride)
    # These layers compress overlapping runs of tokens, which doubles the compressor's width.
    label, stride = b.label("top-k", sparse), config.size("compress_rate_csa")
    b.project("compressor", label, b.hidden, 4 * width, division="whole")
    b.attend(label, shared, stride=stride, top_k=config.size("index_topk"))
    heads, width = config.size("index_n_heads"), config.size("index_head_dim")
    label = b.label("index", sparse)
    b.project("q up", label, q_rank, heads * width, division="whole")
    b.project("compressor and weights", label, b.hidden, 4 * width + heads, division="whole")
    b.attend(label, _attention(heads, 1, width, 0, stride=stride))

    streams = config.size("hc_mult")
    mixes = streams * b.hidden, (2 + streams) * streams
    b.project("stream mixes", "", *mixes, layers=2 * len(layers), division="whole")
    b.project("stream merge", "", streams * b.hidden, streams, layers=1, division="whole")


def _compressed_layers(config: Config, layers: int) -> tuple[set[int], set[int]]:
    """The layers with top-k over lightly compressed keys, and those with heavy compression."""
    names = ("sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention")
    for key, known in (("layer_types", names), ("compress_ratios", (0, 4, 128))):
        if config.get(key) is not None:
            sparse, heavy = (config.marked(key, layers, [mark], known) for mark in known[1:])
            return sparse, heavy
    sparse = set(range(3, layers, 2))
    return sparse, set(range(layers)) - sparse


def _per_block(b: Blocks, config: Config, layers: range) -> None:
    """Nemotron's `block_configs`: each layer has its own sizes, and may lack either part."""
    entries, heads = config.get("block_configs"), config.size("num_attention_heads")
    if not isinstance(entries, list) or len(entries) != len(layers):
        requirement = f"a list with an entry for each of {len(layers)} layers"
        raise config.refusal("block_configs", requirement)
    attending, widths = {}, {}
    for layer, entry in enumerate(entries):
        where, width = f"block_configs[{layer}]", b.hidden // heads
        if half := _sub_block(entry, "attention", where):
            key = f"{where}.attention.n_heads_in_group"
            group = one_whole(key, half.get("n_heads_in_group"))
            if heads % group:
                raise refusal(key, f"a divisor of {heads:,}", group)
            attending[layer] = _attention(heads, heads // group, width, width)
        if half := _sub_block(entry, "ffn", where):
            widths[layer] = _block_ffn(half, b.hidden, f"{where}.ffn")
    b.fields["attention_layers"] = len(attending)
    b.plain_attention(attending)
    b.mlps(widths)


def _sub_block(entry: Any, key: str, where: str) -> dict[str, Any] | None:
    half = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(half, dict) or not half:
        raise refusal(f"{where}.{key}", "a JSON object with its sizes", half)
    for option in ("replace_with_linear", "sparsify", "window_length"):
        if half.get(option):
            raise refusal(f"{where}.{key}.{option}", "unset, as it is not supported", half[option])
    return None if half.get("no_op") else half


def _block_ffn(half: dict[str, Any], hidden: int, where: str) -> int:
    if (factor := half.get("ffn_mult")) is None:
        return one_whole(f"{where}.intermediate_size", half.get("intermediate_size"))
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
    "searched": _per_block,
}
