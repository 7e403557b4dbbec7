"""Conversations on one machine, step by step: slow and obvious, to check `capacity` against.

It takes the times of a step and of a prefill from `estimate`, and nothing from `capacity`.
"""

import heapq
import random
from collections import deque

import numpy as np

from majestic import serving


def simulate(model, machine, conversations, prompt, cached, output, pause_s, cycle_s, turns=6):
    """Tokens/s and the mean time per token, after each conversation has had two turns.

    Their first requests are spread over `cycle_s`.
    """
    lengths = {"prompt_tokens": prompt, "output_tokens": output}
    two = serving.estimate(model, machine, concurrency=[1, 2], cached_tokens=[0, cached], **lengths)
    room, (miss_s, hit_s) = int(min(two.max_concurrency[0], conversations)), two.ttft_ns / 1e9
    steps = serving.estimate(model, machine, concurrency=np.arange(1, room + 1), **lengths)
    step_s = (steps.tpot_ns - steps.terms["prefills"]) / 1e9
    host_room, host_s = 0, miss_s
    if isinstance(machine, serving.Node):
        cache_bytes = np.diff(two.resident_bytes)[0]
        host_room, gbps = machine.host_bytes // cache_bytes, machine.gpus * machine.spec.host_gbps
        host_s = min(miss_s, hit_s + cache_bytes * cached / (prompt + output) / gbps / 1e9)

    rng = random.Random(0)
    paused = sorted((rng.uniform(0, cycle_s), i) for i in range(conversations))
    # It starts warm: those that ask soonest have their caches.
    waiting, decoding, order = deque(), deque(), [who for _, who in paused]
    near, host = order[:room], order[room:][: int(host_room)]
    now, step, done, counted_from, token_times = 0.0, 0, 0, None, []
    while done < max(turns * conversations, 200):
        if not (decoding or waiting):
            now = max(now, paused[0][0])
        while paused and paused[0][0] <= now:
            waiting.append(heapq.heappop(paused)[1])
        while waiting and len(decoding) < room:
            who = waiting.popleft()
            now += hit_s if who in near else host_s if who in host else miss_s
            for kept in (near, host):
                if who in kept:
                    kept.remove(who)
            decoding.append((step + output, who, now))
            # The cache that will be needed last makes way: to the host, or nowhere.
            if len(near) + len(decoding) > room:
                host += [near.pop()][: int(host_room - len(host))]
        now += step_s[len(decoding) - 1]
        step += 1
        while decoding and decoding[0][0] <= step:
            _, who, began = decoding.popleft()
            near.append(who)
            # Pauses of exactly one length would lock the conversations into convoys.
            heapq.heappush(paused, (now + pause_s * rng.uniform(0.5, 1.5), who))
            done += 1
            if done > 2 * conversations:
                token_times.append((now - began) / output)
            elif done == 2 * conversations:
                counted_from = now
    return len(token_times) * output / (now - counted_from), 1e9 * np.mean(token_times)
