"""One rerun of each screen after a slider's release, from the request to the script's end."""

import asyncio
from statistics import median

from benchmarks._client import LAYER, SLIDERS, STOCK, user
from benchmarks._timing import report
from tests.browser.harness import serving, streamlit_run

MOVES = 30


async def screens(url):
    for route, slider in SLIDERS.items():
        async with user(url, route, LAYER) as someone:
            # No value comes twice, so that no cache serves a whole answer.
            seconds = [await someone.move(slider, 100 + 7 * i) for i in range(MOVES)]
            assert not someone.errors, someone.errors
            report(f"/{route}, moving {slider}", f"{1e3 * median(seconds):.0f} ms", "50 ms")


async def stock(url):
    async with user(url, query="charts=2") as someone:
        seconds = [await someone.rerun() for _ in range(MOVES)]
        report("baseline: a stock slider and two charts", f"{1e3 * median(seconds):.0f} ms")


def main():
    with serving() as server:
        asyncio.run(screens(server.url))
    with serving(streamlit_run(STOCK), STOCK.parent) as server:
        asyncio.run(stock(server.url))


if __name__ == "__main__":
    main()
