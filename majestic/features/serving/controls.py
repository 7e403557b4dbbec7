"""The controls of the Serving screen."""

from typing import Any

import streamlit as st

from majestic import serving
from majestic.core.units import counted
from majestic.features.serving import loads
from majestic.features.serving.notices import POWER_FOLD
from majestic.features.serving.settings import FEWEST
from majestic.kit.ui import controls, entry, groups, state, work, workload
from majestic.kit.ui.layout import Layout
from majestic.kit.ui.text import as_text
from majestic.server.setup import FIXED_COSTS, OPEN_INPUTS

_TRAFFIC = "traffic_file"


def load() -> None:
    chosen = loads.preset_name(state.scenario())
    controls.rests_on(*loads.PRESETS["chat"])
    state.bind("load", chosen, lambda name: loads.PRESETS.get(name, {}))
    st.segmented_control(
        "Load", list(loads.PRESETS), format_func=str.title, default=chosen, key="load"
    )
    controls.folded("Or load your own traffic", own_traffic)


def own_traffic() -> None:
    """The file sets the load's five numbers. Only what its reader noted is kept, to be shown."""

    def changes(traffic: serving.Traffic) -> dict[str, Any]:
        st.session_state["traffic"] = traffic
        return loads.settings_for(traffic.load)

    def read(file: entry.UploadedFile) -> None:
        label = f"Reading {file.name}"
        work.start(_TRAFFIC, label, lambda _: serving.read_traffic(file.content), changes)

    entry.receive("Mooncake's JSON lines, or a table with a row for each turn", _TRAFFIC, read)
    last: serving.Traffic | None = st.session_state.get("traffic")
    if last and loads.has(state.scenario(), loads.settings_for(last.load)):
        said = [f"The load is that of your {counted(last.requests, 'request')}", *last.notes]
        st.caption(as_text(" ".join(f"{sentence}." for sentence in said)))


def turns() -> None:
    controls.control("output_tokens", "cached_pct", "pause_s", "mean_pause_s", "ttft_target_s")


def both_machines() -> None:
    groups.workload_types()
    controls.control("engine", "pools", "draft_tokens")
    controls.rests_on("draft_tokens")
    # What a step yields means nothing until the number drafted is given.
    if state.scenario().draft_tokens or state.scenario().accepted_tokens:
        controls.control("accepted_tokens")


def power_and_cost() -> None:
    controls.control("power_kw", "gpu_kw", "gpu_usd_per_hour")


def rival() -> None:
    controls.control("expert_parallel", "data_parallel", "memory_fraction")
    controls.control("host_gib", "host_gbps", "storage_gib", "storage_gbps")


def server() -> None:
    groups.aius()
    controls.control("allow_split", *OPEN_INPUTS, *FIXED_COSTS)
    controls.control("layer_overhead_us", "hop_us", "pool_passes")


def sidebar() -> None:
    workload.chooser(step=False)
    load()
    controls.control("prompt_tokens", "tpot_target_ms", "node_chip", "gpus")
    if state.scenario().gpus == FEWEST:
        controls.control("held_users")
    controls.control("rate_scale")
    controls.folded("Answers and pauses", turns)
    controls.folded("Types, engine and speculation", both_machines)
    controls.folded(POWER_FOLD, power_and_cost)
    controls.folded("The GPUs", rival)
    controls.folded("The server", server)


LAYOUT = Layout(sidebar)
