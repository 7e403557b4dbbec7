"""The controls of the Single GEMM screen."""

import streamlit as st

from majestic import InputError
from majestic.features.single.view import EXAMPLES
from majestic.kit.ui import blocks, controls, groups, state
from majestic.kit.ui.layout import Layout


def sidebar() -> None:
    groups.gemm()
    st.caption("Examples")
    with st.container(horizontal=True, gap="xsmall"):
        for position, example in enumerate(EXAMPLES):
            blocks.button(example, f"example_{position}")


def pass_chooser() -> None:
    scenario = state.scenario()
    try:
        passes = scenario.result.passes
    except InputError:
        return
    if passes > 1:
        stops = controls.stops_between(1, passes)
        controls.slider("shown_pass", stops, lambda s: min(s.shown_pass, passes))


LAYOUT = Layout(sidebar, above={"map": pass_chooser})
