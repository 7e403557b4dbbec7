"""Each way of starting the app, with a deep link as the cold server's first request."""

import os
import subprocess
import sys
import time
import zipfile

import pytest
from playwright.sync_api import expect

from majestic.kit.catalogue import SCREENS
from tests.browser import harness

DEEP_LINK = "sram?v=2&k=4096&type_b=FP8&tab=depth"


def assert_works(page, base_url):
    harness.visit(page, f"{base_url}/{DEEP_LINK}")
    expect(page.get_by_role("heading", level=3)).to_contain_text("26 MiB")
    apply = page.get_by_role("button", name="128×128 tiles").first
    expect(apply).to_have_css("background-color", "rgb(29, 111, 168)")
    page.get_by_text("What-ifs", exact=True).click()
    expect(page.get_by_role("slider", name="SRAM per HEX")).to_be_visible()
    expect(page.get_by_role("textbox", name="K", exact=True)).to_have_value("4,096")
    expect(page.locator(".gtitle").last).to_contain_text("of K at once")
    with page.expect_response(lambda reply: reply.url == f"{base_url}/frames" and reply.ok):
        page.get_by_role("slider", name="K", exact=True).hover()


@pytest.mark.parametrize("base_path", ["", "/tools/majestic"])
def test_plain_streamlit_run(page, base_path):
    command = harness.streamlit_run("streamlit_app.py", f"--server.baseUrlPath={base_path}")
    with harness.serving(command) as server:
        assert_works(page, server.url + base_path)


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for a browser is a shell command")
def test_a_start_with_a_display_opens_the_browser(tmp_path):
    opened = tmp_path / "opened"
    command = harness.streamlit_run("streamlit_app.py", "--server.headless=false")
    with harness.serving(command, BROWSER=f"sh -c 'echo $0 > {opened}' %s") as server:
        for _ in range(600):
            if opened.exists() and opened.read_text():
                break
            time.sleep(0.1)
    assert opened.read_text().strip() == server.url.replace("127.0.0.1", "localhost")


def test_majestic_app_from_a_wheel_in_another_folder(page, tmp_path, monkeypatch):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
    ]
    subprocess.run(build, cwd=harness.ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "accelerator_calculator.py").is_file()
    monkeypatch.setenv("PYTHONPATH", str(site))
    where = [sys.executable, "-c", "import majestic.shell.cli.app as a; print(a.entry_script())"]
    assert str(site) in subprocess.check_output(where, cwd=tmp_path, text=True)
    with harness.serving(cwd=tmp_path) as server:
        assert_works(page, server.url)


@pytest.mark.parametrize("image_format", ["png", "svg"])
def test_figures_for_slides(browser, tmp_path, image_format):
    flags = ["--screens=sram", "--figures=slides", f"--format={image_format}"]
    chromium = {"BROWSER_PATH": harness.launch_options()["executable_path"]}
    command = [sys.executable, "-m", "majestic", "report", DEEP_LINK, *flags]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | chromium, check=True, capture_output=True
    )
    budget, _, _ = (path.read_bytes() for path in sorted((tmp_path / "slides").iterdir()))
    if image_format == "png":
        assert (int.from_bytes(budget[16:20]), int.from_bytes(budget[20:24])) == (1920, 1080)
    else:
        assert b"by 14 MiB" in budget


# Streamlit runs each user's page on a thread, so after a restart a team's pages import at once.
IMPORT_TOGETHER = """
import ast, pathlib
from concurrent.futures import ThreadPoolExecutor

def imports(page):
    body = ast.parse(page.read_text("utf-8")).body
    found = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    return compile(ast.Module(found, []), page, "exec")

import streamlit_app
pages = [imports(page) for page in pathlib.Path("pages").glob("*.py")]
print(len(list(ThreadPoolExecutor(len(pages)).map(lambda page: exec(page, {}), pages))))
"""


def test_every_page_can_be_a_cold_servers_first_at_the_same_moment():
    command = [sys.executable, "-c", IMPORT_TOGETHER]
    assert int(subprocess.check_output(command, cwd=harness.ROOT, timeout=120)) == len(SCREENS)
