"""A Hugging Face config.json, read as transformers would build it."""

import os
import re
from pathlib import Path, PurePath
from typing import Any

from pydantic import ValidationError

from majestic.core.checks import MAX_DIMENSION, InputError, one_whole, refusal, shown
from majestic.core.dtypes import named
from majestic.core.files import explain, parse_json_object, read_text
from majestic.workload._lowering import matrices
from majestic.workload.architecture import MAX_NAME_LENGTH
from majestic.workload.gemm import WARNING
from majestic.workload.importers import _nearest
from majestic.workload.importers._blocks import Blocks
from majestic.workload.importers._family import Config, families
from majestic.workload.importers._family_blocks import blocks
from majestic.workload.importers._file import File, listed
from majestic.workload.importers._layout import layout
from majestic.workload.importers._quant_formats import Unreadable
from majestic.workload.importers._quantisation import quantised
from majestic.workload.importers._sizes import sizes, vision_params
from majestic.workload.model import Model

SIDECAR = "hf_quant_config.json"
"""Where ModelOpt says how a checkpoint is quantised, beside a config.json that may not."""

_QUANTISATION_KEYS = ("quantization_config", "compression_config", "quantization")
_JSON = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\{|\A[^\0]{0,9999}"model_type"\s*:')
_UTF16 = re.compile(rb"(?:\xff\xfe|\xfe\xff)[\0\s]*\{")
_LANGUAGE_MODEL = re.compile(r".*(?:For(?:CausalLM|ConditionalGeneration|MaskedLM)|LMHeadModel)")
_DRAFT = re.compile("eagle|draft|medusa|mtp|nextn", re.IGNORECASE)
_QUANTISED_NAME = re.compile(
    r"(?<![a-z])(?:(?:nv|mx)?fp[48]|int[48]|awq|gptq|w[48]a\d+)(?![a-z])", re.IGNORECASE
)


def accepts(content: bytes) -> bool:
    return bool(_UTF16.match(content) or (_JSON.match(content) and b"\0" not in content[:8]))


def read(file: File) -> Model:
    """Raises `UnknownType` for a type that is not known, unless `file.read_as` is set."""
    content = parse_json_object(read_text(file.content), "config")
    config, unknown_type = _text_model(content, file.read_as)
    # A model with vision may give a key at its top, or in its text model.
    either = {**content, **{key: value for key, value in config.given.items() if value}}
    built = blocks(config, layout(config))
    try:
        model = _model(_name(file, content), content, either, built)
    except ValidationError as error:
        raise explain(error) from None
    fields, warnings = _types(model, either, _sidecar(file), built)
    if unknown_type:
        warnings.append(
            f"the unknown type {unknown_type} is read as {config.kind}, which "
            f"{_nearest.misfit(config)}. Its real layers may differ, and its times with them"
        )
    notes = (*model.notes, *(WARNING + warning for warning in warnings))
    return model.model_copy(update={**fields, "notes": notes})


def _types(
    model: Model, keys: dict[str, Any], beside: dict[str, Any] | None, built: Blocks
) -> tuple[dict[str, Any], list[str]]:
    """The fields that say how the checkpoint is quantised, and warnings of what was not read."""
    key = next(filter(keys.get, _QUANTISATION_KEYS), SIDECAR)
    own = keys.get(key)
    if not own and not beside:
        return {}, _signs_of_other_types(model.name, _dtype(keys))
    try:
        fields, unknown = quantised(own, beside, config=keys, built=built, matrices=matrices(model))
    except Unreadable as cause:
        return {}, [f"{key} is not used, as {cause}. Choose the weights' type"]
    if not unknown:
        return fields, []
    return fields, [
        f"the matrices behind {listed([*map(shown, unknown)])} in {key} are not known, so some "
        "types may be wrong. Check them, or choose the weights' type"
    ]


def _signs_of_other_types(name: str, dtype: str) -> list[str]:
    if named(dtype) not in (None, "BF16", "FP16"):
        return [f"the dtype {shown(dtype)} is not used. Choose the weights' type"]
    if hint := _QUANTISED_NAME.search(name):
        return [
            f"the name says {hint[0]}, but the config gives no such type. Add the checkpoint's "
            f"{SIDECAR}, or choose the weights' type"
        ]
    return []


def _dtype(keys: dict[str, Any]) -> str:
    return str(keys.get("dtype") or keys.get("torch_dtype"))


def is_sidecar(file: File) -> bool:
    """Recognised by its name, to which a browser or a download may have added."""
    return SIDECAR.removesuffix(".json") in file.name


def _sidecar(file: File) -> dict[str, Any] | None:
    """The quantisation file, if any. For `X_config.json` it is `X_hf_quant_config.json`."""
    source: bytes | Path | None = file.sidecar
    if file.path and file.name.endswith("config.json"):
        beside = file.path.with_name(file.name.removesuffix("config.json") + SIDECAR)
        source = beside if os.path.lexists(beside) else None
    return None if source is None else parse_json_object(read_text(source), SIDECAR)


def _name(file: File, content: dict[str, Any]) -> str:
    """The model's name: its file's, or else its `_name_or_path`, or else its `model_type`."""
    stem, origin = PurePath(file.name.removesuffix(".gz")).stem, content.get("_name_or_path")
    names = (
        "" if re.fullmatch(r"config(?: ?\(\d+\))?", stem) else stem,
        origin.rstrip("/").rpartition("/")[2] if isinstance(origin, str) else "",
        str(content["model_type"]),
        "model",
    )
    printable = ("".join(filter(str.isprintable, name[:MAX_NAME_LENGTH])).strip() for name in names)
    return next(filter(None, printable))


def _model(name: str, content: dict[str, Any], either: dict[str, Any], built: Blocks) -> Model:
    config, kind = built.config, content["model_type"]
    outer = Config(kind if _is_known(kind) else config.kind, content)
    fields = sizes(config, built.layout) | built.fields
    head, notes = _head(content, config, fields)
    if outer.family.text or content.get("vision_config"):
        notes.append("Only the text model is timed; vision is left out")
    untimed = built.untimed_params + vision_params(outer, fields["hidden"])
    if "vocab" in head:
        untimed += fields["vocab"] * (fields["embed_dim"] or fields["hidden"])
    if untimed > MAX_DIMENSION**2:
        raise InputError(
            f"The vision tower and embeddings hold over {MAX_DIMENSION**2:.0e} weights"
        )
    return Model(
        name=name,
        unquantised="FP16" if named(_dtype(either)) == "FP16" else "BF16",
        tied_embeddings=_is_tied(config, outer),
        untimed_params=untimed,
        notes=tuple(notes),
        **(fields | head),
    )


def _is_tied(text: Config, outer: Config) -> bool:
    for config in (text, outer):
        if config.get("tie_word_embeddings") is not None:
            return config.is_on("tie_word_embeddings")
    return text.family.tied


def _text_model(content: dict[str, Any], read_as: str | None) -> tuple[Config, str | None]:
    """The language model's config; and the type that was not known, if it is read as another."""
    kind = content.get("model_type")
    if kind is None and isinstance(content.get("quantization"), dict):
        raise InputError(
            f"This is an {SIDECAR}, which holds no sizes. Give the config.json beside it"
        )
    if "traceEvents" in content:
        raise InputError("A profiler trace must be UTF-8, as the profiler writes it")
    if kind is None:
        raise InputError(
            "The JSON file has no model_type and no traceEvents, so it is neither a model's "
            "config.json nor a profiler trace"
        )
    key, own, own_kind = "model_type", content, kind
    usual_text = families()[kind].text if _is_known(kind) else None
    text = content.get("text_config")
    if text is not None and (usual_text or not _is_known(kind)):
        if not isinstance(text, dict):
            raise refusal("text_config", "a JSON object", text)
        own, own_kind = text, text.get("model_type", usual_text)
        key = "text_config.model_type" if usual_text else key

    if _is_known(kind) and _is_known(own_kind):
        config, unknown_type = Config.of(own_kind, own), None
    else:
        unknown = own_kind if _is_known(kind) else kind
        if read_as is None:
            raise _nearest.refusal(key, unknown, own)
        config, unknown_type = Config.of(_family_named(read_as), own), shown(unknown)
        if lacking := _nearest.main_sizes_lacking(config):
            raise InputError(f"The file gives no {lacking[0]}, so it is not like {config.kind}")

    if own is text and (config.knows("encoder_layers") or config.knows("patch_size")):
        raise refusal("text_config.model_type", "that of a language model", config.kind)
    if config.is_on("add_cross_attention"):
        raise config.refusal("add_cross_attention", "false, as its encoder is not described")
    if config.get("per_layer_config") and config.family.blocks not in ("gemma4", "step"):
        raise config.refusal("per_layer_config", "absent: layers must share their sizes")
    return config, unknown_type


def _is_known(kind: object) -> bool:
    return isinstance(kind, str) and kind in families()


def _family_named(name: object) -> str:
    for kind in families():
        if kind.lower() == str(name).strip().lower():
            return kind
    raise refusal("The family to read it as", "a model_type that docs/configs.md lists", name)


def _head(
    content: dict[str, Any], config: Config, fields: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The fields that `architectures` changes, and a note unless it is the language model."""
    given = content.get("architectures") or ("ViTModel" if fields["image"] else "ForCausalLM")
    name = str(given[0] if isinstance(given, list) else given)
    if name == "WhisperForCausalLM":
        return {"source": None}, [f"{shown(name)} is timed as a decoder alone"]
    if _LANGUAGE_MODEL.fullmatch(name) and not _DRAFT.search(name) and not fields["image"]:
        return {}, []
    one_pass = {"encoder": True, "causal_encoder": not fields["encoder"]}
    embedding = f"{shown(name)} is timed as an embedding model, with no LM head and no cache"
    if name == "T5EncoderModel" and (source := fields["source"]):
        encoder_alone = {"head": "none", "encoder": True, "source": None, "layers": source.layers}
        return encoder_alone, [embedding]
    if task := re.search("For(?:(Sequence|Image|Token)Classification|QuestionAnswering)$", name):
        names = content.get("id2label")
        labels = len(names) if isinstance(names, dict) else content.get("num_labels", 2)
        head = "sequence" if task[1] in ("Sequence", "Image") else "token"
        found = {"head": head, "vocab": one_whole("num_labels", labels), **one_pass}
        if task[1] != "Sequence":
            found["head_transform"] = False
        return found, [f"{shown(name)} is timed as a classifier of {found['vocab']:,} labels"]
    if name.lower() == re.sub("[_-]", "", f"{content['model_type']}model") or fields["image"]:
        return {"head": "none", **one_pass}, [embedding]
    return {}, [
        f"{shown(name)} is not known, so it is timed as a plain {config.kind} language model of "
        "these sizes, with its LM head"
    ]
