from majestic.scenario.setup import WHAT_IFS
from majestic.ui import controls, groups, shell


def sidebar() -> None:
    groups.gemm(what_ifs=(*WHAT_IFS, "sram_mib"))
    controls.control("target_us")


shell.show(__file__, sidebar)
