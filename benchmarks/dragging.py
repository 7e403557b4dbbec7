"""Charts under a slider's drag in real Chromium, beside a stock Streamlit page."""

import re
import time
from pathlib import Path
from statistics import median

from benchmarks._client import LAYER, SLIDERS
from benchmarks._timing import report
from majestic.scenario import SETTINGS
from tests.browser import harness

RELEASES = 9
STOCK = Path(__file__).with_name("stock_page.py")

# Looks at every frame, on both pages alike: are all the charts there, and has any changed?
WATCH = """(charts) => {
    window.seen = { changes: [], blanks: 0, released: 0 };
    addEventListener("pointerup", () => (seen.released = performance.now()), true);
    let last;
    (function look() {
        const plots = [...document.querySelectorAll(".js-plotly-plot")].filter(
            (plot) => plot.querySelector(".gtitle"));
        const drawn = plots.map((plot) => plot.querySelector(".infolayer").textContent).join();
        if (plots.length < charts) seen.blanks++;
        else if (drawn !== last) {
            // A task queued from a frame's callback runs once that frame is painted.
            if (last) setTimeout(() => seen.changes.push(performance.now()));
            last = drawn;
        }
        requestAnimationFrame(look);
    })();
}"""


class Slider:
    def __init__(self, page, track, share):
        self.page, self.box, self.share = page, track.bounding_box(), share
        self.charts = page.locator(".js-plotly-plot").count()
        page.evaluate(WATCH, self.charts)

    def move(self, share):
        self.share, box = share, self.box
        self.page.mouse.move(
            box["x"] + 8 + share * (box["width"] - 16), box["y"] + box["height"] / 2
        )

    def grab(self):
        self.move(self.share)
        self.page.mouse.down()
        self.page.evaluate("() => { seen.changes = []; seen.blanks = 0; }")

    def updates_per_second(self, seconds=4):
        self.grab()
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            self.move(0.3 + 0.65 * abs(elapsed / 2 % 2 - 1))
            time.sleep(1 / 60)
        seen = self.page.evaluate("seen")
        self.page.mouse.up()
        self.page.wait_for_timeout(1000)
        return f"{len(seen['changes']) / elapsed:.1f} a second, {seen['blanks']} blank frames"

    def release_ms(self):
        """A flick: the thumb is let go as soon as it has moved, so nothing is drawn ahead."""
        times = []
        for i in range(RELEASES):
            self.grab()
            self.move(0.35 + 0.3 * (i % 2) + 0.02 * i)
            self.page.mouse.up()
            self.page.wait_for_timeout(1200)
            seen = self.page.evaluate("seen")
            times.append(max(seen["changes"][-1] - seen["released"], 0))
        return median(times)


def ours(browser, url, route, name):
    page = harness.visit(harness.new_page(browser), f"{url}/{route}?{LAYER}")
    track = page.get_by_role("slider", name=re.compile(rf"^{SETTINGS[name].label}( \(|$)"))
    return Slider(page, track, track.evaluate("input => input.value / input.max"))


def stock(browser, url, charts):
    page = harness.new_page(browser)
    page.goto(f"{url}/?charts={charts}")
    page.locator(".gtitle").nth(charts - 1).wait_for()
    page.wait_for_timeout(1000)
    return Slider(page, page.locator("[data-testid=stSlider] [role=group]"), 255 / 4095)


def main():
    stock_ms = {}
    with harness.chromium() as browser:
        with harness.serving(harness.streamlit_run(STOCK), STOCK.parent) as server:
            for charts in (1, 2):
                slider = stock(browser, server.url, charts)
                report(
                    f"baseline: stock page, {charts} charts, dragging", slider.updates_per_second()
                )
                stock_ms[charts] = slider.release_ms()
                slider.page.close()
        with harness.serving() as server:
            for position, (route, name) in enumerate(SLIDERS.items()):
                slider = ours(browser, server.url, route, name)
                if position < 2:
                    report(f"/{route}, dragging", slider.updates_per_second(), "8, none blank")
                measured = f"{slider.release_ms():.0f} ms; stock {stock_ms[slider.charts]:.0f} ms"
                guide = "the stock page" if position < 4 else "300 ms"
                report(f"/{route}, release to painted ({slider.charts} charts)", measured, guide)
                slider.page.close()


if __name__ == "__main__":
    main()
