"""A transformer's architecture, reduced to what decides its GEMMs.

Links and scenario files carry these fields, so their names, meanings and defaults are fixed.
"""

import math
from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from majestic._checks import MAX_DIMENSION, InputError, option, refusal, shown
from majestic._dtypes import BYTES, TYPES
from majestic._provenance import load_data
from majestic.workload import _lowering as lowering
from majestic.workload.gemm import Gemm, one_whole

PHASES = ("prefill", "decode")
LOGITS = ("last", "all")
WEIGHT_TYPES = (*TYPES, lowering.CHECKPOINT)
MAX_LAYERS = 100_000
MAX_NAME_LENGTH = 100

Size = Annotated[int, Field(strict=True, ge=1, le=MAX_DIMENSION)]
SizeOrZero = Annotated[int, Field(strict=True, ge=0, le=MAX_DIMENSION)]
Type = Annotated[str, AfterValidator(lambda name: option("type", name, TYPES))]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Experts(_Part):
    """The sparse layers: a router sends each token to `per_token` of `count` MLPs."""

    layers: Size
    count: Size
    per_token: Size
    ffn: Size
    shared_ffn: SizeOrZero = 0
    """The width of all shared experts together, which every token passes."""
    shared_gate: bool = False
    """A hidden × 1 GEMM that weighs the shared experts."""
    hidden: Size | None = None
    """Routed experts that work in another width than the model's, projected in and out."""


class Latent(_Part):
    """Latent attention. A key is the model's `head_dim` from the latent, plus `rope_dim`."""

    kv_rank: Size
    rope_dim: SizeOrZero
    value_dim: Size
    q_rank: Size | None = None


class Indexer(_Part):
    """Sparse attention: in `layers` layers a small attention picks the `top_k` tokens to see."""

    layers: Size
    heads: Size
    head_dim: Size
    top_k: Size


class Recurrent(_Part):
    """Gated-delta or Mamba-2 layers, which keep a state of fixed size in place of a KV cache."""

    kind: Literal["delta", "mamba"]
    layers: Size
    heads: Size
    head_dim: Size
    key_heads: Size
    key_dim: Size
    kernel: Size

    @property
    def channels(self) -> int:
        """What the short convolution sees: values, keys and queries."""
        return self.heads * self.head_dim + 2 * self.key_heads * self.key_dim


class Stored(_Part):
    """In `layers` of the layers that have it, the checkpoint holds `matrix` as `type`."""

    matrix: str
    type: Type
    layers: Size


class Model(_Part):
    """A transformer. Get one from `presets` or `read`, or give the fields."""

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    layers: int = Field(strict=True, ge=1, le=MAX_LAYERS)
    hidden: Size
    heads: Size
    kv_heads: Size
    head_dim: Size
    vocab: Size
    ffn: Size | None = None
    """The width of the dense MLPs; None where every layer is sparse."""
    gated: bool = True
    """Whether an MLP has a gate matrix beside its up and down."""
    window: Size | None = None
    window_layers: SizeOrZero = 0
    """How many layers attend to the last `window` tokens only."""
    experts: Experts | None = None
    latent: Latent | None = None
    embed_dim: Size | None = None
    """Embeddings of another width than `hidden`, projected in and out."""
    head_transform: bool = False
    """A hidden × hidden GEMM before the logits."""
    encoder: bool = False
    """No KV cache and no decode phase."""
    max_positions: Size | None = None
    indexer: Indexer | None = None
    recurrent: Recurrent | None = None
    attention_layers: SizeOrZero | None = None
    """None is all that are not recurrent."""
    dense_layers: SizeOrZero | None = None
    """None is all that are not sparse."""
    output_gate: bool = False
    """The query's projection also makes a gate for the attention's output."""
    head: Literal["lm", "none", "sequence", "token"] = "lm"
    """What follows the layers. A classifier of sequences or of tokens has `vocab` labels."""
    checkpoint: tuple[Stored, ...] = ()
    unquantised: Type = "BF16"
    """The type in which the checkpoint holds its other matrices."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed in reading the config."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.heads % self.kv_heads:
            raise refusal("kv_heads", f"a divisor of the {self.heads:,} heads", self.kv_heads)
        if self.latent and self.kv_heads != self.heads:
            requirement = f"equal to the {self.heads:,} heads under latent attention"
            raise refusal("kv_heads", requirement, self.kv_heads)
        if self.recurrent:
            _at_most("recurrent.layers", self.recurrent.layers, self.layers, "layers")
        _at_most("window_layers", self.window_layers, lowering.attention_layers(self), "layers")
        if (self.window is None) != (self.window_layers == 0):
            raise InputError(
                f"window and window_layers go together; got {self.window} and {self.window_layers}"
            )
        if experts := self.experts:
            _at_most("experts.layers", experts.layers, self.layers, "layers")
            _at_most("experts.per_token", experts.per_token, experts.count, "experts")
        if self.ffn is None and lowering.dense_layers(self):
            raise InputError("ffn is missing, and the dense layers need it")
        return self

    @property
    def matmul_params(self) -> int:
        """The weights of all GEMMs: every expert, and the LM head even when it is tied."""
        return lowering.params_by_type(self, self.experts.count if self.experts else 1).total()

    @property
    def active_params(self) -> int:
        """The GEMM weights that one token meets."""
        return lowering.params_by_type(self, 1).total()

    @property
    def kv_elements_per_token(self) -> int:
        """What one token adds to the KV cache, over all layers."""
        return self.kv_elements(1, 1)

    def kv_elements(self, batch: int, tokens: int) -> int:
        """The KV cache of `batch` sequences. A windowed layer keeps no more than its window."""
        batch, tokens = one_whole("batch", batch), one_whole("tokens", tokens)
        if self.encoder:
            return 0
        latent = self.latent
        width = latent.kv_rank + latent.rope_dim if latent else 2 * self.kv_heads * self.head_dim
        held = width * sum(span * layers for span, layers in lowering.spans(self, tokens))
        if self.indexer:
            held += tokens * self.indexer.head_dim * self.indexer.layers
        return batch * held

    def state_bytes(self, batch: int = 1) -> int:
        """The recurrent layers' state: FP32, as servers keep it; 16 bits for the convolution."""
        if self.encoder or not (r := self.recurrent):
            return 0
        each = 4 * r.heads * r.head_dim * r.key_dim + 2 * r.channels * r.kernel
        return one_whole("batch", batch) * r.layers * each

    def weight_bytes(self, weights: str = "BF16", tokens: int | None = None) -> int:
        """Of all GEMM weights, or of those that a pass of `tokens` tokens reads."""
        rows = tokens or (self.experts.count if self.experts else 1)
        held = lowering.params_by_type(self, rows, option("weights", weights, WEIGHT_TYPES))
        return sum(math.ceil(params * BYTES[dtype]) for dtype, params in held.items())

    def remarks(self, weights: str = "BF16") -> tuple[str, ...]:
        """`notes`, and what a reader of this model's times should know."""
        remarks = list(self.notes)
        if self.recurrent:
            remarks.append(
                f"The projections of the {self.recurrent.layers:,} recurrent layers are timed; "
                "their scan and convolution are not"
            )
        if self.checkpoint and option("weights", weights, WEIGHT_TYPES) != lowering.CHECKPOINT:
            types = " and ".join(dict.fromkeys(entry.type for entry in self.checkpoint))
            remarks.append(
                f"The checkpoint is quantised to {types}. Set weights to checkpoint to time each "
                "matrix in the type that it is stored in"
            )
        return tuple(remarks)

    def gemms(
        self,
        phase: str = "prefill",
        batch: int = 1,
        tokens: int = 128,
        logits: str = "last",
        weights: str = "BF16",
        activations: str = "BF16",
        kv: str = "BF16",
    ) -> tuple[Gemm, ...]:
        """The GEMMs of one forward pass, with identical layers folded into `repeat`.

        Args:
            phase: "prefill" takes in `tokens` per sequence; "decode" makes one more.
            tokens: The prompt's length, or in decode the context, the new token included.
            logits: In prefill, whether the LM head sees the "last" position or "all".
            weights, activations, kv: A type. Weights may also be "checkpoint": each as stored.
        """
        step = lowering.Step(
            decode=option("phase", phase, PHASES) == "decode",
            batch=one_whole("batch", batch),
            tokens=one_whole("tokens", tokens),
            all_logits=option("logits", logits, LOGITS) == "all",
            weights=option("weights", weights, WEIGHT_TYPES),
            activations=option("activations", activations, TYPES),
            kv=option("kv", kv, TYPES),
        )
        if step.decode and self.encoder:
            raise InputError(
                f"{shown(self.name)} is an encoder and has no decode phase. Choose prefill"
            )
        return lowering.gemms(self, step)


def _at_most(field: str, value: int, limit: int, things: str) -> None:
    if value > limit:
        raise refusal(field, f"at most the {limit:,} {things}", value)


@cache
def presets() -> Mapping[str, Model]:
    """Well-known models, by key."""
    entries = load_data("models")
    return MappingProxyType({key: Model(name=key, **e["figures"]) for key, e in entries.items()})
