import io
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from pptx import Presentation

from majestic.kit.catalogue import SCREENS
from tests.browser.harness import (
    box,
    downloaded,
    drag,
    headline,
    new_page,
    open_screen,
    query,
    settle,
    visit,
)

VENDORS = "v=3&m=4096&k=4096&n=4096&type_b=FP8&aius=8"


def click_on(page, locator):
    """Plotly listens on a layer above its marks, so the click goes to the place, not the node."""
    place = locator.bounding_box()
    x, y = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
    page.mouse.move(x, y)
    page.locator(".hovertext").first.wait_for()
    page.mouse.click(x, y)


def test_every_screen_draws_and_the_scenario_follows(page, url):
    visit(page, f"{url}/?{VENDORS}")
    for screen in reversed(SCREENS.values()):
        open_screen(page, screen.name)
        assert page.url.removesuffix("&subject=workload") == f"{url}/{screen.route}?{VENDORS}"
        chart = page.locator(".mj-chart").first.bounding_box()
        assert chart["y"] + chart["height"] <= 900, screen.name


def test_controls_show_the_scenario_after_any_switch_of_screen(page, url):
    visit(page, f"{url}/?{VENDORS}&auto_tiling=true")
    thumb = page.get_by_role("slider", name="K", exact=True)
    position = thumb.input_value()
    for name in ("batch", "sram", "tiling", "single", "compare", "roofline", "compare"):
        open_screen(page, name)
        assert box(page, "K").input_value() == "4,096"
        assert page.get_by_label("Automatic tiling", exact=True).is_checked()
        assert page.get_by_role("combobox", name="Type of B").input_value() == "FP8"
        assert thumb.input_value() == position
    open_screen(page, "workload")
    expect(headline(page)).to_contain_text("llama")
    settle(page)
    expect(page.get_by_test_id("stMultiSelect")).to_contain_text("B200")


def test_charts_follow_a_drag_which_makes_one_history_entry(page, url):
    visit(page, f"{url}/?k=512")
    entries = page.evaluate("history.length")
    page.locator(".mj-chart").first.evaluate("chart => { chart.dataset.original = true }")
    drag(page, "M", to=0.9, release=False)
    expect(page.locator("[data-original] .mj-sketch")).to_contain_text(re.compile(r"\d{5}×512×256"))
    assert query(page) == {"k": "512"}
    # Let go in mid-flight: the thumb's last place must win over the reports before it.
    page.mouse.move(700, 500)
    page.mouse.up()
    expect(page).to_have_url(f"{url}/?v=3&m=65536&k=512")
    expect(page.locator("[data-original]")).to_contain_text("65536×512×256")
    expect(box(page, "M")).to_have_value("65,536")
    assert page.evaluate("history.length") == entries + 1
    page.go_back()
    expect(headline(page)).to_contain_text("256×512×256")
    expect(page.get_by_role("slider", name="M", exact=True)).to_have_attribute(
        "aria-valuetext", "256"
    )


def test_a_slider_inside_a_tab_ends_on_plotlys_chart_too(page, url):
    visit(page, f"{url}/?v=3&m=65536&n=65536&tab=map")
    drag(page, "Pass", to=1, release=False)
    expect(page.locator(".mj-sketch").first).to_contain_text("Pass 29 of 29")
    page.mouse.up()
    expect(page.locator(".gtitle").first).to_contain_text("Pass 29 of 29")
    expect(page.locator(".mj-sketch, .mj-frame, .mj-behind, .mj-moving")).to_have_count(0)


def test_keyboard_and_exact_entry(page, url):
    visit(page, f"{url}/?v=3")
    page.get_by_role("slider", name="Tile M").press("ArrowRight")
    expect(page).to_have_url(f"{url}/?v=3&tile_m=384")
    box(page, "K").fill("1,001")
    box(page, "K").press("Enter")
    expect(headline(page)).to_contain_text("256×1001×256")
    settle(page)
    page.get_by_role("slider", name="K", exact=True).press("ArrowRight")
    expect(box(page, "K")).to_have_value("1,024")


def test_apply_a_page_switch_and_back(page, url):
    visit(page, f"{url}/?{VENDORS}")
    page.get_by_role("link", name="SRAM").click()
    page.get_by_role("button", name="FP8 with K in chunks").click()
    expect(headline(page)).to_contain_text("fits only because")
    settle(page)
    page.go_back()
    expect(headline(page)).to_contain_text("26 MiB")
    page.go_back()
    expect(headline(page)).to_contain_text("46.6 µs")
    assert page.url == f"{url}/?{VENDORS}"


def test_a_double_click_does_not_press_the_button_that_takes_the_place_of_the_first(page, url):
    visit(page, f"{url}/?v=3&m=1&k=8192&n=28672&auto_tiling=true&allow_split=false")
    page.get_by_role("button", name="Try split-K").click()
    page.get_by_role("button", name="Try overlap").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    settle(page)
    assert query(page).keys().isdisjoint({"allow_split", "overlap"})


@pytest.mark.parametrize("held_down", [False, True])
def test_a_button_does_what_it_showed_though_its_click_enters_a_value(page, url, held_down):
    def type_and_click(label, text, button):
        box(page, label).fill(text)
        page.get_by_role("button", name=button, exact=True).hover()
        page.mouse.down()
        if held_down:
            settle(page)
        page.mouse.up()
        settle(page)

    visit(page, f"{url}/?v=3&m=2048&k=4096&n=14336&auto_tiling=true")
    type_and_click("M", "1", "Try overlap")
    assert query(page).items() >= {"m": "1", "overlap": "true"}.items()
    type_and_click("M", "777", "Reset")
    assert query(page)["m"] == "777" and not query(page).keys() & {"overlap", "allow_split"}


def test_a_click_on_a_chart_applies_it(page, url):
    visit(page, f"{url}/sram?{VENDORS}&tile_k=512&tab=tiles")
    click_on(page, page.get_by_text("✓ 2", exact=True))
    expect(headline(page)).to_contain_text("needs 2 MiB")
    assert (query(page)["tile_m"], query(page)["tile_n"]) == ("128", "128")
    visit(page, f"{url}/tiling?{VENDORS}")
    space = page.locator(".mj-chart").last
    click_on(page, space.locator(".scatterlayer .trace").nth(2).locator(".point"))
    expect(page.locator(".mj-metrics").get_by_text("the best", exact=True)).to_be_visible()
    visit(page, f"{url}/?v=3&m=1&k=8192&n=28672&auto_tiling=true")
    click_on(page, page.get_by_text("33.6 µs", exact=True))
    expect(headline(page)).to_contain_text("takes 51.9 µs")


def test_on_sram_a_tiles_slider_takes_over_from_automatic_tiling(page, url):
    visit(page, f"{url}/sram")
    expect(box(page, "Split K")).to_have_value("5")
    drag(page, "Tile M", to=0)
    settle(page)
    expect(headline(page)).to_contain_text("in 128×256 tiles fits only because K is split 5 ways")
    assert "auto_tiling" not in query(page)
    page.go_back()
    expect(box(page, "Tile M")).to_have_value("256")
    box(page, "K").fill("128")
    box(page, "K").press("Enter")
    expect(box(page, "Split K")).to_have_value("1")


def test_a_cell_of_a_link_map_loads_and_keeps_the_mvm_time(page, url):
    visit(page, f"{url}/link?tab=maps&mvm_cycles=60")
    cell = page.locator(".mj-chart").last.locator(".heatmap-label").first
    cell.scroll_into_view_if_needed()
    click_on(page, cell)
    expect(headline(page)).to_contain_text("32×32")
    assert (query(page)["link_shared"], query(page)["mvm_cycles"]) == ("true", "60")


def test_the_wavefront_steps_and_plays(page, url):
    visit(page, f"{url}/array?tab=wavefront")
    frame = page.get_by_role("slider", name="Frame")
    start, drawn = int(frame.input_value()), page.locator(".mj-chart").text_content()
    page.get_by_role("button", name="Step").click()
    expect(frame).to_have_value(str(start + 1))
    expect(page.locator(".mj-chart")).not_to_have_text(drawn)
    page.get_by_role("button", name="Play").click()
    expect(frame).to_have_value(frame.get_attribute("max"))


def test_a_workloads_row_opens_in_the_single_gemm_screen(page, url):
    visit(page, f"{url}/workload?tab=gemms")
    page.locator(".mj-table td button").first.click()
    expect(headline(page)).to_contain_text("128×4096×28672 takes")
    assert urlsplit(page.url).path == "/"
    page.go_back()
    expect(page).to_have_url(f"{url}/workload?tab=gemms")
    expect(page.locator(".mj-table")).to_be_visible()


def test_exports(page, url):
    visit(page, f"{url}/roofline?{VENDORS}")
    page.locator(".mj-chart").first.hover()
    name, png = downloaded(page, page.get_by_label("Download as PNG").first)
    assert name == "majestic-roofline-4096x4096x4096.png"
    assert int.from_bytes(png[16:20]) == 1920
    _, svg = downloaded(page, page.get_by_label("Download as SVG").first)
    assert b"stand-in" in svg and b"NOT RUNNABLE" in svg
    _, csv = downloaded(page, page.get_by_role("button", name="CSV").first)
    assert b'"8 AIUs, FP8",1463.04,' in csv and b"stand-in" in csv


@pytest.mark.parametrize(("theme", "is_light_text"), [("light", False), ("dark", True)])
def test_charts_take_the_themes_colours(page, url, theme, is_light_text):
    page.emulate_media(color_scheme=theme)
    visit(page, url)
    fill = page.locator(".gtitle").first.evaluate("title => title.style.fill")
    assert (int(fill.removeprefix("rgb(").split(",")[0]) > 128) == is_light_text


def test_a_table_reaches_a_fresh_browser_by_link_and_no_one_else(browser, page, url):
    visit(page, f"{url}/hardware?tab=rates")
    table = {"name": "*lab* <b>.csv", "mimeType": "text/csv", "buffer": b"k;bf16\n64;1000\n"}
    page.get_by_role("region", name="Upload a table").locator("input").set_input_files(table)
    expect(page.locator(".mj-basis")).to_contain_text("*lab* <b>.csv")
    open_screen(page, "single")
    expect(headline(page)).to_contain_text("18.8 µs")
    page.get_by_role("button", name="Share").click()
    expect(page.locator(".st-key-loaded_shared_rates")).to_be_visible()
    link = page.get_by_test_id("stCode").text_content()
    other = new_page(browser)
    for address, time in ((link, "18.8 µs"), (f"{url}/?v=3", "7.14 µs")):
        expect(headline(visit(other, address))).to_contain_text(time)
    other.context.close()


def test_a_layers_name_stays_text(page, url):
    visit(page, f"{url}/workload")
    rows = b"name,m,k,n\n<b>x</b>,9,9999,9\n=1+1,8,8,8\n"
    page.locator("input[type=file]").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": rows}
    )
    expect(page.locator(".ytick")).to_have_text(["<b>x</b>", "=1+1"])
    page.get_by_role("tab").nth(1).click()
    expect(page.locator(".mj-table").first).to_contain_text("<b>x</b>")


def test_the_review_pack_downloads_as_slides_and_as_a_page_that_opens_offline(page, url, tmp_path):
    visit(page, f"{url}/sram?{VENDORS}")
    page.get_by_role("button", name="Review pack").click()
    box(page, "Title").fill("<i>Q3</i> review")
    box(page, "Note").fill("typed just before the click")
    name, deck = downloaded(page, page.get_by_role("button", name="Download PowerPoint"))
    first = Presentation(io.BytesIO(deck)).slides[0]
    assert name.endswith(".pptx") and "typed just before the click" in first.element.xpath(
        ".//a:t/text()"
    )
    _, html = downloaded(page, page.get_by_role("button", name="Download HTML"))
    (tmp_path / "review.html").write_bytes(html)
    page.goto((tmp_path / "review.html").as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("<i>Q3</i> review")
    expect(page.get_by_text("typed just before the click")).to_be_visible()
    assert page.locator("figure").count() in (1, 2)
    expect(page.locator(".gtitle")).to_have_count(page.locator("figure").count())
    assert page.get_by_role("link").last.get_attribute("href") == f"{url}/sram?{VENDORS}"


def type_in_cell(page, column_share, text):
    """In the first row of the first editor, which is a canvas."""
    grid = page.get_by_test_id("stDataFrame").first
    place = grid.bounding_box()
    page.mouse.click(place["x"] + column_share * place["width"], place["y"] + 50)
    page.wait_for_timeout(500)
    page.keyboard.press("Enter")
    page.locator("#portal textarea, .gdg-clip-region textarea").fill(text)
    page.wait_for_timeout(200)
    page.keyboard.press("Enter")
    expect(page.get_by_text("not in use yet")).to_be_visible()
    settle(page)


def test_an_edit_waits_across_tabs_and_may_have_a_thousands_mark(page, url):
    visit(page, f"{url}/study?v=3&tab=edit")
    type_in_cell(page, 0.45, "2,048")
    for tab in ("Verdict", "Jobs and options"):
        page.get_by_role("tab", name=tab).click()
        settle(page)
    page.get_by_role("button", name="Use these jobs").click()
    page.wait_for_function("location.hash.includes('study=')")
    settle(page)
    page.get_by_role("tab", name="Verdict").click()
    expect(page.locator(".mj-chart").first).to_contain_text("context 2,048")


def test_a_bad_cell_is_named_and_the_edits_stay(page, url):
    visit(page, f"{url}/study?v=3&tab=edit")
    type_in_cell(page, 0.45, "lots")
    page.get_by_role("button", name="Use these jobs").click()
    expect(page.locator(".st-key-status")).to_contain_text("Job 1: Tokens")
    expect(page.get_by_text("not in use yet")).to_be_visible()
