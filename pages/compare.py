import streamlit as st

from majestic.ui import chip, controls, groups, shell, state, workload
from majestic.screens import baseline


def sidebar() -> None:
    controls.control("subject", "chips", "gpu_basis")
    groups.subject()


def prepare() -> None:
    if state.scenario().subject == "workload":
        workload.prepare()


def budget() -> None:
    if state.scenario().subject == "workload":
        controls.control("step_budget_ms")


def pin() -> None:
    scenario = state.scenario()
    with st.container(horizontal=True):
        pinned = baseline.pinned(scenario)
        st.button("Pin this scenario", on_click=state.apply, kwargs=pinned, type="primary")
        if scenario.baseline:
            st.button("Unpin", on_click=state.apply, kwargs=baseline.UNPINNED)


above = {"winners": budget, "baseline": pin, "presets": chip.editor}
shell.show(__file__, sidebar, prepare=prepare, above=above)
