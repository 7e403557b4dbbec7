"""The popover that downloads a review pack, as a page or as slides."""

import base64
import time

import streamlit as st

from majestic.kit.catalogue import SCREENS
from majestic.kit.ui import components, state
from majestic.kit.view import Screen
from majestic.shell.report import Pack, to_pptx

_WIDTH_PX = 420
_PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


def popover(screen: Screen, base_url: str) -> None:
    st.caption("The answer in view, with its open tab and what it rests on.")
    title = st.text_input(
        "Title", Pack.title, key="pack_title", persist_state="session", width=_WIDTH_PX
    )
    note = st.text_area("Note", key="pack_note", persist_state="session", width=_WIDTH_PX)
    added = st.multiselect(
        "Add whole screens",
        list(SCREENS),
        format_func=lambda name: SCREENS[name].title,
        key="pack_screens",
        help="With all of their tabs, their method, and a table of every assumption.",
        placeholder="None",
        wrap=True,
        persist_state="session",
        width=_WIDTH_PX,
    )
    screens, one_tab = (screen.name, *added), screen.name not in added
    pack = Pack(
        state.outgoing(),
        screens,
        title=title,
        note=note,
        base_url=base_url,
        asked_on=screen.name,
        one_tab=one_tab,
    )
    # Not download buttons: those would make the file before a note just typed had arrived.
    with st.container(horizontal=True):
        slides = st.button("Download PowerPoint", type="primary")
        page = st.button("Download HTML")
    if slides:
        _download("majestic-review.pptx", _PPTX, to_pptx(pack))
    elif page:
        _download("majestic-review.html", "text/html", pack.html().encode("utf-8", "replace"))


def _download(name: str, media_type: str, content: bytes) -> None:
    file = {"name": name, "type": media_type, "base64": base64.b64encode(content).decode()}
    components.mount("download", key="download", data=file | {"id": time.time()})
