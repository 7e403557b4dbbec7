import streamlit as st

from majestic.scenario.setup import setup_of
from majestic.ui import chip, controls, groups, shell, state


def sidebar() -> None:
    controls.control("chips")
    groups.gemm()


def pin() -> None:
    scenario = state.scenario()
    with st.container(horizontal=True):
        pinned = {"baseline": setup_of(scenario)}
        st.button("Pin this scenario", on_click=state.apply, kwargs=pinned, type="primary")
        if scenario.baseline:
            st.button("Unpin", on_click=state.apply, kwargs={"baseline": None})


shell.show(__file__, sidebar, above={"baseline": pin}, below={"calibrate": chip.editor})
