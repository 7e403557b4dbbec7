"""`capacity`: how many conversations, each with pauses, make the most tokens on a machine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import InputError, Values, common_shape
from majestic.serving._conversations import Conversations
from majestic.serving._estimate import Result, checked_types, shaped
from majestic.serving.load import PAUSE_S, TPOT_TARGET_MS, checked_load
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.workload.operations import CHECKPOINT
from majestic.workload.timing import Workload

MAX_POINTS, MAX_LENGTHS = 10**4, 500


@dataclass(frozen=True, repr=False)
class Capacity(Result):
    """Where not even one conversation can be served, the counts are 0 and the times NaN."""

    prompt_tokens: Values
    cached_tokens: Values
    output_tokens: Values
    pause_s: Values
    conversations: Values
    decoding: Values
    """Those of them that are in a turn, on average. The others pause."""
    tpot_ns: Values
    tokens_per_s: Values
    hit_share: Values
    """The share of turns that find their cache, in the machine's or its host's memory."""
    host_share: Values
    """The share of turns that fetch it from the host's memory."""
    tokens_per_s_per_kw: Values
    limit: Values
    """Why more conversations will not do: "latency", "memory" or "time"."""
    data_parallel: Values
    terms: Mapping[str, Values]
    """The parts of `tpot_ns`, in nanoseconds by name."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Capacity conversations={self.conversations}, tokens_per_s={self.tokens_per_s}>"


def capacity(
    model: Workload,
    machine: Node | Server,
    *,
    prompt_tokens: ArrayLike = 1024,
    cached_tokens: ArrayLike = 0,
    output_tokens: ArrayLike = 1024,
    pause_s: ArrayLike = 0,
    tpot_target_ms: ArrayLike = 50,
    weights: str = CHECKPOINT,
    kv: str = CHECKPOINT,
) -> Capacity:
    """Conversations take turns of a prefill, a decode and a pause. All five numbers broadcast.

    Args:
        cached_tokens: The part of a prompt that needs no prefill if the cache outlived the pause.
        model, weights, kv: As for `estimate`.

    Raises:
        InputError: naming the field and the value that cannot be used.
    """
    types = checked_types(machine, weights, kv)
    load, lengths = checked_load(model, types, 1, prompt_tokens, output_tokens, cached_tokens)
    by_point = {
        "lengths": np.arange(len(load.users)).reshape(lengths),
        "pause_s": PAUSE_S.to_array("pause_s", pause_s),
        "tpot_target_ms": TPOT_TARGET_MS.to_array("tpot_target_ms", tpot_target_ms),
    }
    shape = common_shape(**by_point)
    which, pauses_s, targets_ms = (np.broadcast_to(x, shape).ravel() for x in by_point.values())
    every = np.column_stack(list(load.lengths.values()))
    _, first, distinct = np.unique(every, axis=0, return_index=True, return_inverse=True)
    if not 0 < math.prod(shape) <= MAX_POINTS or len(first) > MAX_LENGTHS:
        raise InputError(
            f"A capacity takes 1 to {MAX_POINTS:,} points, of at most {MAX_LENGTHS:,} sets of "
            f"lengths; got {math.prod(shape):,}, of {len(first):,}"
        )
    load, which = load.only(first), distinct.ravel()[which]

    states = [
        Conversations.of(load, machine, layout, which, pauses_s * 1e9, targets_ms * 1e6)
        for layout in machine.layouts(load.model)
    ]
    best = np.argmax([each.score() for each in states], axis=0)
    found = [states[at].refined(np.flatnonzero(best == at)).best() for at in np.unique(best)]
    order = np.argsort(np.argsort(best, kind="stable"))
    figures = {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}
    figures |= load.only(which).lengths | {"pause_s": pauses_s}
    figures["tokens_per_s_per_kw"] = figures["tokens_per_s"] / machine.power_kw
    notes = [*load.notes(), *machine.notes(load)]
    if isinstance(machine, Node):
        notes += machine.stand_ins("power_kw")
        if np.any(figures["host_share"] > 0):
            notes += machine.stand_ins("host_gbps")
    return Capacity(**shaped(figures, shape), notes=tuple(notes))
