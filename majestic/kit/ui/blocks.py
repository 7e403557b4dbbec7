"""The parts of a view, drawn with Streamlit."""

from collections.abc import Callable, Sequence
from html import escape

import pandas as pd
import streamlit as st

from majestic.core.files import to_csv
from majestic.kit.catalogue import SCREENS
from majestic.kit.charts.chart import Chart
from majestic.kit.content.export import labelled
from majestic.kit.content.file_names import file_stems
from majestic.kit.content.html import action_html
from majestic.kit.ui import components, state
from majestic.kit.ui.frames import chart_specs, charts_in, html_parts
from majestic.kit.ui.text import as_text
from majestic.kit.view import Action, Block, Notice, Table


def draw(
    blocks: Sequence[Block], where: str, *, times_majestic: bool = True, of_the_gemm: bool = False
) -> None:
    """`where` keeps the names of parts apart. `of_the_gemm` is as for `file_stems`."""
    stems = file_stems(blocks, state.scenario(), of_the_gemm=of_the_gemm)
    parts, specs = html_parts(blocks, where), chart_specs(blocks)
    for position, block in enumerate(blocks):
        name = f"{where}_{position}"
        if isinstance(block, str):
            st.html(part(name, parts[name]))
        elif isinstance(block, Notice):
            st.html(notice(name, block))
        elif isinstance(block, Table):
            _table(block, parts[block.name], stems[block.name], times_majestic)
        else:
            with st.container(key=f"figures_{name}"):
                for one in charts_in(block):
                    _chart(one, specs[one.name], stems[one.name])
                    _download("CSV", one.name, stems[one.name], one.data, times_majestic)


def part(name: str, markup: str, actions: Sequence[Action] = ()) -> str:
    """HTML that a frame can cover, with buttons for these actions.

    It costs a run far less than Streamlit's own rows, alerts and buttons do.
    """
    state.session().actions.update({action.key: action for action in actions})
    return f'<div data-part="{escape(name)}">{markup}</div>'


def notice(name: str, item: Notice) -> str:
    actions = [action for action in item.actions if action.route in (None, *SCREENS)]
    buttons = "".join(map(action_html, actions))
    text = f'<p role="alert" class="mj-{item.level}">{escape(item.text)}</p>'
    return part(name, f'<div class="mj-notice">{text}{buttons}</div>', actions)


def button(action: Action, key: str) -> None:
    st.button(as_text(action.label), f"act_{key}", on_click=state.act, args=(action,))


def _chart(item: Chart, spec: str, stem: str) -> None:
    key = f"chart_{item.name}"

    def clicked() -> None:
        values = st.session_state[key].get("click")
        if values:
            route = item.route(values)
            state.act(Action("", item.changes(values), route, visit=route is not None))

    data = {
        "key": item.name,
        "spec": spec,
        "name": stem,
        "title": item.title,
        "height": item.height,
    }
    components.mount("chart", key=key, data=data, height=item.height, on_click_change=clicked)


def _table(item: Table, markup: str, stem: str, times_majestic: bool) -> None:
    st.html(part(item.name, markup, item.actions))
    with st.container(horizontal=True, horizontal_alignment="right"):
        _download("CSV", item.name, stem, item.frame, times_majestic)
        if item.data:
            _download(
                "Unrounded data", f"{item.name}-data", f"{stem}-data", item.data, times_majestic
            )


def _download(
    label: str, name: str, stem: str, data: Callable[[], pd.DataFrame], times_majestic: bool
) -> None:
    # The callable runs later, on a thread that cannot see the session.
    scenario = state.scenario()
    st.download_button(
        label,
        lambda: to_csv(labelled(data(), scenario) if times_majestic else data()),
        f"{stem}.csv",
        "text/csv",
        key=f"csv_{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
