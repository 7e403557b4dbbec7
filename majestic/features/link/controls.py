"""The controls of the Link screen."""

from majestic.kit.ui import blocks, controls, groups, state
from majestic.kit.ui.layout import Layout
from majestic.kit.view import Action


def generic() -> None:
    if state.scenario().link_n is None:
        controls.slider("array_rows", controls.stops_between(1, 4096), lambda s: s.grid[0])
        controls.slider("array_cols", controls.stops_between(1, 4096), lambda s: s.grid[1])
    else:
        # Once N is cleared, this slider gives way to the two above.
        controls.slider("link_n", controls.stops_between(16, 4096), rests_on="link_n")
    controls.control("mvm_cycles", "link_bandwidth", "link_shared", "link_value_bytes")


def basis() -> None:
    blocks.button(Action("Change the rate table or the links", {}, "hardware"), "basis")


def sidebar() -> None:
    if state.scenario().tab != "mind":
        generic()
        return
    controls.control("bandwidth_gbps")
    groups.gemm()
    controls.folded("The generic array", generic)


LAYOUT = Layout(sidebar, below={"mind": basis})
