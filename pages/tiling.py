from majestic.ui import controls, groups, shell, state
from majestic.scenario.setup import FIXED_COSTS, WHAT_IFS


def sidebar() -> None:
    groups.gemm(what_ifs=(*WHAT_IFS, *FIXED_COSTS, "sram_mib"))
    if not state.scenario().auto_tiling:
        controls.control("allow_split")
    controls.control("target_us")


shell.show(__file__, sidebar)
