"""A slider's stops, worked out ahead of the hand, for the browser to swap with no round trip."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json

from majestic.ui import blocks, state
from majestic._checks import InputError
from majestic.scenario import Scenario
from majestic.screens import html
from majestic.screens.catalogue import MAX_TILINGS, Screen
from majestic.server.search import work_limit

Path = list[str | int]

_MOST_STOPS = 64
_BATCH_S = 0.4
_LONGEST_WAIT_S = 1.0
_LONGEST_TURN_S = 0.4

# All users share one interpreter, and threads that contend for it waste a sixth of it. So runs and
# frames take turns, and no frame starts while a run waits.
_RUNS: set[int] = set()
_TURN = threading.Lock()


@contextmanager
def held_back() -> Iterator[None]:
    """Around a real request. It does not wait for a slow one to end."""
    _RUNS.add(threading.get_ident())
    has_turn = _TURN.acquire(timeout=_LONGEST_TURN_S)
    try:
        yield
    finally:
        if has_turn:
            _TURN.release()
        _RUNS.discard(threading.get_ident())


def batch(screen: Screen, name: str, values: Sequence[Any]) -> dict[str, Any]:
    """The stops that a moment allows, if any: the first whole, and the rest as they differ."""
    frames: list[dict[str, Any]] = []
    values, start, spent_s = values[:_MOST_STOPS], time.monotonic(), 0.0
    while len(frames) < len(values):
        if time.monotonic() - start > (_BATCH_S if frames else _LONGEST_WAIT_S):
            break
        # Reading the session is also where Streamlit ends a run that its user has overtaken.
        scenario = state.scenario()
        if _RUNS or not _TURN.acquire(blocking=False):
            time.sleep(0.04)
            continue
        try:
            began = time.thread_time()
            frames.append(frame(screen, scenario, {name: values[len(frames)]}))
            spent_s += time.thread_time() - began
        finally:
            _TURN.release()
        # Lets the server's own thread in, to take any request.
        time.sleep(0.001)
    stops = [[v, list(differences(frames[0], f, []))] for v, f in zip(values, frames, strict=False)]
    return {"name": name, "first": frames[:1], "stops": stops, "spent_s": spent_s}


def frame(screen: Screen, scenario: Scenario, changes: Mapping[str, Any]) -> dict[str, Any]:
    """All that follows the thumb. The browser dims whatever a frame lacks."""
    try:
        moved = scenario.changed(**changes)
        with work_limit(MAX_TILINGS):
            view = screen.view(moved)
            panel = view.panel(moved.tab) or view.panels[0]
            content = panel.build()
    except InputError as error:
        return {"headline": f"{error}.", "parts": {}, "charts": {}}
    specs = blocks.chart_specs(content, still=True)
    parts = {"metrics": html.metrics_html(view.metrics, runnable=view.runnable)}
    return {
        "headline": view.headline,
        "parts": parts | blocks.html_parts(content, panel.key),
        "charts": {name: from_json(spec) for name, spec in specs.items()},
    }


def differences(old: Any, new: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The places at which `old` must be overwritten to give `new`."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in new:
            yield from differences(old[key], new[key], [*path, key])
    elif _are_records(old) and _are_records(new) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, [*path, position])
    else:
        yield path, new


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
