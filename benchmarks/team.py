"""Twenty users on loopback, each moving a slider every second for two minutes."""

import asyncio
import random
import subprocess
import time

import numpy as np

from benchmarks._client import LAYER, SLIDERS, user
from benchmarks._timing import report
from tests.browser.harness import serving

USERS, SECONDS = 20, 120


def resident_mb(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1000


async def one_user(url, number, moves):
    """Each has a clock and values of their own, so that any leak between users shows."""
    route, slider = list(SLIDERS.items())[number % len(SLIDERS)]
    rng, clock = random.Random(number), f"clock_ghz={1 + (number + 1) / 128}"
    seconds, faults = [], 0
    async with user(url, route, f"{LAYER}&{clock}") as someone:
        start = time.perf_counter() + rng.random()
        for tick in range(moves):
            await asyncio.sleep(max(0, start + tick - time.perf_counter()))
            value = rng.randrange(1, 200) * USERS + number
            seconds.append(await someone.move(slider, value))
            faults += someone.shown(slider) != value or clock not in someone.query.split("&")
        return seconds, faults, len(someone.errors)


async def run(server):
    alone = [(await one_user(server.url, number, 3))[0][1:] for number in range(len(SLIDERS))]
    team = asyncio.gather(*(one_user(server.url, number, SECONDS) for number in range(USERS)))
    memory = []
    for _ in range(4):
        await asyncio.sleep(SECONDS / 4 - 1)
        memory.append(f"{resident_mb(server.pid):.0f}")
    seconds, faults, errors = zip(*await team, strict=True)
    for what, times in (("baseline: one user at a time", alone), (f"{USERS} users", seconds)):
        p50, p95 = 1e3 * np.percentile(times, [50, 95])
        report(what, f"median {p50:.0f} ms, p95 {p95:.0f} ms", "p95 500 ms")
    report(
        f"  of {np.size(seconds):,} reruns",
        f"{sum(errors)} errors, {sum(faults)} foreign states",
        "0",
    )
    report("  server memory, each half minute", f"{', '.join(memory)} MB", "flat")


def main():
    with serving() as server:
        asyncio.run(run(server))


if __name__ == "__main__":
    main()
