"""The browser's side of the page: it reports sliders' moves and clicks, and is told the answer."""

import time
from collections.abc import Mapping
from typing import Any

import streamlit as st

from majestic.kit.analysis.tilings import taking_over
from majestic.kit.catalogue import SCREENS
from majestic.kit.ui import components, controls, navigation, state
from majestic.kit.view import Action, Screen
from majestic.shell.app import server

_KEY = "page"


def mount(screen: Screen, *, quick: bool) -> None:
    """Last in a run. Frames are offered only of an answer that was `quick`."""
    session, scenario = state.session(), state.scenario()
    answer = session.answer = server.ShownAnswer(screen.name, scenario) if quick else None
    data: dict[str, Any] = {
        "at": time.time(),
        "session": session.id,
        "screen": screen.name,
        "answer": answer and answer.id,
        "moved": session.moved,
        "sliders": controls.sliders_changed_since_the_sidebar(),
        "address": state.write_address(),
        # A frame is good for as long as these, less its own setting, stay as they are.
        "basis": {name: str(hash(value)) for name, value in scenario.differences().items()},
    }
    if (action := session.destination) and action.route in SCREENS:
        data["destination"] = navigation.path_of(action)

    def asked(event: str) -> Any:
        return st.session_state.get(_KEY, {}).get(event)

    def go() -> None:
        session.problems = []
        state.act(Action("", {"tab": asked("go")["tab"]}, asked("go")["screen"]))

    def press() -> None:
        if action := session.actions.get(asked("press")):
            state.act(action)

    session.echoes.watch(_KEY, None, _fresh_moves)
    components.mount("page", key=_KEY, data=data, on_go_change=go, on_press_change=press)
    session.destination = None


def _fresh_moves(reported: Mapping[str, Any] | None) -> dict[str, Any]:
    """The browser repeats its last report with every request, even to a restarted server."""
    session, report = state.session(), (reported or {}).get("report")
    if not report or report["session"] != session.id:
        return {}
    moves = report["moves"].items()
    fresh = {name: move for name, move in moves if move["at"] > session.moved.get(name, 0)}
    session.moved |= {name: move["at"] for name, move in fresh.items()}
    return taking_over(state.scenario(), {name: move["value"] for name, move in fresh.items()})
