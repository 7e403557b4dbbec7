"""Twenty users on loopback, each moving a slider every second or two, and with work ahead."""

import asyncio
import random
import subprocess
import time

import numpy as np

from benchmarks._client import LAYER, SLIDERS, user
from benchmarks._timing import report, stolen_s
from tests.browser.harness import serving

USERS, SECONDS = 20, 45
BATCH_S = 0.5


def resident_mb(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1000


async def hover(someone, slider, until):
    """The worst case: before each move, every stop is wanted anew."""
    frames = 0
    while time.perf_counter() < until - BATCH_S and frames < len(stops := someone.stops(slider)):
        frames += len(await someone.ahead(slider, stops[frames:]))
    return frames


async def one_user(url, number, moves, ahead=False, period_s=1):
    """Each has a clock and values of their own, so that any leak between users shows."""
    route, slider = list(SLIDERS.items())[number % len(SLIDERS)]
    rng, clock = random.Random(number), f"clock_ghz={1 + (number + 1) / 128}"
    seconds, faults, frames = [], 0, 0
    async with user(url, route, f"{LAYER}&{clock}") as someone:
        start = time.perf_counter() + period_s * rng.random()
        for tick in range(0, moves * period_s, period_s):
            frames += await hover(someone, slider, start + tick) if ahead else 0
            await asyncio.sleep(max(0, start + tick - time.perf_counter()))
            value = rng.randrange(1, 200) * USERS + number
            seconds.append(await someone.move(slider, value))
            faults += someone.shown(slider) != value or clock not in someone.query.split("&")
        return seconds, faults, len(someone.errors), frames


def percentiles(seconds):
    p50, p95 = 1e3 * np.percentile(seconds, [50, 95])
    return f"median {p50:.0f} ms, p95 {p95:.0f} ms"


async def run(server):
    alone = [(await one_user(server.url, number, 3))[0][1:] for number in range(len(SLIDERS))]
    report("baseline: one user at a time", percentiles(alone))
    for period_s, ahead in ((1, False), (2, False), (2, True)):
        moves, stolen = SECONDS // period_s, stolen_s()
        team = asyncio.gather(
            *(one_user(server.url, n, moves, ahead, period_s) for n in range(USERS))
        )
        memory = []
        for _ in range(3):
            await asyncio.sleep(SECONDS / 3 - 1)
            memory.append(f"{resident_mb(server.pid):.0f}")
        seconds, faults, errors, frames = zip(*await team, strict=True)
        who = f"{USERS} users, a move every {period_s} s{', asking for frames' if ahead else ''}"
        report(who, percentiles(seconds), "p95 250 ms")
        report("  stolen by the host", f"{(stolen_s() - stolen) / SECONDS:.0%} of a core")
        report(
            f"  of {np.size(seconds):,} reruns and {sum(frames):,} frames",
            f"{sum(errors)} errors, {sum(faults)} foreign states",
            "0",
        )
        report("  server memory, at each third", f"{', '.join(memory)} MB", "flat")


def main():
    with serving() as server:
        asyncio.run(run(server))


if __name__ == "__main__":
    main()
