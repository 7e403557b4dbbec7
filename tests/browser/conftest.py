import os

import pytest
from playwright.sync_api import expect

from tests.browser import harness
from tests.browser.relay import relayed

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not harness.launch_options()["executable_path"]:
        stop = pytest.fail if os.environ.get("MAJESTIC_REQUIRE_BROWSER") else pytest.skip
        stop("Chromium is not on PATH or named in BROWSER_PATH")
    with harness.chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def url():
    with harness.serving() as server:
        yield server.url


@pytest.fixture(scope="package")
def _relay(url):
    with relayed(url, 0) as relay:
        yield relay


@pytest.fixture
def relay(_relay):
    """A way to the app whose delay a test may set."""
    yield _relay
    _relay.round_trip_s = 0


@pytest.fixture(scope="package")
def _tab(browser):
    """Shared, since a new tab spends four times as long on compiling Streamlit and plotly."""
    tab, faults = harness.new_page(browser), []
    local = ("http://127.0.0.1:", "blob:", "data:", "file:")
    tab.on("pageerror", lambda error: faults.append(error.message))
    tab.on("console", lambda line: "BidiComponent" in line.text and faults.append(line.text))
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    return tab, faults, tab.context.new_cdp_session(tab)


@pytest.fixture
def page(_tab):
    """Blank, with no history. Any script error, or request that leaves this machine, is a fault."""
    tab, faults, devtools = _tab
    faults.clear()
    yield tab
    tab.mouse.up()
    tab.mouse.move(0, 0)
    tab.goto("about:blank")
    tab.emulate_media(color_scheme="light")
    devtools.send("Page.resetNavigationHistory")
    assert not faults
