"""Conversations on one group, step by step: slow and obvious, to check `capacity` against.

It takes the times of a step and of a prefill from `estimate`, and nothing from `capacity`.
"""

import heapq
import math
import random
from collections import deque
from typing import NamedTuple

import numpy as np

from majestic import serving

HOST_GIB, DRIVE_BYTES, DRIVE_GBPS = 256, 3.84e12, 7


class Simulated(NamedTuple):
    tokens_per_s: float
    tpot_ns: float
    hit_share: float


def sources(model, machine, prompt_tokens, cached_tokens, output_tokens):
    """For each place that a cache can come from: how many it holds, and a prefill's seconds."""
    lengths = {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
    two = serving.estimate(
        model, machine, concurrency=[1, 2], cached_tokens=[0, cached_tokens], **lengths
    )
    miss_s, hit_s = two.ttft_ns / 1e9
    found = [(two.max_concurrency[0], hit_s)]
    if isinstance(machine, serving.Node) and machine.host_gib != 0:
        cache_bytes = np.diff(two.resident_bytes)[0] / machine.gpus
        fetched_gb = cache_bytes * cached_tokens / (prompt_tokens + output_tokens) / 1e9
        found.append((HOST_GIB * 2**30 / cache_bytes, hit_s + fetched_gb / machine.spec.host_gbps))
        if machine.storage_gib != 0:
            found.append((DRIVE_BYTES / cache_bytes, hit_s + fetched_gb / DRIVE_GBPS))
    return [each for each in found if each[1] < miss_s], miss_s


def simulate(model, machine, conversations, *, pause_s, mean_pause_s, turns=3000, **lengths):
    """The first third of the turns are not counted."""
    output = lengths["output_tokens"]
    seen = lengths["cached_tokens"] / (lengths["prompt_tokens"] + output)
    tiers, miss_s = sources(model, machine, **lengths)
    room = int(min(tiers[0][0], conversations))
    steps = serving.estimate(model, machine, concurrency=np.arange(1, room + 1), **lengths)
    step_s = (steps.tpot_ns - steps.terms["prefills"]) / 1e9

    rng = random.Random(0)
    sigma = math.sqrt(2 * math.log(mean_pause_s / pause_s)) if pause_s else 0
    # Each starts within a pause. A long pause is likelier to be the one in progress.
    under_way_s = [pause_s * rng.lognormvariate(sigma**2, sigma) for _ in range(conversations)]
    paused = sorted((rng.random() * each_s, who) for who, each_s in enumerate(under_way_s))
    waiting, decoding = deque(), deque()
    # The number of the turn with which each cache was last used; -1 while it is in use.
    last_used = np.zeros(conversations)
    now, step, done, start_s, token_times, hits = 0.0, 0, 0, 0.0, [], []
    turns = max(turns, 30 * conversations)
    while done < turns:
        if not (decoding or waiting):
            now = max(now, paused[0][0])
        while paused and paused[0][0] <= now:
            waiting.append(heapq.heappop(paused)[1])
        while waiting and len(decoding) < room:
            who = waiting.popleft()
            # An LRU keeps a cache if it fits beside all that has been used since.
            newer = seen * (last_used > last_used[who]).sum() + (1 - seen) * (done - last_used[who])
            kept_s = [s for caches, s in tiers if newer + len(decoding) + 1 <= caches]
            now += kept_s[0] if kept_s else miss_s
            last_used[who] = -1
            decoding.append((step + output, who, now, bool(kept_s)))
        # Nothing changes until an answer ends, or a pause does.
        each_s, count = step_s[len(decoding) - 1], decoding[0][0] - step
        if paused:
            count = max(1, min(count, math.ceil((paused[0][0] - now) / each_s)))
        now, step = now + count * each_s, step + count
        while decoding and decoding[0][0] <= step:
            _, who, began, was_kept = decoding.popleft()
            done += 1
            last_used[who] = done
            heapq.heappush(paused, (now + pause_s * rng.lognormvariate(0, sigma), who))
            if done > turns // 3:
                token_times.append((now - began) / output)
                hits.append(was_kept)
            else:
                start_s = now
    tokens_per_s = len(token_times) * output / (now - start_s)
    return Simulated(tokens_per_s, 1e9 * np.mean(token_times), np.mean(hits))
