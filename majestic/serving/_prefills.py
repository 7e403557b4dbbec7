"""What a turn's prefill costs, by where its cache is found and by who runs it.

A cache has four sources: the devices' own memory, the host's, the drives, and computing it again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from majestic.core.checks import Floats
from majestic.serving.load import Load
from majestic.serving.machine import Layouts, ServingMachine

_BATCH_TOKENS = np.array([1, 2048, 8192, 32_768])
"""A group of a prefill worker takes as many prompts as make so many new tokens, or else one."""
_MOST_PROMPTS = 128


class PrefillTimes(NamedTuple):
    """Each array has a row for each layout, and a column for each size of batch, from one up."""

    machine: ServingMachine
    layouts: Layouts
    hit_prompts: Floats
    hit_ns: Floats
    miss_prompts: Floats
    miss_ns: Floats
    """A group's prompts and their time, with their caches at hand and without."""
    runs: NDArray[np.bool_]


class Prefills(NamedTuple):
    """Each array has a row for each plan. The times have a column for each source."""

    stall_ns: Floats
    """How long the prefill holds up the group that decodes."""
    away_ns: Floats
    """How long the request spends with a prefill worker, the handover included."""
    device_ns: Floats
    """The request's share of that worker: devices × time."""
    worker_size: Floats
    data_parallel: Floats
    """That worker's layout, for each source."""
    is_worth_keeping: NDArray[np.bool_]
    """For each tier. An engine computes a cache again where that is quicker than fetching it."""
    runs: NDArray[np.bool_]

    def take(self, rows: NDArray[np.intp]) -> "Prefills":
        return Prefills._make(values[rows] for values in self)


def time_prefills(machine: ServingMachine, layouts: Layouts, load: Load) -> PrefillTimes:
    reused_tokens = np.repeat([load.reused_tokens, 0], len(_BATCH_TOKENS))
    prompts = np.tile(_BATCH_TOKENS, 2) // (load.prompt_tokens - reused_tokens)
    most_prompts = layouts.memory(load).group_users
    prompts = np.clip(np.minimum(prompts, most_prompts), 1, _MOST_PROMPTS)
    step = layouts.times(load.prefill(prompts * layouts.data_parallel, reused_tokens), quick=True)
    hit_prompts, miss_prompts = np.hsplit(prompts, 2)
    hit_ns, miss_ns = np.hsplit(np.asarray(sum(step.terms.values())), 2)
    runs = (most_prompts >= 1) & step.runs
    return PrefillTimes(machine, layouts, hit_prompts, hit_ns, miss_prompts, miss_ns, runs)


def in_shared_pool(times: PrefillTimes, load: Load, machine: ServingMachine) -> Prefills:
    """A row for each layout. Its groups prefill one prompt each, and decoding waits."""
    layouts = times.layouts
    tier_gbps = np.array([np.inf, *(tier.gbps for tier in machine.tiers)])
    fetch_ns = _device_bytes(layouts, load, load.cached_tokens) / tier_gbps
    found_ns, miss_ns = times.hit_ns[:, :1] + fetch_ns, times.miss_ns[:, :1]
    stall_ns = np.hstack([np.minimum(found_ns, miss_ns), miss_ns])
    none = np.zeros_like(stall_ns)
    return Prefills(
        stall_ns=stall_ns,
        away_ns=none,
        device_ns=none,
        worker_size=none + layouts.devices,
        data_parallel=none + layouts.data_parallel,
        is_worth_keeping=_is_worth_keeping(stall_ns),
        runs=times.runs,
    )


def in_own_pool(
    times: PrefillTimes, load: Load, decoder: ServingMachine, ttft_target_ns: float
) -> Prefills:
    """One row. Idle caches stay with the machine that decodes.

    A prefill worker fetches the cached part from there, and hands back what it adds.
    """
    link_gbps = decoder.handover_gbps
    if times.machine is not decoder:
        link_gbps = min(times.machine.network_gbps, decoder.network_gbps)
    whole_bytes = _device_bytes(times.layouts, load, load.prompt_tokens)
    cached_bytes = _device_bytes(times.layouts, load, load.cached_tokens) * (load.cached_tokens > 0)

    missed = _best_batch(
        times, times.miss_prompts, times.miss_ns, whole_bytes / link_gbps, ttft_target_ns
    )
    batches = []
    for tier_gbps in (np.inf, *(tier.gbps for tier in decoder.tiers)):
        fetch_ns = times.hit_prompts * cached_bytes / min(tier_gbps, link_gbps)
        handover_ns = (whole_bytes - cached_bytes) / link_gbps
        found = _best_batch(
            times, times.hit_prompts, times.hit_ns + fetch_ns, handover_ns, ttft_target_ns
        )
        batches.append(found if found.device_ns < missed.device_ns else missed)
    by_source = _Batch._make(np.array([values]) for values in zip(*batches, missed, strict=True))
    return Prefills(
        stall_ns=np.zeros_like(by_source.away_ns),
        away_ns=by_source.away_ns,
        device_ns=by_source.device_ns,
        worker_size=by_source.worker_size,
        data_parallel=by_source.data_parallel,
        is_worth_keeping=_is_worth_keeping(by_source.device_ns),
        runs=np.array([[times.runs.any()]]),
    )


class _Batch(NamedTuple):
    away_ns: Floats
    device_ns: Floats
    worker_size: Floats
    data_parallel: Floats


def _best_batch(
    times: PrefillTimes, prompts: Floats, batch_ns: Floats, handover_ns: Floats, target_ns: float
) -> _Batch:
    """The layout and batch that cost least within the target; or the quickest, if none meets it."""
    layouts = times.layouts
    away_ns = batch_ns + handover_ns
    device_ns = layouts.devices / layouts.data_parallel * batch_ns / prompts
    is_in_time = times.runs & (away_ns <= target_ns)
    if is_in_time.any():
        best = np.where(is_in_time, device_ns, np.inf).argmin()
    else:
        best = np.where(times.runs, away_ns, np.inf).argmin()
    layout, batch = np.unravel_index(best, away_ns.shape)
    return _Batch(
        away_ns=away_ns[layout, batch],
        device_ns=device_ns[layout, batch],
        worker_size=layouts.devices[layout, 0],
        data_parallel=layouts.data_parallel[layout, 0],
    )


def _device_bytes(layouts: Layouts, load: Load, tokens: Floats) -> Floats:
    """One device's part of a sequence's cache."""
    return layouts.cache_bytes(load, tokens) * layouts.data_parallel / layouts.devices


def _is_worth_keeping(cost_ns: Floats) -> NDArray[np.bool_]:
    is_worth = cost_ns[:, :-1] < cost_ns[:, -1:]
    is_worth[:, 0] = True
    return is_worth
