"""The controls of the Tiling screen."""

from majestic.kit.ui import controls, groups, state
from majestic.kit.ui.layout import Layout
from majestic.server.setup import FIXED_COSTS, WHAT_IFS


def sidebar() -> None:
    groups.gemm(what_ifs=(*WHAT_IFS, *FIXED_COSTS, "sram_mib"))
    if not state.scenario().auto_tiling:
        controls.control("allow_split")
    controls.control("target_us")


LAYOUT = Layout(sidebar)
