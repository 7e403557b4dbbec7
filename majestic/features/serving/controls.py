"""The controls of the Serving screen."""

import streamlit as st

from majestic.features.serving.answer import load_name
from majestic.features.serving.settings import LOADS
from majestic.kit.ui import controls, groups, state, workload
from majestic.kit.ui.layout import Layout
from majestic.server.setup import FIXED_COSTS, OPEN_INPUTS


def loads() -> None:
    chosen = load_name(state.scenario())
    state.bind("load", chosen, lambda name: LOADS.get(name, {}))
    st.segmented_control("Load", list(LOADS), format_func=str.title, default=chosen, key="load")


def turns() -> None:
    controls.control("output_tokens", "cached_pct", "tpot_target_ms")
    groups.workload_types()


def rival() -> None:
    controls.control("engine", "expert_parallel", "data_parallel", "memory_fraction")
    controls.control("host_gib", "host_gbps", "gpu_kw", "gpu_usd_per_hour", "chips")


def server() -> None:
    groups.aius()
    controls.control("memory_gbps", "memory_gib", "power_kw")
    controls.control("layer_overhead_us", "hop_us", "pool_passes")
    controls.control(
        *(name for name in OPEN_INPUTS if name not in ("memory_gbps", "memory_gib")), *FIXED_COSTS
    )


def sidebar() -> None:
    workload.chooser(step=False)
    loads()
    controls.control("prompt_tokens", "pause_s", "node_chip", "gpus", "measure")
    controls.control("rate_scale", "allow_split")
    controls.folded("Answers and types", turns)
    controls.folded("The GPUs", rival)
    controls.folded("The server", server)


LAYOUT = Layout(sidebar, above={"users": lambda: controls.control("concurrency")})
