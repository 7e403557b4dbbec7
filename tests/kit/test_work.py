"""Background work, on a real server: AppTest has no connection to lose."""

import asyncio
import time

import pytest

from benchmarks._client import user
from tests.browser import harness

ENDLESS = """
import pathlib, time
from majestic.kit.ui import work

def endless(progress):
    try:
        while True:
            progress(0, 1)
            time.sleep(0.01)
    finally:
        pathlib.Path("stopped").touch()

work._GRACE_S = 0.1
work.start("endless", "Working", endless, dict)
"""


@pytest.mark.slow
def test_work_stops_when_its_user_leaves_and_not_before(tmp_path):
    (tmp_path / "page.py").write_text(ENDLESS)

    async def visit(url):
        async with user(url) as someone:
            await asyncio.sleep(0.5)
            assert not someone.errors and not (tmp_path / "stopped").exists()

    command = harness.streamlit_run("page.py", "--browser.gatherUsageStats=false")
    with harness.serving(command, tmp_path, PYTHONPATH=str(harness.ROOT)) as server:
        asyncio.run(visit(server.url))
        deadline = time.monotonic() + 30
        while not (tmp_path / "stopped").exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
