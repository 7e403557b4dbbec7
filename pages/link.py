import streamlit as st

from majestic.screens.view import Action
from majestic.ui import blocks, controls, groups, shell, state


def generic() -> None:
    controls.control("link_n", "mvm_cycles", "link_bandwidth", "link_shared", "link_value_bytes")


def map_times() -> None:
    separate, shared = st.columns(2)
    with separate:
        controls.control("separate_mvm_cycles")
    with shared:
        controls.control("shared_mvm_cycles")


def basis() -> None:
    blocks.button(Action("Change the rate table or the links", {}, "hardware"), "basis")


def sidebar() -> None:
    if state.scenario().tab != "mind":
        generic()
        return
    controls.control("bandwidth_gbps")
    groups.gemm(what_ifs=("bandwidth_scope", "count", "edge"))
    controls.folded("The generic array", generic)


shell.show(__file__, sidebar, above={"maps": map_times}, below={"mind": basis})
