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
from urllib.parse import parse_qsl, urlsplit

from majestic.kit.catalogue import SCREENS

ROOT = Path(__file__).parent.parent.parent

# Streamlit's page does not show that a request is on its way, so the socket is watched.
_WATCH_THE_SOCKET = """{
    const { send } = WebSocket.prototype;
    WebSocket.prototype.send = function (message) {
        window.isAwaitingReply = true;
        this.addEventListener("message", () => (window.isAwaitingReply = false), { once: true });
        send.call(this, message);
    };
}"""
_QUIET_MS = 100

SETTLED = """() =>
    !window.isAwaitingReply &&
    document.querySelector('[data-testid=stApp]')?.dataset.testScriptState === 'notRunning'
    && document.querySelector('.mj-brand') && document.querySelector('.mj-navigation')
    && !document.querySelector('[data-testid=stSkeleton], .mj-moving')
    && [...document.querySelectorAll('[class*=st-key-sliders_]')].every(
        (sliders) => sliders.querySelector('.mj-number'))
    && [...document.querySelectorAll('[class*=st-key-chart_]')].every(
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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command=majestic_app, cwd=ROOT, port=None, **environment):
    """Ready when its port accepts a connection, so that the caller makes the first request."""
    port = port or free_port()
    process = subprocess.Popen(
        command(port), cwd=cwd, env=os.environ | environment, stdout=subprocess.DEVNULL
    )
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
        process.terminate()
        process.wait()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**launch_options())
        yield browser
        browser.close()


def new_page(browser, theme="light", width=1440, height=900, **options):
    """A fresh user: no cookies, storage or cache in common with any other."""
    viewport = {"width": width, "height": height}
    context = browser.new_context(viewport=viewport, color_scheme=theme, **options)
    context.add_init_script(_WATCH_THE_SOCKET)
    return context.new_page()


def settle(page):
    """Until the script has run, every chart is drawn, and nothing more has happened."""
    page.evaluate("window.busyAt = performance.now()")
    page.wait_for_function(
        f"""() => {{
            if (!({SETTLED})()) window.busyAt = performance.now();
            return performance.now() - busyAt > {_QUIET_MS};
        }}""",
        polling=20,
        timeout=60_000,
    )


def visit(page, url):
    page.goto(url)
    settle(page)
    return page


def open_screen(page, name):
    """By the navigation: its group first, if that is another."""
    screen = SCREENS[name]
    link = page.get_by_label("Screens").get_by_role("link", name=screen.title, exact=True)
    if not link.count():
        page.get_by_label("Groups").get_by_role("link", name=screen.group).click()
        link.wait_for()
        settle(page)
    link.click()
    page.wait_for_function("title => document.title === title", arg=f"{screen.title} · Majestic")
    settle(page)


def headline(page):
    return page.get_by_role("heading", level=3)


def box(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def query(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def downloaded(page, locator):
    with page.expect_download() as download:
        locator.click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


def drag(page, label, to, steps=10, pause_ms=40, release=True):
    """Drag a slider's thumb to a share of its track."""
    slider = page.get_by_role("slider", name=label, exact=True)
    track = slider.bounding_box()
    start = slider.evaluate("input => input.value / input.max")

    def move(share):
        page.mouse.move(
            track["x"] + 8 + share * (track["width"] - 16), track["y"] + track["height"] / 2
        )

    move(start)
    page.mouse.down()
    for step in range(1, steps + 1):
        move(start + (to - start) * step / steps)
        page.wait_for_timeout(pause_ms)
    if release:
        page.mouse.up()
