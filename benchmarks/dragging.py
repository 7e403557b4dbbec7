"""Charts under a slider's drag in real Chromium, beside a stock Streamlit page."""

import asyncio
import re
import time
from statistics import median

from playwright.async_api import async_playwright

from benchmarks._client import LAYER, SLIDERS, STOCK
from benchmarks._timing import report
from majestic.scenario import SETTINGS
from tests.browser import harness

DRAGS, DRAG_SECONDS, RELEASES = 3, 4, 15

# Looks at every frame, on both pages alike: are all the charts there, and has any changed?
WATCH = """(charts) => {
    window.seen = { changes: [], blanks: 0, released: 0 };
    addEventListener("pointerup", (event) => (seen.released = event.timeStamp), true);
    const last = [];
    (function look() {
        const plots = [...document.querySelectorAll(".js-plotly-plot")].filter(
            (plot) => plot.querySelector(".gtitle"));
        if (plots.length < charts) seen.blanks++;
        else plots.forEach(({ textContent }, chart) => {
            // A task queued from a frame's callback runs once that frame is painted.
            if (last[chart] && textContent !== last[chart])
                setTimeout(() => seen.changes.push({ chart, at: performance.now() }));
            last[chart] = textContent;
        });
        requestAnimationFrame(look);
    })();
}"""


class Slider:
    def __init__(self, page, box, share, charts):
        self.page, self.box, self.share, self.charts = page, box, share, charts

    @staticmethod
    async def at(browser, url, name=None):
        """Our slider for the setting `name`, or the stock page's."""
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        await page.goto(url)
        await page.locator(".gtitle").first.wait_for()
        await asyncio.sleep(2)
        track, share = page.locator("[data-testid=stSlider] [role=group]"), 255 / 4095
        if name:
            track = page.get_by_role("slider", name=re.compile(rf"^{SETTINGS[name].label}( \(|$)"))
            share = await track.evaluate("input => input.value / input.max")
        charts = await page.locator(".js-plotly-plot").count()
        await page.evaluate(WATCH, charts)
        return Slider(page, await track.bounding_box(), share, charts)

    def move(self, share):
        self.share, box = share, self.box
        x, y = box["x"] + 8 + share * (box["width"] - 16), box["y"] + box["height"] / 2
        return self.page.mouse.move(x, y)

    async def grab(self):
        await self.move(self.share)
        await self.page.mouse.down()
        await self.page.evaluate("() => { seen.changes = []; seen.blanks = 0; }")

    async def drags(self, times):
        rates, blanks = zip(*[await self.drag() for _ in range(times)], strict=True)
        return f"{median(rates):.1f} a second (worst {min(rates):.1f}), {sum(blanks)} blank frames"

    async def drag(self):
        """A mouse reports sixty times a second whether or not the page keeps up."""
        await self.grab()
        start, moves = time.perf_counter(), []
        while (elapsed := time.perf_counter() - start) < DRAG_SECONDS:
            moves.append(asyncio.create_task(self.move(0.3 + 0.65 * abs(elapsed / 2 % 2 - 1))))
            await asyncio.sleep(1 / 60)
        seen = await self.page.evaluate("seen")
        painted = [change["chart"] for change in seen["changes"]]
        rate = min(painted.count(chart) for chart in range(self.charts)) / (
            time.perf_counter() - start
        )
        await asyncio.gather(*moves)
        await self.page.mouse.up()
        await asyncio.sleep(1)
        return rate, seen["blanks"]

    async def release_ms(self):
        """A flick: the thumb is let go as soon as it has moved, so nothing is drawn ahead."""
        times = []
        for i in range(RELEASES):
            await self.grab()
            await self.move(0.65 - 0.3 * (i % 2) + 0.02 * i)
            await self.page.mouse.up()
            await asyncio.sleep(0.9)
            seen = await self.page.evaluate("seen")
            times.append(seen["changes"][-1]["at"] - seen["released"])
        return median(times)


async def run(browser, url, stock_url):
    for position, (route, name) in enumerate(SLIDERS.items()):
        ours = await Slider.at(browser, f"{url}/{route}?{LAYER}", name)
        dragged, ours_ms = await ours.drags(DRAGS), await ours.release_ms()
        await ours.page.close()
        # Measured anew beside each screen, since the machine's speed drifts.
        stock = await Slider.at(browser, f"{stock_url}/?charts={ours.charts}")
        if position == 0:
            report("baseline: the stock page, dragging", await stock.drags(DRAGS))
        stock_ms = await stock.release_ms()
        await stock.page.close()
        report(f"/{route}, dragging {name}", dragged, "8, none blank" if position < 2 else "")
        measured = f"{ours_ms:.0f} ms; stock page {stock_ms:.0f} ms"
        guide = "the stock page" if position < 4 else "300 ms"
        report(f"  release to painted, {ours.charts} charted", measured, guide)


async def main():
    with (
        harness.serving() as server,
        harness.serving(harness.streamlit_run(STOCK), STOCK.parent) as stock,
    ):
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(**harness.launch_options())
            await run(browser, server.url, stock.url)


if __name__ == "__main__":
    asyncio.run(main())
