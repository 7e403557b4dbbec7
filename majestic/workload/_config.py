"""A Hugging Face config.json, read as transformers would build it."""

from dataclasses import dataclass
from typing import Any

from majestic._checks import InputError, flag, refusal, shown
from majestic.workload._families import FAMILIES, Family
from majestic.workload._gemm import one_whole
from majestic.workload._model import MAX_LAYERS, MAX_NAME_LENGTH, Experts, Latent, Model

_LAYER_TYPES = ("full_attention", "sliding_attention")


@dataclass(frozen=True)
class _Config:
    """Look-ups by a key's usual name; messages use the name that the file gives it."""

    kind: str
    given: dict[str, Any]

    @property
    def family(self) -> Family:
        return FAMILIES[self.kind]

    def spelling(self, key: str) -> str:
        names = self.family.spellings.get(key, (key,))
        return next((name for name in names if name in self.given), names[-1] if names else "")

    def get(self, key: str) -> Any:
        """A null in the file stays None: it does not mean the default."""
        name, default = self.spelling(key), self.family.defaults.get(key)
        return self.given.get(name, default) if name else default

    def size(self, key: str, low: int = 1) -> int:
        if (value := self.optional(key, low)) is None:
            raise InputError(f"{self.spelling(key)} is missing or null, and {self.kind} needs it")
        return value

    def optional(self, key: str, low: int = 1) -> int | None:
        value = self.get(key)
        return None if value is None else one_whole(self.spelling(key), value, low)

    def is_on(self, key: str) -> bool:
        value = self.get(key)
        if isinstance(value, list):
            raise refusal(key, "true or false", value)
        return value is not None and bool(flag(key, value))

    def refusal(self, key: str, requirement: str) -> InputError:
        return refusal(self.spelling(key), requirement, self.get(key))


def from_config(content: dict[str, Any], name: str = "") -> Model:
    """`name` falls back on the file's `_name_or_path`, then on its `model_type`."""
    config = _text_model(content)
    layers, hidden = config.size("num_hidden_layers"), config.size("hidden_size")
    if layers > MAX_LAYERS:
        raise config.refusal("num_hidden_layers", f"at most {MAX_LAYERS:,}")
    heads, latent, experts = config.size("num_attention_heads"), _latent(config), _experts(config)
    windowed = _window_layers(config, layers)
    embed_dim = config.optional("word_embed_proj_dim") if config.kind == "opt" else None
    origin = content.get("_name_or_path")
    names = (name, origin.rstrip("/").rpartition("/")[2] if isinstance(origin, str) else "")
    return Model(
        name=next(filter(None, map(_printable, names)), config.kind),
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=_kv_heads(config, heads),
        head_dim=config.size("qk_nope_head_dim") if latent else _head_dim(config, hidden, heads),
        vocab=config.size("vocab_size"),
        ffn=None if experts and experts.layers == layers else _ffn(config, hidden),
        gated=config.family.gated,
        window=config.size("sliding_window") if windowed else None,
        window_layers=windowed,
        experts=experts,
        latent=latent,
        embed_dim=None if embed_dim == hidden else embed_dim,
        head_transform=config.kind == "bert",
        encoder=_is_encoder(config),
        max_positions=config.optional("max_position_embeddings"),
    )


def _printable(name: str) -> str:
    return "".join(filter(str.isprintable, name[:MAX_NAME_LENGTH])).strip()


def _text_model(content: dict[str, Any]) -> _Config:
    kind = content.get("model_type")
    if kind is None:
        raise InputError("The JSON file has no model_type, so it is not a model's config.json")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise InputError(
            f"model_type {shown(kind)} is not supported, and a guess at its layers could be far "
            f"off. List its GEMMs in a table instead. Supported: {', '.join(FAMILIES)}"
        )
    if kind == "gemma3":
        content = {} if content.get("text_config") is None else content["text_config"]
        if not isinstance(content, dict):
            raise refusal("text_config", "a JSON object", content)
        if content.get("model_type", "gemma3_text") != "gemma3_text":
            raise refusal("text_config.model_type", "gemma3_text", content["model_type"])
    config = _Config(kind, content)
    if config.is_on("add_cross_attention"):
        raise config.refusal("add_cross_attention", "false: encoder-decoders are not supported")
    if config.get("per_layer_config"):
        raise config.refusal("per_layer_config", "absent: layers must share their sizes")
    return config


def _is_encoder(config: _Config) -> bool:
    if config.kind == "bert":
        return not config.is_on("is_decoder")
    return config.kind.startswith("gemma") and config.is_on("use_bidirectional_attention")


def _kv_heads(config: _Config, heads: int) -> int:
    if config.family is FAMILIES["falcon"]:
        # The first 40B files mark the new architecture only by having n_head_kv.
        legacy = "n_head_kv" in config.given and "new_decoder_architecture" not in config.given
        if not (legacy or config.is_on("new_decoder_architecture")):
            return 1 if config.is_on("multi_query") else heads
    kv_heads = config.optional("num_key_value_heads") or heads
    if heads % kv_heads:
        raise config.refusal("num_key_value_heads", f"a divisor of the {heads:,} attention heads")
    return kv_heads


def _head_dim(config: _Config, hidden: int, heads: int) -> int:
    if head_dim := config.optional("head_dim"):
        return head_dim
    fixed = not config.spelling("head_dim")
    if heads > hidden or (fixed and hidden % heads):
        raise config.refusal("hidden_size", f"a multiple of the {heads:,} attention heads")
    return hidden // heads


def _ffn(config: _Config, hidden: int) -> int:
    if config.family.defaults["intermediate_size"] is not None:
        return config.size("intermediate_size")
    return config.optional("intermediate_size") or one_whole("4 × hidden_size", 4 * hidden)


def _window_layers(config: _Config, layers: int) -> int:
    rule = config.family.windows
    if rule == "never" or (rule.endswith("if enabled") and not config.is_on("use_sliding_window")):
        return 0
    if not config.optional("sliding_window", low=0):
        return 0
    if (kinds := config.get("layer_types")) is not None:
        if not isinstance(kinds, list) or len(kinds) != layers:
            raise config.refusal(
                "layer_types", f"a list with one entry for each of {layers} layers"
            )
        for kind in kinds:
            if kind not in _LAYER_TYPES:
                raise refusal("Each of layer_types", " or ".join(_LAYER_TYPES), kind)
        return kinds.count("sliding_attention")
    if rule == "late if enabled":
        return max(layers - config.size("max_window_layers", low=0), 0)
    if rule in ("alternate", "pattern"):
        period = 2 if rule == "alternate" else config.size("sliding_window_pattern")
        return layers - layers // period
    return layers


def _latent(config: _Config) -> Latent | None:
    if "kv_lora_rank" not in config.family.more:
        return None
    return Latent(
        kv_rank=config.size("kv_lora_rank"),
        rope_dim=config.size("qk_rope_head_dim", low=0),
        value_dim=config.size("v_head_dim"),
        q_rank=config.optional("q_lora_rank"),
    )


def _experts(config: _Config) -> Experts | None:
    known = config.family.more
    if "num_experts" not in known or not (layers := _sparse_layers(config)):
        return None
    count, per_token = config.size("num_experts"), config.size("num_experts_per_tok")
    if per_token > count:
        raise config.refusal("num_experts_per_tok", f"at most the {count:,} experts")
    ffn = config.size(
        "moe_intermediate_size" if "moe_intermediate_size" in known else "intermediate_size"
    )
    shared = config.optional("n_shared_experts", low=0) if "n_shared_experts" in known else 0
    shared_ffn = one_whole("n_shared_experts × moe_intermediate_size", (shared or 0) * ffn, low=0)
    return Experts(layers=layers, count=count, per_token=per_token, ffn=ffn, shared_ffn=shared_ffn)


def _sparse_layers(config: _Config) -> int:
    layers = config.size("num_hidden_layers")
    if config.kind.startswith("deepseek"):
        return max(layers - (config.optional("first_k_dense_replace", low=0) or 0), 0)
    if config.kind != "qwen3_moe":
        return layers
    if config.size("num_experts", low=0) == 0:
        return 0
    listed = config.get("mlp_only_layers")
    if not isinstance(listed, list | None):
        raise config.refusal("mlp_only_layers", "a list of layer numbers")
    dense = {one_whole("Each of mlp_only_layers", layer, low=0) for layer in listed or ()}
    step = config.size("decoder_sparse_step")
    return len(set(range(step - 1, layers, step)) - dense)
