import os

import pytest

from tests.browser import harness


@pytest.fixture(scope="module")
def browser():
    if not harness.launch_options()["executable_path"]:
        stop = pytest.fail if os.environ.get("MAJESTIC_REQUIRE_BROWSER") else pytest.skip
        stop("Chromium is not on PATH or named in BROWSER_PATH")
    with harness.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def url(browser):
    with harness.serving() as server:
        yield server.url


@pytest.fixture
def page(browser):
    """Any script error, or any request that leaves this machine, fails the test."""
    opened, faults = harness.new_page(browser), []
    local = ("http://127.0.0.1:", "blob:", "data:", "file:")
    opened.on("pageerror", lambda error: faults.append(error.message))
    opened.on(
        "request", lambda request: request.url.startswith(local) or faults.append(request.url)
    )
    opened.set_default_timeout(30_000)
    yield opened
    opened.close()
    assert not faults
