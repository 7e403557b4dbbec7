"""Twenty users on loopback, each moving a slider once in a period."""

import asyncio
import random
import subprocess
import time

import numpy as np

from benchmarks._client import LAYER, SLIDERS, user
from benchmarks._timing import report, stolen_s
from tests.browser.harness import serving

USERS, SECONDS = 20, 30
LOADS = [(1, False), (2, False), (2, True), (3, False), (3, True), (5, False), (5, True)]
"""How often each user lets go of a slider, and whether a drag comes first."""
DRAG_S = 1.5
ARRIVAL_S = 3
"""For all to open their pages, which is not what is timed."""


def resident_mb(pid):
    """With that of the process that makes frames."""
    rows = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True).splitlines()
    return sum(int(kb) for *ids, kb in map(str.split, rows) if str(pid) in ids) / 1000


async def one_user(url, number, moves, period_s, drags=False):
    """Each has a clock and values of their own, so that any leak between users shows."""
    route, slider = list(SLIDERS.items())[number % len(SLIDERS)]
    rng, clock = (
        random.Random(f"{number} {period_s} {drags}"),
        f"clock_ghz={1 + (number + 1) / 128}",
    )
    timing, seconds, faults = random.Random(number), [], 0
    async with user(url, route, f"{LAYER}&{clock}") as someone:
        start = time.perf_counter() + ARRIVAL_S * bool(period_s)
        for move in range(moves):
            due = start + (move + timing.random()) * period_s
            if drags:
                await asyncio.sleep(max(0, due - DRAG_S - time.perf_counter()))
                await someone.drag(slider, until=due)
            await asyncio.sleep(max(0, due - time.perf_counter()))
            value = rng.randrange(1, 200) * USERS + number
            seconds.append(await someone.move(slider, value))
            faults += someone.shown(slider) != value or clock not in someone.query.split("&")
        return seconds, faults + len(someone.errors)


def percentiles(seconds):
    p50, p95 = 1e3 * np.percentile(seconds, [50, 95])
    return f"{p50:.0f}, {p95:.0f} ms"


async def alone(server):
    users = [await one_user(server.url, number, 6, 0) for number in range(len(SLIDERS))]
    return percentiles([seconds[1:] for seconds, _ in users])


async def team(server, period_s, drags):
    moves = SECONDS // period_s
    users = (one_user(server.url, n, moves, period_s, drags) for n in range(USERS))
    seconds, faults = zip(*await asyncio.gather(*users), strict=True)
    return percentiles(seconds), sum(faults)


async def run(server):
    report("one user: median, p95", await alone(server))
    for period_s, drags in LOADS:
        stolen, began = stolen_s(), time.time()
        times, faults = await team(server, period_s, drags)
        who = f"{USERS} users, a {'drag' if drags else 'move'} every {period_s} s"
        report(who, times, "p95 400 ms")
        share = (stolen_s() - stolen) / (time.time() - began)
        memory = f"{resident_mb(server.pid):.0f} MB"
        report("", f"{faults} errors or foreign states; {memory}; {share:.0%} of a core stolen")


def main():
    with serving() as server:
        asyncio.run(run(server))


if __name__ == "__main__":
    main()
