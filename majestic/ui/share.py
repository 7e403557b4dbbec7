"""The top of the sidebar: the link, the scenario file and the review pack."""

import time
from typing import Any

import streamlit as st

from majestic._checks import InputError
from majestic.report import Pack
from majestic.scenario.file import from_file, to_file_text
from majestic.scenario.link import LOCAL_APP, Opened, address_of, to_link, too_large
from majestic.scenario.setup import HARDWARE
from majestic.screens.catalogue import SCREENS, Screen
from majestic.ui import components, state

_OWN_FIGURES = {*HARDWARE, "memory_gbps", "rates", "custom_chip", "config", "gemms", "baseline"}


def header(screen: Screen) -> None:
    st.html('<div class="mj-brand">Majestic<small>GEMM time estimator</small></div>')
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        for label, icon, fill in (("Share", "link", _share), ("Review pack", "description", _pack)):
            popover = st.popover(label, icon=f":material/{icon}:", key=label, on_change="rerun")
            if popover.open:
                with popover:
                    fill(screen, address_of(st.context.url or LOCAL_APP, list(SCREENS))[0])


def _share(screen: Screen, base_url: str) -> None:
    scenario = state.scenario()
    st.markdown("**Copy the link** to this screen, as it is now:")
    st.code(to_link(scenario, screen.route, base_url), language=None, width=420)
    if oversize := too_large(scenario):
        st.warning(f"{oversize}.", width=420)
    if _OWN_FIGURES & scenario.differences().keys():
        st.caption("This link holds your own figures. Anyone who has it can read them.")
    save_button("save_shared")
    st.file_uploader("Load a scenario file", key="scenario_file", on_change=_load, width=420)


def save_button(key: str) -> None:
    scenario = state.scenario()
    st.download_button(
        "Save the scenario file",
        lambda: to_file_text(scenario),
        "majestic-scenario.json",
        "application/json",
        key=key,
        on_click="ignore",
    )


def _load() -> None:
    if file := st.session_state["scenario_file"]:
        try:
            scenario, problems = from_file(file.getvalue())
            state.replace(Opened(scenario.changed(tab=""), problems))
        except InputError as error:
            state.session().problems = [str(error)]


def _pack(screen: Screen, base_url: str) -> None:
    kept: dict[str, Any] = {"persist_state": "session", "width": 420}
    title = st.text_input("Title", "Majestic review", key="pack_title", **kept)
    note = st.text_area("Note", key="pack_note", **kept)
    # Until the user has chosen, the pack follows the screen in view.
    chosen = st.session_state.get("pack_chosen", list(dict.fromkeys(["single", screen.name])))
    key = f"pack_screens_{screen.name}"

    def choose() -> None:
        st.session_state["pack_chosen"] = st.session_state[key]

    screens = st.multiselect(
        "Screens",
        list(SCREENS),
        chosen,
        lambda name: SCREENS[name].title,
        key,
        on_change=choose,
        wrap=True,
        width=420,
    )
    # Not a download button: that would make the file before a note just typed had arrived.
    if st.button("Download the review pack", type="primary"):
        text = Pack(state.scenario(), tuple(screens), title, note, base_url).html()
        file = {"name": "majestic-review.html", "type": "text/html", "text": text}
        components.mount("download", key="download", data=file | {"id": time.time()})
    st.caption("One HTML file that opens offline and prints to PDF.")
