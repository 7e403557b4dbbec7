"""What is asked of a machine: a model, the lengths of a turn, and how far a step speculates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats, InputError, Values, number, refusal, shown, whole
from majestic.core.settings import Choice, Number
from majestic.workload import Model
from majestic.workload.operations import Operations, Step, Types
from majestic.workload.timing import resolve

MAX_USERS = 10**6
MAX_TOKENS = 2**22
TOO_LONG = "A request is longer than the model's"

USUAL_ACCEPTED_TOKENS = (1.0, 1.8, 2.4, 2.9, 3.3, 3.5, 3.6, 3.7, 3.8)
"""What a step yields, by the number drafted: about the medians of InferenceX's measurements."""
MAX_DRAFT_TOKENS = len(USUAL_ACCEPTED_TOKENS) - 1

PAUSE_S = Number(
    "Pause",
    "The median time between an answer and the next request of its conversation",
    low=0,
    high=1e6,
    integral=False,
    unit="s",
    usual_range=(0, 4096),
)
MEAN_PAUSE_S = replace(
    PAUSE_S,
    label="Mean pause",
    help="Pauses have a long tail, so their mean is above their median",
    none="the median",
)
TPOT_TARGET_MS = Number(
    "Latency target",
    "The longest time per token that a user accepts",
    low=1e-3,
    high=1e9,
    integral=False,
    unit="ms a token",
    usual_range=(1, 1024),
)
TTFT_TARGET_S = Number(
    "First token within",
    "The longest mean time to the first token that users accept",
    low=1e-6,
    high=1e9,
    integral=False,
    unit="s",
    none="no limit",
    usual_range=(0.125, 128),
)
DRAFT_TOKENS = Number(
    "Tokens drafted",
    "A draft head guesses so many tokens, and one step checks them all. 0 turns speculation off",
    low=0,
    high=MAX_DRAFT_TOKENS,
    none="best",
)
ACCEPTED_TOKENS = Number(
    "Tokens a step yields",
    "On average: the drafted tokens that are accepted, and one more",
    low=1,
    high=MAX_DRAFT_TOKENS + 1,
    integral=False,
    none="usual",
)
POOLS = Choice(
    "Pools",
    "Whether the workers that decode also prefill",
    {"shared": "Shared", "separate": "Separate"},
    none="best",
)


class Speculation(NamedTuple):
    """A step verifies 1 + `draft_tokens` for each user, and yields `accepted_tokens` of them."""

    draft_tokens: Floats
    accepted_tokens: Floats

    @staticmethod
    def checked(draft_tokens: object, accepted_tokens: object = None) -> "Speculation":
        drafted = whole("draft_tokens", draft_tokens, low=0, high=MAX_DRAFT_TOKENS)
        if accepted_tokens is None:
            return Speculation(drafted, np.array(USUAL_ACCEPTED_TOKENS)[drafted.astype(np.intp)])
        accepted = number("accepted_tokens", accepted_tokens, low=1, high=ACCEPTED_TOKENS.high)
        return Speculation(drafted, accepted)


@dataclass(frozen=True)
class Load:
    """The lengths broadcast together."""

    model: Model
    types: Types
    prompt_tokens: Values
    output_tokens: Values
    cached_tokens: Values

    @property
    def final_tokens(self) -> Values:
        return self.prompt_tokens + self.output_tokens

    @property
    def reused_tokens(self) -> Values:
        """Even a prompt that is all cached runs its last token, to get the first of the answer."""
        return np.minimum(self.cached_tokens, self.prompt_tokens - 1)

    def cache_bytes(self, tokens: Values, devices: int = 1) -> Floats:
        """Of one sequence, with the copies that so many devices must hold."""
        return np.asarray(self.model.sequence_cache_bytes(tokens, self.types.kv, devices), float)

    def decode(self, users: Values, draft_tokens: Values = 0) -> Operations:
        """One step for all the users, halfway through their answers."""
        context_tokens = self.prompt_tokens + np.ceil(self.output_tokens / 2)
        step = Step(users, 1 + draft_tokens, context_tokens - 1, all_logits=True)
        return self.model.operations(step, self.types)

    def prefill(self, prompts: Values, reused_tokens: Values) -> Operations:
        step = Step(prompts, self.prompt_tokens - reused_tokens, reused_tokens)
        return self.model.operations(step, self.types)

    def only(self, points: int | slice | NDArray[np.intp]) -> "Load":
        return replace(
            self,
            prompt_tokens=self.prompt_tokens[points],
            output_tokens=self.output_tokens[points],
            cached_tokens=self.cached_tokens[points],
        )

    def notes(self) -> Iterator[str]:
        model = self.model
        yield from model.remarks(self.types.weights)
        if np.any(self.final_tokens > (model.max_positions or math.inf)):
            yield f"{TOO_LONG} {model.max_positions:,} positions"


def servable(source: Any) -> Model:
    model = resolve(source)
    if not isinstance(model, Model):
        raise InputError("Serving needs a model: a list of GEMMs has no tokens and no cache")
    if model.encoder or model.head != "lm":
        raise InputError(f"{shown(model.name)} does not generate tokens, so it cannot be served")
    return model


def checked_lengths(prompt: object, output: object, cached: object) -> dict[str, Floats]:
    return {
        "prompt_tokens": whole("prompt_tokens", prompt, high=MAX_TOKENS),
        "output_tokens": whole("output_tokens", output, high=MAX_TOKENS),
        "cached_tokens": whole("cached_tokens", cached, low=0, high=MAX_TOKENS),
    }


def require_at_most(name: str, values: Floats, limits: Floats, limit_name: str) -> None:
    """For flat arrays of one length."""
    excessive = np.flatnonzero(values > limits)
    if len(excessive):
        at = excessive[0]
        raise refusal(name, f"at most {limit_name}, which is {limits[at]:,.12g}", values[at])
