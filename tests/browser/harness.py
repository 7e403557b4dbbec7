"""The app on loopback and real Chromium, for the browser tests, benchmarks and screenshots."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent.parent

SETTLED = """() =>
    document.querySelector('[data-testid=stApp]')?.dataset.testScriptState === 'notRunning'
    && document.querySelector('.mj-brand')
    && !document.querySelector('[data-testid=stSkeleton]')
    && [...document.querySelectorAll('.mj-chart')].every(
        (chart) => !chart.clientWidth || chart.querySelector('.gtitle'))"""


class Server(NamedTuple):
    url: str
    pid: int


def launch_options():
    names = (os.environ.get("BROWSER_PATH", ""), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    return {"executable_path": path, "args": ["--disable-gpu"]}


def majestic_app(port):
    return [sys.executable, "-m", "majestic", "app", "--no-browser", f"--port={port}"]


def streamlit_run(script, *flags):
    def command(port):
        local = ["--server.address=127.0.0.1", "--server.headless=true", f"--server.port={port}"]
        return [sys.executable, "-m", "streamlit", "run", str(script), *local, *flags]

    return command


@contextmanager
def serving(command=majestic_app, cwd=ROOT):
    """Ready when its port accepts a connection, so that the caller makes the first request."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    process = subprocess.Popen(command(port), cwd=cwd, stdout=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                raise RuntimeError(f"the server ended with status {process.returncode}")
            time.sleep(0.1)
        yield Server(f"http://127.0.0.1:{port}", process.pid)
    finally:
        process.kill()
        process.wait()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**launch_options())
        yield browser
        browser.close()


def new_page(browser, theme="light", width=1440, height=900):
    """A fresh user: no cookies or storage in common with any other."""
    return browser.new_page(viewport={"width": width, "height": height}, color_scheme=theme)


def settle(page):
    """Until the script has run and every chart is drawn."""
    for _ in range(2):
        page.wait_for_function(SETTLED, timeout=60_000)
        page.wait_for_timeout(250)


def visit(page, url):
    page.goto(url)
    settle(page)
    return page


def drag(page, label, to, steps=10, pause_ms=40, release=True):
    """Drag a slider's thumb to a share of its track."""
    slider = page.get_by_role("slider", name=label, exact=True)
    box = slider.bounding_box()
    start = slider.evaluate("input => input.value / input.max")

    def move(share):
        page.mouse.move(box["x"] + 8 + share * (box["width"] - 16), box["y"] + box["height"] / 2)

    move(start)
    page.mouse.down()
    for step in range(1, steps + 1):
        move(start + (to - start) * step / steps)
        page.wait_for_timeout(pause_ms)
    if release:
        page.mouse.up()
