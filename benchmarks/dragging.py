"""Charts under a slider's drag in real Chromium, near and far.

Name routes as arguments to measure only those; the first screen's is "".
"""

import asyncio
import re
import sys
import time

import numpy as np
from playwright.async_api import async_playwright

from benchmarks._client import LAYER, SLIDERS
from benchmarks._timing import report, stolen_s
from majestic.kit.scenario import SETTINGS
from tests.browser import harness
from tests.browser.relay import relayed

GOALS = {"": 25, "roofline": 25, "batch": 25, "sram": 25, "tiling": 25, "compare": 25}
DELAY_S, HOVER_S, DRAG_S = 0.15, 0.3, 3
RUNS = 3

# Looks at every frame: are all the charts there, and has any changed?
WATCH = """(charts) => {
    window.seen = { changes: [], blanks: 0 };
    const last = [];
    (function look() {
        const plots = [...document.querySelectorAll(".js-plotly-plot")].filter(
            (plot) => plot.querySelector(".gtitle, .mj-sketch"));
        if (plots.length < charts) seen.blanks++;
        else plots.forEach(({ textContent }, chart) => {
            if (last[chart] && textContent !== last[chart])
                seen.changes.push([chart, Date.now()]);
            last[chart] = textContent;
        });
        requestAnimationFrame(look);
    })();
}"""


async def drag(page, name):
    """From cold, with a mouse that reports sixty times a second whether or not the page keeps up.

    It crosses two thirds of the track in a second and a half, and comes back.
    """
    slider = page.get_by_role("slider", name=re.compile(rf"^{SETTINGS[name].label}( \(|$)"))
    track = await slider.bounding_box()

    def move(share):
        x = track["x"] + 8 + share * (track["width"] - 16)
        return page.mouse.move(x, track["y"] + track["height"] / 2)

    await move(await slider.evaluate("input => input.value / input.max"))
    await asyncio.sleep(HOVER_S)
    await page.mouse.down()
    charts = await page.locator(".js-plotly-plot").count()
    await page.evaluate(WATCH, charts)
    start, moves = time.time(), []
    while (elapsed := time.time() - start) < DRAG_S:
        moves.append(asyncio.create_task(move(0.3 + 0.65 * abs(2 * elapsed / DRAG_S - 1))))
        await asyncio.sleep(1 / 60)
    seen = await page.evaluate("seen")
    seconds = time.time() - start
    await asyncio.gather(*moves)

    def rate(until_s):
        changed = [chart for chart, ms in seen["changes"] if ms / 1e3 < start + until_s]
        return min(map(changed.count, range(charts))) / until_s

    return rate(seconds), rate(DRAG_S / 2), seen["blanks"]


async def measure(page, relay, route, delay_s):
    """Updates a second of the slowest chart, in all and on the way out; and blank frames."""
    relay.round_trip_s = 0
    await page.mouse.move(0, 0)
    await page.goto(f"{relay.url}/{route}?{LAYER}")
    await page.locator(".gtitle").first.wait_for()
    await page.wait_for_function(harness.SETTLED)
    await asyncio.sleep(0.3)
    relay.round_trip_s = delay_s
    measured = await drag(page, SLIDERS[route])
    await page.goto("about:blank")
    await page.mouse.up()
    return measured


async def run(relay):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(**harness.launch_options())
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        for route in sys.argv[1:] or (*GOALS, "workload"):
            for delay_s in (0, DELAY_S):
                began, stolen = time.time(), stolen_s()
                runs = [await measure(page, relay, route, delay_s) for _ in range(RUNS)]
                rate, outward, _ = np.median(runs, axis=0)
                blanks, lost = sum(run[2] for run in runs), stolen_s() - stolen
                report(
                    f"/{route}, dragging {SLIDERS[route]}, {1e3 * delay_s:.0f} ms of delay",
                    f"{rate:.1f}/s (out {outward:.1f}), {blanks} blank; "
                    f"{lost / (time.time() - began):.0%} of a core stolen",
                    str(GOALS.get(route, "")),
                )


def main():
    with harness.serving() as server, relayed(server.url, 0) as relay:
        asyncio.run(run(relay))


if __name__ == "__main__":
    main()
