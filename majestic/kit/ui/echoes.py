"""Telling what the user has just done from what the browser only repeats.

Every request carries the address and every control, as the browser has them. If the browser sent
it before our last answer arrived, those are out of date. Such a value is an *echo*, and taking it
for the user's would undo that answer. Two records tell the two apart:

- Each answer ends with a *receipt*, a random text in a hidden box. A request that repeats the
  newest receipt comes from a browser that has caught up, and so holds no echo.
- Each control has a list of the values that we have shown in it since the browser last caught up.
  A value in that list is an echo. Any other is the user's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import streamlit as st

Changes = Mapping[str, Any]

_RECEIPT = "receipt"
_ABSENT = object()


@dataclass
class _Control:
    changes: Callable[[Any], Changes]
    """From a value that the user gives it, to the settings that this changes."""
    shown: list[Any]
    """The newest is last."""


@dataclass
class Echoes:
    _receipt: str = ""
    _controls: dict[str, _Control] = field(default_factory=dict)

    @property
    def is_caught_up(self) -> bool:
        """Whether the browser had drawn our last answer when it sent this request."""
        return bool(st.session_state.get(_RECEIPT, "") == self._receipt)

    def fall_behind(self) -> None:
        """Something has changed that the browser has yet to draw, so its receipt is void."""
        self._receipt = uuid4().hex

    def ask_for_receipt(self) -> None:
        """Last in a run, so that a browser with this receipt has drawn all the rest."""
        st.session_state[_RECEIPT] = self._receipt = uuid4().hex
        st.text_input("Receipt", key=_RECEIPT)

    def watch(self, key: str, value: Any, changes: Callable[[Any], Changes]) -> None:
        """Not by a callback, which is lost if the user's next request comes while it runs."""
        self._controls.setdefault(key, _Control(changes, shown=[value])).changes = changes

    def show(self, key: str, value: Any) -> None:
        """Have a widget that is watched show this value."""
        shown = self._controls[key].shown
        if shown[-1] != value:
            shown.append(value)
            self.fall_behind()
        # What was typed just after a restart can be read only once its widget has been made again.
        if is_first_answer() and key not in st.session_state:
            return
        if st.session_state.get(key) != value:
            st.session_state[key] = value

    def entered(self) -> Changes:
        """What the user has changed in the controls since this was last asked."""
        is_caught_up = self.is_caught_up
        # All are read before any is taken, since Streamlit may end a run at any reading.
        held = {key: st.session_state.get(key, _ABSENT) for key in list(self._controls)}
        changes: dict[str, Any] = {}
        for key, value in held.items():
            if value is _ABSENT:
                continue
            control = self._controls[key]
            if is_caught_up:
                control.shown = control.shown[-1:]
            if value not in control.shown:
                control.shown = [value]
                changes |= control.changes(value)
        return changes


def is_first_answer() -> bool:
    """True on arrival, and after the server has restarted."""
    return _RECEIPT not in st.session_state
