"""A study's cell opens as a scenario of its own, and every way back finds the user's."""

import pytest
from playwright.sync_api import expect

from tests.browser.harness import box, headline, open_screen, query, settle, visit


def open_a_cell(page):
    cell = page.locator(".st-key-chart_study-jobs .heatmap-label").first
    cell.scroll_into_view_if_needed()
    place = cell.bounding_box()
    page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2, delay=50)
    page.wait_for_url("**opened_from=study**")
    expect(page.get_by_role("button", name="Back to Study")).to_be_visible()
    settle(page)
    return query(page), headline(page).inner_text()


WAYS_BACK = {
    "top bar": lambda page: open_screen(page, "study"),
    "button": lambda page: page.get_by_role("button", name="Back to Study").click(),
    "Back": lambda page: page.go_back(),
}


@pytest.mark.parametrize("way", WAYS_BACK)
def test_a_cell_opens_the_same_again_and_the_study_is_as_it_was(page, url, way):
    visit(page, f"{url}/study?v=3&preset=gpt2&bandwidth_gbps=300&tab=jobs")
    own, verdict = query(page), headline(page).inner_text()
    first = open_a_cell(page)
    assert first[0]["sram_mib"] == "24" and first[0]["preset"] != "gpt2"
    if way != "Back":
        box(page, "Batch").fill("7")
    WAYS_BACK[way](page)
    expect(headline(page)).to_have_text(verdict)
    settle(page)
    assert query(page) == own
    assert open_a_cell(page) == first
