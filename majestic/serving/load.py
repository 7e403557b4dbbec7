"""A model and its users, and the operations that each of their tokens takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, InputError, common_shape, refusal, shown, whole
from majestic.core.dtypes import BYTES
from majestic.core.lazy import cached_property
from majestic.core.settings import Number
from majestic.workload import Model
from majestic.workload.evaluation import Times
from majestic.workload.operations import Operations, Step, Types
from majestic.workload.timing import resolve

MAX_USERS, MAX_TOKENS = 10**6, 2**22
MAX_POINTS, MAX_LENGTHS = 10**6, 10**4
ACTIVATION_BYTES = 2
LENGTHS = ("prompt_tokens", "output_tokens", "cached_tokens")
TOO_LONG = "A request is longer than the model's"
PAUSE_S = Number(
    "Pause",
    "Between an answer and the next request of its conversation",
    *(0, 1e6),
    integral=False,
    unit="s",
    slider=(0, 4096),
)
TPOT_TARGET_MS = Number(
    "Latency target",
    "The longest time per token that a user accepts",
    *(1e-3, 1e9),
    integral=False,
    unit="ms a token",
    slider=(1, 1024),
)

PARTS = {
    "weights": "Dense weights",
    "experts": "Experts",
    "attention": "Attention and cache",
    "routing": "Expert routing",
    "all_reduce": "All-reduces",
    "exchange": "Exchange with experts",
    "overhead": "Overhead",
    "prefills": "Others' prefills",
}
"""The named terms of the time per token. They add up."""


@dataclass(frozen=True)
class Load:
    """The counts are flat arrays of one length."""

    model: Model
    types: Types
    users: Floats
    prompt_tokens: Floats
    output_tokens: Floats
    cached_tokens: Floats

    def cache_bytes(self, tokens: Floats, copies: float = 1) -> Floats:
        """Of one sequence of so many tokens, with any recurrent state."""
        element_bytes = BYTES[self.model.kv_type(self.types.kv)]
        kv_bytes = self.model.sequence_kv_elements(tokens) * element_bytes
        return np.asarray(kv_bytes * copies + self.model.state_bytes())

    @property
    def lengths(self) -> dict[str, NDArray[np.int64]]:
        return {name: getattr(self, name).astype(np.int64) for name in LENGTHS}

    @property
    def final_tokens(self) -> Floats:
        return self.prompt_tokens + self.output_tokens

    @property
    def context_tokens(self) -> Floats:
        """The mean length of the context while an answer is generated."""
        return self.prompt_tokens + np.ceil(self.output_tokens / 2)

    @cached_property
    def decode(self) -> Operations:
        """One token for every user."""
        return self.model.operations(Step(self.users, 1, self.context_tokens - 1), self.types)

    def prefill(self, prompts: int = 1) -> tuple[Operations, NDArray[np.intp]]:
        """A prefill of `prompts` prompts at each distinct length, and each point's index."""
        # Even a prompt that is all cached runs its last token, to get the first of the answer.
        cached = np.minimum(self.cached_tokens, self.prompt_tokens - 1)
        pairs, which = np.unique(self.prompt_tokens * MAX_TOKENS + cached, return_inverse=True)
        whole_tokens, cached = np.divmod(pairs, MAX_TOKENS)
        step = Step(prompts, whole_tokens - cached, cached)
        return self.model.operations(step, self.types), which

    def notes(self) -> Iterator[str]:
        model = self.model
        yield from model.remarks(self.types.weights)
        if np.any(self.final_tokens > (model.max_positions or np.inf)):
            yield f"{TOO_LONG} {model.max_positions:,} positions"

    def only(self, points: slice | NDArray[np.intp]) -> "Load":
        counts = ("users", *LENGTHS)
        return replace(self, **{name: getattr(self, name)[points] for name in counts})


class Memory(NamedTuple):
    """What a machine holds, in all its devices together and with any copies."""

    weight_bytes: float
    room_bytes: float
    """What is left for caches; negative where the weights do not fit."""
    user_bytes: Floats
    """One user's cache at the end of a request."""
    most_users: Floats


class Layout(Protocol):
    """One way in which a machine runs a model."""

    @property
    def data_parallel(self) -> int:
        """The groups among which users are shared out. They prefill in parallel."""

    def times(self, operations: Operations) -> Times[Any]: ...

    def quick_times(self, operations: Operations) -> Times[Any]:
        """A cheaper `times` for searches over many steps: close to it, and never less."""

    def memory(self, load: Load) -> Memory: ...

    def can_run(self, times: Times[Any]) -> bool: ...


def others_prefills(users: Floats, groups: Floats | int, output_tokens: Floats) -> Floats:
    """Others' prefills per output token: each other user of the group asks once per answer."""
    return np.asarray(np.maximum(users / groups - 1, 0) / output_tokens)


def checked_load(
    source: Any,
    types: Types,
    concurrency: object,
    prompt: object,
    output: object,
    cached: object = 0,
) -> tuple[Load, tuple[int, ...]]:
    """Also returns the shape that the counts broadcast to."""
    model = resolve(source)
    if not isinstance(model, Model):
        raise InputError("Serving needs a model: a list of GEMMs has no tokens and no cache")
    if model.encoder or model.head != "lm":
        raise InputError(f"{shown(model.name)} does not generate tokens, so it cannot be served")
    counts = {
        "concurrency": whole("concurrency", concurrency, high=MAX_USERS),
        "prompt_tokens": whole("prompt_tokens", prompt, high=MAX_TOKENS),
        "output_tokens": whole("output_tokens", output, high=MAX_TOKENS),
        "cached_tokens": whole("cached_tokens", cached, 0, MAX_TOKENS),
    }
    shape = common_shape(**counts)
    lengths = math.prod(np.broadcast(*list(counts.values())[1:]).shape)
    if math.prod(shape) > MAX_POINTS or lengths > MAX_LENGTHS:
        raise InputError(
            f"The limit is {MAX_POINTS:,} points, of {MAX_LENGTHS:,} pairs of prompt_tokens and "
            f"output_tokens; got {math.prod(shape):,}, of {lengths:,}"
        )
    load = Load(model, types, *(np.broadcast_to(n, shape).ravel() for n in counts.values()))
    for at in np.flatnonzero(load.cached_tokens > load.prompt_tokens)[:1]:
        most = f"at most the {load.prompt_tokens[at]:,.0f} prompt_tokens"
        raise refusal("cached_tokens", most, int(load.cached_tokens[at]))
    return load, shape


def all_reduces(operations: Operations) -> tuple[Floats, Floats]:
    """How often devices must add up their partial results, and the mean size of those in a step.

    That is twice a layer, since most have two blocks: attention, then an MLP.
    """
    blocks = operations.repeat * operations.ends_block
    count = blocks.sum(axis=-1)
    width = (blocks * operations.n).sum(axis=-1) / np.maximum(count, 1)
    return count, operations.tokens * width * ACTIVATION_BYTES


def sampled_tokens(operations: Operations) -> Floats:
    """The number of sequences: the LM head has a row for each, and no dense GEMM has fewer."""
    is_dense = operations.holds("weights") & ~operations.is_kind("expert")
    return np.asarray(operations.m[..., is_dense].min(axis=-1))
