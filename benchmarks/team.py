"""Twenty users on loopback, each moving a slider once in a period, beside the first release."""

import asyncio
import random
import subprocess
import time
from contextlib import suppress

import numpy as np

from benchmarks._client import LAYER, SLIDERS, User, user
from benchmarks._release import ReleasedUser, serving_release
from benchmarks._timing import report, stolen_s
from tests.browser.harness import serving

USERS, SECONDS = 20, 36
PERIODS_S = (1, 2, 3, 4)
DRAG_S = 1.5
ARRIVAL_S = 3
"""For all to open their pages, which is not what is timed."""


def resident_mb(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1000


async def hover(someone, slider, until):
    """Until the release cuts it short. As the worst case, every stop is wanted anew."""
    someone.framed = []
    await asyncio.sleep(max(0, until - DRAG_S - time.perf_counter()))
    with suppress(TimeoutError):
        async with asyncio.timeout(until - time.perf_counter()):
            while missing := [x for x in someone.stops(slider) if x not in someone.framed]:
                await someone.ahead(slider, missing)
    return len(someone.framed)


async def one_user(url, kind, number, moves, period_s, ahead=False):
    """Each has a clock and values of their own, so that any leak between users shows."""
    route, slider = list(SLIDERS.items())[number % len(SLIDERS)]
    rng, clock = (
        random.Random(f"{number} {period_s} {ahead}"),
        f"clock_ghz={1 + (number + 1) / 128}",
    )
    timing, seconds, faults, frames = random.Random(number), [], 0, 0
    async with user(url, route, f"{LAYER}&{clock}", kind) as someone:
        start = time.perf_counter() + ARRIVAL_S * bool(period_s)
        for move in range(moves):
            due = start + (move + timing.random()) * period_s
            frames += await hover(someone, slider, due) if ahead else 0
            await asyncio.sleep(max(0, due - time.perf_counter()))
            value = rng.randrange(1, 200) * USERS + number
            seconds.append(await someone.move(slider, value))
            faults += someone.shown(slider) != value or clock not in someone.query.split("&")
        return seconds, faults + len(someone.errors), frames


def percentiles(seconds):
    p50, p95 = 1e3 * np.percentile(seconds, [50, 95])
    return f"{p50:.0f}, {p95:.0f} ms"


async def alone(server, kind):
    return [(await one_user(server.url, kind, n, 6, 0))[0][1:] for n in range(len(SLIDERS))]


async def team(server, kind, period_s, ahead=False):
    moves = SECONDS // period_s
    users = (one_user(server.url, kind, n, moves, period_s, ahead) for n in range(USERS))
    seconds, faults, frames = zip(*await asyncio.gather(*users), strict=True)
    return seconds, sum(faults), sum(frames)


async def run(ours, released):
    times = [percentiles(await alone(*pair)) for pair in ((ours, User), (released, ReleasedUser))]
    report("one user at a time: median, p95", "{}; release {}".format(*times))
    for period_s in PERIODS_S:
        stolen, began = stolen_s(), time.time()
        before, _, _ = await team(released, ReleasedUser, period_s)
        for ahead in (False, True):
            seconds, faults, frames = await team(ours, User, period_s, ahead)
            who = f"  all asking for frames; {frames:,} came"
            beside = "" if ahead else f"; release {percentiles(before)}"
            who = who if ahead else f"{USERS} users, a move every {period_s} s"
            report(who, percentiles(seconds) + beside, "p95 250 ms")
            report(
                "    errors and foreign states; memory",
                f"{faults}; {resident_mb(ours.pid):.0f} MB",
                "0; flat",
            )
        report(
            "  stolen by the host", f"{(stolen_s() - stolen) / (time.time() - began):.0%} of a core"
        )


def main():
    with serving() as ours, serving_release() as released:
        asyncio.run(run(ours, released))


if __name__ == "__main__":
    main()
