"""The foot of the sidebar: the link, the scenario file and the review pack."""

import re
from urllib.parse import urlsplit

import streamlit as st

from majestic.core.checks import InputError
from majestic.kit.links.documents import DOCUMENTS, in_use
from majestic.kit.links.file import from_file, to_file_text
from majestic.kit.links.link import Opened, to_link, too_large
from majestic.kit.scenario import SETTINGS
from majestic.kit.ui import controls, entry, navigation, state
from majestic.kit.ui.text import as_text
from majestic.kit.view import Screen
from majestic.shell.app import pack

_THIS_MACHINE = re.compile(r"127(\.\d+){3}|(.+\.)?localhost|::1?|0\.0\.0\.0")


def buttons(screen: Screen) -> None:
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        base_url = navigation.base_url
        controls.popover("Share", icon="link", fill=lambda: _share(screen, base_url()))
        controls.popover(
            "Review pack", icon="description", fill=lambda: pack.popover(screen, base_url())
        )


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
    settings = []
    for name, value in scenario.differences().items():
        if name not in (*DOCUMENTS, "tab", "over_fit"):
            where = ", under the fit" if name in scenario.under_fit else ""
            settings.append(SETTINGS[name].display_named(value) + where)
    st.markdown("**Anyone who has the link or the file can read:**")
    st.caption(as_text("; ".join(settings) or "No setting but the defaults."))
    entry.loaded(list(DOCUMENTS), "shared")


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


def _load(file: entry.UploadedFile) -> None:
    # The popover would cover a refusal.
    st.session_state["Share"] = False
    try:
        scenario, problems = from_file(file.content)
        state.replace(Opened(scenario.changed(tab=""), problems))
    except InputError as error:
        state.session().problems = [f"{file.name}: {error}"]
