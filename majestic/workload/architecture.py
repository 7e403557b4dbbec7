"""A transformer's architecture, reduced to what decides its GEMMs.

Links and scenario files carry these fields, so their names, meanings and defaults are fixed.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from majestic.core.checks import MAX_DIMENSION, InputError, Values, option, refusal
from majestic.core.dtypes import TYPES
from majestic.workload.operations import CHECKPOINT

MAX_LAYERS = 100_000
MAX_NAME_LENGTH = 100
LM_HEAD = "lm head"
MAX_KINDS = 200
"""The most kinds of attention, and of projection, in a model whose layers differ."""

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
    """Whether a hidden × 1 GEMM scales the shared experts' output."""
    hidden: Size | None = None
    """The routed experts' input width, where tokens are projected to it from the model's."""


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

    kind: Literal["delta", "mamba", "kimi"]
    """The gates of Kimi's delta attention are among the model's `projections`."""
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

    @property
    def layer_state_bytes(self) -> int:
        """Of one sequence: FP32, as servers keep it, and 16 bits for the convolution."""
        return 4 * self.heads * self.head_dim * self.key_dim + 2 * self.channels * self.kernel


class Attention(_Part):
    """The attention of a group of layers that all have the same sizes.

    Scores, values and caches are all counted from these. `Architecture.layer_attention` makes them
    from the fields of a model that lists none.
    """

    label: str = Field("", max_length=MAX_NAME_LENGTH)
    layers: Size
    heads: Size
    kv_heads: Size
    key_dim: Size
    value_dim: SizeOrZero
    """0 for an indexer, which only scores."""
    window: Size | None = None
    top_k: Size | None = None
    stride: Size = 1
    """How many tokens are compressed into one key."""
    value_is_key: bool = False
    rope_dim: SizeOrZero = 0
    """In a key that is also the value, how many of its numbers carry its position."""
    borrowing_layers: SizeOrZero = 0
    """The layers that read an earlier layer's cache, and keep none of their own."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _whole_groups(self.heads, self.kv_heads)
        _at_most("rope_dim", self.rope_dim, self.key_dim, "numbers of a key")
        _at_most("borrowing_layers", self.borrowing_layers, self.layers - 1, "later layers")
        return self

    @property
    def layers_with_cache(self) -> int:
        return self.layers - self.borrowing_layers

    @property
    def is_indexer(self) -> bool:
        return self.value_dim == 0

    @property
    def cached_dim(self) -> int:
        """The numbers that the cache holds for one key and its value, in one head of one layer."""
        return self.key_dim if self.value_is_key else self.key_dim + self.value_dim

    @property
    def key_elements(self) -> int:
        """The same, over all heads and layers."""
        return self.cached_dim * self.kv_heads * self.layers_with_cache

    def keys_kept(self, tokens: Values) -> Values:
        kept_tokens = np.minimum(tokens, self.window) if self.window else tokens
        return kept_tokens // self.stride


class Projection(_Part):
    """In `layers` layers, every token passes `count` matrices of k × n."""

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    k: Size
    n: Size
    layers: Size
    count: Size = 1
    division: Literal["columns", "rows", "heads", "whole"] = "columns"
    """How B is split among devices. A split by rows is followed by an all-reduce."""


class Source(_Part):
    """The encoder of an encoder-decoder. The model's own layers are the decoder's."""

    layers: Size
    ffn: Size
    positions: Size | None = None
    """Its fixed input length; None if its input is the prompt."""
    mel_bins: Size | None = None
    """For audio, which has two frames a position and first passes two convolutions of width 3."""


class Image(_Part):
    """The input is one image, whose patches and a class token take the prompt's place."""

    patches: Size
    patch_values: Size

    @property
    def tokens(self) -> int:
        return self.patches + 1


class Stored(_Part):
    """In `layers` of the layers that have it, the checkpoint holds `matrix` as `type`."""

    matrix: str
    type: Type
    layers: Size


class Architecture(_Part):
    """The fields of a `Model`."""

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
    """None means every layer that is not recurrent."""
    dense_layers: SizeOrZero | None = None
    """None means every layer that has no experts."""
    output_gate: bool = False
    """The query's projection also makes a gate for the attention's output."""
    head: Literal["lm", "none", "sequence", "token"] = "lm"
    """What follows the layers. A classifier of sequences or of tokens has `vocab` labels."""
    checkpoint: tuple[Stored, ...] = ()
    unquantised: Type = "BF16"
    """The type in which the checkpoint holds its other matrices."""
    checkpoint_kv: Type = "BF16"
    """The type that the checkpoint gives its KV cache."""
    tied_embeddings: bool = False
    """The LM head is the embedding table itself, so memory holds the two once."""
    untimed_params: int = Field(0, strict=True, ge=0, le=MAX_DIMENSION**2)
    """Weights that are loaded unquantised, though no GEMM here reads them: a vision tower's."""
    int4_scale_bits: float = Field(20 / 128, ge=0, le=32)
    """For each INT4 weight. Most formats have a 16-bit scale and a 4-bit zero for every 128."""
    int8_scale_bits: float = Field(0.0, ge=0, le=32)
    fp8_block: Size | None = None
    """In a checkpoint whose FP8 matrices have a scale for each block, a block's extent along k."""
    causal_encoder: bool = False
    """A decoder that is used as an encoder keeps its mask."""
    attention: tuple[Attention, ...] = Field((), max_length=MAX_KINDS)
    """Where layers attend in different ways. Their GEMMs' weights are then all in `projections`."""
    projections: tuple[Projection, ...] = Field((), max_length=MAX_KINDS)
    """The GEMMs that no other field describes."""
    source: Source | None = None
    image: Image | None = None
    notes: tuple[str, ...] = ()
    """What was left out or assumed in reading the config."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _whole_groups(self.heads, self.kv_heads)
        if self.latent and self.kv_heads != self.heads:
            requirement = f"equal to the {self.heads:,} heads under latent attention"
            raise refusal("kv_heads", requirement, self.kv_heads)
        if self.recurrent:
            _at_most("recurrent.layers", self.recurrent.layers, self.layers, "layers")
        _at_most("window_layers", self.window_layers, self.layers_with_attention, "layers")
        if (self.window is None) != (self.window_layers == 0):
            raise InputError(
                f"window and window_layers go together; got {self.window} and {self.window_layers}"
            )
        if experts := self.experts:
            _at_most("experts.layers", experts.layers, self.layers, "layers")
            _at_most("experts.per_token", experts.per_token, experts.count, "experts")
        if self.ffn is None and self.layers_with_dense_mlp:
            raise InputError("ffn is missing, and the dense layers need it")
        return self

    def kv_type(self, kv: str = CHECKPOINT) -> str:
        """The cache's type: `kv`, or the checkpoint's own if that is asked for."""
        return self.checkpoint_kv if kv == CHECKPOINT else kv

    @property
    def is_masked(self) -> bool:
        return self.causal_encoder or not self.encoder

    @property
    def layers_with_attention(self) -> int:
        if self.attention_layers is not None:
            return self.attention_layers
        return self.layers - (self.recurrent.layers if self.recurrent else 0)

    @property
    def layers_with_dense_mlp(self) -> int:
        if self.dense_layers is not None:
            return self.dense_layers
        return self.layers - (self.experts.layers if self.experts else 0)

    @property
    def layer_attention(self) -> tuple[Attention, ...]:
        """The layers' attention: `attention`, or what the model's own sizes are short for.

        These are not validated, so that an oversized GEMM is refused later, by its name.
        """
        if self.attention:
            return self.attention
        full = Attention.model_construct(
            layers=self.layers_with_attention - self.window_layers,
            heads=self.heads,
            kv_heads=self.kv_heads,
            key_dim=self.head_dim,
            value_dim=self.head_dim,
            top_k=self.indexer.top_k if self.indexer else None,
        )
        if latent := self.latent:
            as_cached = {
                "kv_heads": 1,
                "key_dim": latent.kv_rank + latent.rope_dim,
                "value_dim": latent.kv_rank,
                "value_is_key": True,
                "rope_dim": latent.rope_dim,
            }
            full = full.model_copy(update=as_cached)
        windowed = full.model_copy(update={"layers": self.window_layers, "window": self.window})
        return tuple(kind for kind in (full, windowed) if kind.layers)

    @property
    def index_attention(self) -> Attention | None:
        if not self.indexer:
            return None
        return Attention.model_construct(
            layers=self.indexer.layers,
            heads=self.indexer.heads,
            kv_heads=1,
            key_dim=self.indexer.head_dim,
            value_dim=0,
        )

    @property
    def caches(self) -> tuple[Attention, ...]:
        """Each kind of attention that keeps its keys from one step to the next."""
        if self.encoder:
            return ()
        index = self.index_attention
        return (*self.layer_attention, index) if index else self.layer_attention

    @property
    def attention_kind(self) -> str:
        """Whether a query sees every key in reach ("dense"), "sparse" picks, or "compressed"."""
        kinds = self.layer_attention
        if any(kind.stride > 1 for kind in kinds):
            return "compressed"
        return "sparse" if any(kind.top_k for kind in kinds) else "dense"


def _whole_groups(heads: int, kv_heads: int) -> None:
    if heads % kv_heads:
        raise refusal("kv_heads", f"a divisor of the {heads:,} heads", kv_heads)


def _at_most(field: str, value: int, limit: int, things: str) -> None:
    if value > limit:
        raise refusal(field, f"at most the {limit:,} {things}", value)
