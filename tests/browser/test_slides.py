"""Every chart as a slide, and exports from a review pack. These need no server."""

import json
from importlib.resources import files
from pathlib import Path

import pytest
from playwright.sync_api import expect

from majestic.kit.catalogue import SCREENS
from majestic.kit.scenario import Scenario
from majestic.shell.report import Pack

PASTED_SIZE = """async () => {
    const [item] = await navigator.clipboard.read();
    const { width, height } = await createImageBitmap(await item.getType("image/png"));
    return [width, height];
}"""

# Each line of text that leaves the picture, and each pair that print over one another.
FAULTS = """async (json) => {
    const { data, layout } = JSON.parse(json);
    const chart = document.body.appendChild(document.createElement("div"));
    await Plotly.newPlot(chart, data, { width: 800, ...layout }, { staticPlot: true });
    const box = (node) => node.getBoundingClientRect();
    const edge = box(chart.querySelector("svg"));
    const lines = [...chart.querySelectorAll("text:not(:has(.line)), text .line")]
        .map((node) => ({ text: node.textContent.trim(), ...box(node).toJSON() }))
        .filter(({ text, width }) => text && width);
    Plotly.purge(chart);
    chart.remove();
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const cut = (a) => shared(a, edge, "left", "right") < a.width - 3
        || shared(a, edge, "top", "bottom") < a.height - 3;
    const clash = (a, b) => shared(a, b, "left", "right") > 2 && shared(a, b, "top", "bottom") > 5;
    return lines.flatMap((a, i) => [
        ...(cut(a) ? [`cut: ${a.text}`] : []),
        ...lines.slice(0, i).filter((b) => clash(a, b)).map((b) => `${a.text} over ${b.text}`),
    ]);
}"""
LAYER = Scenario(m=2048, k=4096, n=14336, tile_k=1024)
CROWDED = LAYER.changed(
    **{"m": 32, "tile_k": None, "split_k": 2, "type_b": "INT4", "launch_ns": 900, "aius": 8},
    **{"overlap": True, "bandwidth_scope": "hex", "memory_gbps": 2000, "clock_ghz": 1.25},
    **{"preset": "llama-3.1-70b", "phase": "decode", "batch": 32, "tokens": 4096},
)


@pytest.mark.parametrize("scenario", [LAYER, CROWDED], ids=["layer", "crowded"])
def test_no_slide_has_text_that_is_cut_or_overlaps(page, scenario):
    page.add_script_tag(path=str(files("plotly") / "package_data" / "plotly.min.js"))
    charts = Pack(scenario, tuple(SCREENS)).charts
    faults = {chart.name: page.evaluate(FAULTS, json.dumps(chart.slide())) for chart in charts}
    assert len(faults) > 25
    assert {name: found for name, found in faults.items() if found} == {}


def opened(page, tmp_path):
    path = tmp_path / "pack.html"
    path.write_text(Pack(Scenario(), ("roofline",)).html(), "utf-8")
    page.goto(path.as_uri())
    figure = page.locator("figure").first
    figure.hover()
    return figure


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def test_every_export_is_the_same_slide(page, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    figure = opened(page, tmp_path)
    png = downloaded(page, figure.get_by_label("Download as PNG"))
    assert [int.from_bytes(png[at : at + 4]) for at in (16, 20)] == [1920, 1080]
    svg = downloaded(page, figure.get_by_label("Download as SVG")).decode()
    assert 'width="1920" height="1080"' in svg and svg.count("stand-in") == 1
    assert "Source Sans" not in svg
    figure.get_by_label("Copy image").click()
    expect(figure.get_by_role("status")).to_contain_text("Copied")
    assert page.evaluate(PASTED_SIZE) == [1920, 1080]


def test_with_no_clipboard_the_image_is_downloaded(page, tmp_path):
    figure = opened(page, tmp_path)
    page.evaluate("delete Navigator.prototype.clipboard")
    assert downloaded(page, figure.get_by_label("Copy image")).startswith(b"\x89PNG")
    expect(figure.get_by_role("status")).to_contain_text("downloaded")
