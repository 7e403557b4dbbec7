"""For a `model_type` that is not known: the family nearest to it, and what reading it so misses."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from majestic.core.checks import InputError, shown, typed_number
from majestic.workload.importers._family import Config, families
from majestic.workload.importers._family_blocks import MAX_UNLIKE_LAYERS, blocks
from majestic.workload.importers._file import listed
from majestic.workload.importers._layout import layout
from majestic.workload.importers._sizes import sizes

MAX_KEYS = 1000
"""Every family is tried, so a larger config is refused without a suggestion."""

_NAMED_KEYS = 12
_CHANGES_NO_GEMM = re.compile(
    # What the file is, and what is read elsewhere.
    r"^_|^(model_type|architectures|auto_map|id2label|label2id|num_labels|tie_word_embeddings)$"
    r"|^(transformers|vision|audio)|quantization|compression_config|dtype|nextn|mtp"
    # Arithmetic on single numbers.
    r"|rope_(?!head)|rotary|position_embedding|norm|_eps$|epsilon|bias|_act$|activation|softcap"
    r"|scal(e|ar|ing)|(attention|embedding|residual)_multiplier|_limit$|time_step"
    # Which experts a token goes to.
    r"|^(n_group|topk_group|topk_method|scoring_func)$"
    # Training and sampling.
    r"|dropout|pdrop|initializ|^init_|loss|_aux$|jitter|checkpointing|^(pretraining_tp|ep_size)$"
    r"|^(output_|summary_|return_|num_beam|num_return|num_logits|task_specific|cache_impl)"
    r"|token_(ids?|index)$|_penalty$|^(use_cache|n_ctx|max_length|temperature|top_p|typical_p)$"
)
_WINDOW_KEYS = ("sliding_window", "max_window_layers")
_IMPLIED_BY_LATENT = ("num_key_value_heads", "head_dim", "qk_head_dim")


class UnknownType(InputError):
    """A config of a type that is not known, which the user may choose to read as `family`."""

    def __init__(self, finding: str, family: str) -> None:
        super().__init__(finding, family)
        self.finding = finding
        self.family = family

    def __str__(self) -> str:
        return (
            f"{self.finding}. To read it as that, give --read-as {self.family}, or "
            f"read_as={self.family!r} in Python"
        )


class Misfit(NamedTuple):
    """How a config departs from the family that it is read as."""

    ignored: list[str]
    """The file's keys that may bear on its GEMMs, and that the family does not read."""
    defaulted: list[str]
    """The keys that the file lacks, and for which the family has figures of its own."""

    def __str__(self) -> str:
        words = "ignores none of its sizes"
        if self.ignored:
            words = f"ignores its {listed([*map(shown, self.ignored)], most=_NAMED_KEYS)}"
        if self.defaulted:
            words += f", and supplies its own {listed(self.defaulted, most=_NAMED_KEYS)}"
        return words


def misfit(config: Config) -> Misfit:
    """Found by building the model's layers, and seeing which keys that asks for."""
    asked = set[str]()
    config = replace(config, asked=asked)
    sizes(config, blocks(config, layout(config)).layout)
    family = config.family
    read = {name for key in (*asked, *family.defaults) for name in config.spellings(key)}
    read |= {name.partition(".")[0] for name in read}
    if config.knows("kv_lora_rank"):
        read.update(_IMPLIED_BY_LATENT)
    if family.recurrent == "delta":
        read.add("attn_output_gate")  # These always have one.
    if config.given.get("use_sliding_window") is False:
        read.update(_WINDOW_KEYS)
    ignored = [
        key
        for key, value in config.given.items()
        if "." not in key and key not in read and _may_matter(key, value)
    ]
    defaulted = [
        config.spelling(key) or key
        for key in sorted(asked)
        if config.spelling(key) not in config.given and config.get(key)
    ]
    return Misfit(ignored, defaulted)


def _may_matter(key: str, value: Any) -> bool:
    if key == "layer_types" and isinstance(value, list):
        return any(entry != "full_attention" for entry in value)
    if key == "moe_layer_freq" and value == 1:
        return False
    if value is False:
        return "gated" in key  # Anything else that is turned off adds no GEMM.
    return bool(value) and not _CHANGES_NO_GEMM.search(key)


def refusal(key: str, kind: object, content: dict[str, Any]) -> InputError:
    """Why `content`, whose `key` is the unknown `kind`, is not read; and the nearest family."""
    unknown = f"{key} {shown(kind)} is not supported"
    candidates = dict(_candidates(content))
    if not candidates:
        return InputError(
            f"{unknown}, and its keys are those of no known family. Give an ONNX file, a profiler "
            "trace or a table instead. docs/configs.md lists the types"
        )

    has_plain_mlp = "elu" in str(content.get("hidden_act"))  # GELU or ReLU, where most have SiLU.

    def distance(family: str) -> tuple[int, bool, bool]:
        found = candidates[family]
        return (
            len(found.ignored) + len(found.defaulted),
            _maker(family) != _maker(str(kind)),
            families()[family].gated == has_plain_mlp,
        )

    # A new model with vision often has a language model of a known type.
    nearest = str(content.get("model_type"))
    if nearest not in candidates:
        nearest = min(candidates, key=distance)  # Of equals, the first in families.toml.
    finding = f"{unknown}. The nearest family is {nearest}, which {candidates[nearest]}"
    return UnknownType(finding, nearest)


def main_sizes_lacking(config: Config) -> list[str]:
    """Without these, a model would be little but the family's defaults."""
    names = [config.spelling("hidden_size"), config.spelling("num_attention_heads")]
    return [name for name in names if name not in config.given]


def _maker(kind: str) -> str:
    """Such as "qwen" for qwen3_moe."""
    return re.split("[^a-z]", kind.lower(), maxsplit=1)[0]


def _candidates(content: dict[str, Any]) -> Iterator[tuple[str, Misfit]]:
    """The families that find their main sizes in the file, and can build a model from it."""
    for kind, family in families().items():
        config = Config.of(kind, content)
        if len(config.given) > MAX_KEYS:
            return
        layers = typed_number(config.get("num_hidden_layers")) or 0
        if layers <= MAX_UNLIKE_LAYERS and not family.text and not main_sizes_lacking(config):
            with suppress(InputError, ValidationError):
                yield kind, misfit(config)
