"""What is typed, dragged or pressed does what the user meant, and no more."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import harness
from tests.browser.harness import box, headline, open_screen, query, settle, visit


@pytest.fixture
def touch_page(browser):
    """A tap takes the focus from a box and clicks within one event, where a mouse takes two."""
    page = harness.new_page(browser, has_touch=True)
    with page.context:
        yield page


def test_a_tap_straight_after_typing_opens_what_was_tapped(touch_page, url):
    page = visit(touch_page, f"{url}/hardware?v=3&tab=figures")
    page.get_by_text("The GEMM", exact=True).tap()
    settle(page)
    box(page, "M").fill("711")
    page.get_by_role("button", name="Share").tap()
    expect(page.get_by_test_id("stCode")).to_contain_text("m=711")
    page.keyboard.press("Escape")
    settle(page)
    box(page, "M").fill("712")
    page.get_by_text("Hierarchy", exact=True).tap()
    expect(box(page, "AIUs per server")).to_be_visible()
    settle(page)
    box(page, "M").fill("713")
    page.get_by_role("button", name="Review pack").tap()
    expect(box(page, "Title")).to_be_visible()
    expect(page).to_have_url(re.compile("m=713"))


@pytest.mark.parametrize("keys", [["Escape"], ["Backspace"]])
def test_typing_that_was_taken_back_is_not_applied_and_forward_still_works(page, url, keys):
    visit(page, f"{url}/?v=3")
    open_screen(page, "roofline")
    box(page, "M").press("End")
    for key in ["7", *keys]:
        page.keyboard.press(key)
    expect(box(page, "M")).to_have_value("256")
    page.go_back()
    expect(headline(page)).to_contain_text("256×256×256 takes")
    settle(page)
    page.go_forward()
    expect(page).to_have_url(f"{url}/roofline?v=3")


def test_escape_also_restores_one_of_streamlits_boxes(page, url):
    visit(page, f"{url}/hardware?v=3&tab=sweep")
    values = page.locator(".st-key-set_sweep_x_values input")
    before = values.input_value()
    values.fill("1:3")
    values.press("Escape")
    expect(values).to_have_value(before)
    values.blur()
    settle(page)
    assert "sweep_x_values" not in query(page)


@pytest.mark.parametrize("focused", ["M", "K", None])
def test_a_drag_that_begins_on_the_track_is_one_step_of_history(page, url, focused):
    visit(page, f"{url}/?v=3")
    if focused:
        page.get_by_role("slider", name=focused, exact=True).focus()
    track = page.get_by_role("slider", name="M", exact=True).bounding_box()
    y = track["y"] + track["height"] / 2
    page.mouse.move(track["x"] + 0.7 * track["width"], y)
    page.mouse.down()
    page.wait_for_timeout(1000)
    page.mouse.move(track["x"] + track["width"], y, steps=5)
    page.mouse.up()
    expect(page).to_have_url(f"{url}/?v=3&m=65536")
    settle(page)
    page.go_back()
    settle(page)
    assert query(page) == {"v": "3"}


def focused(page):
    return page.locator("[data-testid=stMain] :focus")


def test_the_focus_stays_where_a_button_or_a_link_was_pressed(page, url):
    visit(page, f"{url}/link?v=3&link_n=64")
    page.get_by_role("button", name="Follow that grid").press("Enter")
    expect(headline(page)).to_contain_text("128×128")
    settle(page)
    expect(box(page, "Rows")).to_have_value("128")
    # The notice has it, so that a second Enter does not press the button that has moved up.
    expect(focused(page)).to_contain_text("It is the grid of the Array screen")
    page.keyboard.press("Tab")
    expect(focused(page)).to_have_text("Ask it of a MIND")

    page.get_by_role("link", name="Array", exact=True).press("Enter")
    expect(headline(page)).to_contain_text("busy")
    settle(page)
    expect(focused(page)).to_have_text("Array")

    page.get_by_role("button", name="Find the best grid").press("Enter")
    page.get_by_role("button", name="Apply").first.press("Enter")
    expect(page).to_have_url(re.compile("array_rows"))
    settle(page)
    expect(focused(page)).to_contain_text("Apply")


def test_the_answer_takes_the_focus_of_a_notice_that_has_gone(page, url):
    visit(
        page,
        f"{url}/array?v=3&m=1e9&array_rows=1e9&dataflow=ws&weight_bytes_per_cycle=0.001&array_cols=1e9",
    )
    page.get_by_role("button", name="Lift the weight bandwidth's limit").press("Enter")
    expect(headline(page)).to_be_focused()


@pytest.mark.parametrize("name", ["Share", "Review pack"])
def test_a_popover_low_in_the_window_opens_where_there_is_room(page, url, name):
    visit(page, f"{url}/compare?v=3&subject=workload")
    button = page.get_by_role("button", name=name)
    page.set_viewport_size({"width": 1440, "height": round(button.bounding_box()["y"]) + 180})
    button.click()
    settle(page)
    assert page.get_by_test_id("stPopoverBody").bounding_box()["height"] > 300
