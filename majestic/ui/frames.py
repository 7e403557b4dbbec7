"""A slider's stops, worked out ahead of the hand, for the browser to swap with no round trip."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json, to_json

from majestic.ui import blocks, state
from majestic._checks import InputError
from majestic.scenario import Scenario
from majestic.screens import html
from majestic.screens.catalogue import MAX_TILINGS, Screen
from majestic.server.search import work_limit

Path = list[str | int]

_MOST_STOPS = 128
_FIRST_BATCH_S = 0.15
_BATCH_S = 0.3
_REQUEST_S = 1.2
"""Streamlit has a click on a link or a row wait for as long."""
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


def batches(screen: Screen, name: str, values: Sequence[Any]) -> Iterator[str]:
    """The stops that a moment allows, as JSON: in each, one whole and the rest as they differ."""
    left, start, due_s = list(values[:_MOST_STOPS]), time.monotonic(), _FIRST_BATCH_S
    while True:
        frames, began = list[tuple[Any, dict[str, Any]]](), time.thread_time()
        while left and time.monotonic() - start < (due_s if frames else _REQUEST_S):
            if made := _in_turn(screen, {name: left[0]}):
                frames.append((left.pop(0), made))
        is_last = not left or time.monotonic() - start > _REQUEST_S - _FIRST_BATCH_S
        first = frames[0][1] if frames else None
        stops = [(value, list(differences(first, made, []))) for value, made in frames]
        batch = {"name": name, "first": first, "stops": stops, "is_last": is_last}
        yield to_json(batch | {"spent_s": time.thread_time() - began}).decode()
        if is_last:
            return
        due_s = min(time.monotonic() - start + _BATCH_S, _REQUEST_S)


def _in_turn(screen: Screen, changes: Mapping[str, Any]) -> dict[str, Any] | None:
    """A frame, or after a short wait None, if anyone else needs the interpreter."""
    # Reading the session is also where Streamlit ends a run that its user has overtaken.
    scenario = state.scenario()
    if _RUNS or not _TURN.acquire(blocking=False):
        time.sleep(0.04)
        return None
    try:
        return frame(screen, scenario, changes)
    finally:
        _TURN.release()
        # Lets the server's own thread in, to take any request.
        time.sleep(0.0002)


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
