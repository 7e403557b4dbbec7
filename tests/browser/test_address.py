"""Uploads stay after the #, and a typed value outlasts whatever happens to the page."""

import re
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from majestic import RateTable
from majestic.kit.links.fragment import query_and_fragment
from majestic.kit.links.link import from_link, to_link, to_query
from majestic.kit.scenario import Scenario
from tests.browser import harness
from tests.browser.harness import box, headline, open_screen, query, settle, visit


def with_table(name):
    return to_query(Scenario(rates=RateTable(name, bf16=[(64, 1000)])))


LAB = with_table("lab-table")
LINK = f"?{query_and_fragment(LAB)}"


def basis(page):
    return expect(page.locator(".mj-basis"))


def enter(page, label, text):
    box(page, label).fill(text)
    box(page, label).press("Enter")
    settle(page)


def test_no_request_has_a_packed_value_and_the_address_never_loses_it(page, url):
    requests = []
    page.on("request", lambda request: requests.append(request))
    visit(page, f"{url}/{LINK}")
    with page.expect_response("**/frames"):
        page.get_by_role("slider", name="M", exact=True).hover()
    enter(page, "M", "711")
    open_screen(page, "roofline")
    page.reload()
    settle(page)
    for step in (page.go_back, page.go_back, page.go_forward, lambda: None):
        basis(page).to_contain_text("lab-table")
        expect(page).to_have_url(re.compile(rf"\?[^#]*#rates={LAB['rates']}$"))
        step()
        settle(page)
    assert query(page)["m"] == "711"
    sent = [f"{r.url.partition('#')[0]} {r.headers} {r.post_data}" for r in requests]
    assert not [each for each in sent if LAB["rates"] in each]


@contextmanager
def holding_back(browser, component):
    """A page on which this component does not start until `start()` is called there."""
    page, faults = harness.new_page(browser), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.add_init_script(f"""{{
        const [loaded, held] = [Promise.withResolvers(), Promise.withResolvers()];
        window.start = held.resolve;
        const promise = loaded.promise.then((run) => async (name, given) => {{
            if (name === "{component}") await held.promise;
            return run(name, given);
        }});
        window.majestic = {{ resolve: loaded.resolve, promise }};
    }}""")
    with page.context:
        yield page
    assert not faults


def test_a_link_opens_though_the_browser_starts_its_address_component_last(browser, url):
    with holding_back(browser, "address") as page:
        page.goto(f"{url}/{LINK}")
        page.locator(".st-key-question .stBidiComponent").wait_for(state="attached")
        page.wait_for_timeout(500)
        page.evaluate("start()")
        basis(page).to_contain_text("lab-table")


def test_a_drag_and_a_click_count_though_the_page_component_has_not_started(browser, url):
    with holding_back(browser, "page") as page:
        visit(page, f"{url}/?v=3")
        harness.drag(page, "M", 0.7, steps=2)
        dragged = box(page, "M").input_value()
        page.get_by_role("link", name="Roofline").click()
        page.evaluate("start()")
        expect(page).to_have_url(re.compile(rf"/roofline\?.*m={dragged.replace(',', '')}"))


def test_back_returns_to_a_table_that_was_replaced_by_hand(page, url):
    visit(page, f"{url}/{LINK}")
    page.evaluate("text => location.hash = text", f"rates={with_table('other-table')['rates']}")
    basis(page).to_contain_text("other-table")
    settle(page)
    page.go_back()
    basis(page).to_contain_text("lab-table")


@pytest.mark.parametrize("link", [f"?{urlencode(LAB)}", f"?v={LAB['v']}#rates={LAB['rates']}"])
def test_an_older_or_handwritten_link_opens_and_is_put_right(page, url, link):
    page.goto(f"{url}/{link}")
    basis(page).to_contain_text("lab-table")
    expect(page).to_have_url(f"{url}/{LINK}")
    enter(page, "M", "711")
    assert query(page)["m"] == "711" and urlsplit(page.url).fragment == f"rates={LAB['rates']}"


def test_a_link_that_has_lost_its_end_says_so(page, url):
    visit(page, f"{url}/{LINK.partition('#')[0]}&m=711")
    expect(page.locator(".st-key-status")).to_contain_text("lost its packed values")
    expect(headline(page)).to_contain_text("711×")


def test_a_value_being_typed_is_kept_by_back_and_by_a_reload(page, url):
    visit(page, f"{url}/?v=3")
    open_screen(page, "roofline")
    box(page, "M").fill("711")
    page.go_back()
    expect(headline(page)).to_contain_text("711×256×256 takes")
    settle(page)
    box(page, "N").fill("99")
    page.reload()
    expect(headline(page)).to_contain_text("711×256×99 takes")


def test_a_click_counts_though_the_value_that_it_enters_is_answered_before_it_ends(page, url):
    visit(page, f"{url}/?v=3")
    box(page, "M").fill("711")
    page.get_by_role("link", name="Roofline").hover()
    page.mouse.down()
    expect(headline(page)).to_contain_text("711×")
    settle(page)
    page.mouse.up()
    expect(page).to_have_url(f"{url}/roofline?v=3&m=711")


def test_a_value_being_typed_goes_with_a_link_to_a_new_tab(page, relay):
    visit(page, f"{relay.url}/{LINK}")
    relay.round_trip_s = 0.5
    box(page, "M").fill("1,711")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Roofline").click(modifiers=["ControlOrMeta"])
    relay.round_trip_s = 0
    with opened.value as other:
        expect(box(other, "M")).to_have_value("1,711")
        basis(other).to_contain_text("lab-table")


def test_a_table_and_values_typed_while_the_server_was_away_are_kept(page):
    port = harness.free_port()
    with harness.serving(port=port) as server:
        visit(page, f"{server.url}/{LINK}")
        box(page, "M").fill("711")
    expect(page.get_by_test_id("stApp")).not_to_have_attribute(
        "data-test-connection-state", "CONNECTED"
    )
    page.keyboard.press("Enter")
    box(page, "N").evaluate("box => box.focus()")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("99")
    with harness.serving(port=port):
        expect(headline(page)).to_contain_text("711×256×99", timeout=90_000)
        basis(page).to_contain_text("lab-table")


def test_typing_and_pressing_back_keeps_the_users_file_in_the_address(page, url):
    rates = RateTable.read(b"k,bf16\n64,2000\n4096,4000", "lab.csv")
    visit(page, to_link(Scenario(rates=rates), "", url))
    open_screen(page, "roofline")
    box(page, "M").fill("711")
    page.go_back()
    expect(headline(page)).to_contain_text("711×256×256 takes")
    settle(page)
    assert from_link(page.evaluate("location.href")).scenario == Scenario(m=711, rates=rates)
