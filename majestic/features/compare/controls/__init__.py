"""The controls of the Compare screen."""

import streamlit as st

from majestic.features.compare import baseline
from majestic.features.compare.controls import chip
from majestic.kit.ui import controls, groups, state, workload
from majestic.kit.ui.layout import Layout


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
LAYOUT = Layout(sidebar, prepare=prepare, above=above)
