"""`capacity`: how many conversations, each with pauses, make the most tokens on a machine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats, InputError, Values, common_shape, refusal, whole
from majestic.core.messages import Message, Name
from majestic.server.inputs import MEMORY_GIB
from majestic.serving._distinct import distinct
from majestic.serving._plans import LoadTimes
from majestic.serving._result import ServingResult, flattened, shaped, whole_lengths
from majestic.serving._roles import Roles, resized
from majestic.serving._search import BestPlans, Search
from majestic.serving._steady import Fleet
from majestic.serving.load import (
    MAX_USERS,
    MEAN_PAUSE_S,
    PAUSE_S,
    TPOT_TARGET_MS,
    TTFT_TARGET_S,
    Load,
    Speculation,
    checked_lengths,
    require_at_most,
    servable,
)
from majestic.serving.lru import Reuse
from majestic.serving.node import Node
from majestic.serving.server import Server
from majestic.serving.token_time import PARTS
from majestic.workload.operations import CHECKPOINT, Types
from majestic.workload.timing import Workload

MAX_POINTS = 10**4
MAX_LENGTHS = 500
DRAFTS_TRIED = (0, 1, 2, 3)

_BLOCK_TARGETS = 64
_OF_STEPS = ("prompt_tokens", "output_tokens", "cached_tokens", "draft_tokens", "accepted_tokens")
"""Points that agree in these share their timed steps."""
_OF_STATE = ("pause_s", "mean_pause_s", "ttft_target_s", "conversations", "memory_gib")
"""Points that also agree in these differ in `tpot_target_ms` alone, and are searched together."""


@dataclass(frozen=True, repr=False)
class Capacity(ServingResult):
    """Where not even one conversation can be served, the counts are 0 and the times NaN."""

    prompt_tokens: Values
    cached_tokens: Values
    output_tokens: Values
    pause_s: Values
    mean_pause_s: Values
    tpot_target_ms: Values

    conversations: Values
    decoding: Values
    """Those of them that are in a turn on a worker that decodes, on average."""
    tpot_ns: Values
    ttft_ns: Values
    """The mean time to the first token, with any wait for room."""
    tokens_per_s: Values
    tokens_per_s_per_kw: Values
    power_kw: Values
    usd_per_hour: Values
    """With the devices of another machine that prefill for this one. NaN where it is not known."""
    hit_share: Values
    """The share of turns that find their cache, in any tier."""
    host_share: Values
    storage_share: Values
    """The shares of turns that fetch it from the host's memory, and from the drives."""
    resident_bytes: Values
    """The weights, and the conversations' caches as far as the devices' own memory has room."""
    limit: Values
    """Why more conversations will not do: "latency", "first token", "memory" or "time"."""

    pools: Values
    draft_tokens: Values
    accepted_tokens: Values
    worker_size: Values
    data_parallel: Values
    expert_parallel: Values
    """The devices of a worker that decodes, its groups, and those that its experts are dealt to."""
    workers: Values
    """The machine's share of a fleet's workers, so it need not be whole."""
    prefill_worker_size: Values
    prefill_data_parallel: Values
    prefill_devices: Values
    """The workers that only prefill, and their devices in all. 0 where pools are shared."""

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
    mean_pause_s: ArrayLike | None = None,
    tpot_target_ms: ArrayLike = 50,
    ttft_target_s: ArrayLike | None = None,
    conversations: ArrayLike | None = None,
    draft_tokens: ArrayLike | None = None,
    accepted_tokens: ArrayLike | None = None,
    memory_gib: ArrayLike | None = None,
    pools: str | None = None,
    worker_size: int | None = None,
    prefill_machine: Node | Server | None = None,
    weights: str = CHECKPOINT,
    kv: str = CHECKPOINT,
) -> Capacity:
    """Conversations take turns of a prefill, a decode and a pause. What is None is at its best.

    All the numbers but `worker_size` broadcast.

    Args:
        cached_tokens: The part of a prompt that needs no prefill if the cache outlived the pause.
        pause_s, mean_pause_s: The median and the mean. Without a mean, all pauses are equal.
        conversations: Time so many, even if they miss a target, instead of finding the most.
        memory_gib: For a Server, sizes of its memory to try in place of its own.
        pools: "shared" if each worker both prefills and decodes, or "separate".
        worker_size: The GPUs or AIUs of each of the machine's workers.
        prefill_machine: Machines of this kind do the prefills, with as many devices as it takes.
        model, draft_tokens, accepted_tokens, weights, kv: As for `estimate`.

    Raises:
        InputError: naming the field and the value that cannot be used.
    """
    roles = Roles.checked(machine, prefill_machine, pools, worker_size)
    types = Types.checked(weights, machine.activations, kv)
    model = servable(model)
    inputs = checked_lengths(prompt_tokens, output_tokens, cached_tokens)
    inputs["pause_s"] = inputs["mean_pause_s"] = PAUSE_S.to_array("pause_s", pause_s)
    if mean_pause_s is not None:
        limits = replace(MEAN_PAUSE_S, none="")
        inputs["mean_pause_s"] = limits.to_array("mean_pause_s", mean_pause_s)
    inputs["tpot_target_ms"] = TPOT_TARGET_MS.to_array("tpot_target_ms", tpot_target_ms)
    inputs["ttft_target_s"] = TTFT_TARGET_S.to_array("ttft_target_s", ttft_target_s)
    if conversations is not None:
        inputs["conversations"] = whole("conversations", conversations, high=MAX_USERS)
    if draft_tokens is not None:
        inputs |= Speculation.checked(draft_tokens, accepted_tokens)._asdict()
    elif accepted_tokens is not None:
        why = ": it is what a step of so many yields"
        raise InputError(Message(Name("accepted_tokens"), " needs ", Name("draft_tokens"), why))
    if memory_gib is not None:
        if not isinstance(machine, Server):
            raise refusal("memory_gib", "None for a Node, whose chip gives its memory", memory_gib)
        inputs["memory_gib"] = MEMORY_GIB.to_array("memory_gib", memory_gib)

    shape = common_shape(**inputs)
    if not 0 < math.prod(shape) <= MAX_POINTS:
        raise InputError(f"A capacity takes 1 to {MAX_POINTS:,} points; got {math.prod(shape):,}")
    flat = flattened(inputs, shape)
    require_at_most("pause_s", flat["pause_s"], flat["mean_pause_s"], "mean_pause_s")
    load = Load(model, types, flat["prompt_tokens"], flat["output_tokens"], flat["cached_tokens"])

    figures = _at_every_point(roles, load, flat)
    figures |= whole_lengths(flat)
    figures |= {name: flat[name] for name in ("pause_s", "mean_pause_s", "tpot_target_ms")}
    notes = dict.fromkeys([*load.notes(), *roles.notes(load, figures)])
    return Capacity(**shaped(figures, shape), notes=tuple(notes))


def _alike(
    flat: Mapping[str, Floats], names: tuple[str, ...], points: NDArray[np.intp]
) -> list[NDArray[np.intp]]:
    """The points, in sets that agree in these inputs."""
    positions, which = distinct(*(flat[name][points] for name in names if name in flat))
    return [points[which == each] for each in range(len(positions))]


def _at_every_point(roles: Roles, load: Load, flat: Mapping[str, Floats]) -> dict[str, Any]:
    by_steps = _alike(flat, _OF_STEPS, np.arange(len(load.prompt_tokens)))
    if len(by_steps) > MAX_LENGTHS:
        raise InputError(
            f"A capacity takes at most {MAX_LENGTHS:,} sets of lengths; got {len(by_steps):,}"
        )
    done, found = [], []
    for same_steps in by_steps:
        first = same_steps[:1]
        speculation = Speculation.checked(DRAFTS_TRIED)
        if "draft_tokens" in flat:
            speculation = Speculation(flat["draft_tokens"][first], flat["accepted_tokens"][first])
        most_gib = flat["memory_gib"][same_steps].max() if "memory_gib" in flat else None
        timings = roles.timings(load.only(first.item()), speculation, most_gib)
        for same_state in _alike(flat, _OF_STATE, same_steps):
            given = {name: float(flat[name][same_state[0]]) for name in _OF_STATE if name in flat}
            search = _search_of(roles, timings, given)
            for start in range(0, len(same_state), _BLOCK_TARGETS):
                points = same_state[start : start + _BLOCK_TARGETS]
                targets_ns = flat["tpot_target_ms"][points] * 1e6
                if "conversations" in given:
                    choice = search.given(given["conversations"], targets_ns)
                else:
                    choice = search.most(targets_ns)
                done.append(points)
                found.append(_figures(roles, timings, choice))
    order = np.argsort(np.concatenate(done))
    return {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}


def _search_of(roles: Roles, timings: LoadTimes, given: Mapping[str, float]) -> Search:
    load, machine = timings.load, roles.machine
    ttft_target_ns = given["ttft_target_s"] * 1e9
    timings = replace(timings, layouts=resized(timings.layouts, given.get("memory_gib")))
    fleet = Fleet(
        devices=machine.devices,
        prefills_elsewhere=roles.prefill_machine is not None,
        output_tokens=load.output_tokens,
        reuse=Reuse(
            given["pause_s"], given["mean_pause_s"], load.cached_tokens / load.final_tokens
        ),
    )
    weight = np.nan_to_num(roles.prefill_share_of("power_kw") / machine.power_kw)
    return Search(fleet, timings.plans(ttft_target_ns), ttft_target_ns, weight)


def _figures(roles: Roles, timings: LoadTimes, choice: BestPlans) -> dict[str, Any]:
    """The fields of a `Capacity`, flat."""
    plans, state, machine = choice.plans, choice.state, roles.machine
    is_served = choice.conversations > 0
    _, host_share, storage_share, missed_share = state.shares
    power_kw = machine.power_kw + state.prefill_devices * roles.prefill_share_of("power_kw")
    prefill_usd = state.prefill_devices * roles.prefill_share_of("usd_per_hour")
    room_caches = plans.caches[:, :1] * machine.devices / plans.group_devices
    cache_bytes = np.minimum(choice.conversations, room_caches) * plans.user_bytes
    # Hits and misses may go to workers of different layouts. That which has more work is given.
    busiest_source = (state.shares[..., 0].T * plans.prefills.device_ns).argmax(axis=1)[:, None]

    def of_prefill_worker(by_source: Floats) -> Floats:
        return np.where(plans.is_separate, np.take_along_axis(by_source, busiest_source, 1), 0)

    counts = {
        "conversations": choice.conversations,
        "draft_tokens": plans.draft_tokens,
        "worker_size": plans.worker_size,
        "data_parallel": plans.data_parallel,
        "expert_parallel": plans.expert_parallel,
        "prefill_worker_size": of_prefill_worker(plans.prefills.worker_size),
        "prefill_data_parallel": of_prefill_worker(plans.prefills.data_parallel),
    }
    amounts = {
        "decoding": state.decoding,
        "tokens_per_s": state.tokens_per_s,
        "workers": state.decode_devices / plans.worker_size,
        "prefill_devices": state.prefill_devices,
    }
    batch = np.clip(state.users, 1, np.maximum(plans.most_users, 1))
    measures = {name: np.zeros_like(batch) for name in PARTS}
    for name, table in timings.steps.terms.items():
        measures[name] = plans.at_users(table[plans.step_row], batch)
    measures |= {
        "prefills": state.prefills_ns,
        "tpot_ns": state.tpot_ns,
        "ttft_ns": state.ttft_ns,
        "accepted_tokens": plans.accepted_tokens,
        "hit_share": 1 - missed_share,
        "host_share": host_share,
        "storage_share": storage_share,
        "resident_bytes": plans.weight_bytes + cache_bytes,
    }

    figures: dict[str, Any] = {}
    figures |= {name: np.where(is_served, n, 0).astype(np.int64) for name, n in counts.items()}
    figures |= {name: np.where(is_served, values, 0.0) for name, values in amounts.items()}
    figures |= {name: np.where(is_served, values, np.nan) for name, values in measures.items()}
    figures["power_kw"] = np.where(is_served, power_kw, machine.power_kw)
    figures["usd_per_hour"] = machine.usd_per_hour + np.where(is_served, prefill_usd, 0)
    figures["tokens_per_s_per_kw"] = figures["tokens_per_s"] / figures["power_kw"]
    figures["pools"] = np.where(is_served, np.where(plans.is_separate, "separate", "shared"), "")
    figures["limit"] = choice.limit
    return {name: values[:, 0] for name, values in figures.items()}
