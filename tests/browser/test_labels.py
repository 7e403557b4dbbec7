"""What is written on a screen can be read, and is true."""

import pytest
from playwright.sync_api import expect

from majestic import RateTable
from majestic.features.compare.baseline import pinned
from majestic.kit.links.link import to_link
from majestic.kit.scenario import Scenario
from tests.browser.harness import box, new_page, visit

CLASHES = """() => {
    const boxes = [...document.querySelectorAll('.mj-chart :is(text, .modebar)')]
        .map((text) => [text.matches('.modebar') ? 'the toolbar' : text.textContent.trim(),
            text.getBoundingClientRect()])
        .filter(([text]) => text);
    const reaches = (a, b) => a.left < b.right - 4 && a.top < b.bottom - 5;
    const meet = (a, b) => reaches(a, b) && reaches(b, a);
    return boxes.flatMap(([text, box], i) => [
        ...(box.left < 0 || box.right > innerWidth ? [text] : []),
        ...boxes.slice(i + 1).filter(([, b]) => meet(box, b)).map(([other]) => [text, other]),
    ]);
}"""


def test_the_link_screens_box_shows_the_array_that_its_headline_is_about(page, url):
    expect(box(visit(page, f"{url}/link"), "Rows")).to_have_value("128")


def test_share_lists_each_thing_that_holds_a_file(page, url):
    s = Scenario(rates=RateTable.read(b"k,bf16\n64,2000\n4096,4000", "lab.csv"))
    visit(page, to_link(s.changed(**pinned(s)), "", url))
    page.get_by_role("button", name="Share").click()
    listed = page.get_by_test_id("stPopoverBody")
    expect(listed.get_by_role("button", name="Save the scenario file")).to_be_visible()
    expect(listed.get_by_text("lab.csv")).to_have_count(2)
    expect(listed.get_by_text("lab.csv").last).to_contain_text("Baseline")
    assert listed.get_by_text("lab.csv").first.bounding_box()["height"] < 50


@pytest.mark.parametrize("route", ["", "roofline", "batch", "sram", "hardware", "study"])
def test_on_a_phone_no_label_of_a_chart_lies_on_another(browser, url, route):
    with new_page(browser, width=390, height=844) as page:
        page.goto(f"{url}/{route}")
        page.locator(".gtitle").first.wait_for(timeout=60_000)
        page.wait_for_timeout(500)
        assert page.evaluate(CLASHES) == []


@pytest.mark.parametrize("link", ["compare?v=2&tab=winners", "sram?v=2&tab=tiles&k=2048"])
def test_on_a_phone_the_cells_of_a_map_can_be_read(browser, url, link):
    with new_page(browser, width=390, height=844) as page:
        page.goto(f"{url}/{link}")
        cell = page.locator(".heatmap-label text").first
        assert cell.evaluate("text => parseFloat(text.style.fontSize)", timeout=60_000) >= 10
