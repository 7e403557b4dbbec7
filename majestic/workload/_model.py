"""A transformer's architecture, reduced to what decides its GEMMs.

Links and scenario files carry these fields, so their names, meanings and defaults are fixed.
"""

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from majestic._checks import MAX_DIMENSION, InputError, option, refusal, shown
from majestic._provenance import load_data
from majestic.server.rates import TYPES
from majestic.workload import _lowering as lowering
from majestic.workload._gemm import Gemm, one_whole

PHASES = ("prefill", "decode")
LOGITS = ("last", "all")
MAX_LAYERS = 100_000
MAX_NAME_LENGTH = 100

Size = Annotated[int, Field(strict=True, ge=1, le=MAX_DIMENSION)]
SizeOrZero = Annotated[int, Field(strict=True, ge=0, le=MAX_DIMENSION)]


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


class Latent(_Part):
    """Latent attention. A key is the model's `head_dim` from the latent, plus `rope_dim`."""

    kv_rank: Size
    rope_dim: SizeOrZero
    value_dim: Size
    q_rank: Size | None = None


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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.heads % self.kv_heads:
            raise refusal("kv_heads", f"a divisor of the {self.heads:,} heads", self.kv_heads)
        if self.latent and self.kv_heads != self.heads:
            requirement = f"equal to the {self.heads:,} heads under latent attention"
            raise refusal("kv_heads", requirement, self.kv_heads)
        _at_most("window_layers", self.window_layers, self.layers, "layers")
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
        return lowering.params_touched(self, self.experts.count if self.experts else 1)

    @property
    def active_params(self) -> int:
        """The GEMM weights that one token meets."""
        return lowering.params_touched(self, 1)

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
        return batch * width * sum(span * layers for span, layers in lowering.spans(self, tokens))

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
            weights, activations, kv: "BF16" or "FP8".
        """
        step = lowering.Step(
            decode=option("phase", phase, PHASES) == "decode",
            batch=one_whole("batch", batch),
            tokens=one_whole("tokens", tokens),
            all_logits=option("logits", logits, LOGITS) == "all",
            weights=option("weights", weights, TYPES),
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
