"""What surrounds every screen: navigation, the answer first, its tabs, and the sidebar."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import copy
from functools import cache, partial
from html import escape
from pathlib import Path

import streamlit as st

from majestic.core.checks import refusal
from majestic.features import declared
from majestic.kit.catalogue import SCREENS, blocks_of, view_or_notice, without_what_ifs
from majestic.kit.content import html, wording
from majestic.kit.links.link import too_large
from majestic.kit.ui import blocks, components, controls, navigation, state, work
from majestic.kit.ui.echoes import is_first_answer
from majestic.kit.ui.layout import Layout
from majestic.kit.ui.text import as_text
from majestic.kit.view import Action, Notice, Screen, View
from majestic.shell.app import page, share

_MOST_PROBLEMS = 30
_SLOWEST_FRAME_S = 1.0


@cache
def _pages(folder: Path) -> dict[str, st.Page]:
    """Each run must copy these, since Streamlit marks the page that it runs."""
    return {
        name: st.Page(
            folder / f"{name}.py", title=screen.title, url_path=name, default=not screen.route
        )
        for name, screen in SCREENS.items()
    }


def start(folder: Path) -> None:
    """Run the page of this folder that the URL asks for."""
    st.navigation([copy(page) for page in _pages(folder).values()], position="hidden").run()


@cache
def _sidebar_additions() -> list[Callable[[Screen], None]]:
    return declared("controls", "IN_EVERY_SIDEBAR")


def show(page_file: str, layout: Layout) -> None:
    """Draw the screen of a file in `pages/`."""
    screen = SCREENS[Path(page_file).stem]
    st.set_page_config(f"{screen.title} · Majestic", layout="wide", initial_sidebar_state=320)
    components.install()
    state.read_address(screen)
    work.collect()
    with controls.sidebar():
        st.html('<div class="mj-brand">Majestic<small>GEMM time estimator</small></div>')
        layout.sidebar()
        with st.container(key="sidebar_foot"):
            share.buttons(screen)
            for addition in _sidebar_additions():
                addition(screen)
    _main_area(screen, layout)


@st.fragment
def _main_area(screen: Screen, layout: Layout) -> None:
    """Sliders report to the page component in here, so that letting go of one reruns only this."""
    state.read_controls()
    if controls.is_sidebar_stale():
        st.rerun()
    drawn, began = state.scenario(), time.thread_time()
    navigation.bar(screen)
    # Filled later, but always there, so that the charts keep their place and stay mounted.
    status, channel = st.container(key="status"), st.container(key="channel")
    with suppress(work.Pending):
        if layout.prepare:
            with st.container():
                layout.prepare()
        _screen_as_far_as_ready(screen, layout)
    with status:
        navigation.visit_notice()
        work.bars()
        _problems()
    # After a restart, what was typed can be read only now that its control exists again.
    if is_first_answer():
        state.read_controls()
    if state.scenario() is not drawn:
        st.rerun()
    with channel:
        with st.container():
            work.watch_quiet_jobs()
        page.mount(screen, quick=time.thread_time() - began < _SLOWEST_FRAME_S and not work.slow())
        state.ask_for_receipt()


def _screen_as_far_as_ready(screen: Screen, layout: Layout) -> None:
    """What a screen defers begins only once the rest is drawn, so that it does not slow that."""
    if screen.deferred:
        asked = state.scenario().changed(tab="")
        if not work.is_done(screen.name, asked):
            _screen(screen.at_once, layout)
            work.quietly(screen.name, asked, partial(screen.deferred.run, asked))
            return
    _screen(screen, layout)


def _screen(screen: Screen, layout: Layout) -> None:
    view = view_or_notice(screen, state.scenario())
    if isinstance(view, Notice):
        blocks.draw([view], "refusal")
        for draw in (*layout.above.values(), *layout.below.values()):
            with suppress(work.Pending):
                draw()
        return
    _answer(screen, view)
    _tabs(screen, view, layout)
    with st.expander("Method"):
        st.html(blocks.part("method", html.list_html(view.method)))


def _problems() -> None:
    scenario, problems = state.scenario(), list(state.session().problems)
    problems[_MOST_PROBLEMS:] = ["; ".join(problems[_MOST_PROBLEMS:])]
    for problem in filter(None, problems):
        st.warning(as_text(f"Not applied: {problem}."))
    if oversize := too_large(scenario):
        with st.container(horizontal=True, vertical_alignment="center", key="notice_oversize"):
            st.warning(f"{oversize}.")
            share.save_button("save_oversize")


def _answer(screen: Screen, view: View) -> None:
    st.subheader(as_text(view.headline), anchor=False)
    notices = list(view.notices)
    if not view.panel(tab := state.scenario().tab):
        keys = ", ".join(panel.key for panel in view.panels)
        notices.append(Notice(f"Not applied: {refusal('tab', f'one of {keys}', tab)}.", "warning"))
    parts = [
        blocks.part("metrics", html.metrics_html(view.metrics, runnable=view.runnable)),
        *(blocks.notice(f"view_{position}", each) for position, each in enumerate(notices)),
        _basis(screen) if screen.times_majestic else "",
    ]
    st.html("".join(parts))


def _basis(screen: Screen) -> str:
    """One quiet line: what the times rest on, and any what-ifs, each with a way to change it."""
    scenario = state.scenario()
    undo = Action("Reset", without_what_ifs(scenario, screen.what_ifs))
    parts = [escape(f"{wording.rests_on(scenario)}.")]
    for other in SCREENS.values():
        if other.basis_tab:
            parts.append(navigation.linker({"tab": other.basis_tab})("Change", other))
    if changed := wording.what_ifs(scenario, screen.what_ifs):
        parts += [escape(f"What-ifs: {'; '.join(changed.values())}."), html.action_html(undo)]
    return blocks.part("basis", f'<p class="mj-basis">{" ".join(parts)}</p>', [undo])


def _tabs(screen: Screen, view: View, layout: Layout) -> None:
    scenario, key = state.scenario(), f"tabs_{screen.name}"
    panels = view.panels
    opened = view.panel(scenario.tab) or panels[0]
    keys_by_label = {panel.label: panel.key for panel in panels} | {panels[0].label: ""}
    state.bind(key, opened.label, lambda label: {"tab": keys_by_label.get(label, "")})
    tabs = st.tabs(list(keys_by_label), default=opened.label, key=key, on_change="rerun")
    with tabs[panels.index(opened)]:
        # Each in a container, so that a control that comes or goes does not remount the charts.
        with suppress(work.Pending):
            if opened.key in layout.above:
                with st.container():
                    layout.above[opened.key]()
            with st.container() if opened.key in layout.below else nullcontext():
                content = blocks_of(screen, scenario, opened)
                blocks.draw(
                    content,
                    opened.key,
                    times_majestic=screen.times_majestic,
                    of_the_gemm=screen.subject == "gemm",
                )
        if opened.key in layout.below:
            layout.below[opened.key]()
