"""The browser's side channel: what it asks for here reruns nothing else on the page."""

import time
import zlib
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from pydantic_core import to_json

from majestic.ui import blocks, components, frames, navigation, state
from majestic.screens.catalogue import SCREENS, Screen
from majestic.screens.view import Action

_KEY = "page"


def _packed(batch: dict[str, Any]) -> bytes:
    """Frames are much alike, and shrink well. Compressing the whole socket would slow each run."""
    return zlib.compress(to_json(batch), level=1)


def mount(screen: Screen, *, quick: bool) -> None:
    """Last in a run. Frames are worked out only for an answer that was `quick`."""
    session, drawn, run = state.session(), state.scenario(), time.time()
    data: dict[str, Any] = {
        "run": run,
        "at": run,
        "quick": quick,
        "moved": dict(session.moved),
        "query": urlencode(session.query or {}, doseq=True),
        # A frame is good for as long as these, less its own setting, stay as they are.
        "basis": {name: str(hash(value)) for name, value in drawn.differences().items()},
        "screen": screen.name,
    }

    def asked(event: str) -> Any:
        return st.session_state.get(_KEY, {}).get(event)

    def go() -> None:
        session.problems = []
        state.act(Action("", {"tab": asked("go")["tab"]}, asked("go")["screen"]))

    def row() -> None:
        blocks.press_row(**asked("row"))

    @st.fragment
    def channel() -> None:
        state.read_controls()
        reply, wanted = {}, quick and asked("frames")
        if (action := session.destination) and action.route:
            path = navigation.path_of(SCREENS[action.route], action.changes)
            reply, wanted = {"destination": path, "at": time.time()}, None
        elif session.scenario is not drawn:
            st.rerun()
        callbacks = {"on_go_change": go, "on_row_change": row, "on_frames_change": lambda: None}
        components.mount("page", key=_KEY, data=data | reply, **callbacks)
        session.destination = None
        for number, batch in enumerate(frames.batches(screen, **wanted) if wanted else ()):
            components.mount("frames", key=f"frames_{number}", data=_packed(batch | {"run": run}))

    channel()
