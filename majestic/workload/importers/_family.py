"""A config.json, read with its family's defaults and spellings from data/families.toml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from majestic.core.checks import InputError, flag, one_whole, refusal
from majestic.core.provenance import load_data

_SIZE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)


@dataclass(frozen=True)
class Family:
    """data/families.toml explains the fields."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text: str = ""
    windows: str = ""
    sparse: str = ""
    recurrent: str = ""
    gated: bool = True
    mlp: str = "mlp"
    modules: Mapping[str, str] = field(default_factory=dict)
    blocks: str = ""
    encoder: bool = False
    tied: bool = False
    vision: Mapping[str, int] = field(default_factory=dict)


@cache
def families() -> Mapping[str, Family]:
    found: dict[str, Family] = {}
    for kind, entry in load_data("families").items():
        own = dict(entry)
        base = found[own.pop("like")] if "like" in own else Family()
        sizes = {k: size or None for k, size in zip(_SIZE_KEYS, own.pop("sizes", ()), strict=False)}
        own["defaults"] = {**base.defaults, **sizes, **own.get("defaults", {})}
        own["spellings"] = {**base.spellings, **own.get("spellings", {})}
        found[kind] = replace(base, **own)
    return found


@dataclass(frozen=True)
class Config:
    """Look-ups by a key's usual name; messages use the name that the file gives it."""

    kind: str
    given: dict[str, Any]
    asked: set[str] = field(default_factory=set)
    """Collects the keys that are looked up."""

    @staticmethod
    def of(kind: str, content: dict[str, Any]) -> "Config":
        """The key b of an object a is also given as "a.b"."""
        given = dict(content)
        for key, part in content.items():
            if isinstance(part, dict):
                given.update({f"{key}.{inner}": value for inner, value in part.items()})
        # T5's files give a null for a decoder as deep as the encoder.
        if given.get("num_decoder_layers") is None:
            given.pop("num_decoder_layers", None)
        return Config(kind, given)

    def changed(self, keys: Mapping[str, Any]) -> "Config":
        return replace(self, given={**self.given, **keys})

    @property
    def family(self) -> Family:
        return families()[self.kind]

    def knows(self, key: str) -> bool:
        return key in self.family.defaults

    def spellings(self, key: str) -> Sequence[str]:
        return self.family.spellings.get(key, (key,))

    def spelling(self, key: str) -> str:
        """Empty if the family ignores the key."""
        names = self.spellings(key)
        for name in names:
            if name in self.given:
                return name
        return names[-1] if names else ""

    def get(self, key: str) -> Any:
        """A null in the file stays None: it does not mean the default."""
        self.asked.add(key)
        name, default = self.spelling(key), self.family.defaults.get(key)
        return self.given.get(name, default) if name else default

    def size(self, key: str, low: int = 1) -> int:
        if (value := self.optional(key, low)) is None:
            raise InputError(f"{self.spelling(key)} is missing or null, and {self.kind} needs it")
        return value

    def optional(self, key: str, low: int = 1) -> int | None:
        value = self.get(key)
        return None if value is None else one_whole(self.spelling(key), value, low)

    def kv_heads(self, heads: int) -> int:
        kv_heads = self.optional("num_key_value_heads") or heads
        if heads % kv_heads:
            raise self.refusal("num_key_value_heads", f"a divisor of the {heads:,} attention heads")
        return kv_heads

    def is_on(self, key: str) -> bool:
        value = self.get(key)
        if isinstance(value, list):
            raise refusal(key, "true or false", value)
        return value is not None and bool(flag(key, value))

    def numbers(self, key: str) -> set[int]:
        listed = self.get(key)
        if key == "moe_layers_enum" and isinstance(listed, str):
            listed = listed.replace(",", " ").split()
        if not isinstance(listed, list | None):
            raise self.refusal(key, "a list of layer numbers")
        return {one_whole(f"Each of {key}", layer, low=0) for layer in listed or ()}

    def of_layer(self, layer: int) -> "Config":
        """The config with one layer's `per_layer_config`, whose keys may be padded with zeros."""
        changes = self.get("per_layer_config") or {}
        if not isinstance(changes, dict) or not all(isinstance(c, dict) for c in changes.values()):
            raise self.refusal("per_layer_config", "an object for each layer's number")
        keys = (str(layer).zfill(digits) for digits in (1, 2, 3))
        own: dict[str, Any] = next(filter(None, map(changes.get, keys)), {})
        return self.changed(own)

    def marked(self, key: str, layers: int, *, yes: Sequence[Any], no: Sequence[Any]) -> set[int]:
        """The layers whose entry is among `yes`, in a list or a string of one entry a layer."""
        entries = self.get(key)
        if isinstance(entries, list) and self.knows("num_nextn_predict_layers"):
            entries = entries[:layers]  # The rest are for multi-token prediction.
        if not isinstance(entries, list | str) or len(entries) != layers:
            raise self.refusal(key, f"a list with one entry for each of {layers} layers")
        for entry in entries:
            if entry not in (known := (*no, *yes)):
                raise refusal(f"Each of {self.spelling(key)}", " or ".join(map(str, known)), entry)
        return {layer for layer, entry in enumerate(entries) if entry in yes}

    def refusal(self, key: str, requirement: str) -> InputError:
        return refusal(self.spelling(key), requirement, self.get(key))
