"""A control for any setting, built from its declaration and bound to the scenario."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

import streamlit as st

from majestic.core import units
from majestic.core.settings import Choice, Choices, Flag, Limit, Number, limits_of, log_stops
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.ui import components, state

Data = dict[str, Any]
Shown = Callable[[Scenario], float | None]
"""What a slider shows, where that is not simply its setting's value."""

_MOST_SEGMENTS = 3
_MOST_LINEAR_STOPS = 64


@dataclass
class _Sidebar:
    """What is needed to move one of the sidebar's sliders without drawing the sidebar again."""

    scenario: Scenario | None = None
    """What it was drawn from; None until it is finished."""
    sliders: dict[str, tuple[Callable[[], Data], Data]] = field(default_factory=dict)
    """By setting: a function that describes the slider now, and what it was drawn with."""
    shaping: set[str] = field(default_factory=set)
    """The settings on which other controls depend."""
    is_open: dict[str, bool] = field(default_factory=dict)
    """By key: whether each fold and popover was drawn open."""


def _sidebar() -> _Sidebar:
    found: _Sidebar = st.session_state["sidebar"]
    return found


@contextmanager
def sidebar() -> Iterator[None]:
    drawn = st.session_state["sidebar"] = _Sidebar()
    with st.sidebar:
        yield
    drawn.scenario = state.scenario()


def is_sidebar_stale() -> bool:
    drawn = _sidebar()
    # Streamlit sends a tap together with the value that it enters, and reruns only the main area.
    if any(st.session_state.get(key, was) != was for key, was in drawn.is_open.items()):
        return True
    changed = state.scenario().differences(drawn.scenario).keys() - {"tab"}
    return drawn.scenario is None or not changed <= drawn.sliders.keys() - drawn.shaping


def sliders_changed_since_the_sidebar() -> dict[str, Data]:
    drawn = _sidebar().sliders.items()
    return {name: now for name, (describe, data) in drawn if (now := describe()) != data}


def rests_on(*names: str) -> None:
    """Have the sidebar drawn again when the slider of one of these settings moves."""
    _sidebar().shaping.update(names)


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


def slider(
    name: str,
    stops: Sequence[float] | None = None,
    value: Shown | None = None,
    *,
    rests_on: str = "",
) -> None:
    """With these stops, or its usual ones. `rests_on` names any setting that they follow from."""
    _sidebar().shaping.add(rests_on)
    _sliders([_slider(name, stops, value)])


def _slider(name: str, stops: Sequence[float] | None = None, value: Shown | None = None) -> Data:
    setting, scenario = limits_of(SETTINGS[name]), state.scenario()
    shown = getattr(scenario, name) if value is None else value(scenario)
    if stops is not None and shown is None:
        shown = stops[-1]
    none = f"{setting.published:,.0f}" if isinstance(setting, Limit) else setting.none
    text = setting.to_text(shown) if shown == math.inf else f"{shown or 0:,.10g}"
    data = {
        "name": name,
        "label": setting.title,
        "note": _total_memory(scenario) if name == "memory_gbps" else "",
        "help": setting.help,
        "stops": _positions(setting, stops and tuple(stops), shown),
        "value": setting.to_json(shown),
        "text": none if shown is None else text,
        "none": none,
    }
    if _sidebar().scenario is None:
        _sidebar().sliders[name] = partial(_slider, name, stops, value), data
    return data


def _total_memory(scenario: Scenario) -> str:
    total_gbps = scenario.total_memory_gbps
    return f"; {units.bandwidth(total_gbps)} in all" if total_gbps < math.inf else ""


@lru_cache(maxsize=256)
def _positions(setting: Number, stops: Sequence[float] | None, value: float | None) -> list[Any]:
    """The stops, with the value among them. None lies at the published figure, or else last."""
    if stops is not None:
        return [*sorted({*stops, value or stops[0]})]
    low, high = setting.usual_range or (setting.low, setting.high)
    usual = stops_between(low, high, integral=setting.integral)
    positions, none_at = {*usual, value} - {None}, math.inf
    if isinstance(setting, Limit):
        none_at = setting.published
        positions = positions - {none_at} | {math.inf, value}
    if setting.none:
        positions.add(None)
    in_order = sorted(positions, key=lambda stop: none_at if stop is None else stop)
    return [setting.to_json(stop) for stop in in_order]


def _sliders(sliders: Sequence[Mapping[str, Any]]) -> None:
    """Live sliders, each with a box for exact entry. As one element they cost a rerun far less."""
    key = f"sliders_{'_'.join(one['name'] for one in sliders)}"
    components.mount("sliders", key=key, data={"sliders": sliders})


@lru_cache(maxsize=256)
def stops_between(low: float, high: float, integral: bool = True) -> Sequence[float]:
    """Twentieths of a share, every whole number where there are few, and otherwise a log scale."""
    if high == 1 and not integral:
        return [step / 20 for step in range(21) if step / 20 >= low]
    if integral and high - low < _MOST_LINEAR_STOPS:
        return range(math.ceil(low), int(high) + 1)
    if low == 0:
        return [0, *log_stops(1, high, integral=integral)]
    return log_stops(low, high, integral=integral)


def folded(label: str, fill: Callable[[], None]) -> None:
    """An expander whose controls cost nothing while it is closed."""
    key = f"fold_{label}"
    _fill_if_open(st.expander(label, key=key, on_change="rerun"), key, fill)


def popover(label: str, icon: str, fill: Callable[[], None]) -> None:
    """Likewise. Its label is its key."""
    opener = st.popover(label, icon=f":material/{icon}:", key=label, on_change="rerun")
    _fill_if_open(opener, label, fill)


def _fill_if_open(container: Any, key: str, fill: Callable[[], None]) -> None:
    drawn = _sidebar()
    if drawn.scenario is None:  # The sidebar is still being drawn, so this is part of it.
        drawn.is_open[key] = bool(container.open)
    if container.open:
        with container:
            fill()
