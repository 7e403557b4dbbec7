"""What both machines must do for each token: a model's GEMMs, with attention fused."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from majestic._checks import Floats, InputError, common_shape, option, shown, whole
from majestic._dtypes import BYTES, TYPES
from majestic._lazy import cached_property
from majestic.serving.fit import FITTED, Coefficients
from majestic.workload import Gemm, Model
from majestic.workload.model import WEIGHT_TYPES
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
GEMM_PARTS = WEIGHTS, EXPERTS, ATTENTION = ("weights", "experts", "attention")
WIDTHS = np.array([BYTES[dtype] for dtype in TYPES])

_FOUR_BIT_EXPERTS = ("INT4", "MXFP4")
_LAST_OF_A_BLOCK = ("attention out", "recurrent out", "mlp down", "expert down")
_ROW = np.dtype(
    [
        *((name, np.intp) for name in ("part", "type_b")),
        *((name, np.float64) for name in ("m", "k", "n", "count", "repeat")),
        *((name, np.float64) for name in ("moves_a", "moves_b", "moves_c")),
    ]
)


@dataclass(frozen=True)
class Pass:
    """One forward pass at each of several points, as one flat table of GEMMs."""

    point: NDArray[np.intp]
    """The point that each row belongs to."""
    rows: dict[str, NDArray[Any]]
    tokens: Floats
    """By point: the tokens that pass through the layers."""
    state_bytes: Floats
    """By point: the recurrent state that is read and written back."""

    def of_part(self, name: str) -> NDArray[np.bool_]:
        return np.asarray(self.rows["part"] == GEMM_PARTS.index(name))

    def by_part(self, row_ns: Floats) -> dict[str, Floats]:
        """Sums over each point's rows and their repeats. Any leading axes are kept."""
        starts = np.searchsorted(self.point, np.arange(len(self.tokens)))
        total_ns = row_ns * self.rows["repeat"]
        return {p: np.add.reduceat(total_ns * self.of_part(p), starts, axis=-1) for p in GEMM_PARTS}


@dataclass(frozen=True)
class Load:
    """A model and its users. The three counts are flat arrays of one length."""

    model: Model
    weights: str
    kv: str
    users: Floats
    prompt_tokens: Floats
    output_tokens: Floats
    fit: Coefficients = FITTED

    @cached_property
    def weight_bytes(self) -> float:
        rows = _rows(self.model, self.weights, self.kv, "decode", 1)
        held = rows[rows["part"] != GEMM_PARTS.index(ATTENTION)]
        experts = self.model.experts.count if self.model.experts else 0
        copies = np.where(held["part"] == GEMM_PARTS.index(EXPERTS), experts, held["count"])
        return float(held["k"] * held["n"] * copies * held["repeat"] @ WIDTHS[held["type_b"]])

    @cached_property
    def kv_bytes(self) -> Floats:
        """Of one user at the end of a request."""
        lengths, which = np.unique(self.prompt_tokens + self.output_tokens, return_inverse=True)
        elements = np.array([self.model.kv_elements(1, int(n)) for n in lengths], dtype=float)
        return np.asarray(elements[which] * BYTES[self.kv])

    @cached_property
    def decode(self) -> Pass:
        """One token for every user, whose context is at its mean."""
        context = self.prompt_tokens + np.ceil(self.output_tokens / 2)
        return self._pass("decode", context, self.users, self.users)

    @cached_property
    def prefill(self) -> Pass:
        """One prompt alone, at each distinct length."""
        lengths = np.unique(self.prompt_tokens)
        return self._pass("prefill", lengths, np.ones_like(lengths), lengths)

    def with_prefills(
        self, decode: dict[str, Floats], prefill: dict[str, Floats]
    ) -> tuple[dict[str, Floats], Floats]:
        """The terms of the time per token, and the time to the first token.

        While a user gets a whole output, each of the others starts one new request.
        """
        _, which = np.unique(self.prompt_tokens, return_inverse=True)
        ttft_ns = np.asarray(sum(prefill.values()))[..., which]
        each_token = self.fit.prefill_share * (self.users - 1) / self.output_tokens
        return decode | {"prefills": each_token * ttft_ns}, ttft_ns

    def notes(self) -> Iterator[str]:
        model = self.model
        yield from model.remarks(self.weights)
        if model.experts and self.weights in _FOUR_BIT_EXPERTS:
            yield f"Only the routed experts are {self.weights}, as in such checkpoints"
        if np.any(self.prompt_tokens + self.output_tokens > (model.max_positions or np.inf)):
            yield f"A request is longer than the model's {model.max_positions:,} positions"

    def only(self, points: slice) -> "Load":
        counts = ("users", "prompt_tokens", "output_tokens")
        return replace(self, **{name: getattr(self, name)[points] for name in counts})

    def _pass(self, phase: str, length: Floats, sequences: Floats, tokens: Floats) -> Pass:
        lengths, which = np.unique(length, return_inverse=True)
        bills = [_rows(self.model, self.weights, self.kv, phase, int(n)) for n in lengths]
        sizes = np.array([len(bill) for bill in bills])
        point = np.repeat(np.arange(len(length)), sizes[which])
        shift = np.cumsum(sizes)[which] - np.cumsum(sizes[which])
        table = np.concatenate(bills)[np.arange(len(point)) + shift[point]]
        rows = {name: table[name] for name in _ROW.names or ()}
        step = Pass(point, rows, tokens, 2 * sequences * self.model.state_bytes())

        # Sequences share the weights, but each has a cache of its own.
        rows["m"] *= np.where(step.of_part(ATTENTION), 1, sequences[point])
        rows["count"] *= np.where(step.of_part(ATTENTION), sequences[point], 1)
        if experts := self.model.experts:
            routed = step.of_part(EXPERTS)
            reached = experts_reached(experts.count, experts.per_token, tokens, self.fit)
            rows["count"][routed] = reached[point[routed]]
            rows["m"][routed] = (tokens * experts.per_token / reached)[point[routed]]
        return step


def checked_load(
    source: Any, weights: str, kv: str, concurrency: object, prompt: object, output: object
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
    types = option("weights", weights, WEIGHT_TYPES), option("kv", kv, TYPES)
    return Load(model, *types, users, prompts, outputs), shape


def experts_reached(count: int, per_token: int, tokens: Floats, fit: Coefficients) -> Floats:
    """The expected number. Some are more popular than others, so it is less than by even chance."""
    chance, shape = per_token / count, fit.expert_evenness
    return count * (1 - (1 - chance) * (1 + (tokens - 1) * chance / shape) ** -shape)


@lru_cache(maxsize=64)
def blocks(model: Model) -> int:
    """Each has a norm and ends in an all-reduce. Most layers have two: attention, then an MLP."""
    return sum(g.repeat for g in model.gemms("decode") if g.name in _LAST_OF_A_BLOCK)


@lru_cache(maxsize=512)
def _rows(model: Model, weights: str, kv: str, phase: str, tokens: int) -> NDArray[Any]:
    """One sequence's GEMMs. The experts' are those of a single token, for `_pass` to scale."""
    dense = "BF16" if model.experts and weights in _FOUR_BIT_EXPERTS else weights
    gemms = [g for g in model.gemms(phase, 1, tokens, weights=dense, kv=kv) if not _is_routed(g)]
    if model.experts:
        gemms += filter(_is_routed, model.gemms("decode", weights=weights))
    seen = _causal_share(model, tokens) if phase == "prefill" else 1.0
    rows = []
    for g in gemms:
        part, repeat, moves = EXPERTS if _is_routed(g) else WEIGHTS, float(g.repeat), (1, 1, 1)
        if g.b_holds != "weights":
            part = ATTENTION
            if phase == "prefill":
                repeat *= seen if g.name.startswith("attention") else 0.5
            # Scores stay where they are made, and a latent cache is read once for both GEMMs.
            reads = g.b_holds == "kv" and not (model.latent and phase == "decode")
            moves = (1, 1, 0) if "scores" in g.name else (0, reads, 1)
        kinds = GEMM_PARTS.index(part), TYPES.index(g.type_b or dense)
        rows.append((*kinds, g.m, g.k, g.n, g.count, repeat, *moves))
    return np.array(rows, dtype=_ROW)


def _is_routed(gemm: Gemm) -> bool:
    return gemm.name.startswith("expert ")


def _causal_share(model: Model, tokens: int) -> float:
    """Of a prompt's full score matrix, what its mask and any window leave to be computed."""
    last = [g for g in model.gemms("decode", 1, tokens) if g.name.startswith("attention scores")]
    seen = math.fsum(g.repeat * (g.n - g.n**2 / (2 * tokens)) for g in last)
    return seen / (tokens * sum(g.repeat for g in last) or 1)
