"""Exports, from the charts of a review pack: these need no server."""

from pathlib import Path

from playwright.sync_api import expect

from majestic.report import Pack
from majestic.scenario import Scenario

PASTED_SIZE = """async () => {
    const [item] = await navigator.clipboard.read();
    const { width, height } = await createImageBitmap(await item.getType("image/png"));
    return [width, height];
}"""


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
    page.add_init_script("delete Navigator.prototype.clipboard")
    figure = opened(page, tmp_path)
    assert downloaded(page, figure.get_by_label("Copy image")).startswith(b"\x89PNG")
    expect(figure.get_by_role("status")).to_contain_text("downloaded")
