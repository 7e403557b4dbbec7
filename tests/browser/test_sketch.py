"""A slider's frames, which our own code draws, against plotly's drawing of the same figures."""

import io
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from majestic.kit.catalogue import SCREENS
from majestic.kit.scenario import Scenario
from majestic.kit.workload_settings import workload_changes
from majestic.shell.report import Pack
from majestic.workload import read
from tests.browser.test_slides import CROWDED, LAYER

SIDE_BY_SIDE = """async ([spec, still, width]) => {
    const [{ data, layout }, frame] = [spec, still].map((json) => JSON.parse(json));
    if (!canSketch(frame)) return null;
    document.body.innerHTML = "<div></div><canvas></canvas>";
    document.body.style.cssText = "margin: 0; display: flex; align-items: start";
    const [plot, canvas] = document.body.children;
    const font = { color: "black" };
    await Plotly.newPlot(plot, data, { ...layout, width, font }, { staticPlot: true });
    return sketch(canvas, frame, "black", "white", width);
}"""
NEAR_PX, FAINT, MOST_STRAY_PX = 2, 72, 120
LEFT_TO_PLOTLY = {"array-cycles", "array-dataflows", "array-folds", "baseline", "rate", "sweep"}
OVERFLOWING = Scenario(m=4096, k=4096, n=4096)


@pytest.fixture
def easel(page):
    page.add_script_tag(path=str(files("plotly") / "package_data" / "plotly.min.js"))
    for name in ("marks", "sketch"):
        page.add_script_tag(path=str(files("majestic.kit.ui") / "assets" / f"{name}.js"))
    return page


def stray_px(page, width, height):
    """The pixels of either half that have no colour like theirs near their place in the other."""
    shot = page.screenshot(clip={"x": 0, "y": 0, "width": 2 * width, "height": height})
    halves = np.hsplit(np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), dtype=int), 2)
    near, stray = (2 * NEAR_PX + 1, 2 * NEAR_PX + 1, 1), 0
    for one, other in (halves, halves[::-1]):
        low, high = ndimage.minimum_filter(other, near), ndimage.maximum_filter(other, near)
        stray += int(((one < low - FAINT) | (one > high + FAINT)).any(axis=2).sum())
    return stray


@pytest.mark.parametrize(
    ("scenario", "width"),
    [(LAYER, 530), (CROWDED, 720), (OVERFLOWING, 640)],
    ids=["layer", "crowded", "overflowing"],
)
def test_a_frame_looks_as_plotly_would_draw_it(easel, scenario, width):
    stray, left = {}, set()
    for chart in Pack(scenario, tuple(SCREENS)).charts:
        if easel.evaluate(SIDE_BY_SIDE, [chart.to_json(), chart.to_json(still=True), width]):
            stray[chart.name] = stray_px(easel, width, chart.height)
        else:
            left.add(chart.name)
    stray["aiu-map"] //= 4  # Plotly blurs the gaps between its thousands of cells.
    assert len(stray) > 30 and left <= LEFT_TO_PLOTLY
    assert {name: count for name, count in stray.items() if count > MOST_STRAY_PX} == {}


def test_the_comparison_sees_a_frame_of_another_scenario(easel):
    ours, other = (Pack(LAYER.changed(m=m), ("roofline",)).charts[0] for m in (2048, 2304))
    easel.evaluate(SIDE_BY_SIDE, [ours.to_json(), other.to_json(), 640])
    assert stray_px(easel, 640, ours.height) > MOST_STRAY_PX


def test_a_users_text_stays_text_in_a_frame(easel):
    name = "<b>a&lt;</b> $x$ %{y}"
    table = f"name,m,k,n\n{name},9,9999,9\n".encode()
    scenario = Scenario().changed(**workload_changes(read(table)))
    chart = SCREENS["workload"].view(scenario).panels[0].build()[0]
    assert name in easel.evaluate(SIDE_BY_SIDE, [chart.to_json(), chart.to_json(still=True), 700])
