"""The top of the sidebar: the link, the scenario file and the review pack."""

import re
import time
from typing import Any
from urllib.parse import urlsplit

import streamlit as st

from majestic.ui import components, entry, navigation, state
from majestic._checks import InputError
from majestic.report import Pack
from majestic.report.pack import usual_screens
from majestic.scenario import SETTINGS
from majestic.scenario.file import from_file, to_file_text
from majestic.scenario.link import Opened, carried, in_use, to_link, too_large
from majestic.screens.catalogue import SCREENS, Screen
from majestic.ui.text import as_text

_THIS_MACHINE = re.compile(r"127(\.\d+){3}|(.+\.)?localhost|::1?|0\.0\.0\.0")


def header(screen: Screen) -> None:
    st.html('<div class="mj-brand">Majestic<small>GEMM time estimator</small></div>')
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        for label, icon, fill in (("Share", "link", _share), ("Review pack", "description", _pack)):
            popover = st.popover(label, icon=f":material/{icon}:", key=label, on_change="rerun")
            if popover.open:
                with popover:
                    fill(screen, navigation.base_url())


def _share(screen: Screen, base_url: str) -> None:
    scenario = state.scenario()
    st.markdown("**Copy the link** to this screen, as it is now:")
    st.code(to_link(scenario, screen.route, base_url), language=None, width=420)
    if oversize := too_large(scenario):
        st.warning(f"{oversize}.", width=420)
    if _THIS_MACHINE.fullmatch(urlsplit(base_url).hostname or ""):
        st.info(
            "This link opens only on this machine. For anyone else, send the scenario file or a "
            "review pack. Or restart with `majestic app --host 0.0.0.0`, and open the app by "
            "this machine's name.",
            width=420,
        )
    with st.container(width=420):
        _contents()
    save_button("save_shared")
    entry.receive("Load a scenario file", "scenario_file", _load, width=420)


def _contents() -> None:
    scenario = in_use(state.scenario())
    documents = carried(scenario)
    settings = [
        f"{SETTINGS[name].label} {scenario.display(name)}"
        for name in scenario.differences()
        if name not in (*documents, "tab")
    ]
    st.markdown("**Anyone who has the link or the file can read:**")
    st.caption(as_text("; ".join(settings) or "No setting but the defaults."))
    entry.documents(documents, "shared")


def save_button(key: str) -> None:
    scenario = state.outgoing()
    st.download_button(
        "Save the scenario file",
        lambda: to_file_text(scenario),
        "majestic-scenario.json",
        "application/json",
        key=key,
        on_click="ignore",
    )


def _load(file: entry.File) -> None:
    # The popover would cover a refusal.
    st.session_state["Share"] = False
    try:
        scenario, problems = from_file(file.content)
        state.replace(Opened(scenario.changed(tab=""), problems))
    except InputError as error:
        state.session().problems = [f"{file.name}: {error}"]


def _pack(screen: Screen, base_url: str) -> None:
    kept: dict[str, Any] = {"persist_state": "session", "width": 420}
    title = st.text_input("Title", "Majestic review", key="pack_title", **kept)
    note = st.text_area("Note", key="pack_note", **kept)
    # Until the user has chosen, the pack follows the screen in view.
    chosen = st.session_state.get("pack_chosen", list(usual_screens(state.outgoing(), screen.name)))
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
        text = Pack(state.outgoing(), tuple(screens), title, note, base_url, screen.name).html()
        file = {"name": "majestic-review.html", "type": "text/html", "text": text}
        components.mount("download", key="download", data=file | {"id": time.time()})
    st.caption("One HTML file that opens offline and prints to PDF.")
