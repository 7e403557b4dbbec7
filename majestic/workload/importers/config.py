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
from majestic.workload.importers._blocks import Blocks, blocks
from majestic.workload.importers._family import Config, families
from majestic.workload.importers._file import File, listed
from majestic.workload.importers._layout import layout
from majestic.workload.importers._quantisation import Unreadable, quantised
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
    content = parse_json_object(read_text(file.content), "config")
    config = _text_model(content)
    either = {**content, **{key: value for key, value in config.given.items() if value}}
    built = blocks(config, layout(config))
    try:
        model = _model(_name(file, content), content, either, built)
    except ValidationError as error:
        raise explain(error) from None
    key = next(filter(either.get, _QUANTISATION_KEYS), SIDECAR)
    own, dtype = either.get(key), str(either.get("dtype") or either.get("torch_dtype"))
    fields, notes, beside = dict[str, Any](), list(model.notes), _sidecar(file)
    unknown: list[str] = []
    if own or beside:
        try:
            fields, unknown = quantised(own, beside, built, matrices(model))
        except Unreadable as cause:
            notes.append(f"{WARNING}{key} is not used, as {cause}. Choose the weights' type")
    elif named(dtype) not in (None, "BF16", "FP16"):
        notes.append(f"{WARNING}the dtype {shown(dtype)} is not used. Choose the weights' type")
    elif hint := _QUANTISED_NAME.search(model.name):
        notes.append(
            f"{WARNING}the name says {hint[0]}, but the config gives no such type. Add the "
            f"checkpoint's {SIDECAR}, or choose the weights' type"
        )
    if unknown:
        notes.append(
            f"{WARNING}the matrices behind {listed([*map(shown, unknown)])} in {key} are not "
            "known, so some types may be wrong. Check them, or choose the weights' type"
        )
    return model.model_copy(update={**fields, "notes": tuple(notes)})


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
        content["model_type"],
    )
    printable = ("".join(filter(str.isprintable, name[:MAX_NAME_LENGTH])).strip() for name in names)
    return next(filter(None, printable))


def _model(name: str, content: dict[str, Any], either: dict[str, Any], built: Blocks) -> Model:
    config, outer = built.config, Config(content["model_type"], content)
    fields = sizes(config, built.layout) | built.fields
    head, notes = _head(content, config, fields)
    if outer.family.text:
        notes.append("Only the text model is timed; vision is left out")
    untimed = built.untimed_params + vision_params(outer, fields["hidden"])
    if "vocab" in head:
        untimed += fields["vocab"] * (fields["embed_dim"] or fields["hidden"])
    if untimed > MAX_DIMENSION**2:
        raise InputError(
            f"The vision tower and embeddings hold over {MAX_DIMENSION**2:.0e} weights"
        )
    half = named(str(either.get("dtype") or either.get("torch_dtype"))) == "FP16"
    return Model(
        name=name,
        unquantised="FP16" if half else "BF16",
        tied_embeddings=_is_tied(config, outer),
        untimed_params=untimed,
        notes=tuple(notes),
        **fields | head,
    )


def _is_tied(text: Config, outer: Config) -> bool:
    for config in (text, outer):
        if config.get("tie_word_embeddings") is not None:
            return config.is_on("tie_word_embeddings")
    return text.family.tied


def _text_model(content: dict[str, Any]) -> Config:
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
    config = _supported("model_type", kind, content)
    if config.family.text and (text := content.get("text_config")) is not None:
        if not isinstance(text, dict):
            raise refusal("text_config", "a JSON object", text)
        config = _supported(
            "text_config.model_type", text.get("model_type", config.family.text), text
        )
        if config.knows("encoder_layers") or config.knows("patch_size"):
            raise refusal("text_config.model_type", "that of a language model", config.kind)
    if config.is_on("add_cross_attention"):
        raise config.refusal("add_cross_attention", "false, as its encoder is not described")
    if config.get("per_layer_config") and config.family.blocks not in ("gemma4", "step"):
        raise config.refusal("per_layer_config", "absent: layers must share their sizes")
    return config


def _supported(key: str, kind: object, content: dict[str, Any]) -> Config:
    if isinstance(kind, str) and kind in families():
        objects = {key: part for key, part in content.items() if isinstance(part, dict)}
        nested = {f"{key}.{k}": value for key, part in objects.items() for k, value in part.items()}
        given = content | nested
        # T5's files give a null for a decoder as deep as the encoder.
        return Config(
            kind, {k: v for k, v in given.items() if v is not None or k != "num_decoder_layers"}
        )
    raise InputError(
        f"{key} {shown(kind)} is not supported, and a guess at its layers could be far off. Give "
        "an ONNX file, a profiler trace or a table instead. docs/configs.md lists the types"
    )


def _head(
    content: dict[str, Any], config: Config, fields: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The fields that `architectures` changes, and a note unless it is the language model."""
    given, usual = content.get("architectures"), "ViTModel" if fields["image"] else "ForCausalLM"
    name = str(given[0] if isinstance(given, list) and given else given or usual)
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
        found |= {} if task[1] == "Sequence" else {"head_transform": False}
        return found, [f"{shown(name)} is timed as a classifier of {found['vocab']:,} labels"]
    if name.lower() == re.sub("[_-]", "", f"{content['model_type']}model") or fields["image"]:
        return {"head": "none", **one_pass}, [embedding]
    return {}, [
        f"{shown(name)} is not known, so it is timed as a plain {config.kind} language model of "
        "these sizes, with its LM head"
    ]
