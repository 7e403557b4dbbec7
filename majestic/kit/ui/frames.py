"""What a screen shows at a slider's stops, for the browser to swap in during a drag.

This runs in a process of its own, so that a drag slows nobody's reruns. It needs no Streamlit.
"""

import gc
import gzip
import hashlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from pydantic_core import from_json, to_json

from majestic.core.checks import InputError
from majestic.kit.analysis.tilings import taking_over
from majestic.kit.catalogue import MAX_TILINGS, SCREENS, view_of
from majestic.kit.charts.chart import Chart
from majestic.kit.content import html
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Block, Screen, Table
from majestic.server.search import work_limit

Written = Mapping[str, bytes]
"""A scenario between processes: the JSON of each setting that is not at its default."""

_FOOTNOTE_COLUMNS = {1: 118, 2: 92}
"""By the number of charts side by side."""
_CACHE: LRUCache[bytes, bytes] = LRUCache(maxsize=2**26, getsizeof=len)


def prepare_the_process() -> None:
    """Have the process that makes frames end when the server does, even if that is killed."""

    def end_with_the_server() -> None:
        if server := multiprocessing.parent_process():
            server.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_server, daemon=True).start()
    gc.freeze()


def written(scenario: Scenario) -> Written:
    differences = scenario.differences().items()
    return {name: to_json(SETTINGS[name].to_json(value)) for name, value in differences}


@lru_cache(maxsize=32)
def _read(name: str, text: bytes) -> Any:
    return SETTINGS[name].parse(name, from_json(text))


def batch(
    screen: str, settings: Written, name: str, values: Sequence[object], budget_s: float
) -> bytes:
    """Gzipped JSON with a frame for the first value, and for as many more as the budget allows."""
    began, frames = time.process_time(), []
    scenario = Scenario(**{key: _read(key, text) for key, text in settings.items()})
    others = [(key, text) for key, text in settings.items() if key != name]
    digest = hashlib.sha256(to_json([screen, name, others])).digest()
    for value in values:
        key = digest + to_json(value)
        if (made := _CACHE.get(key)) is None:
            made = _CACHE[key] = to_json(frame(SCREENS[screen], scenario, {name: value}))
        frames.append(made)
        if time.process_time() - began > budget_s:
            break
    text = b'{"spent_s":%f,"frames":[%b]}' % (time.process_time() - began, b",".join(frames))
    return gzip.compress(text, compresslevel=1)


def frame(screen: Screen, scenario: Scenario, changes: Mapping[str, Any]) -> dict[str, Any]:
    """All that follows the thumb. The browser dims whatever a frame lacks."""
    try:
        moved = scenario.changed(**taking_over(scenario, changes))
        with work_limit(MAX_TILINGS):
            view = view_of(screen.at_once, moved)
            panel = view.panel(moved.tab) or view.panels[0]
            content = panel.build()
    except InputError as error:
        return {"headline": f"{error}.", "parts": {}, "charts": {}}
    parts = {"metrics": html.metrics_html(view.metrics, runnable=view.runnable)}
    return {
        "headline": view.headline,
        "parts": parts | html_parts(content, panel.key),
        "charts": {key: from_json(spec) for key, spec in chart_specs(content, still=True).items()},
    }


def html_parts(blocks: Sequence[Block], where: str) -> dict[str, str]:
    """The paragraphs and tables, under the names by which a frame replaces them."""
    parts = {}
    for position, block in enumerate(blocks):
        if isinstance(block, str):
            parts[f"{where}_{position}"] = html.paragraph_html(block)
        elif isinstance(block, Table):
            parts[block.name] = html.table_html(block, live=True)
    return parts


def chart_specs(blocks: Sequence[Block], *, still: bool = False) -> dict[str, str]:
    rows = [charts_in(block) for block in blocks]
    return {
        one.name: one.to_json(_FOOTNOTE_COLUMNS[len(row)], still=still)
        for row in rows
        for one in row
    }


def charts_in(block: Block) -> Sequence[Chart]:
    if isinstance(block, tuple):
        return block
    return [block] if isinstance(block, Chart) else []
