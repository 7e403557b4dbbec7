"""The parts of a view, drawn with Streamlit."""

from collections.abc import Callable, Sequence
from typing import Literal

import pandas as pd
import streamlit as st

from majestic._files import to_csv
from majestic.charts.chart import Chart
from majestic.screens import html
from majestic.screens.export import file_stem, labelled
from majestic.screens.view import Action, Block, Notice, Table
from majestic.ui import components, state
from majestic.ui.text import as_text

_ALERTS = {"error": st.error, "warning": st.warning, "info": st.info}
_FOOTNOTE_COLUMNS = {"half": 92, "full": 118}
_ROW_PX, _MOST_ROWS_IN_VIEW = 30, 14


def draw(blocks: Sequence[Block], where: str, *, times_majestic: bool = True) -> None:
    """`where` keeps widget keys apart."""
    for position, block in enumerate(blocks):
        if isinstance(block, str):
            st.html(html.paragraph_html(block))
        elif isinstance(block, Notice):
            notice(block, f"{where}_{position}")
        elif isinstance(block, Table):
            table(block)
            _download(block.name, block.data or block.frame, times_majestic and bool(block.data))
        else:
            charts = block if isinstance(block, tuple) else (block,)
            with st.container(horizontal=True, key=f"pair_{where}_{position}"):
                for one in charts:
                    with st.container():
                        chart(one, _FOOTNOTE_COLUMNS["half" if len(charts) > 1 else "full"])
                        _download(one.name, one.data, times_majestic)


def notice(item: Notice, key: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"notice_{key}"):
        _ALERTS[item.level](as_text(item.text))
        for position, action in enumerate(item.actions):
            button(action, f"{key}_{position}", primary=position == 0)


def button(action: Action, key: str, *, primary: bool = False) -> None:
    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    st.button(as_text(action.label), f"act_{key}", on_click=state.act, args=(action,), type=kind)


def chart(item: Chart, footnote_columns: int) -> None:
    key = f"chart_{item.name}"

    def clicked() -> None:
        values = st.session_state[key].get("click")
        if values and item.click:
            state.apply(**item.changes(values))

    data = {
        "spec": item.to_json(footnote_columns),
        "name": file_stem(item.name, state.scenario()),
        "title": item.title,
        "height": item.height,
        "plotly": components.plotly_path(),
    }
    components.mount("chart", key=key, data=data, height=item.height, on_click_change=clicked)


def table(item: Table) -> None:
    if not item.actions:
        st.html(html.table_html(item))
        return
    key = f"row_{item.name}"

    def clicked() -> None:
        state.act(item.actions[st.session_state[key]["row"]])

    st.markdown(f"**{as_text(item.title)}**")
    buttons = st.column_config.ButtonColumn(
        "", type="primary", on_click=clicked, key=key, pinned=True, width=70
    )
    st.dataframe(
        item.frame().assign(action=[action.label for action in item.actions]),
        column_config={"action": buttons},
        hide_index=True,
        row_height=_ROW_PX,
        height=38 + _ROW_PX * min(len(item.rows), _MOST_ROWS_IN_VIEW),
    )


def _download(name: str, data: Callable[[], pd.DataFrame], times_majestic: bool) -> None:
    # The callable runs later, on a thread that cannot see the session.
    scenario = state.scenario()
    st.download_button(
        "CSV",
        lambda: to_csv(labelled(data(), scenario) if times_majestic else data()),
        f"{file_stem(name, scenario)}.csv",
        "text/csv",
        key=f"csv_{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
