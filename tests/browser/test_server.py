"""Whom the server answers, and the route that serves frames."""

import http.client
import itertools
import json
import re
import socket
import tomllib
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from majestic import estimate
from majestic.shell.app import server
from tests.browser import harness
from tests.browser.harness import box, drag, headline, settle, visit

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


def status(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection.getresponse().status


def wanted(**changes):
    return json.dumps({"answer": "unknown", "name": "m", "values": [1]} | changes)


def test_the_default_address_is_loopback():
    config = tomllib.loads((harness.ROOT / ".streamlit" / "config.toml").read_text("utf-8"))
    assert config["server"]["address"] == "127.0.0.1"


@pytest.mark.parametrize(
    ("path", "body", "headers", "usual"),
    [("/", None, {}, 200), ("/frames", wanted(), {}, 404), ("/_stcore/stream", None, UPGRADE, 101)],
)
def test_a_foreign_host_is_refused(url, path, body, headers, usual):
    for host in ("127.0.0.1:1", "localhost", "[::1]:1"):
        assert status(url, path, body, Host=host, **headers) == usual
    for host in ("example.com", "localhost.example.com"):
        assert status(url, path, body, Host=host, **headers) == 400


def test_under_a_base_path_only_this_machines_names_are_answered():
    with harness.serving(STREAMLIT_SERVER_BASE_URL_PATH="majestic") as app:
        assert status(app.url, "/majestic/", Host=socket.gethostname()) == 200
        assert status(app.url, "/majestic/", Host="example.com") == 400
        assert status(app.url, "/majestic/_stcore/stream", Host="example.com", **UPGRADE) == 400


def test_a_chunked_body_is_refused_at_the_limit_whatever_length_it_claims(url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.putrequest("POST", "/frames")
    connection.putheader("Content-Length", "10")
    connection.putheader("Transfer-Encoding", "chunked")
    size = server.MAX_REQUEST_BYTES + 1
    # The body never ends, so a server that waited for all of it would never answer.
    connection.endheaders(b"%x\r\n%s\r\n" % (size, b" " * size))
    response = connection.getresponse()
    assert (response.status, response.will_close) == (413, True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{", 400),
        (wanted(name="rates"), 400),
        (wanted(values=["x"]), 400),
        (wanted(values=[]), 400),
        (wanted(values=[1] * (server.MAX_STOPS + 1)), 400),
        (wanted(answer="x" * server.MAX_REQUEST_BYTES), 413),
    ],
    ids=range(6),
)
def test_a_bad_request_for_frames_is_refused(url, body, expected):
    assert status(url, "/frames", body) == expected


def test_frames_are_only_of_the_answer_on_screen(page, url):
    visit(page, f"{url}/sram?v=2")
    with page.expect_request("**/frames") as sent:
        page.get_by_role("slider", name="K", exact=True).hover()
    assert status(url, "/frames", sent.value.post_data) == 200
    box(page, "K").fill("711")
    box(page, "K").press("Enter")
    expect(page).to_have_url(re.compile("k=711"))
    settle(page)
    assert status(url, "/frames", sent.value.post_data) == 404


def test_a_table_too_large_for_a_link_has_frames_too(page, url):
    visit(page, f"{url}/workload")
    rows = "".join(f"layer {i * 7919 % 10007} {i**5:x},{64 + i % 3},64,64\n" for i in range(1500))
    table = {"name": "a.csv", "mimeType": "text/csv", "buffer": f"name,m,k,n\n{rows}".encode()}
    page.locator("input[type=file]").set_input_files(table)
    page.wait_for_url("**omitted=gemms**")
    # A slow answer has no frames, and the first may be slow on a busy machine.
    box(page, "AIUs").fill("11")
    box(page, "AIUs").press("Enter")
    settle(page)
    drag(page, "AIUs", to=0, release=False)
    expect(headline(page).locator(".mj-frame")).to_contain_text("1,500 rows")
    page.mouse.up()


def test_letting_go_sends_no_sidebar_unless_the_move_changes_it(page, url):
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda m: received.append(m)))
    visit(page, f"{url}/hardware?v=2")
    for fold in ("Hierarchy", "The GEMM"):
        page.get_by_text(fold, exact=True).click()
        settle(page)
    for label, is_redrawn in (("M", False), ("AIUs per server", True)):
        received.clear()
        box(page, label).fill("5")
        box(page, label).press("Enter")
        settle(page)
        assert received and any(b"mj-brand" in message for message in received) == is_redrawn
    assert box(page, "M").input_value() == box(page, "AIUs").input_value() == "5"


def test_work_begun_in_the_main_area_is_shown_when_it_ends(page, url):
    visit(page, f"{url}/hardware?v=2&tab=fit")
    shapes = itertools.product((64, 512, 4096), (128, 256, 512, 1024), (512, 4096))
    rows = "".join(f"{m},{k},{n},{estimate(m, k, n).total_ns * 1.3}\n" for m, k, n in shapes)
    timings = {"name": "t.csv", "mimeType": "text/csv", "buffer": f"m,k,n,time_ns\n{rows}".encode()}
    page.get_by_role("region", name="Upload GEMM times").locator("input").set_input_files(timings)
    page.get_by_role("button", name="Apply this fit").click(timeout=120_000)
    page.wait_for_function("location.hash.includes('fit=')")
