"""What surrounds every screen: navigation, the answer first, its tabs, and the sidebar."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from majestic._checks import refusal
from majestic.scenario.link import to_query, too_large
from majestic.screens import html, wording
from majestic.screens.catalogue import SCREENS, Screen, blocks_of, reset, view_or_notice
from majestic.screens.view import Notice, Panel, View
from majestic.ui import blocks, components, share, state, work
from majestic.ui.text import as_text

Layout = Callable[[], None]
Extras = Mapping[str, Layout]
Pages = Mapping[str, StreamlitPage]

_MOST_PROBLEMS = 30

# On a cold server a deep link runs its page without the entry script. Only a value that lives
# for one run can tell; a flag in the session would outlast it.
_PAGES: ContextVar[Pages | None] = ContextVar("pages", default=None)


def start(folder: Path, entered_by: str | None = None) -> None:
    """Run the page of this folder that the URL asks for, or else the one that Streamlit ran."""
    pages = {
        name: st.Page(
            folder / f"{name}.py", title=screen.title, url_path=name, default=not screen.route
        )
        for name, screen in SCREENS.items()
    }
    token = _PAGES.set(pages)
    try:
        # Streamlit's own menu would drop the query, and with it the scenario.
        asked_for = st.navigation(list(pages.values()), position="hidden")
        if entered_by and asked_for is not pages[entered_by]:
            st.switch_page(pages[entered_by], query_params=st.query_params.to_dict())
        asked_for.run()
    finally:
        _PAGES.reset(token)


def show(
    page_file: str,
    sidebar: Layout,
    *,
    prepare: Layout | None = None,
    above: Extras | None = None,
    below: Extras | None = None,
) -> None:
    """Draw a page's screen.

    `prepare` runs before anything is computed. `above` and `below` add controls to the tabs with
    those keys.
    """
    path, pages = Path(page_file), _PAGES.get()
    if pages is None:
        start(path.parent, path.stem)
        return
    screen = SCREENS[path.stem]
    st.set_page_config(f"{screen.title} · Majestic", layout="wide", initial_sidebar_state=320)
    state.follow_url()
    components.install()

    query = to_query(state.scenario().changed(tab=""))
    with st.container(horizontal=True, key="navigation", gap=None, vertical_alignment="center"):
        for name, page in pages.items():
            st.page_link(page, label=SCREENS[name].title, query_params=query)

    @st.fragment(key=state.ANSWER)
    def answer() -> None:
        dragged, session.dragged = session.dragged, None
        if dragged is None and session.scenario is not surrounded:
            # A control in here changed the scenario, so the links and sidebar are out of date.
            st.rerun()
        work.collect()
        status = st.container(key="status")
        with suppress(work.Pending):
            with st.container():
                if prepare:
                    prepare()
            _screen(screen, pages["hardware"], query, above or {}, below or {})
        with status:
            _problems()
            work.bars()
        _leave_if_asked(pages)
        components.mount("answered", key="answered", data={"id": dragged})

    session, surrounded = state.session(), state.scenario()
    answer()
    with st.sidebar:
        share.header(screen)
        sidebar()


def _screen(
    screen: Screen, hardware: StreamlitPage, query: Mapping[str, str], above: Extras, below: Extras
) -> None:
    view = view_or_notice(screen, state.scenario())
    if isinstance(view, Notice):
        blocks.notice(view, "refusal")
        for layout in (*above.values(), *below.values()):
            layout()
        return
    _answer(view)
    _basis(screen, hardware, query)
    _tabs(screen, view, above, below)
    with st.expander("Method"):
        st.html(html.list_html(view.method))


def _leave_if_asked(pages: Pages) -> None:
    """By a link: `st.switch_page` would first write the new query into this screen's history."""
    session = state.session()
    action, session.destination = session.destination, None
    with st.container(key="destination"):
        if action and action.route:
            query = to_query(session.scenario.changed(**action.changes, tab=""))
            st.page_link(pages[action.route], query_params=query)
            components.mount("follow")


def _problems() -> None:
    scenario, problems = state.scenario(), list(state.session().problems)
    problems[_MOST_PROBLEMS:] = ["; ".join(problems[_MOST_PROBLEMS:])]
    texts = [f"Not applied: {problem}." for problem in problems if problem]
    # Always there, so that the charts below keep their place and are never remounted.
    with st.container():
        blocks.draw([Notice(text, "warning") for text in texts], "problem")
        if oversize := too_large(scenario):
            with st.container(horizontal=True, vertical_alignment="center", key="notice_oversize"):
                st.warning(f"{oversize}.")
                share.save_button("save_oversize")


def _answer(view: View) -> None:
    st.subheader(as_text(view.headline), anchor=False)
    st.html(html.metrics_html(view.metrics, runnable=view.runnable))
    with st.container():
        blocks.draw(view.notices, "view")


def _basis(screen: Screen, hardware: StreamlitPage, query: Mapping[str, str]) -> None:
    scenario = state.scenario()
    with st.container(horizontal=True, vertical_alignment="center", key="basis", gap="xsmall"):
        if not screen.times_majestic:
            return
        st.caption(as_text(f"{wording.rests_on(scenario)}."), width="content")
        st.page_link(hardware, label=":primary[Change]", query_params={**query, "tab": "rates"})
        if changed := wording.what_ifs(scenario):
            st.caption(as_text(f"What-ifs: {'; '.join(changed.values())}."), width="content")
            undo = reset("", *changed)
            st.button(":primary[Reset]", "reset", on_click=state.act, args=(undo,), type="tertiary")


def _tabs(screen: Screen, view: View, above: Extras, below: Extras) -> None:
    scenario, key = state.scenario(), f"tabs_{screen.name}"
    panels: Sequence[Panel] = view.panels
    opened = view.panel(scenario.tab) or panels[0]
    with st.container():
        if scenario.tab and not view.panel(scenario.tab):
            keys = ", ".join(panel.key for panel in panels)
            st.warning(as_text(f"Not applied: {refusal('tab', f'one of {keys}', scenario.tab)}."))
    if st.session_state.get(key) != opened.label:
        st.session_state[key] = opened.label

    def switched() -> None:
        chosen = next(panel for panel in panels if panel.label == st.session_state[key])
        state.apply(tab="" if chosen is panels[0] else chosen.key)

    tabs = st.tabs(
        [panel.label for panel in panels], default=opened.label, key=key, on_change=switched
    )
    with tabs[panels.index(opened)]:
        # Each in a container, so that a control that comes or goes does not remount the charts.
        with suppress(work.Pending):
            with st.container():
                if opened.key in above:
                    above[opened.key]()
            with st.container():
                content = blocks_of(screen, scenario, opened)
                blocks.draw(content, opened.key, times_majestic=screen.times_majestic)
        if opened.key in below:
            below[opened.key]()
