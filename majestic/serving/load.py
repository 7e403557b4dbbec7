"""A model and its users, and the operations that each of their tokens takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from majestic._checks import Floats, InputError, common_shape, shown, whole
from majestic._dtypes import BYTES
from majestic._lazy import cached_property
from majestic.gpu.engine_fit import FITTED
from majestic.workload import Model
from majestic.workload.evaluation import Times
from majestic.workload.operations import Operations, Step, Types
from majestic.workload.timing import resolve

MAX_USERS, MAX_TOKENS = 10**6, 2**22
MAX_POINTS, MAX_LENGTHS = 10**6, 10**4

PARTS = {
    "weights": "Dense weights",
    "experts": "Experts",
    "attention": "Attention and cache",
    "routing": "Expert routing",
    "all_reduce": "All-reduces",
    "overhead": "Overhead",
    "prefills": "Others' prefills",
}
"""The named terms of the time per token. They add up."""


@dataclass(frozen=True)
class Load:
    """The three counts are flat arrays of one length."""

    model: Model
    types: Types
    users: Floats
    prompt_tokens: Floats
    output_tokens: Floats

    @cached_property
    def weight_bytes(self) -> float:
        return self.model.stored_bytes(self.types.weights)

    @cached_property
    def kv_bytes(self) -> Floats:
        """Of one user at the end of a request."""
        elements = self.model.sequence_kv_elements(self.prompt_tokens + self.output_tokens)
        return np.asarray(elements * BYTES[self.model.kv_type(self.types.kv)])

    @cached_property
    def decode(self) -> Operations:
        """One token for every user, whose context is at its mean."""
        context = self.prompt_tokens + np.ceil(self.output_tokens / 2)
        return self.model.operations(Step(self.users, 1, context - 1), self.types)

    @cached_property
    def prefill(self) -> Operations:
        """One prompt alone, at each distinct length."""
        return self.model.operations(Step(1, np.unique(self.prompt_tokens), 0), self.types)

    def per_token(
        self, decode: Times[Any], prefill: Times[Any], prefill_share: float = FITTED.prefill_share
    ) -> tuple[dict[str, Floats], Floats]:
        """The terms of the time per token, and the time to the first token.

        While a user gets a whole output, each of the others starts one new request.
        """
        _, which = np.unique(self.prompt_tokens, return_inverse=True)
        ttft_ns = prefill.total_ns[..., which]
        prefills = prefill_share * (self.users - 1) / self.output_tokens
        return decode.terms | {"prefills": prefills * ttft_ns}, ttft_ns

    def notes(self) -> Iterator[str]:
        model = self.model
        yield from model.remarks(self.types.weights)
        if np.any(self.prompt_tokens + self.output_tokens > (model.max_positions or np.inf)):
            yield f"A request is longer than the model's {model.max_positions:,} positions"

    def only(self, points: slice) -> "Load":
        counts = ("users", "prompt_tokens", "output_tokens")
        return replace(self, **{name: getattr(self, name)[points] for name in counts})


def checked_load(
    source: Any, types: Types, concurrency: object, prompt: object, output: object
) -> tuple[Load, tuple[int, ...]]:
    """With the shape that the three counts broadcast to."""
    model = resolve(source)
    if not isinstance(model, Model):
        raise InputError("Serving needs a model: a list of GEMMs has no tokens and no cache")
    if model.encoder or model.head != "lm":
        raise InputError(f"{shown(model.name)} does not generate tokens, so it cannot be served")
    counts = {
        "concurrency": whole("concurrency", concurrency, high=MAX_USERS),
        "prompt_tokens": whole("prompt_tokens", prompt, high=MAX_TOKENS),
        "output_tokens": whole("output_tokens", output, high=MAX_TOKENS),
    }
    shape = common_shape(**counts)
    lengths = math.prod(common_shape(p=counts["prompt_tokens"], o=counts["output_tokens"]))
    if math.prod(shape) > MAX_POINTS or lengths > MAX_LENGTHS:
        raise InputError(
            f"The limit is {MAX_POINTS:,} points, of {MAX_LENGTHS:,} pairs of prompt_tokens and "
            f"output_tokens; got {math.prod(shape):,}, of {lengths:,}"
        )
    users, prompts, outputs = (np.broadcast_to(n, shape).ravel() for n in counts.values())
    return Load(model, types, users, prompts, outputs), shape


def layer_count(operations: Operations) -> Floats:
    """Each block has a norm, and most layers have two blocks: attention, then an MLP."""
    return np.asarray((operations.repeat * operations.ends_block).sum(axis=-1) / 2)
