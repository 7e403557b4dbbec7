"""A slider's stops, worked out ahead of the hand, for the browser to swap with no round trip."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic_core import from_json

from majestic.ui import blocks, state, turns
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


def batches(screen: Screen, name: str, values: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """The stops that a moment allows: in each batch, one whole and the rest as they differ."""
    left, start = list(values[:_MOST_STOPS]), time.monotonic()
    due, end, is_last = start + _FIRST_BATCH_S, start + _REQUEST_S, False
    while not is_last:
        frames, began_s = list[tuple[Any, dict[str, Any]]](), time.thread_time()
        while left and time.monotonic() < due:
            # Reading the session is also where Streamlit ends a run that its user has overtaken.
            scenario = state.scenario()
            if made := turns.spare(partial(frame, screen, scenario, {name: left[0]}), end):
                frames.append((left.pop(0), made))
        is_last = not left or time.monotonic() > end - _FIRST_BATCH_S
        due = min(time.monotonic() + _BATCH_S, end)
        if frames or is_last:
            first = frames[0][1] if frames else None
            stops = [(value, list(differences(first, made, []))) for value, made in frames]
            batch = {"name": name, "first": first, "stops": stops, "is_last": is_last}
            yield batch | {"spent_s": time.thread_time() - began_s}


def frame(
    screen: Screen, scenario: Scenario, changes: Mapping[str, Any], pause: Callable[[], None]
) -> dict[str, Any]:
    """All that follows the thumb. The browser dims whatever a frame lacks."""
    try:
        moved = scenario.changed(**changes)
        with work_limit(MAX_TILINGS, pause):
            view = screen.view(moved)
            pause()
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
