"""A control for any setting, built from its declaration and bound to the scenario."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import streamlit as st

from majestic.ui import components, state
from majestic._settings import Choice, Choices, Flag, Number, limits_of, log_stops
from majestic.scenario import SETTINGS
from majestic.scenario.scenario import CUSTOM_CHIP

_MOST_SEGMENTS = 3
_MOST_LINEAR_STOPS = 64


def control(*names: str) -> None:
    for are_numbers, together in groupby(names, lambda name: isinstance(SETTINGS[name], Number)):
        if are_numbers:
            _sliders([_slider(name) for name in together])
            continue
        for name in together:
            setting = SETTINGS[name]
            if isinstance(setting, Flag):
                st.toggle(setting.label, **_bound(name))
            elif isinstance(setting, Choice):
                _choice(name, setting)
            else:
                st.text_input(setting.label, **_bound(name))


def row(*names: str) -> None:
    with st.container(horizontal=True):
        control(*names)


def _bound(name: str, shown: Any = None, default: str = "value") -> dict[str, Any]:
    """The arguments of a widget that shows the scenario's value, or else `shown`.

    The value is also the widget's `default`: one that is mounted afresh, as on a switch of screen,
    shows that and not its state.
    """
    key = f"set_{name}"
    value = getattr(state.scenario(), name) if shown is None else shown
    state.bind(key, value, lambda given: {name: given})
    return {"key": key, default: value, "help": SETTINGS[name].help}


def _choice(name: str, setting: Choice) -> None:
    scenario = state.scenario()
    value = getattr(scenario, name)
    chosen = value if isinstance(value, tuple) else (value,)
    offered = scenario.custom_chip is not None or CUSTOM_CHIP in chosen
    options = [option for option in setting.options if option != CUSTOM_CHIP or offered]
    arguments = _bound(name, list(value) if isinstance(value, tuple) else None, default="default")
    arguments["format_func"] = setting.options.__getitem__
    if isinstance(setting, Choices):
        st.multiselect(setting.label, options, wrap=True, **arguments)
    elif len(options) <= _MOST_SEGMENTS:
        st.segmented_control(setting.label, options, required=True, **arguments)
    else:
        st.selectbox(setting.label, options, options.index(arguments.pop("default")), **arguments)


def slider(name: str, stops: Sequence[float], value: float | None = None) -> None:
    """Over stops of its own. `value` overrides what is shown."""
    _sliders([_slider(name, stops, value)])


def _slider(
    name: str, stops: Sequence[float] | None = None, value: float | None = None
) -> dict[str, Any]:
    setting = limits_of(SETTINGS[name])
    value = getattr(state.scenario(), name) if value is None else value
    if stops is None:
        stops = stops_between(*setting.slider or (setting.low, setting.high), setting.integral)
    positions: list[float | None] = [*sorted({*stops, *([] if value is None else [value])})]
    if setting.none and name != "aius":
        positions.append(None)
    return {
        "name": name,
        "label": f"{setting.label} ({setting.unit})" if setting.unit else setting.label,
        "help": setting.help,
        "stops": positions,
        "value": value,
        "text": setting.none if value is None else f"{value:,.10g}",
        "none": setting.none,
        "moved": state.session().moved.get(name, 0),
    }


def _sliders(sliders: Sequence[Mapping[str, Any]]) -> None:
    """Live sliders, each with a box for exact entry. As one element they cost a rerun far less."""
    session, key = state.session(), f"sliders_{'_'.join(one['name'] for one in sliders)}"

    def moved(moves: Mapping[str, Any] | None) -> dict[str, Any]:
        """The browser repeats its last moves with every request, even to a restarted server."""
        fresh = {
            name: move
            for name, move in (moves or {}).items()
            if move["session"] == session.id and move["at"] > session.moved.get(name, 0)
        }
        session.moved |= {name: move["at"] for name, move in fresh.items()}
        return {name: move["value"] for name, move in fresh.items()}

    state.watch(key, None, moved)
    components.mount("sliders", key=key, data={"sliders": sliders, "session": session.id})


@lru_cache(maxsize=256)
def stops_between(low: float, high: float, integral: bool = True) -> Sequence[float]:
    """Every whole number where there are few, and otherwise a log scale."""
    if integral and high - low < _MOST_LINEAR_STOPS:
        return range(math.ceil(low), int(high) + 1)
    return [0] * (low == 0) + log_stops(low or 1, high, integral=integral)


def folded(label: str, fill: Callable[[], None]) -> None:
    """An expander whose controls cost nothing while it is closed."""
    expander = st.expander(label, key=f"fold_{label}", on_change="rerun")
    if expander.open:
        with expander:
            fill()
