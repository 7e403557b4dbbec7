"""A Hugging Face config.json, read as transformers would build it."""

import re
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from majestic._checks import InputError, refusal, shown
from majestic._dtypes import named
from majestic._files import explain, parse_json_object, read_text
from majestic.workload._lowering import matrices
from majestic.workload.architecture import MAX_NAME_LENGTH, Experts, Indexer, Latent, Recurrent
from majestic.workload.gemm import one_whole
from majestic.workload.importers._family import Config, families
from majestic.workload.importers._file import File
from majestic.workload.importers._layout import Layout, layout
from majestic.workload.importers._quantisation import scale_bits, stored
from majestic.workload.importers._vision import vision_params
from majestic.workload.model import Model

_JSON = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*\{)|\A[^\0]{0,9999}"model_type"\s*:')
_LANGUAGE_MODEL = re.compile(r".*(?:For(?:CausalLM|ConditionalGeneration|MaskedLM)|LMHeadModel)")
_DRAFT = re.compile("eagle|draft|medusa|mtp|nextn", re.IGNORECASE)


def accepts(content: bytes) -> bool:
    return bool(_JSON.match(content)) and b"\0" not in content[:8]


def read(file: File) -> Model:
    """It is named after its file, or else its `_name_or_path`, or else its `model_type`."""
    content = parse_json_object(read_text(file.content), "config")
    stem = PurePath(file.name.removesuffix(".gz")).stem
    name = "" if re.fullmatch(r"config(?: ?\(\d+\))?", stem) else stem
    config = _text_model(content)
    origin = content.get("_name_or_path")
    names = (name, origin.rstrip("/").rpartition("/")[2] if isinstance(origin, str) else "")
    name = next(filter(None, map(_printable, names)), content["model_type"])
    parts, (head, notes) = layout(config), _head(content, config)
    if families()[content["model_type"]].text:
        notes.append("Only the text model is timed; vision is left out")
    either = {**content, **{key: value for key, value in config.given.items() if value}}
    half = named(str(either.get("dtype") or either.get("torch_dtype"))) == "FP16"
    sizes = _sizes(config, parts)
    outer = Config(content["model_type"], content)
    untimed = vision_params(outer, sizes["hidden"])
    if "vocab" in head:
        untimed += sizes["vocab"] * (sizes["embed_dim"] or sizes["hidden"])
    try:
        model = Model(
            name=name,
            unquantised="FP16" if half else "BF16",
            tied_embeddings=_is_tied(config, outer),
            untimed_params=untimed,
            causal_encoder="encoder" in head and not sizes["encoder"],
            **sizes | head,
        )
    except ValidationError as error:
        raise explain(error) from None
    fields: dict[str, Any] = {}
    if settings := either.get("quantization_config") or either.get("compression_config"):
        try:
            checkpoint = stored(settings, parts, config.family.mlp, matrices(model))
            fields = {"checkpoint": checkpoint, **scale_bits(settings)}
        except InputError as cause:
            notes.append(f"quantization_config is not used, as {cause}. Choose the weights' type")
    return model.model_copy(update={**fields, "notes": tuple(notes)})


def _is_tied(text: Config, outer: Config) -> bool:
    for config in (text, outer):
        if config.get("tie_word_embeddings") is not None:
            return config.is_on("tie_word_embeddings")
    return text.family.tied


def _printable(name: str) -> str:
    return "".join(filter(str.isprintable, name[:MAX_NAME_LENGTH])).strip()


def _text_model(content: dict[str, Any]) -> Config:
    kind = content.get("model_type")
    if kind is None:
        raise InputError(
            "The JSON file has no model_type and no traceEvents, so it is neither a model's "
            "config.json nor a profiler trace"
        )
    config = _supported("model_type", kind, content)
    if config.family.text and (text := content.get("text_config")) is not None:
        if not isinstance(text, dict):
            raise refusal("text_config", "a JSON object", text)
        config = _supported(
            "text_config.model_type", text.get("model_type", config.family.text), text
        )
    if config.is_on("add_cross_attention"):
        raise config.refusal("add_cross_attention", "false: encoder-decoders are not supported")
    if config.get("per_layer_config"):
        raise config.refusal("per_layer_config", "absent: layers must share their sizes")
    return config


def _supported(key: str, kind: object, content: dict[str, Any]) -> Config:
    if isinstance(kind, str) and kind in families():
        return Config(kind, content)
    raise InputError(
        f"{key} {shown(kind)} is not supported, and a guess at its layers could be far off. Give "
        "an ONNX file, a profiler trace or a table instead. docs/workloads.md lists the types"
    )


def _head(content: dict[str, Any], config: Config) -> tuple[dict[str, Any], list[str]]:
    """The fields that `architectures` changes, and a note unless it is the language model."""
    listed = content.get("architectures")
    name = str(listed[0] if isinstance(listed, list) and listed else listed or "ForCausalLM")
    if _LANGUAGE_MODEL.fullmatch(name) and not _DRAFT.search(name):
        return {}, []
    if name.lower() == f"{content['model_type'].replace('_', '')}model":
        note = f"{shown(name)} is timed as an embedding model, with no LM head and no cache"
        return {"head": "none", "encoder": True}, [note]
    if task := re.search("For(?:(Sequence|Token)Classification|QuestionAnswering)$", name):
        names = content.get("id2label")
        labels = len(names) if isinstance(names, dict) else content.get("num_labels", 2)
        fields = {"vocab": one_whole("num_labels", labels), "encoder": True}
        fields |= {} if task[1] == "Sequence" else {"head_transform": False}
        note = f"{shown(name)} is timed as a classifier of {fields['vocab']:,} labels"
        return {"head": (task[1] or "token").lower(), **fields}, [note]
    return {}, [
        f"{shown(name)} is not known, so it is timed as a plain {config.kind} language model of "
        "these sizes, with its LM head"
    ]


def _sizes(config: Config, parts: Layout) -> dict[str, Any]:
    hidden, heads = config.size("hidden_size"), config.size("num_attention_heads")
    latent, single = _latent(config), config.family.recurrent == "mamba"
    embed_dim = config.optional("word_embed_proj_dim") if config.kind == "opt" else None
    return {
        "layers": parts.layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": _kv_heads(config, heads),
        "head_dim": config.size("qk_nope_head_dim") if latent else _head_dim(config, hidden, heads),
        "vocab": config.size("vocab_size"),
        "ffn": _ffn(config, hidden) if parts.dense else None,
        "gated": config.family.gated,
        "window": config.size("sliding_window") if parts.windowed else None,
        "window_layers": len(parts.windowed),
        "experts": _experts(config, len(parts.sparse)) if parts.sparse else None,
        "latent": latent,
        "indexer": _indexer(config, len(parts.indexed)) if parts.indexed else None,
        "recurrent": _recurrent(config, len(parts.recurrent)) if parts.recurrent else None,
        "attention_layers": len(parts.attention) if single else None,
        "dense_layers": len(parts.dense) if single else None,
        "output_gate": config.family.recurrent == "delta",
        "embed_dim": None if embed_dim == hidden else embed_dim,
        "head_transform": config.kind == "bert",
        "encoder": _is_encoder(config),
        "max_positions": config.optional("max_position_embeddings"),
    }


def _is_encoder(config: Config) -> bool:
    if config.kind == "bert":
        return not config.is_on("is_decoder")
    return config.kind.startswith("gemma") and config.is_on("use_bidirectional_attention")


def _kv_heads(config: Config, heads: int) -> int:
    if config.knows("multi_query"):
        # The first 40B files mark the new architecture only by having n_head_kv.
        legacy = "n_head_kv" in config.given and "new_decoder_architecture" not in config.given
        if not (legacy or config.is_on("new_decoder_architecture")):
            return 1 if config.is_on("multi_query") else heads
    kv_heads = config.optional("num_key_value_heads") or heads
    if heads % kv_heads:
        raise config.refusal("num_key_value_heads", f"a divisor of the {heads:,} attention heads")
    return kv_heads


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
        q_rank=config.optional("q_lora_rank"),
    )


def _indexer(config: Config, layers: int) -> Indexer:
    heads, head_dim = config.size("index_n_heads"), config.size("index_head_dim")
    return Indexer(layers=layers, heads=heads, head_dim=head_dim, top_k=config.size("index_topk"))


def _recurrent(config: Config, layers: int) -> Recurrent:
    if mamba := config.family.recurrent == "mamba":
        keys = "mamba_num_heads mamba_head_dim n_groups ssm_state_size conv_kernel"
    else:
        keys = "linear_num_value_heads linear_value_head_dim linear_num_key_heads "
        keys += "linear_key_head_dim linear_conv_kernel_dim"
    names = ("heads", "head_dim", "key_heads", "key_dim", "kernel")
    sizes = dict(zip(names, map(config.size, keys.split()), strict=True))
    return Recurrent(kind="mamba" if mamba else "delta", layers=layers, **sizes)


def _experts(config: Config, layers: int) -> Experts:
    count, per_token = config.size("num_experts"), config.size("num_experts_per_tok")
    if per_token > count:
        raise config.refusal("num_experts_per_tok", f"at most the {count:,} experts")
    ffn = config.size(
        "moe_intermediate_size" if config.knows("moe_intermediate_size") else "intermediate_size"
    )
    factors = {
        "n_shared_experts": ffn,
        "shared_expert_intermediate_size": 1,
        "moe_shared_expert_intermediate_size": 1,
    }
    shared = sum((config.optional(k, 0) or 0) * f for k, f in factors.items() if config.knows(k))
    return Experts(
        layers=layers,
        count=count,
        per_token=per_token,
        ffn=ffn,
        shared_ffn=one_whole("The width of the shared experts", shared, low=0),
        shared_gate=config.knows("shared_expert_intermediate_size"),
        hidden=config.optional("moe_latent_size") if config.family.recurrent == "mamba" else None,
    )
