"""A transformer, with what it holds and the operations that a step of it runs."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import InputError, Values, one_whole, option, shown
from majestic.core.dtypes import BYTES, TYPES
from majestic.core.provenance import load_data
from majestic.workload import _cache, _lowering
from majestic.workload.architecture import LM_HEAD, Architecture
from majestic.workload.gemm import Gemm
from majestic.workload.operations import CHECKPOINT, Operations, Step, Types

PHASES = ("prefill", "decode")
LOGITS = ("last", "all")
USUAL_FP8_BLOCK = 128


def step_of(phase: str, batch: ArrayLike, tokens: ArrayLike, logits: str = "last") -> Step:
    """`tokens` is the prompt's length, or in decode the context, the new token included."""
    all_logits = option("logits", logits, LOGITS) == "all"
    if option("phase", phase, PHASES) == "decode":
        return Step(
            batch, new_tokens=1, cached_tokens=np.subtract(tokens, 1), all_logits=all_logits
        )
    return Step(batch, new_tokens=tokens, cached_tokens=0, all_logits=all_logits)


class Model(Architecture):
    """A transformer. Get one from `presets` or `read`, or give the fields."""

    @property
    def matmul_params(self) -> int:
        """The weights of all GEMMs: every expert, and the LM head even when it is tied."""
        return sum(params for _, _, params in self._weights(CHECKPOINT))

    @property
    def active_params(self) -> int:
        """The GEMM weights that one token meets."""
        return sum(params for _, _, params in self._weights(CHECKPOINT, tokens=1))

    @property
    def kv_elements_per_token(self) -> int:
        """What one token adds to the KV cache, over all layers."""
        if self.source:
            return self.kv_elements(batch=1, tokens=1)
        return sum(kind.key_elements // kind.stride for kind in self.caches)

    def kv_elements(self, batch: int, tokens: int) -> int:
        """The KV cache of `batch` sequences. A windowed layer keeps no more than its window."""
        batch, tokens = one_whole("batch", batch), one_whole("tokens", tokens)
        return batch * int(self.sequence_kv_elements(np.array(tokens, dtype=object)))

    def sequence_kv_elements(self, tokens: Values) -> Values:
        """The KV cache of one sequence at each of these lengths, which are not checked."""
        tokens = self._with_source(tokens)
        total = 0 * tokens
        for kind in self.caches:
            total = total + kind.keys_kept(tokens) * kind.key_elements
        return total

    def sequence_cache_bytes(
        self, tokens: Values, kv: str = CHECKPOINT, devices: int = 1
    ) -> Values:
        """What an engine holds for one sequence at each of these lengths, its state included.

        It is the sum over `devices` that share each layer, some of which may hold copies.
        """
        kv_bytes = _cache.held_bytes(self, self._with_source(tokens), self.kv_type(kv), devices)
        return kv_bytes + self.state_bytes()

    def _with_source(self, tokens: Values) -> Values:
        """The decoder of an encoder-decoder also keeps keys for each position of the encoder."""
        return tokens + (self.source.positions or tokens) if self.source else tokens

    def block_size(self, weights: str = CHECKPOINT) -> int | None:
        """The side of the blocks of FP8 weights that share a scale, if they come in blocks.

        A sparse model that is timed in FP8 without such a checkpoint is taken to have blocks of
        128, as the FP8 releases of DeepSeek, Qwen3, Kimi and MiniMax do.
        """
        if any(entry.type == "FP8" for entry in self.checkpoint):
            return self.fp8_block if weights in (CHECKPOINT, "FP8") else None
        if weights == "FP8" and self.experts and self.experts.ffn % USUAL_FP8_BLOCK == 0:
            return USUAL_FP8_BLOCK
        return None

    def split_block(self, weights: str, slices: int, expert_slices: int) -> str | None:
        """Why an engine would refuse to load these slices of block-FP8 weights, or None.

        Args:
            slices: Into how many parts tensor parallelism cuts each matrix.
            expert_slices: The same for a routed expert, which is 1 where each is dealt out whole.
        """
        block = self.block_size(weights)
        if block is None:
            return None
        # A matrix that is cut by columns feeds one that is cut by rows, at the same places.
        for product, dtype in _lowering.typed(self, _lowering.ONE_TOKEN, Types.checked(weights)):
            parts = expert_slices if product.op_kind == "expert" else slices
            is_cut = dtype == "FP8" and product.division == "rows" and parts > 1
            if is_cut and product.k % (parts * block):
                return (
                    f"the {product.k:,} rows of {product.matrix!r} do not divide among {parts} "
                    f"GPUs in whole FP8 blocks of {block}"
                )
        return None

    def state_bytes(self, batch: int = 1) -> int:
        """The recurrent layers' state."""
        if self.encoder or not self.recurrent:
            return 0
        return one_whole("batch", batch) * self.recurrent.layers * self.recurrent.layer_state_bytes

    def weight_bytes(self, weights: str = CHECKPOINT, tokens: int | None = None) -> int:
        """Of all GEMM weights, or of those that a pass of `tokens` tokens reads."""
        held = Counter[str]()
        for _, dtype, params in self._weights(weights, tokens):
            held[dtype] += params
        return sum(math.ceil(params * BYTES[dtype]) for dtype, params in held.items())

    def stored_bytes(self, weights: str = CHECKPOINT) -> int:
        """What an engine loads: `weight_bytes`, with scales, embeddings and untimed weights.

        The embeddings stay in 16 bits, and so does the LM head unless the checkpoint quantises it.
        """
        held = Counter[str]()
        head_type = None
        head_is_quantised = any(entry.matrix == LM_HEAD for entry in self.checkpoint)
        for matrix, dtype, params in self._weights(weights):
            if matrix == LM_HEAD:
                head_type = dtype if head_is_quantised else self.unquantised
                held[head_type] += params
            else:
                held[dtype] += params
        held[self.unquantised] += self.untimed_params
        table_is_the_head = self.tied_embeddings and head_type == self.unquantised
        # A classifier's `vocab` counts labels, so its table is among the untimed weights.
        if self.head in ("lm", "none") and not table_is_the_head:
            held[self.unquantised] += self.vocab * (self.embed_dim or self.hidden)
        scale_bits = held["INT4"] * self.int4_scale_bits + held["INT8"] * self.int8_scale_bits
        number_bytes = sum(params * BYTES[dtype] for dtype, params in held.items())
        return math.ceil(number_bytes + scale_bits / 8)

    def _weights(self, weights: str, tokens: int | None = None) -> Iterator[tuple[str, str, int]]:
        """The name, the type and the number of weights of each kind of matrix.

        With `tokens`, only the experts that so many tokens reach are counted.
        """
        step = Step(sequences=tokens or 1, new_tokens=1, cached_tokens=0)
        for product, dtype in _lowering.typed(self, step, Types.checked(weights)):
            if product.b_holds == "weights":
                matrices = product.count if tokens else product.matrices_held
                params = int(product.k) * int(product.n) * int(matrices) * int(product.repeat)
                yield product.matrix, dtype, params

    def remarks(self, weights: str = CHECKPOINT) -> tuple[str, ...]:
        """`notes`, and what a reader of this model's times should know."""
        weights = Types.checked(weights).weights
        remarks = list(self.notes)
        if self.recurrent:
            remarks.append(
                f"The projections and the state of the {self.recurrent.layers:,} recurrent layers "
                "are timed; their scan and convolution are not"
            )
        if self.source and self.source.positions:
            remarks.append(
                f"A prefill includes the encoder, at its {self.source.positions:,} positions; "
                "the tokens are the decoder's"
            )
        elif self.source:
            remarks.append(
                "A prefill encodes the tokens and decodes one, or as many again for all logits. "
                "In decode, the input and the output so far are both as long as the context"
            )
        if self.image:
            remarks.append(f"An image is always {self.image.tokens:,} tokens")
        if self.experts and weights in _lowering.EXPERTS_ONLY_TYPES:
            remarks.append(f"Only the routed experts are {weights}, as in such checkpoints")
        if self.checkpoint and weights in TYPES:
            types = " and ".join(dict.fromkeys(entry.type for entry in self.checkpoint))
            remarks.append(
                f"The checkpoint is quantised to {types}, and is timed here as {weights}"
            )
        return tuple(remarks)

    def operations(self, step: Step, types: Types) -> Operations:
        """Identical layers are one row. The step's counts broadcast, along leading axes."""
        return _lowering.operations(self, step, types)

    def gemms(
        self,
        phase: str = "prefill",
        batch: int = 1,
        tokens: int = 128,
        logits: str = "last",
        weights: str = CHECKPOINT,
        activations: str = "BF16",
        kv: str = CHECKPOINT,
    ) -> tuple[Gemm, ...]:
        """The GEMMs of one forward pass, with identical layers folded into `repeat`.

        Args:
            phase: "prefill" takes in `tokens` per sequence; "decode" makes one more.
            tokens: The prompt's length, or in decode the context, the new token included.
            logits: In prefill, whether the LM head sees the "last" position or "all".
            weights, activations, kv: A type. For weights and kv, "checkpoint" is each as stored.
        """
        step = self.checked_step(phase, batch, tokens, logits)
        return self.operations(step, Types.checked(weights, activations, kv)).gemms()

    def checked_step(self, phase: str, batch: int, tokens: int, logits: str) -> Step:
        if option("phase", phase, PHASES) == "decode" and self.encoder:
            raise InputError(
                f"{shown(self.name)} is an encoder and has no decode phase. Choose prefill"
            )
        return step_of(phase, one_whole("batch", batch), one_whole("tokens", tokens), logits)


@cache
def presets() -> Mapping[str, Model]:
    """Well-known models, by key."""
    models = {
        key: Model(name=key, **entry["figures"]) for key, entry in load_data("models").items()
    }
    return MappingProxyType(models)
