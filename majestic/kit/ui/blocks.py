"""The parts of a view, drawn with Streamlit."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Literal

import pandas as pd
import streamlit as st

from majestic.core.files import to_csv
from majestic.kit.catalogue import SCREENS
from majestic.kit.charts.chart import Chart
from majestic.kit.content.export import file_stem, labelled
from majestic.kit.ui import components, state
from majestic.kit.ui.frames import chart_specs, charts_in, html_parts
from majestic.kit.ui.text import as_text
from majestic.kit.view import Action, Block, Notice, Table

_ALERTS = {"error": st.error, "warning": st.warning, "info": st.info}


def draw(blocks: Sequence[Block], where: str, *, times_majestic: bool = True) -> None:
    """`where` keeps widget keys apart."""
    parts, specs = html_parts(blocks, where), chart_specs(blocks)
    for position, block in enumerate(blocks):
        if isinstance(block, str):
            part(f"{where}_{position}", parts[f"{where}_{position}"])
        elif isinstance(block, Notice):
            notice(block, f"{where}_{position}")
        elif isinstance(block, Table):
            _table(block, parts[block.name], times_majestic)
        else:
            with st.container(horizontal=True, key=f"pair_{where}_{position}"):
                for one in charts_in(block):
                    with st.container():
                        _chart(one, specs[one.name])
                        _download("CSV", one.name, one.data, times_majestic)


def part(name: str, markup: str) -> None:
    st.html(f'<div data-part="{escape(name)}">{markup}</div>')


def notice(item: Notice, key: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"notice_{key}"):
        _ALERTS[item.level](as_text(item.text))
        for position, action in enumerate(x for x in item.actions if x.route in (None, *SCREENS)):
            button(action, f"{key}_{position}", primary=position == 0)


def button(action: Action, key: str, *, primary: bool = False) -> None:
    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    st.button(as_text(action.label), f"act_{key}", on_click=state.act, args=(action,), type=kind)


def _chart(item: Chart, spec: str) -> None:
    key = f"chart_{item.name}"

    def clicked() -> None:
        values = st.session_state[key].get("click")
        if values:
            state.act(Action("", item.changes(values), item.route(values)))

    data = {
        "key": item.name,
        "spec": spec,
        "name": file_stem(item.name, state.scenario()),
        "title": item.title,
        "height": item.height,
    }
    components.mount("chart", key=key, data=data, height=item.height, on_click_change=clicked)


def _table(item: Table, markup: str, times_majestic: bool) -> None:
    st.session_state[f"actions_{item.name}"] = item.actions
    part(item.name, markup)
    with st.container(horizontal=True, horizontal_alignment="right"):
        _download("CSV", item.name, item.frame, times_majestic)
        if item.data:
            _download("Unrounded data", f"{item.name}-data", item.data, times_majestic)


def press_row(table: str, row: int) -> None:
    for action in st.session_state.get(f"actions_{table}", ())[row : row + 1]:
        state.act(action)


def _download(
    label: str, name: str, data: Callable[[], pd.DataFrame], times_majestic: bool
) -> None:
    # The callable runs later, on a thread that cannot see the session.
    scenario = state.scenario()
    st.download_button(
        label,
        lambda: to_csv(labelled(data(), scenario) if times_majestic else data()),
        f"{file_stem(name, scenario)}.csv",
        "text/csv",
        key=f"csv_{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
