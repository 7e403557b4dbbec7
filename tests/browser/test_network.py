"""Work that must survive a slow network, a restart and a proxy."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser import harness
from tests.browser.harness import box, downloaded, drag, headline, query, settle, visit
from tests.browser.relay import relayed

LAYER = "v=3&m=2048&k=1024&n=4096&aius=8"


@pytest.mark.parametrize("round_trip_s", [0, 0.15, 0.6])
def test_a_value_typed_without_enter_goes_to_the_next_screen(page, relay, round_trip_s):
    visit(page, f"{relay.url}/?{LAYER}")
    relay.round_trip_s = round_trip_s
    for m, screen in (("711", "Roofline"), ("712", "Batch"), ("713", "Single GEMM")):
        box(page, "M").fill(m)
        page.get_by_role("link", name=screen, exact=True).click()
        expect(page).to_have_title(f"{screen} · Majestic")
        expect(page.locator(".mj-chart").first).to_contain_text(f"{m}×1024×4096")
        page.wait_for_timeout(2000 * round_trip_s)
        settle(page)
        assert query(page)["m"] == box(page, "M").input_value() == m


def test_values_typed_faster_than_the_answers_come_are_all_kept(page, relay):
    visit(page, f"{relay.url}/?{LAYER}")
    relay.round_trip_s = 0.6
    for label, text in (("AIUs", "4"), ("N", "1,000"), ("K", "lots"), ("M", "7")):
        box(page, label).fill(text)
    expect(headline(page)).to_contain_text("2048×1024×1000")
    settle(page)
    # An answer has come while M is still being typed.
    page.keyboard.type("11")
    page.keyboard.press("Tab")
    expect(headline(page)).to_contain_text("711×1024×1000")
    expect(headline(page)).to_contain_text("4 AIUs")
    assert box(page, "K").input_value() == "1,024"


def test_a_restart_is_shown_and_the_first_value_after_it_is_kept(page):
    port = harness.free_port()
    with relayed(f"http://127.0.0.1:{port}", 0) as relay:
        with harness.serving(port=port):
            visit(page, f"{relay.url}/roofline?{LAYER}")
        banner = "getComputedStyle(document.querySelector('.stApp'), '::before').content"
        page.wait_for_function(f"{banner}.includes('not answering')")
        relay.round_trip_s = 0.15
        with harness.serving(port=port):
            page.wait_for_function(f"!{banner}.includes('not answering')", timeout=90_000)
            box(page, "M").fill("711")
            box(page, "M").press("Enter")
            expect(page.locator(".mj-chart").first).to_contain_text("711×1024×4096")
            expect(page).to_have_url(f"{relay.url}/roofline?{LAYER.replace('2048', '711')}")


def with_frames(page, slider):
    """Hovers until the browser has a frame for every stop."""
    batches = []
    page.on("response", lambda reply: reply.url.endswith("/frames") and batches.append(reply))
    page.mouse.move(0, 0)
    slider.hover()
    for _ in range(600):
        if sum(len(b.json()["frames"]) for b in batches if b.ok) > int(slider.get_attribute("max")):
            return
        page.wait_for_timeout(100)
    pytest.fail("the frames did not come")


def test_a_drag_needs_no_round_trip_and_no_frame_outlives_its_scenario(page, relay):
    visit(page, f"{relay.url}/?{LAYER}")
    slider = page.get_by_role("slider", name="M", exact=True)
    for k in ("1024", "512"):
        relay.round_trip_s = 0
        page.mouse.move(0, 0)  # Or frames would come before `with_frames` counts them.
        box(page, "K").fill(k)
        box(page, "K").press("Enter")
        expect(headline(page)).to_contain_text(f"×{k}×")
        settle(page)
        with_frames(page, slider)
        relay.round_trip_s = 6
        before = box(page, "M").input_value().replace(",", "")
        drag(page, "M", to=0.6 if k == "512" else 0.75, release=False)
        m = slider.get_attribute("aria-valuetext").replace(",", "")
        assert m != before
        for part in (headline(page), page.locator(".mj-chart").first):
            expect(part).to_contain_text(f"{m}×{k}×4096", timeout=3000)
        relay.round_trip_s = 0
        page.mouse.up()
        expect(page).to_have_url(re.compile(f"m={m}&"))
        settle(page)


def test_a_burst_of_arrow_keys_is_one_step_of_history(page, url):
    visit(page, f"{url}/?{LAYER}")
    entries, slider = page.evaluate("history.length"), page.get_by_role("slider", name="Tile M")
    slider.focus()
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile("tile_m=768"))
    settle(page)
    assert page.evaluate("history.length") == entries + 1


def nginx(folder, app_port):
    """With the very block that docs/sharing.md gives."""
    if not shutil.which("nginx"):
        pytest.skip("nginx is not on PATH")
    block = re.search(
        "```nginx(.*?)```", (harness.ROOT / "docs/sharing.md").read_text("utf-8"), re.S
    )[1]
    block = block.replace("8501", str(app_port)).replace("/etc/nginx", str(folder))
    (folder / "majestic.htpasswd").write_text("team:{PLAIN}word\n")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)

    def command(port):
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {temporary} "
            f"access_log off; server {{ listen 127.0.0.1:{port}; {block} }} }}"
        )
        return ["nginx", "-e", "stderr", "-c", str(folder / "nginx.conf")]

    return command


def test_behind_a_proxy_with_a_log_in_and_a_base_path(browser, tmp_path):
    port, failed = harness.free_port(), []
    with (
        harness.serving(nginx(tmp_path, port)) as proxy,
        harness.serving(port=port, STREAMLIT_SERVER_BASE_URL_PATH="majestic"),
        harness.new_page(
            browser, http_credentials={"username": "team", "password": "word"}
        ) as page,
    ):
        base = f"{proxy.url}/majestic"
        visit(page, f"{base}/?{LAYER}")
        page.on("response", lambda answer: answer.status < 402 or failed.append(answer.url))
        harness.open_screen(page, "workload")
        assert page.url.startswith(f"{base}/workload?{LAYER}")
        with page.expect_response(lambda reply: reply.url == f"{base}/frames" and reply.ok):
            page.get_by_role("slider", name="AIUs").hover()
        rows = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"m,k,n\n64,999,70\n"}
        page.locator("input[type=file]").set_input_files(rows)
        expect(page.locator(".mj-chart").first).to_contain_text("a.csv, 1 row")
        assert b"total_ns" in downloaded(page, page.get_by_role("button", name="CSV"))[1]
        page.get_by_role("button", name="Share").click()
        expect(page.get_by_test_id("stCode")).to_contain_text(f"{base}/workload?v=3")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Review pack").click()
        _, pack = downloaded(page, page.get_by_role("button", name="Download HTML"))
        assert f'href="{base}/workload?v=3'.encode() in pack
    assert not failed
